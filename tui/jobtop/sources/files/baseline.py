"""`read_baseline`, until its users import it from `jobtop.sources.baseline`."""

from jobtop.sources.baseline import read_baseline

__all__ = ["read_baseline"]
