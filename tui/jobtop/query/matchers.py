"""The tests that terms compile to.

A `Match` selects among a block of rows, a field at a time. A function that returns None for one means that the term
does not apply, so that it leaves the rows alone whether or not it is negated.
"""

import operator
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache, reduce
from math import inf
from typing import Any

from jobtop.model.boundedlog.masks import Mask, Match, RowBlock, full_mask
from jobtop.protocol.validation import canonical_spelling
from jobtop.query.terms import EXACTLY, Term
from jobtop.text.matching import fold_case, matches_wildcard
from jobtop.text.noderange import expand_range
from jobtop.text.units import parse_period

TextTest = Callable[[str | Iterable[str]], bool]
"""Tests a whole text. A list passes if any of its texts does."""
YES_NO = {"yes": True, "true": True, "no": False, "false": False}
_COMPARISONS = {
    ":": operator.eq,
    EXACTLY: operator.eq,
    ">": operator.gt,
    "<": operator.lt,
    ">=": operator.ge,
    "<=": operator.le,
}


def exact_test(values: Iterable[str]) -> TextTest:
    """Return a test for any of these texts, to the letter."""
    names = set(values)
    return lambda value: value in names if isinstance(value, str) else not names.isdisjoint(value)


def wildcard_test(values: Iterable[str]) -> TextTest:
    """Return a test for any of these texts, without regard to case. `*` is a wildcard."""
    folded = set(map(fold_case, values))
    patterns = [value for value in folded if "*" in value]

    # Many rows have the same text, and a pattern is costly to try.
    @lru_cache(maxsize=1024)
    def matches_pattern(value: str) -> bool:
        return any(matches_wildcard(value, pattern) for pattern in patterns)

    def test(value: str | Iterable[str]) -> bool:
        if not isinstance(value, str):
            return any(map(test, value))
        value = fold_case(value)
        return value in folded or (bool(patterns) and matches_pattern(value))

    return test


def text_test(term: Term) -> TextTest:
    """Return the test for a term's values, exact or not as its operator says."""
    return exact_test(term.values) if term.operator == EXACTLY else wildcard_test(term.values)


def node_test(term: Term) -> TextTest:
    """Return the test for a `node:` term, whose values may be ranges such as gpu[01-04]."""
    if term.operator == EXACTLY:
        return exact_test(term.values)
    return wildcard_test(name for pattern in term.values for name in expand_range(pattern))


def state_test(term: Term) -> Callable[[str], bool]:
    """Return the test for a `state:` term, which accepts any spelling of a state."""
    if term.operator == EXACTLY:
        return exact_test(term.values)
    test = wildcard_test(map(canonical_spelling, term.values))
    return lambda state: test(canonical_spelling(state))


def source_test(term: Term) -> Callable[[str], bool]:
    """Return the test for a `source:` term. `prod` also names prod/a, a source inside the relay called prod."""
    test = text_test(term)
    if term.operator == EXACTLY:
        return test
    return lambda name: test(name) or test(name.partition("/")[0])


def match_field(field: str, test: Callable[[Any], bool]) -> Match:
    """Select the rows whose value of a field is known and passes a test."""
    return lambda rows: rows.where(field, test)


def match_among(field: str, values: Collection[str]) -> Match:
    """Select the rows whose value of a field is one of these. It is quicker than `match_field`."""
    return lambda rows: rows.among(field, values)


def match_known(field: str) -> Match:
    """Select the rows that have a value of a field."""
    return match_field(field, lambda _: True)


def match_quantity(field: str, term: Term, parse: Callable[[str], float]) -> Match | None:
    """Compare a field with each of a term's values that `parse` accepts. The others are meant for another unit."""
    compare = _COMPARISONS[term.operator]

    def match_limit(limit: float) -> Match:
        return match_field(field, lambda value: compare(value, limit))

    matches = []
    for text in term.values:
        try:
            matches.append(match_limit(parse(text)))
        except ValueError:
            continue
    return match_any(matches)


def match_time(field: str, term: Term, now: float) -> Match | None:
    """Compare a time with each of a term's values that is one. `14:05` is that whole minute, except after `>`."""

    def match_period(start: float, end: float) -> Match:
        low, high = {
            "<": (-inf, start),
            "<=": (-inf, end),
            ">": (start + 1, inf),
            ">=": (start, inf),
        }.get(term.operator, (start, end))
        return match_field(field, lambda moment: low <= moment < high)

    matches = []
    for text in term.values:
        with suppress(ValueError):
            matches.append(match_period(*parse_period(text, now)))
    return match_any(matches)


def match_flag(field: str, term: Term) -> Match | None:
    """Select the rows whose flag is as a term's `yes` or `no` says."""
    flags = {YES_NO[value] for value in map(str.lower, term.values) if value in YES_NO}
    return match_field(field, flags.__contains__) if flags else None


def match_word(fields: Sequence[str], word: str) -> Match:
    """Select the rows that contain a word in any of these fields, which are searched in order."""
    needle = fold_case(word)

    def match(rows: RowBlock) -> Mask:
        mask, every_row = 0, full_mask(len(rows))
        for field in fields:
            mask |= rows.containing(field, needle)
            if mask == every_row:
                break
        return mask

    return match


def match_any(matches: Collection[Match]) -> Match | None:
    """Select the rows that any of these select."""
    if not matches:
        return None
    return lambda rows: reduce(operator.or_, [match(rows) for match in matches])


def match_all(matches: Collection[tuple[Term, Match]]) -> Match | None:
    """Select the rows that pass every term. Each comes with its match, which is inverted if the term is negated."""
    if not matches:
        return None

    def match(rows: RowBlock) -> Mask:
        mask = full_mask(len(rows))
        for term, test in matches:
            mask &= ~test(rows) if term.is_negated else test(rows)
            if not mask:
                break
        return mask

    return match
