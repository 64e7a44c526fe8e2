"""What another package needs to add a source. docs/new-source.md is the manual."""

from jobtop.sources.base import SourceError
from jobtop.sources.polled import PolledSource

__all__ = ["PolledSource", "SourceError"]
