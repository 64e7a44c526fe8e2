"""The filter language's syntax. `filters` gives it meaning."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from jobtop.text.sanitize import sanitize

MAX_QUERY_CHARS = 4096
EXACTLY = "=="
"""The operator for names to the letter: no wildcard, range or other letter case. All outside text goes under it."""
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
