"""What each filter term means in each view. A term that means nothing in a view leaves it alone."""

import operator
from collections.abc import Callable, Collection, Iterable
from functools import reduce
from typing import Any

from jobtop.model.boundedlog.masks import Mask, Match, RowBlock, full_mask
from jobtop.model.cluster import Cluster
from jobtop.model.fleet import Fleet
from jobtop.protocol.events import FINISHED_JOB_STATES, NODE_STATES
from jobtop.protocol.validation import canonical_spelling
from jobtop.query.terms import EXACTLY, Query, Term
from jobtop.text.matching import fold_case, matches_wildcard
from jobtop.text.noderange import expand_range
from jobtop.views.base.columns import FLAG, Column
from jobtop.views.base.view import Selection, View
from jobtop.views.catalog import FILTERED_VIEWS
from jobtop.views.exchanges.view import EXCHANGES
from jobtop.views.findings.view import FINDINGS
from jobtop.views.jobs import JOBS, shown_state
from jobtop.views.latency.view import LATENCY
from jobtop.views.nodes import NODES, nodes_running
from jobtop.views.processes import PROCESSES, stopped_at
from jobtop.views.vocabulary import SHOWN_JOB_STATES, YES_NO, column_for, quantity

_COMPARISONS = {
    ":": operator.eq,
    EXACTLY: operator.eq,
    ">": operator.gt,
    "<": operator.lt,
    ">=": operator.ge,
    "<=": operator.le,
}
_HIDDEN_FIELDS: dict[str, Callable[[Any], Any]] = {
    "runs_on": lambda entry: entry.cluster.jobs.nodes_of(entry.record),
    "stopped_at": stopped_at,
    "shown_state": shown_state,
    "parent_job": lambda entry: entry.cluster.jobs.by_id.get(entry.record.parent),
}
FAILED_STATUSES = ("error", "lost")
_CONDITIONS: dict[tuple[str, View[Any]], Match] = {
    ("slow", EXCHANGES): lambda rows: rows.where("slow", bool),
    ("failed", EXCHANGES): lambda rows: rows.among("status", FAILED_STATUSES),
    ("open", EXCHANGES): lambda rows: rows.among("status", ("open",)),
    ("trouble", EXCHANGES): lambda rows: rows.where("slow", bool) | rows.among("status", FAILED_STATUSES),
    ("finished", JOBS): lambda rows: rows.among("state", FINISHED_JOB_STATES),
    ("task", JOBS): lambda rows: rows.where("parent_job", lambda _: True),
    ("finished", PROCESSES): lambda rows: rows.where("stopped_at", lambda _: True),
    ("stale", PROCESSES): lambda rows: rows.where("stale", bool),
    ("locked", NODES): lambda rows: rows.where("locked", bool),
}


def getter(view: View[Any], field: str) -> Callable[[Any], Any]:
    """Return how to read, from one of the view's rows, a field that a compiled filter asks for."""
    return _HIDDEN_FIELDS.get(field) or view.column(field).value


def matches_source(query: Query, name: str) -> bool:
    return all(_names_source(term, name) != term.is_negated for term in query.terms if term.field == "source")


def selection_for(fleet: Fleet, query: Query) -> Selection:
    clusters = [cluster for cluster in fleet.clusters.values() if matches_source(query, cluster.name)]
    job_term = query.job_term
    job_ids = {cluster.name: _jobs_named(cluster, job_term.values) for cluster in clusters} if job_term else None
    return Selection(fleet, clusters, job_ids)


def applies_to(view: View[Any], fleet: Fleet, term: Term) -> bool:
    """Return whether a term means anything in a view."""
    if view not in FILTERED_VIEWS:
        return term.field == "source"
    if term.field == "job" or (view is LATENCY and applies_to(EXCHANGES, fleet, term)):
        return True
    return _compile(term, view, fleet) is not None


def compile_filter(view: View[Any], fleet: Fleet, query: Query) -> Match | None:
    """Return the query as a test of the view's rows, or None if it lets them all through."""
    if view not in FILTERED_VIEWS:
        return None
    tests = [(test, term.is_negated) for term in query.terms if (test := _compile(term, view, fleet))]
    if not tests:
        return None

    def match(rows: RowBlock) -> Mask:
        mask = full_mask(len(rows))
        for test, is_negated in tests:
            mask &= ~test(rows) if is_negated else test(rows)
            if not mask:
                break
        return mask

    return match


def exchange_job_ids(cluster: Cluster, names: Iterable[str]) -> set[str]:
    """Return what an exchange may call these jobs. It may also name a job that was never reported."""
    ids = _jobs_named(cluster, names)
    return {*names, *ids, *(alias for job_id in ids for alias in cluster.jobs.by_id[job_id].aliases or ())}


def only_exchange_jobs(fleet: Fleet, query: Query) -> set[str] | None:
    """Return the only values of `job` that a matching exchange can have, or None for any."""
    if term := query.job_term:
        return {name for cluster in fleet.clusters.values() for name in exchange_job_ids(cluster, term.values)}
    return None


def _compile(term: Term, view: View[Any], fleet: Fleet) -> Match | None:
    if view is LATENCY and applies_to(EXCHANGES, fleet, term):
        return None  # It has chosen the exchanges, before they were grouped.
    match term.field:
        case None:
            return _search(view, fold_case(term.values[0]))
        case "source":
            return lambda rows: rows.where("source", lambda name: _names_source(term, name))
        case "job":
            return _job(view, fleet, term.values)
        case "node":
            return _node(view, term)
        case "state":
            return _state(view, fleet, term)
        case "is":
            return _any_of([test for value in term.values if (test := _CONDITIONS.get((value.lower(), view)))])
    column = column_for(view, term.field)
    return _compare(column, term) if column else None


