"""Whether a table needs what sources give only when asked: their finished jobs, and those jobs' error lines."""

from collections.abc import Iterable
from typing import Any

from jobtop.cli.table_choice import TableChoice
from jobtop.protocol.events import FINISHED_JOB_STATES
from jobtop.query.matchers import state_test
from jobtop.query.terms import Query, Term
from jobtop.views.base.columns import Column
from jobtop.views.base.fields import SHOWN_JOB_STATES
from jobtop.views.base.view import View
from jobtop.views.failure_groups import FAILURES
from jobtop.views.jobs import JOBS

_COLUMNS_OF_AN_END = ("ended", "exit", "cause", "last_error")


def is_about_finished_jobs(view: View[Any], query: Query) -> bool:
    """Whether a view sums up jobs, finished ones among them, or a filter of jobs asks for finished ones."""
    return view is FAILURES or view.members is JOBS or (view is JOBS and any(map(_selects_finished, query.terms)))


def names_error_lines(choice: TableChoice, query: Query) -> bool:
    """Whether the columns, the sort or the filter name the jobs' `last_error`."""
    if JOBS not in (choice.view, choice.view.members):
        return False
    tested = (JOBS.column_for(term.field) for term in query.terms if term.field)
    named: Iterable[Column[Any] | None] = (*choice.columns, choice.sort.column, *tested)
    return any(column is not None and column.id == "last_error" for column in named)


def _selects_finished(term: Term) -> bool:
    if term.field == "state":
        states = set(filter(state_test(term), SHOWN_JOB_STATES))
        # Most of a source's own words for a state, such as TIMEOUT, say how a job ended.
        return (not states or not states.isdisjoint(FINISHED_JOB_STATES)) != term.is_negated
    if term.field is None or term.is_negated:
        return False
    if term.field == "is":
        return not {"failed", "finished", "trouble"}.isdisjoint(term.values)
    return (column := JOBS.column_for(term.field)) is not None and column.id in _COLUMNS_OF_AN_END
