"""The filter language's syntax. `filters` gives it meaning."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import pairwise
from typing import Any, get_args

from jobtop.model.events import JOB_STATES, NODE_STATES
from jobtop.model.rows import ExchangeStatus
from jobtop.model.wire import canonical_spelling
from jobtop.views.catalog import FILTERED_VIEWS
from jobtop.views.columns import FLAG, TIME, Column, Unit
from jobtop.views.noderange import expand_range
from jobtop.views.text import sanitize
from jobtop.views.view import View, suggest

MAX_QUERY_CHARS = 4096
CONDITIONS = ("slow", "failed", "open", "trouble", "finished", "locked", "stale", "task")
"""The values of `is:`."""
STATUSES: tuple[str, ...] = get_args(ExchangeStatus)
SHOWN_JOB_STATES = (*JOB_STATES, "completing")
YES_NO = {"yes": True, "true": True, "no": False, "false": False}
EXACTLY = "=="
"""The operator for names to the letter: no wildcard, range or other letter case. All outside text goes under it."""

_QUOTED = r'"(?:[^"]|"")*"?'
_TOKEN = re.compile(rf"""(?:{_QUOTED}|\S)+""")
_TERM = re.compile(r"(?P<field>[A-Za-z_](?:[\w-]*\w)?)(?P<operator>[<>=!]=|[:=<>])(?P<values>.*)", re.DOTALL | re.ASCII)
_PLAIN_FIELD = re.compile(r"[A-Za-z_]+")
_VALUE = re.compile(rf"(?:{_QUOTED}|\[[^\]]*\]|[^,])+")
_JOB_NUMBER = re.compile(r"[0-9]+(?:[_+][0-9]+)?")
_UNIT_SUFFIX = re.compile(r"_(bytes_per_s|per_s|bytes|percent|s|w)$")
_LONGEST_TYPED_VALUE = 1024
_PATTERN_CHARS = 200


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
    hidden_count: int = 0
    """How many of the terms, at the end, are not in `text`."""

    @classmethod
    def of(cls, *terms: Term) -> "Query":
        """Make a filter that the user can see and edit, without parsing any text."""
        return cls(terms, " ".join(filter(None, map(format_term, terms))))

    @property
    def as_typed(self) -> "Query":
        """Only the terms that `text` shows."""
        return Query(self.terms[: len(self.terms) - self.hidden_count], self.text)

    @property
    def job_term(self) -> Term | None:
        """A term that confines the query to certain jobs."""
        return next((term for term in self.terms if term.field == "job" and not term.is_negated), None)

    @property
    def job_ids(self) -> tuple[str, ...]:
        return self.job_term.values if self.job_term else ()

    @property
    def has_positive_term(self) -> bool:
        """Whether it asks for something, and does not just leave things out."""
        return any(not term.is_negated for term in self.terms)

    def plus(self, *terms: Term) -> "Query":
        """Narrow by terms that the user did not type."""
        return Query((*self.terms, *terms), self.text, self.hidden_count + len(terms))


def exactly(field: str, *names: str) -> Term:
    """Return the term for rows that have one of these names, whatever characters are in them."""
    return Term(field, names, EXACTLY)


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


def quote(value: str) -> str:
    """Write a value so that `parse_query` reads it back whole."""
    return value if re.fullmatch(r'[^\s",\[]+', value) else '"' + value.replace('"', '""') + '"'


def format_term(term: Term) -> str:
    """Write a term as the user would, in text that a terminal can show and that `parse_query` accepts.

    A name that is too long for that, or that holds control codes, becomes a wildcard pattern. The text then matches
    more rows than the term, never fewer. Where even that cannot be done, it is empty.
    """
    operator, values = term.operator, term.values
    if operator == EXACTLY and not all(len(name) <= _LONGEST_TYPED_VALUE and sanitize(name) == name for name in values):
        if term.is_negated or term.field == "job":
            return ""
        operator, values = ":", tuple(map(_pattern_for, values))
    field = "" if term.field is None else term.field + operator
    text = f"{'-' if term.is_negated else ''}{field}{','.join(map(quote, values))}"
    return text if len(text) <= MAX_QUERY_CHARS else ""


def _pattern_for(name: str) -> str:
    # A bracket would start a node range.
    pattern = "".join(char if sanitize(char) == char and char != "[" else "*" for char in name[:_PATTERN_CHARS])
    return re.sub(r"\*+", "*", pattern + "*")


def add_job_term(text: str, job_ids: Iterable[str]) -> str:
    """Add `--job` options to a filter's text."""
    values = ",".join(map(quote, job_ids))
    return f"job:{values} {text}".strip() if values else text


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
