"""What another package needs to add a source. docs/new-source.md is the manual."""

from jobtop.errors import SourceError
from jobtop.sources.blocking import PolledSource, StreamingSource

__all__ = ["PolledSource", "SourceError", "StreamingSource"]
