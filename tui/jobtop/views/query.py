"""The filter language's syntax. `filters` gives it meaning."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, get_args

from jobtop.model.events import JOB_STATES, NODE_STATES
from jobtop.model.rows import Status
from jobtop.model.wire import canonical
from jobtop.views.catalog import FILTERED_VIEWS
from jobtop.views.columns import FLAG, Column, Unit
from jobtop.views.noderange import expand_range
from jobtop.views.view import View, suggest

MAX_QUERY_CHARS = 4096
CONDITIONS = ("slow", "failed", "open", "trouble", "finished", "locked", "stale", "task")
"""The values of `is:`."""
STATUSES: tuple[str, ...] = get_args(Status)
YES_NO = {"yes": True, "true": True, "no": False, "false": False}

_QUOTED = r'"(?:[^"]|"")*"?'
_TOKEN = re.compile(rf"""(?:{_QUOTED}|\S)+""")
_TERM = re.compile(r"(?P<field>[A-Za-z_]+)(?P<operator>>=|<=|[:=<>])(?P<values>.*)", re.DOTALL)
_VALUE = re.compile(rf"(?:{_QUOTED}|\[[^\]]*\]|[^,])+")
_JOB_NUMBER = re.compile(r"[0-9]+(?:[_+][0-9]+)?")
_UNIT_SUFFIX = re.compile(r"_(bytes_per_s|bytes|percent|s|w)$")
_OTHER_NAMES = {"group": "groups", "partition": "groups", "alias": "aliases", "nodes": "node"}


class QueryError(ValueError):
    pass


@dataclass(frozen=True)
class Term:
    field: str | None
    """None for a word to search for."""
    values: tuple[str, ...]
    """Any one of them will do."""
    operator: str = ":"
    is_negated: bool = False


TROUBLE = Term("is", ("trouble",))
NO_TASKS = Term("is", ("task",), is_negated=True)


@dataclass(frozen=True)
class Query:
    terms: tuple[Term, ...] = ()
    text: str = ""

    @property
    def job_term(self) -> Term | None:
        """A term that confines the query to certain jobs."""
        return next((term for term in self.terms if term.field == "job" and not term.is_negated), None)

    @property
    def job_ids(self) -> tuple[str, ...]:
        return self.job_term.values if self.job_term else ()

    @property
    def confines(self) -> bool:
        """Whether it asks for something, and does not just leave things out."""
        return any(not term.is_negated for term in self.terms)

    def plus(self, *terms: Term) -> "Query":
        """Narrow by terms that the user did not type."""
        return Query((*self.terms, *terms), self.text)


def short_name(column: Column[Any]) -> str:
    return _UNIT_SUFFIX.sub("", column.id)


def column_for(view: View[Any], field: str) -> Column[Any] | None:
    """Return the column that a field names in this view, with or without its unit: `rss` or `rss_bytes`."""
    # `gc` could be gc_s or gc_percent; the one titled GC is the one that people see.
    candidates = [column for column in view.columns if field in (column.id, short_name(column))]
    return min(candidates, key=lambda column: column.priority, default=None)


def _is_testable(unit: Unit) -> bool:
    return unit.is_text or unit.parse is not None or unit is FLAG


FIELDS: tuple[str, ...] = tuple(
    dict.fromkeys(
        ["job", "state", "user", "node", "is", "elapsed", "source", "name", "rss", "cpu", "group"]
        + [short_name(column) for view in FILTERED_VIEWS for column in view.columns if _is_testable(column.unit)]
    )
)


def quote(value: str) -> str:
    """Write a value so that `parse_query` reads it back whole."""
    return value if re.fullmatch(r'[^\s",\[]+', value) else '"' + value.replace('"', '""') + '"'


def typed(term: Term) -> str:
    """Write a term that names values as the user would."""
    return f"{'-' * term.is_negated}{term.field}:{','.join(map(quote, term.values))}"


def with_jobs(text: str, job_ids: Iterable[str]) -> str:
    """Add `--job` options to a filter's text."""
    values = ",".join(map(quote, job_ids))
    return f"job:{values} {text}".strip() if values else text


def parse_query(text: str) -> Query:
    if len(text) > MAX_QUERY_CHARS:
        raise QueryError(f"a filter may be {MAX_QUERY_CHARS:,} characters long at most")
    terms = [_parse_term(token) for token in _TOKEN.findall(text)]
    return Query(tuple(term for term in terms if term.values != ("",)), text.strip())


def _parse_term(token: str) -> Term:
    is_negated = token.startswith("-")
    token = token.removeprefix("-")
    if all(map(_JOB_NUMBER.fullmatch, numbers := token.removesuffix(",").split(","))):
        return Term("job", tuple(numbers), is_negated=is_negated)
    found = _TERM.fullmatch(token)
    if found is None:
        return Term(None, (_unquote(token),), is_negated=is_negated)
    values = tuple(filter(None, map(_unquote, _VALUE.findall(found["values"]))))
    operator = ":" if found["operator"] == "=" else found["operator"]
    term = Term(_OTHER_NAMES.get(field := found["field"].lower(), field), values, operator, is_negated)
    try:
        _check(term)
    except ValueError as error:
        raise QueryError(f"{found['field']}: {error}") from None
    return term


def _unquote(text: str) -> str:
    return text[1:].removesuffix('"').replace('""', '"') if text.startswith('"') else text


def _check(term: Term) -> None:
    assert term.field is not None
    columns = [column for view in FILTERED_VIEWS if (column := column_for(view, term.field))]
    units = [column.unit for column in columns if _is_testable(column.unit)]
    if not units and term.field != "is":
        nearest = get_close_matches(term.field, FIELDS, 1, 0.5)
        hint = f"did you mean {nearest[0]}?" if nearest else "put it in quotes to search for it"
        raise ValueError(f"no such field; {hint}")
    if not term.values:
        raise ValueError("needs a value")
    if term.operator != ":" and not any(unit.parse for unit in units):
        raise ValueError(f"is not a quantity; write {term.field}:{term.values[0]}")
    for value in term.values:
        if term.field == "is" and value.lower() not in CONDITIONS:
            raise ValueError(suggest(value, CONDITIONS))
        if term.field == "node":
            expand_range(value)
        if term.field == "state":
            _check_state(canonical(value))
        if FLAG in units and value.lower() not in YES_NO:
            raise ValueError("expected yes or no")
        if term.field == "status" and value.lower() not in STATUSES:
            raise ValueError(suggest(value, STATUSES))
        # A field may be a size in one view and a percentage in another.
        parsers = [unit.parse for unit in units if unit.parse]
        if parsers and all(quantity(parse, value) is None for parse in parsers):
            parsers[0](value)


def quantity(parse: Callable[[str], float], text: str) -> float | None:
    try:
        return parse(text)
    except ValueError:
        return None


def _check_state(state: str) -> None:
    # A process's state is free text, so only a near miss of a known state can be called a typo.
    known = (*JOB_STATES, *NODE_STATES)
    if "*" not in state and state not in known and (nearest := get_close_matches(state, known, 1, 0.85)):
        raise ValueError(f"did you mean {nearest[0]}?")
