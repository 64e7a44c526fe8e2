"""What another package needs to add a source. docs/new-source.md is the manual."""

from jobtop.errors import SourceError
from jobtop.sources.blocking import PolledSource

__all__ = ["PolledSource", "SourceError"]
