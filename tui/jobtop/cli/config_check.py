"""The check that `jobtop config` makes of the sources and alerts in the config. It connects to none."""

import os
import re
import shutil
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
                print_message(config.error(key, f"there is no file {source.address} at present"))
        except ConfigError as error:
            print_message(error)
            status = 2
        except (BadAddress, UnicodeEncodeError) as error:
            print_message(config.source_error(entry_name, error) if entry_name else config.error(key, error))
            status = 2
    return status


def missing_file_warnings(config: Config) -> Iterator[ConfigError]:
    """Yield a warning for each credential's file and each alert's program that is not there."""
    paths = {"ca_file": config.ca_file}
    for name, source in config.sources.items():
        paths |= {f"sources.{name}.{key}": getattr(source, key) for key in ("token_file", "password_file", "ca_file")}
    for key, path in paths.items():
        if path is not None and not (os.path.exists(path) and os.access(path, os.R_OK)):  # noqa: PTH110
            yield config.error(key, f"there is no readable file {path} at present")
    for rule in config.alerts:
        if rule.command and shutil.which(rule.command[0]) is None:
            yield config.error(f'alert "{rule.name}": run', f"there is no program {rule.command[0]} at present")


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
