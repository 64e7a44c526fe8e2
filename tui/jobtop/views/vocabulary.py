"""The filter language's syntax. `filters` gives it meaning."""

import re
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from itertools import chain, islice, pairwise
from typing import Any, get_args

from jobtop.model.exchanges.rows import ExchangeStatus
from jobtop.model.fleet import Fleet
from jobtop.protocol.events import JOB_STATES, NODE_STATES
from jobtop.protocol.validation import canonical_spelling
from jobtop.query.terms import (
    EXACTLY,
    MAX_QUERY_CHARS,
    Query,
    QueryError,
    Term,
)
from jobtop.text.noderange import expand_range
from jobtop.text.sanitize import sanitize
from jobtop.text.suggestions import suggest
from jobtop.views.base.columns import FLAG, TIME, Column, Unit
from jobtop.views.base.view import View
from jobtop.views.catalog import FILTERED_VIEWS

CONDITIONS = ("slow", "failed", "open", "trouble", "finished", "locked", "stale", "task")
"""The values of `is:`."""
STATUSES: tuple[str, ...] = get_args(ExchangeStatus)
SHOWN_JOB_STATES = (*JOB_STATES, "completing")
YES_NO = {"yes": True, "true": True, "no": False, "false": False}

_QUOTED = r'"(?:[^"]|"")*"?'
_TOKEN = re.compile(rf"""(?:{_QUOTED}|\S)+""")
_TERM = re.compile(r"(?P<field>[A-Za-z_](?:[\w-]*\w)?)(?P<operator>[<>=!]=|[:=<>])(?P<values>.*)", re.DOTALL | re.ASCII)
_PLAIN_FIELD = re.compile(r"[A-Za-z_]+")
_VALUE = re.compile(rf"(?:{_QUOTED}|\[[^\]]*\]|[^,])+")
_JOB_NUMBER = re.compile(r"[0-9]+(?:[_+][0-9]+)?")
_UNIT_SUFFIX = re.compile(r"_(bytes_per_s|per_s|bytes|percent|s|w)$")


def short_name(column: Column[Any]) -> str:
    return _UNIT_SUFFIX.sub("", column.id)


def column_for(view: View[Any], field: str) -> Column[Any] | None:
    """Return the column that a field names in this view, with or without its unit: `rss` or `rss_bytes`."""
    field = view.field_aliases.get(field, field)
    # `gc` could be gc_s or gc_percent; the one titled GC is the one that people see.
    candidates = [column for column in view.columns if field in (column.id, short_name(column))]
    return min(candidates, key=lambda column: column.priority, default=None)


def _is_testable(unit: Unit) -> bool:
    return unit.is_text or unit.parse is not None or unit.labels is not None or unit is FLAG


FIELDS: tuple[str, ...] = tuple(
    dict.fromkeys(
        ["job", "state", "user", "node", "is", "elapsed", "source", "name", "rss", "cpu", "group"]
        + [short_name(column) for view in FILTERED_VIEWS for column in view.columns if _is_testable(column.unit)]
        + [alias for view in FILTERED_VIEWS for alias in view.field_aliases]
    )
)


def parse_query(text: str) -> Query:
    if len(text) > MAX_QUERY_CHARS:
        raise QueryError(f"a filter may be {MAX_QUERY_CHARS:,} characters long at most")
    tokens = _TOKEN.findall(text)
    for word, following in pairwise(tokens):
        if following.startswith(("<", ">", "=", "!=")) and _columns_for(_field_name(word.removeprefix("-"))):
            raise QueryError(f"{word}: write a term without spaces, as in elapsed>2s")
    terms = [term for term in map(_parse_term, tokens) if term.field is not None or term.values != ("",)]
    return Query(tuple(terms), text.strip())


def _parse_term(token: str) -> Term:
    is_negated = token.startswith("-")
    token = token.removeprefix("-")
    if all(map(_JOB_NUMBER.fullmatch, numbers := token.removesuffix(",").split(","))):
        return Term("job", tuple(numbers), is_negated=is_negated)
    found = _TERM.fullmatch(token)
    if found is None or not _is_meant_as_term(found["field"], found["operator"]):
        return Term(None, (_unquote(token),), is_negated=is_negated)
    operator = ":" if found["operator"] == "=" else found["operator"]
    values = tuple(value for value in map(_unquote, _VALUE.findall(found["values"])) if value or operator == EXACTLY)
    term = Term(_field_name(found["field"]), values, operator, is_negated)
    try:
        _check(term)
    except ValueError as error:
        raise QueryError(f"{found['field']}: {error}") from None
    return term


def _field_name(word: str) -> str:
    field = word.lower().replace("-", "_")
    return "node" if field == "nodes" else field


def _columns_for(field: str) -> list[Column[Any]]:
    return [column for view in FILTERED_VIEWS if (column := column_for(view, field))]


