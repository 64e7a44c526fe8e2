"""The check that `jobtop config` makes of the sources in the config. It connects to none."""

import os
import re
from collections.abc import Iterator

from jobtop.cli.output import print_message
from jobtop.config.settings import Config, SourceConfig
from jobtop.config.toml import ConfigError
from jobtop.errors import BadAddress
from jobtop.sources.base import Source, SourceOptions
from jobtop.sources.entry_points import source_kinds
from jobtop.sources.files.base import STANDARD_INPUT, FileSource
from jobtop.sources.registry import open_source, split_name
from jobtop.text.suggestions import suggest


def check_sources(config: Config) -> int:
    """Print what is wrong with each source in the config, and return the exit status."""
    status = 0
    for key, entry_name, address in _addresses(config):
        entry = config.sources[entry_name] if entry_name else SourceConfig(address)
        known = source_kinds().names | (set(config.sources) if key == "default_sources" else set())
        try:
            program = config.load_map(entry_name) if entry_name else None
            # Opening a source connects to nothing.
            source = open_source(address, SourceOptions(settings=entry.settings, map=program))
            if entry_name:
                config.check_keys_apply(entry_name, source)
            if _is_missing_file(source, address, known):
                # It may come later, or be on another machine that shares this config.
                print_message(ConfigError(config.path, key, f"there is no file {address} at present"))
        except ConfigError as error:
            print_message(error)
            status = 2
        except (BadAddress, UnicodeEncodeError) as error:
            print_message(
                config.source_error(entry_name, error) if entry_name else ConfigError(config.path, key, error)
            )
            status = 2
    return status


def _addresses(config: Config) -> Iterator[tuple[str, str | None, str]]:
    """Yield each address in the config, after its key and, if it has one, its name under `[sources]`."""
    for name, source in config.sources.items():
        yield f"sources.{name}.address", name, source.address
    for argument in config.default_sources:
        address = split_name(argument)[1]
        if address not in config.sources:
            yield "default_sources", None, address


def _is_missing_file(source: Source, address: str, known: set[str]) -> bool:
    """Whether the address is a path with no file. Raise BadAddress if it is neither a source nor like a path.

    `known` are the words to suggest.
    """
    if not isinstance(source, FileSource) or address == STANDARD_INPUT or os.path.exists(address):  # noqa: PTH110
        return False
    word = address.partition(":")[0]
    if re.fullmatch(r"[\w+-]+", word):
        raise BadAddress(f"no source or file is called {word!r}; {suggest(word, sorted(known))}")
    return True
