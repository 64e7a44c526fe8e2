"""A cluster's jobs with their processes and phases, and the rules for reports that conflict or come late."""
