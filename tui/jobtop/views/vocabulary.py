"""Parses and completes filters with the fields of the catalog's views.

One filter serves every pane, so a term is accepted if any view accepts it. What a heading says is a field too, even
where that is a source's own word.
"""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from itertools import chain
from typing import Any, NamedTuple

from jobtop.model.cluster import Cluster
from jobtop.model.fleet import Fleet
from jobtop.query.matchers import YES_NO
from jobtop.query.parser import parse, parse_field
from jobtop.query.terms import EXACTLY, LABEL_PREFIX, PLAIN_LABEL_NAME, Query, Term, format_field, label_name
from jobtop.text.suggestions import suggest
from jobtop.text.units import parse_period
from jobtop.views.base.columns import FLAG, TIME, Unit
from jobtop.views.base.fields import FilterField
from jobtop.views.base.labels import label_heading, label_names, label_values
from jobtop.views.base.view import View
from jobtop.views.base.words import THINGS, things_in, word_for

_COMMON_FIELDS = ("job", "state", "user", "node", "is", "elapsed", "source", "name", "rss", "cpu", "group")
_COMMON_CHOICES = {"is": ("slow", "failed", "open", "trouble", "finished", "locked", "stale")}
"""These fields and values are suggested before the others, which follow in the catalog's order."""


def _filtered_views() -> list[View[Any]]:
    """Return the catalog's filtered views. A dashboard with no filter starts without loading them all."""
    from jobtop.views.catalog import filtered_views

    return filtered_views()


def parse_query(text: str, fleet: Fleet | None = None) -> Query:
    """Parse a filter, or raise `QueryError` with a message for the user. `fleet` gives the sources' own words."""
    return parse(text, ViewVocabulary(_filtered_views(), fleet))


def parse_early_query(text: str) -> Query:
    """Parse a filter before the sources have said anything. It must be parsed again once they have.

    An unknown field may turn out to be a source's word. Until then it is accepted, and narrows nothing.
    """
    return parse(text, _EarlyVocabulary(_filtered_views())) if text else Query()


def own_headings(view: View[Any], fleet: Fleet, clusters: Sequence[Cluster]) -> dict[str, str]:
    """Return, by column id, the headings of a view that these clusters have their own word for.

    A word that would mean something else in a filter is left out.
    """
    headings = {}
    for column_id, thing in things_in(view).items():
        singular, plural = word_for(thing, clusters)
        if singular != thing:
            word = plural if column_id == "nodes" else singular
            field = ViewVocabulary(_filtered_views(), fleet).field_meant_by(parse_field(word))
            if re.fullmatch(PLAIN_LABEL_NAME, parse_field(word)) and view.column_for(field) is view.column(column_id):
                headings[column_id] = word.upper()
    if view.grouping and (by := view.grouping.by):
        headings["group"] = own_headings(view.grouping.members, fleet, clusters).get(by.id, by.title)
    return headings


def complete_filter(text: str, fleet: Fleet) -> str | None:
    """Return a half-typed filter with its last word finished, or None if there is nothing to add."""
    from jobtop.query.completion import complete

    return complete(text, fleet, ViewVocabulary(_filtered_views(), fleet))


def terms_of(view: View[Any]) -> list[str]:
    """Return the terms that narrow a view: each choice in full, such as `is:slow`, and then the other fields' names."""
    choices = [f"{field.name}:{choice}" for field in view.filter_fields for choice in field.choices]
    # Two columns may have the same short name, which then means only one of them.
    names = [
        column.short_name if view.column_for(column.short_name) is column else column.id
        for column in view.columns
        if column.unit.is_testable
    ]
    names += [*view.field_aliases, *(field.name for field in view.filter_fields if not field.choices)]
    # The parser reads `nodes` as `node`.
    return [*choices, *sorted({"job", *map(parse_field, names)})]


class _Meaning(NamedTuple):
    """What a field is in one view: a declared field, a column's unit, or both."""

    field: FilterField | None
    unit: Unit | None


