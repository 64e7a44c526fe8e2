"""Completes the last word of a half-typed filter."""

import re
from collections.abc import Iterable
from itertools import islice

from jobtop.model.fleet import Fleet
from jobtop.query.parser import FIELD_PATTERN, Vocabulary, parse, parse_field
from jobtop.query.terms import EXACTLY, LABEL_PREFIX, QueryError, format_field
from jobtop.text.sanitize import sanitize

_MAX_CANDIDATES = 20_000
_LAST_TERM = re.compile(rf"(?:^|\s)-?+(?:(?P<field>{FIELD_PATTERN})(?:==|[:=])(?:\S*,)?)?(?P<start>[^\s,:=]*)$")


def complete(text: str, fleet: Fleet, vocabulary: Vocabulary) -> str | None:
    """Return `text` with its last word finished, or None if there is nothing to add."""
    found = _LAST_TERM.search(text)
    if found is None or not (found["field"] or found["start"]):
        return None
    start = found["start"]
    if found["field"] is None and not start[0].isdigit():
        labels = [format_field(LABEL_PREFIX + name) for name in vocabulary.label_names(fleet) if sanitize(name) == name]
        # `labels` goes last, since one label is wanted far more often.
        fields = sorted([*vocabulary.field_names(), *labels], key=lambda field: field == "labels")
        name = _first_completion(start, (f"{name}:" for name in fields))
        return None if name is None else text + name.removeprefix(start)
    field = vocabulary.field_meant_by(parse_field(found["field"] or "job"))
    value = _first_completion(start, islice(vocabulary.values(field, fleet), _MAX_CANDIDATES))
    if value is None:
        return None
    rest = value.removeprefix(start)
    return text + rest if _parses_as_name(found[0] + rest, field, value, vocabulary) else None


def _first_completion(start: str, candidates: Iterable[str]) -> str | None:
    """Return the first candidate that begins with `start`, unless `start` is a whole one already."""
    matching = [candidate for candidate in candidates if candidate and candidate.startswith(start)]
    return matching[0] if matching and start not in matching else None


def _parses_as_name(token: str, field: str, name: str, vocabulary: Vocabulary) -> bool:
    """Return whether a filter would read the name at the end of `token` as that name, and not as syntax."""
    try:
        term = parse(token, vocabulary).terms[-1]
    except QueryError:
        return False
    is_pattern = term.operator != EXACTLY and ("*" in name or (field == "node" and "[" in name))
    return term.field == field and term.values[-1] == name and sanitize(name) == name and not is_pattern
