"""The errors of reading a source or its index. They are apart from `sources`, since other packages raise them too."""

import logging
from typing import Literal


class BadAddress(ValueError):
    """The source cannot be made as the user wrote it."""


class BadSetting(BadAddress):
    """One of a source's own settings is unknown, or of the wrong type. The message holds no value: it may be secret."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(reason)
        self.name = name


class SourceError(Exception):
    """The source cannot be read at present. The message gives the cause and the way out."""

    def __init__(self, reason: str, link: Literal["down", "forbidden"] = "down") -> None:
        super().__init__(reason)
        self.link = link


class DamagedIndex(OSError):
    """A recording's index cannot be read, and has been deleted. The recording itself is not at fault."""


def log_source_fault(error: BaseException) -> SourceError:
    """Log an exception that a source's code should not have raised, and return the error to show the user."""
    logging.getLogger(__name__).error("a fault in a source", exc_info=error)
    return SourceError(f"a fault in this source's code ({type(error).__name__}); --log-file has the rest")
