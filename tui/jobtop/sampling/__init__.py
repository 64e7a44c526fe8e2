"""Measures this machine's processes and GPUs, for `local`, `jobtop run`, the reporter and `--attach`.

`--attach` sends these modules to a job's nodes as source, without their annotations. So they may use only the standard
library and the syntax of Python 3.6, and import nothing else of jobtop's except for annotations.
"""
