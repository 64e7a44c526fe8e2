"""A filter as data: its terms, and how to write them as text."""

import re
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from jobtop.text.sanitize import sanitize

MAX_QUERY_CHARS = 4096
EXACTLY = "=="
"""The operator for names to the letter: no wildcard, range or other letter case. All outside text goes under it."""
LABEL_PREFIX = "label."
"""Starts the field, and the column's id, of a label. The label's name follows as it is."""
PLAIN_LABEL_NAME = r'[^\s":=<>!]+'
"""A label's name that needs no quotes in a filter."""
_MAX_EXACT_VALUE_CHARS = 1024
_MAX_PATTERN_CHARS = 200


class QueryError(ValueError):
    """A filter's text is not valid. The message is for the user."""


class Term(Struct, frozen=True):
    """One condition of a filter, such as `user:ann,bo`, `-elapsed>2s` or a word to search for."""

    field: str | None
    """None for a word to search for."""
    values: tuple[str, ...]
    """Any one of them will do."""
    operator: str = ":"
    is_negated: bool = False
    is_shared: bool = True
    """Whether it serves several views at once, as on a screen, so that each skips what is meant for another."""

    @property
    def is_comparison(self) -> bool:
        """Whether its operator is one such as `<` or `>=`, which only a quantity accepts."""
        return self.operator not in (":", EXACTLY)


TROUBLE = Term("is", ("trouble",))
NO_TASKS = Term("is", ("task",), is_negated=True)


class Query(Struct, frozen=True):
    """A filter: the terms that a row must all pass, and the text that the user sees."""

    terms: tuple[Term, ...] = ()
    text: str = ""
    hidden_count: int = 0
    """How many of the terms, at the end, are not in `text`."""

    @classmethod
    def of(cls, *terms: Term) -> "Query":
        """Make a filter that the user can see and edit, without parsing any text."""
        return cls(terms, " ".join(text for text in map(format_term, terms) if text))

    @property
    def as_typed(self) -> "Query":
        """Only the terms that `text` shows."""
        return Query(self.terms[: len(self.terms) - self.hidden_count], self.text)

    @property
    def job_term(self) -> Term | None:
        """The first term that confines the query to certain jobs."""
        return next((term for term in self.terms if term.field == "job" and not term.is_negated), None)

    @property
    def job_ids(self) -> tuple[str, ...]:
        """The names in `job_term`."""
        return self.job_term.values if self.job_term else ()

    @property
    def has_positive_term(self) -> bool:
        """Whether it asks for something, and does not just leave things out."""
        return any(not term.is_negated for term in self.terms)

    def for_one_view(self) -> "Query":
        """Return the same filter for a view that is listed alone, where no term can be meant for another."""
        return replace(self, terms=tuple(replace(term, is_shared=False) for term in self.terms))

    def plus(self, *terms: Term) -> "Query":
        """Narrow by terms that the user did not type."""
        return Query((*self.terms, *terms), self.text, self.hidden_count + len(terms))


def exactly(field: str, *names: str) -> Term:
    """Return the term for rows that have one of these names, whatever characters are in them."""
    return Term(field, names, EXACTLY)


def quote(value: str) -> str:
    """Write a value so that the parser reads it back whole."""
    return value if re.fullmatch(r'[^\s",\[]+', value) else _in_quotes(value)


def _in_quotes(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def label_name(field: str) -> str | None:
    """Return the NAME of a field or column id `label.NAME`, and None for any other."""
    return field[len(LABEL_PREFIX) :] if field[: len(LABEL_PREFIX)].lower() == LABEL_PREFIX else None


def format_field(field: str) -> str:
    """Write a field so that the parser reads it back whole."""
    name = label_name(field)
    return field if name is None or re.fullmatch(PLAIN_LABEL_NAME, name) else LABEL_PREFIX + _in_quotes(name)


def format_term(term: Term) -> str:
    """Write a term as the user would, in text that a terminal can show and that the parser accepts.

    A name that is too long for that, or that holds control codes, becomes a wildcard pattern. The text then matches
    more rows than the term, never fewer. Where even that cannot be done, it is empty.
    """
    operator, values = term.operator, term.values
    if operator == EXACTLY and not all(map(_can_be_typed, values)):
        if term.is_negated or term.field == "job":
            return ""
        operator, values = ":", tuple(map(_pattern_for, values))
    field = "" if term.field is None else format_field(term.field) + operator
    text = f"{'-' if term.is_negated else ''}{field}{','.join(map(quote, values))}"
    return text if len(text) <= MAX_QUERY_CHARS and sanitize(field) == field else ""


def _can_be_typed(name: str) -> bool:
    return len(name) <= _MAX_EXACT_VALUE_CHARS and sanitize(name) == name


def _pattern_for(name: str) -> str:
    # A bracket would start a node range.
    pattern = "".join(char if sanitize(char) == char and char != "[" else "*" for char in name[:_MAX_PATTERN_CHARS])
    return re.sub(r"\*+", "*", pattern + "*")


def add_job_term(text: str, job_ids: Iterable[str]) -> str:
    """Return a filter's text with the `--job` options in front, as one term."""
    values = ",".join(map(quote, job_ids))
    return f"job:{values} {text}".strip() if values else text
