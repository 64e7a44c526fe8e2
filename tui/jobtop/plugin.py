"""What another package needs to add a source. docs/contributing/new-source.md is the manual."""

from jobtop.errors import SourceError
from jobtop.sources.plugin_bases import JobHistory, PolledSource, StreamingSource

__all__ = ["JobHistory", "PolledSource", "SourceError", "StreamingSource"]
