"""What a word was likely meant to be, when it is given as a source and is none."""

import os
import re
import shlex
from collections.abc import Collection
from difflib import get_close_matches

from jobtop.cli.command_loader import COMMANDS
from jobtop.cli.job_words import looks_like_job_ids
from jobtop.errors import SourceError
from jobtop.sources.base import Source
from jobtop.sources.entry_points import source_kinds
from jobtop.sources.files.base import FileSource
from jobtop.views.catalog import VIEWS

_HOST_AND_PORT = r"(?:[\w.-]+|\[[0-9a-fA-F:]+\]):[0-9]{1,5}(?:/[\w./-]*)?"


def explain_word(word: str, source: Source, configured_names: Collection[str]) -> str | None:
    """Return an error that gives a word's likely meaning; or None if it has none, or if its source can be read."""
    if not isinstance(source, FileSource):
        return None
    if not os.path.lexists(word):
        hint = _other_meaning(word) or _near_miss(word, configured_names)
        return hint and f"{source.address}: no such file; {hint}"
    if os.path.isdir(word) and (hint := _other_meaning(word)):  # noqa: PTH112 (Path's may raise)
        try:
            source.check()
        except SourceError:
            return f"{source.address}: this folder is not a source; {hint}"
    return None


def _other_meaning(word: str) -> str | None:
    name = word.lower().removesuffix("/")
    if name in VIEWS:
        return f"for that view, use jobtop export --view {name}"
    if name in ("log", "logs"):
        return "for a job's log, use jobtop --job ID, then press l"
    if looks_like_job_ids(name):
        return f"for that job, use --job {name}"
    if name.startswith("unix:"):
        return f"for a relay, use {shlex.quote('ws+unix://' + word[len('unix:') :].removeprefix('//'))}"
    if re.fullmatch(_HOST_AND_PORT, word):
        return f"for a relay, use {shlex.quote(f'ws://{word}')}"
    return None


def _near_miss(word: str, configured_names: Collection[str]) -> str | None:
    # A missing file names the nearest kind of source by itself.
    meanings: dict[str, str | None] = {
        **{name: f"jobtop export --view {name}" for name in VIEWS},
        **{name: f"jobtop {name}" for name in COMMANDS},
        **dict.fromkeys(source_kinds().names),
        **{name.lower(): name for name in configured_names},
    }
    nearest = get_close_matches(word.lower(), meanings, n=1, cutoff=0.65) if re.fullmatch(r"[\w-]+", word) else []
    return f"did you mean {meanings[nearest[0]]}?" if nearest and meanings[nearest[0]] else None
