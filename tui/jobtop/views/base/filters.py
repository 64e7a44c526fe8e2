"""Applies a query to any view, by what the view declares. A term that means nothing in a view leaves it alone."""

import re
from typing import Any

from jobtop.model.boundedlog.masks import Match
from jobtop.model.fleet import Fleet
from jobtop.protocol.events import Scope
from jobtop.query.matchers import (
    match_all,
    match_any,
    match_field,
    match_flag,
    match_quantity,
    match_time,
    match_word,
    source_test,
    text_test,
)
from jobtop.query.terms import Query, Term, format_term, label_name
from jobtop.text.matching import fold_case
from jobtop.views.base.columns import FLAG, TIME, Column
from jobtop.views.base.fields import job_ids
from jobtop.views.base.labels import has_label, label_reader
from jobtop.views.base.view import Selection, View


def matches_source(query: Query, name: str) -> bool:
    """Return whether a query's `source:` terms let this source through."""
    return all(source_test(term)(name) != term.is_negated for term in query.terms if term.field == "source")


def selection_for(fleet: Fleet, query: Query) -> Selection:
    """Return the clusters and jobs that a query leaves."""
    clusters = [cluster for cluster in fleet.clusters.values() if matches_source(query, cluster.name)]
    ids = {cluster.name: job_ids(cluster, query.job_ids) for cluster in clusters} if query.job_term else None
    return Selection(fleet, query, clusters, ids)


def applies_to(view: View[Any], fleet: Fleet, term: Term) -> bool:
    """Return whether a term means anything in a view, or in the view that it groups."""
    if not view.is_filtered:
        return term.field == "source"
    if term.field in ("source", "job") or _selects_members(view, fleet, term):
        return True
    return _compile_term(view, fleet, term) is not None


def is_label_term_of(view: View[Any], term: Term) -> bool:
    """Return whether a term is about a label that the view's rows, or their members, could come to have."""
    return label_name(term.field or "") is not None and (view.members or view).labels_from is not None


def require_all_apply(view: View[Any], fleet: Fleet, query: Query) -> None:
    """Raise ValueError for a term that means nothing in a view, and would therefore let every row through."""
    for term in query.terms:
        if not applies_to(view, fleet, term) and not is_label_term_of(view, term):
            raise ValueError(f"{format_term(term)} does not apply to {view.name}")


def missing_since(view: View[Any], fleet: Fleet, query: Query) -> str | None:
    """Say so if a term tests a column that is empty without `--since`, and that was not given."""
    for term in query.terms if fleet.since is None else ():
        column = view.column_for(term.field) if term.field else None
        if column is not None and column.needs_since:
            return f"the filter {format_term(term)} needs --since, such as --since 7d, from when to count"
    return None


def view_tested_by(view: View[Any], fleet: Fleet, term: Term) -> View[Any]:
    """Return the view whose rows a term tests: a grouped view's members if it applies to them, else the view itself."""
    while view.members is not None and _selects_members(view, fleet, term):
        view = view.members
    return view


def member_query(view: View[Any], query: Query) -> Query:
    """Return a query for the members of a grouped view, without the terms that it keeps for its groups."""
    grouping = view.grouping
    if grouping is None or not any(map(grouping.selects_groups, query.terms)):
        return query
    return Query.of(*(term for term in query.terms if not grouping.selects_groups(term)))


def compile_filter(view: View[Any], fleet: Fleet, query: Query) -> Match | None:
    """Return the query as a test of the view's own rows, or None if it lets them all through."""
    if not view.is_filtered:
        return None
    own_terms = [term for term in query.terms if not _selects_members(view, fleet, term)]
    return match_all([(term, match) for term in own_terms if (match := _compile_term(view, fleet, term))])


def required_scopes(view: View[Any], query: Query) -> list[Scope | None]:
    """Return the scopes that must have been read for the view's rows under this query to be right."""
    scopes = [view.scope]
    for term in query.terms:
        field = view.filter_field(term.field) if term.field and not term.is_negated else None
        if field is not None and field.scope is not None:
            scopes.append(field.scope)
    if view.members is not None:
        scopes += required_scopes(view.members, query)
    return list(dict.fromkeys(scopes))


def _selects_members(view: View[Any], fleet: Fleet, term: Term) -> bool:
    grouping = view.grouping
    return grouping is not None and not grouping.selects_groups(term) and applies_to(grouping.members, fleet, term)


def _compile_term(view: View[Any], fleet: Fleet, term: Term) -> Match | None:
    if term.field is None:
        # Free text comes last in a view, and is the likeliest to hold a word that every row has.
        searched = [column.id for column in reversed(view.columns) if column.unit.is_text and column.id != "source"]
        match = match_word(searched, term.values[0])
        return match_any([match, _match_word_in_labels(term.values[0])]) if view.labels_from else match
    if view.labels_from and (name := label_name(term.field)) is not None:
        is_for_other_views = not has_label(fleet, name, [view.labels_from]) and has_label(fleet, name)
        return None if is_for_other_views else _match_label(name, term)
    field = view.filter_field(term.field)
    if field is not None and field.compile is not None and not term.is_comparison:
        return field.compile(term, fleet)
    column = view.column_for(term.field, is_shared=term.is_shared)
    return _match_column(column, term, fleet) if column else None


def _match_label(name: str, term: Term) -> Match:
    # Through `labels`, which is the field that a bounded log has packed.
    read, test = label_reader(name), text_test(term)
    return match_field("labels", lambda labels: (value := read(labels)) is not None and test(value))


def _match_word_in_labels(word: str) -> Match:
    """Match only whole words: labels are seldom on screen, and `db` would be part of many a hash in them."""
    needle = re.escape(fold_case(word))
    search = re.compile(rf"{needle}(?<![^\W_]{needle})(?![^\W_])").search
    return match_field("labels", lambda labels: search(fold_case("\0".join(labels.values()))) is not None)


def _match_column(column: Column[Any], term: Term, fleet: Fleet) -> Match | None:
    """Return None if the term is for a column of this name in another view, which has another unit."""
    unit = column.unit
    if unit.parse is not None:
        return match_quantity(column.id, term, unit.parse)
    if unit is TIME:
        return match_time(column.id, term, max((cluster.clock.now for cluster in fleet.clusters.values()), default=0))
    if term.is_comparison:
        return None
    if unit is FLAG:
        return match_flag(column.id, term)
    test, texts = text_test(term), unit.texts
    if texts is not None:
        return match_field(column.id, lambda value: any(map(test, texts(value))))
    return match_field(column.id, test) if unit.is_text else None
