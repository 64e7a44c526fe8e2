"""The installed kinds of source, which the `jobtop.sources` entry points list."""

from importlib.metadata import EntryPoints, entry_points

ENTRY_POINT_GROUP = "jobtop.sources"


def source_kinds() -> EntryPoints:
    """Return the installed kinds of source, by address scheme, without importing any."""
    return entry_points(group=ENTRY_POINT_GROUP)