def _is_meant_as_term(word: str, operator: str) -> bool:
    """Tell `p95:1s` and the mistaken `p90>1s` from `gpu01:8786`, which is text to search for."""
    return bool(operator not in (":", "=") or _PLAIN_FIELD.fullmatch(word) or _columns_for(_field_name(word)))


def _unquote(text: str) -> str:
    return text[1:].removesuffix('"').replace('""', '"') if text.startswith('"') else text


def _check(term: Term) -> None:
    assert term.field is not None
    columns = _columns_for(term.field)
    units = [column.unit for column in columns if _is_testable(column.unit)]
    if not units and any(column.unit is TIME for column in columns):
        raise ValueError("a time of day cannot be tested; use a duration, such as time>1h, for<10m or elapsed>2s")
    if not units and term.field != "is":
        nearest = get_close_matches(term.field, FIELDS, 1, 0.5)
        hint = f"did you mean {nearest[0]}?" if nearest else "put it in quotes to search for it"
        raise ValueError(f"no such field; {hint}")
    if not term.values:
        raise ValueError("needs a value")
    if term.operator == "!=":
        raise ValueError(f"to leave rows out, write -{term.field}:{term.values[0]}")
    if term.operator not in (":", EXACTLY):
        units = [unit for unit in units if unit.parse]
        if not units:
            raise ValueError(f"is not a quantity; write {term.field}:{term.values[0]}")
    for value in term.values:
        if term.field == "is" and value.lower() not in CONDITIONS:
            raise ValueError(suggest(value, CONDITIONS))
        if term.field == "node" and term.operator != EXACTLY:
            _check_range(value)
        if term.field == "state" and term.operator != EXACTLY:
            _check_state(canonical_spelling(value))
        if term.field == "status" and value.lower() not in STATUSES:
            raise ValueError(suggest(value, STATUSES))
        _check_value(value, units)


def _check_value(value: str, units: Iterable[Unit]) -> None:
    """Accept what any one of the units does: a field may be a size in one view and a percentage in another."""
    problems = []
    for unit in units:
        try:
            if unit.parse:
                unit.parse(value)
            elif unit is FLAG and value.lower() not in YES_NO:
                raise ValueError("expected yes or no")
            return
        except ValueError as problem:
            problems.append(problem)
    if problems:
        raise problems[0]


def _check_range(pattern: str) -> None:
    try:
        expand_range(pattern)
    except ValueError as error:
        raise ValueError(f"{error}; node==NAME takes a name as it is") from None


def quantity(parse: Callable[[str], float], text: str) -> float | None:
    try:
        return parse(text)
    except ValueError:
        return None


def _check_state(state: str) -> None:
    # A process's state is free text, so only a near miss of a known state can be called a typo.
    known = (*SHOWN_JOB_STATES, *NODE_STATES)
    if "*" not in state and state not in known and (nearest := get_close_matches(state, known, 1, 0.85)):
        raise ValueError(f"did you mean {nearest[0]}?")


_MAX_CANDIDATES = 20_000
_LAST_TERM = re.compile(r"(?:^|\s)-?(?:(?P<field>\w+)(?:==|[:=])(?:\S*,)?)?(?P<start>[^\s,:=]*)$")


def complete_filter(text: str, fleet: Fleet) -> str | None:
    """Return `text` with its last word finished, or None."""
    found = _LAST_TERM.search(text)
    if found is None or not (found["field"] or found["start"]):
        return None
    field, start = found["field"], found["start"]
    is_field_name = field is None and not start[0].isdigit()
    field = (field or "job").lower()
    candidates = (f"{name}:" for name in FIELDS) if is_field_name else islice(_values(field, fleet), _MAX_CANDIDATES)
    endings = [candidate for candidate in candidates if candidate and candidate.startswith(start)]
    if not endings or start in endings:
        return None
    rest = endings[0][len(start) :]
    return text + rest if is_field_name or _names_only(found[0] + rest, field, endings[0]) else None


def _names_only(token: str, field: str, name: str) -> bool:
    """Return whether a filter would read the name at the end of `token` as that name, and not as syntax."""
    try:
        term = parse_query(token).terms[-1]
    except QueryError:
        return False
    is_pattern = term.operator != EXACTLY and ("*" in name or (field == "node" and "[" in name))
    return term.field == field and term.values[-1] == name and sanitize(name) == name and not is_pattern


def _values(field: str, fleet: Fleet) -> Iterable[str]:
    clusters = fleet.clusters.values()
    jobs = chain.from_iterable(reversed(cluster.jobs.by_id.values()) for cluster in clusters)
    match field:
        case "is":
            return CONDITIONS
        case "state":
            return (*SHOWN_JOB_STATES, *NODE_STATES)
        case "status":
            return STATUSES
        case "source":
            return fleet.clusters
        case "node":
            return chain.from_iterable(cluster.nodes.by_id for cluster in clusters)
        case "job":
            return (job.id for job in jobs)
        case "partition" | "namespace":
            return (job.queue or "" for job in jobs)
        case "user" | "name" | "queue":
            return (getattr(job, field) or "" for job in jobs)
    return ()
