"""`ducc+http` and `ducc+https`: the machines, jobs and processes that DUCC's web server lists."""