def _any_of(tests: Collection[Match]) -> Match | None:
    return (lambda rows: reduce(operator.or_, [test(rows) for test in tests])) if tests else None


def _search(view: View[Any], needle: str) -> Match:
    # Free text comes last in a view, and is the likeliest to hold a word that every row has.
    fields = [column.id for column in reversed(view.columns) if column.unit.is_text and column.id != "source"]

    def match(rows: RowBlock) -> Mask:
        mask, every_row = 0, full_mask(len(rows))
        for field in fields:
            mask |= rows.containing(field, needle)
            if mask == every_row:
                break
        return mask

    return match


def _names_source(term: Term, name: str) -> bool:
    if term.operator == EXACTLY:
        return name in term.values
    # `prod` also names prod/a and prod/b, the sources inside a relay that the user called prod.
    return any(map(_text_test(term.values), (name, name.partition("/")[0])))


def _jobs_named(cluster: Cluster, names: Iterable[str]) -> set[str]:
    return {job_id for name in names for job_id in cluster.jobs.ids_named(name)}


def _job(view: View[Any], fleet: Fleet, names: Collection[str]) -> Match:
    field = "id" if view in (JOBS, NODES) else "job"
    wanted: dict[str, set[str]] = {}
    for cluster in fleet.clusters.values():
        ids = exchange_job_ids(cluster, names) if view in (EXCHANGES, FINDINGS) else _jobs_named(cluster, names)
        wanted[cluster.name] = nodes_running(cluster, ids) if view is NODES else ids

    def match(rows: RowBlock) -> Mask:
        mask = 0
        for source, ids in wanted.items():
            if found := rows.among(field, ids):
                mask |= found & rows.among("source", (source,))
        return mask

    return match


def _node(view: View[Any], term: Term) -> Match | None:
    test: Callable[[str], bool] = term.values.__contains__
    if term.operator != EXACTLY:
        test = _text_test([name for pattern in term.values for name in expand_range(pattern)])
    if view is JOBS:
        return lambda rows: rows.where("runs_on", lambda nodes: any(map(test, nodes)))
    field = "id" if view is NODES else "node"
    return (lambda rows: rows.where(field, test)) if view.find_column(field) else None


def _state(view: View[Any], fleet: Fleet, term: Term) -> Match | None:
    """A node state narrows nodes, a job state jobs and processes, and any other word only processes."""
    node_words: dict[str, str] = {state: state for state in NODE_STATES}
    if term.operator != EXACTLY:
        node_words |= {
            canonical_spelling(word): state for c in fleet.clusters.values() for state, word in c.state_names.items()
        }

    def among(known: Iterable[str], *values: str) -> list[str]:
        return list(filter(_state_test(term, values), known))

    if view is NODES:
        states = [node_words[word] for word in among(node_words, *term.values)]
        return (lambda rows: rows.among("state", states)) if states else None
    if view is JOBS:
        states = among(SHOWN_JOB_STATES, *term.values)
        if "completing" in states:
            return lambda rows: rows.among("state", states) | rows.among("shown_state", ("completing",))
        return (lambda rows: rows.among("state", states)) if states else None
    words = [word for word in term.values if among(SHOWN_JOB_STATES, word) or not among(node_words, word)]
    test = _state_test(term, words)
    return (lambda rows: rows.where("state", test)) if view is PROCESSES and words else None


def _state_test(term: Term, values: Iterable[str]) -> Callable[[str], bool]:
    if term.operator == EXACTLY:
        return _exact_test(values)
    test = _text_test(map(canonical_spelling, values))
    return lambda state: test(canonical_spelling(state))


def _compare(column: Column[Any], term: Term) -> Match | None:
    """Return None if the term is for a column of this name in another view, which has another unit."""
    if parse := column.unit.parse:
        compare, limits = _COMPARISONS[term.operator], [quantity(parse, value) for value in term.values]
        return _any_of([_bound_by(column.id, compare, limit) for limit in limits if limit is not None])
    if term.operator not in (":", EXACTLY):
        return None
    if column.unit is FLAG:
        flags = {YES_NO[value] for value in map(str.lower, term.values) if value in YES_NO}
        return (lambda rows: rows.where(column.id, flags.__contains__)) if flags else None
    test = (_exact_test if term.operator == EXACTLY else _text_test)(term.values)
    if labels := column.unit.labels:
        return lambda rows: rows.where(column.id, lambda value: any(map(test, labels(value))))
    return (lambda rows: rows.where(column.id, test)) if column.unit.is_text else None


def _bound_by(field: str, compare: Callable[[Any, Any], bool], limit: float) -> Match:
    return lambda rows: rows.where(field, lambda value: compare(value, limit))


def _exact_test(values: Iterable[str]) -> Callable[[str | tuple[str, ...]], bool]:
    """Match a whole text, or any text of a list, to the letter."""
    names = set(values)
    return lambda value: value in names if isinstance(value, str) else not names.isdisjoint(value)


def _text_test(values: Iterable[str]) -> Callable[[str | tuple[str, ...]], bool]:
    """Match a whole text, or any text of a list, without regard to case. `*` is a wildcard."""
    exact = set(map(fold_case, values))
    patterns = [value for value in exact if "*" in value]

    def test(value: str | tuple[str, ...]) -> bool:
        if not isinstance(value, str):
            return any(map(test, value))
        value = fold_case(value)
        return value in exact or any(matches_wildcard(value, pattern) for pattern in patterns)

    return test
