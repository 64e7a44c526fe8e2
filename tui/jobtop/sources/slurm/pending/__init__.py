"""Why a job waits, beyond what its reason says: its place in line, its dependencies, and the limits that it meets."""
