"""Finds the source that an address names. Only that source's module is imported."""

import re
from dataclasses import replace
from typing import NoReturn

from jobtop.errors import BadAddress, SourceError, log_source_fault
from jobtop.sources.base import Source, SourceOptions
from jobtop.sources.entry_points import find_loader, source_kinds

SOURCE_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")


class BrokenSource(Source):
    """A placeholder for a source whose code could not be loaded, so that only it is down."""

    def __init__(self, address: str, options: SourceOptions, error: SourceError) -> None:
        # Only its own code knew which part of the address is a secret, and which settings it has.
        super().__init__(address.partition(":")[0], replace(options, settings={}))
        self._error = error

    def read(self) -> NoReturn:
        raise SourceError(str(self._error), self._error.link)


def split_name(argument: str) -> tuple[str | None, str]:
    """Split `NAME=SOURCE` into the name, if there is one, and the address."""
    name, equals, address = argument.partition("=")
    return (name, address) if equals and SOURCE_NAME.fullmatch(name) else (None, argument)


def open_source(address: str, options: SourceOptions) -> Source:
    """Return the source for an address, or raise `BadAddress`. One with no known scheme is a file's path."""
    scheme = address.partition(":")[0].lower()
    if "\0" not in address and (load := find_loader(scheme)):
        try:
            source: Source = load()(address, options)
        except BadAddress:
            raise
        except (Exception, SystemExit) as error:
            return BrokenSource(address, options, error if isinstance(error, SourceError) else log_source_fault(error))
        return source
    if re.match(r"[\w+.-]+://", address) or not address or "\0" in address:
        kinds = ", ".join(sorted(source_kinds().names))
        raise BadAddress(f"no kind of source is called {scheme!r}; use {kinds} or a path")

    from jobtop.sources.open_file import open_file

    return open_file(address, options)
