"""Parses a filter's text into terms.

    filter   = term ...                     Separated by spaces. A row must pass all of them (AND).
    term     = ["-"] (jobs | test | word)   A minus negates it.
    jobs     = number "," ...               `42,43_1` is short for `job:42,43_1`.
    test     = field operator value "," ... Any one of the values will do (OR).
    field    = name | "label." name         A label's name keeps its letter case, and may be in quotes.
    name     = id | heading                 Of a column. A heading's spaces are written `_` or `-`.
    word     = any other text               It is searched for in the text columns.

The operators `:` and `=` ignore letter case and allow `*`; `==` (`EXACTLY`) compares to the letter; and `<`, `<=`, `>`
and `>=` compare quantities or times. Double quotes keep spaces and commas in a word or value, and `""` in them is
one quote.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Protocol

from jobtop.model.fleet import Fleet
from jobtop.query.terms import (
    EXACTLY,
    LABEL_PREFIX,
    MAX_QUERY_CHARS,
    PLAIN_LABEL_NAME,
    Query,
    QueryError,
    Term,
    label_name,
)

_QUOTED = r'"(?:[^"]|"")*"?'
"""Text in quotes. The closing one is optional, since the user may still be typing."""
_TOKEN = re.compile(rf"""(?:{_QUOTED}|\S)+""")
"""One term: all up to a space that is not in quotes."""
_LABEL = rf"""(?i:labels?)\.(?:"(?:[^"]|"")*+"|{PLAIN_LABEL_NAME})"""
"""`labels.NAME` is no field, and is matched only so that the error can say what to write."""
FIELD_PATTERN = rf"{_LABEL}|{PLAIN_LABEL_NAME}"
"""What may be a field. A heading is one, and may have almost any character, as `RATE/S` does."""
_TERM = re.compile(rf"(?P<field>{FIELD_PATTERN})(?P<operator>[<>=!]=|[:=<>])(?P<values>.*)", re.DOTALL | re.ASCII)
"""A test. `!=` is no operator, and is matched only so that the error can say what to write."""
_PLAIN_FIELD = re.compile(r"[A-Za-z_]+|(?i:labels)\..+")
"""A word that is read as a field even if there is no such field, so that a typo is reported."""
_COMPARED_FIELD = re.compile(r"[A-Za-z_](?:[\w-]*\w)?|(?i:labels)\..+", re.ASCII)
"""The same, before an operator such as `>`, which is rare in text."""
_VALUE = re.compile(rf"(?:{_QUOTED}|\[[^\]]*\]|[^,])+")
"""One value: all up to a comma that is not in quotes or in a node range's brackets."""
_JOB_NUMBER = re.compile(r"[0-9]+(?:[_+][0-9]+)?")
"""42, an array's task 42_7, or a heterogeneous job's component 42+1."""


class Vocabulary(Protocol):
    """The fields that a filter may use, and the values that they accept. The views supply it."""

    def field_names(self) -> Sequence[str]:
        """Return the fields to suggest, the most common first."""

    def label_names(self, fleet: Fleet) -> Sequence[str]:
        """Return the names to suggest after `label.`."""

    def field_meant_by(self, name: str) -> str:
        """Return the field that a source's own word or a label's heading stands for. Any other name stays."""

    def has_field(self, name: str) -> bool:
        """Return whether a name is a column, or another field such as `is`."""

    def has_column(self, name: str) -> bool:
        """Return whether a name is a column."""

    def check(self, term: Term) -> None:
        """Raise ValueError, saying what to write instead, if nothing can accept the term."""

    def values(self, field: str, fleet: Fleet) -> Iterable[str]:
        """Return the values to suggest for a field."""


def parse(text: str, vocabulary: Vocabulary) -> Query:
    """Parse a filter, or raise `QueryError` with a message for the user."""
    if len(text) > MAX_QUERY_CHARS:
        raise QueryError(f"a filter may be {MAX_QUERY_CHARS:,} characters long at most")
    tokens = _TOKEN.findall(text)
    for word, following in pairwise(tokens):
        if following.startswith(("<", ">", "=", "!=")) and vocabulary.has_column(parse_field(word.removeprefix("-"))):
            raise QueryError(f"{word}: write a term without spaces, as in elapsed>2s")
    terms = [_parse_term(token, vocabulary) for token in tokens]
    return Query(tuple(term for term in terms if term.field is not None or term.values != ("",)), text.strip())


def _parse_term(token: str, vocabulary: Vocabulary) -> Term:
    is_negated = token.startswith("-")
    token = token.removeprefix("-")
    numbers = token.removesuffix(",").split(",")
    if all(map(_JOB_NUMBER.fullmatch, numbers)):
        return Term("job", tuple(numbers), is_negated=is_negated)
    found = _TERM.fullmatch(token)
    if found is None or not _is_meant_as_term(found["field"], found["operator"], vocabulary):
        return Term(None, (_unquote(token),), is_negated=is_negated)
    operator = ":" if found["operator"] == "=" else found["operator"]
    values = tuple(value for value in map(_unquote, _VALUE.findall(found["values"])) if value or operator == EXACTLY)
    term = Term(vocabulary.field_meant_by(parse_field(found["field"])), values, operator, is_negated)
    try:
        vocabulary.check(term)
    except ValueError as error:
        raise QueryError(f"{found['field']}: {error}") from None
    return term


def parse_field(word: str) -> str:
    """Return the field that a written one, or a heading, means."""
    if (name := label_name(word)) is not None:
        return LABEL_PREFIX + _unquote(name)
    field = re.sub(r"(?<!\+/)-|\s", "_", word.lower()).replace("_+/-", "+/-")
    return "node" if field == "nodes" else field


def _is_meant_as_term(word: str, operator: str, vocabulary: Vocabulary) -> bool:
    """Distinguish `p95:1s` and the mistaken `p90>1s` from `gpu01:8786`, which is text to search for."""
    shape = _PLAIN_FIELD if operator in (":", "=") else _COMPARED_FIELD
    return bool(shape.fullmatch(word)) or vocabulary.has_field(vocabulary.field_meant_by(parse_field(word)))


def _unquote(text: str) -> str:
    return text[1:].removesuffix('"').replace('""', '"') if text.startswith('"') else text