class ViewVocabulary:
    """The `Vocabulary` of some views, and of a fleet's own words and labels."""

    def __init__(self, views: Sequence[View[Any]], fleet: Fleet | None = None) -> None:
        self._views = views
        self._fleet = fleet
        clusters = fleet.clusters.values() if fleet else ()
        self._words = [(word_for(thing, [cluster]), thing) for cluster in clusters for thing in THINGS]

    def field_names(self) -> list[str]:
        names = [column.short_name for view in self._views for column in view.columns if column.unit.is_testable]
        names += [alias for view in self._views for alias in view.field_aliases]
        names += [field.name for view in self._views for field in view.filter_fields]
        headings = [parse_field(column.title) for view in self._views for column in view.columns]
        own_words = [parse_field(word.singular) for word, thing in self._words if word.singular != thing]
        return _common_first([*own_words, *names, *filter(None, headings)], _COMMON_FIELDS)

    def field_meant_by(self, name: str) -> str:
        if self._fleet is None or self.has_field(name):
            return name
        things = (thing for word, thing in self._words if name in map(parse_field, word))
        labels = (LABEL_PREFIX + each for each in label_names(self._fleet) if parse_field(label_heading(each)) == name)
        return next(chain(things, labels), name)

    def label_names(self, fleet: Fleet) -> list[str]:
        return label_names(fleet)

    def has_field(self, name: str) -> bool:
        return self.has_column(name) or any(view.filter_field(name) for view in self._views)

    def has_column(self, name: str) -> bool:
        return any(view.column_for(name) for view in self._views)

    def values(self, field: str, fleet: Fleet) -> Iterable[str]:
        if (name := label_name(field)) is not None:
            return label_values(fleet, name)
        meanings = self._meanings(field)
        # Views share these functions, and each must be read only once.
        readers = dict.fromkeys(each.field.completions for each in meanings if each.field and each.field.completions)
        return chain(_choices(field, meanings), *(read(fleet) for read in readers))

    def check(self, term: Term) -> None:
        assert term.field is not None
        meanings = self._meanings(term.field)
        if not meanings:
            raise ValueError(self._why_unusable(term.field))
        if not term.values:
            raise ValueError("needs a value")
        if term.operator == "!=":
            raise ValueError(f"to leave rows out, write -{format_field(term.field)}:{term.values[0]}")
        if term.is_comparison:
            units = [each.unit for each in meanings if each.unit]
            meanings = [_Meaning(None, unit) for unit in units if unit.is_quantity or unit is TIME]
            if not meanings:
                raise ValueError(f"is not a quantity; write {format_field(term.field)}:{term.values[0]}")
        for value in term.values:
            _check_value(term, value, meanings)

    def _meanings(self, name: str) -> list[_Meaning]:
        meanings = []
        for view in self._views:
            field, column = view.filter_field(name), view.column_for(name)
            unit = column.unit if column and column.unit.is_testable else None
            if field or unit:
                meanings.append(_Meaning(field, unit))
        return meanings

    def _why_unusable(self, name: str) -> str:
        if name == "label" or name.startswith("labels."):
            return "write label.NAME:VALUE, as in label.tenant:acme"
        nearest = get_close_matches(name, self.field_names(), n=1, cutoff=0.5)
        hint = f"did you mean {nearest[0]}?" if nearest else "put it in quotes to search for it"
        return f"no such field; {hint}"


class _EarlyVocabulary(ViewVocabulary):
    """Accepts a test of text in an unknown field."""

    def check(self, term: Term) -> None:
        assert term.field is not None
        if self.has_field(term.field) or not term.values or term.is_comparison:
            super().check(term)


def _common_first(names: Sequence[str], common: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([*(name for name in common if name in names), *names]))


def _choices(field: str, meanings: Iterable[_Meaning]) -> list[str]:
    choices = [choice for each in meanings if each.field for choice in each.field.choices]
    return _common_first(choices, _COMMON_CHOICES.get(field, ()))


def _check_value(term: Term, value: str, meanings: Sequence[_Meaning]) -> None:
    """Accept what any one view does: a field may be a size in one and a percentage in another."""
    problems = []
    for field, unit in meanings:
        try:
            if field and field.check and term.operator != EXACTLY:
                field.check(value)
            if field and field.choices and value.lower() not in field.choices:
                raise ValueError(suggest(value, _choices(field.name, meanings)))
            if unit and unit.parse:
                unit.parse(value)
            elif unit is TIME:
                parse_period(value, 0)
            elif unit is FLAG and value.lower() not in YES_NO:
                raise ValueError("expected yes or no")
            return
        except ValueError as problem:
            problems.append(problem)
    raise problems[0]
