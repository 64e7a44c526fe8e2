"""DUCC's process files, `job-processes-data.json.gz`, which each job's driver writes."""
