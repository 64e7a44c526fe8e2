"""The views that an option changes: `usage` by another field, and `activity` as a time series."""

from typing import Any

from jobtop.model.fleet import Fleet
from jobtop.query.parser import parse_field
from jobtop.query.terms import LABEL_PREFIX
from jobtop.text.suggestions import suggest
from jobtop.views.activity import ACTIVITY
from jobtop.views.base.columns import Column
from jobtop.views.base.view import View
from jobtop.views.catalog import filtered_views
from jobtop.views.jobs import JOBS
from jobtop.views.usage.view import USAGE, default_grouping, usage_by
from jobtop.views.vocabulary import ViewVocabulary


class UnknownField(ValueError):
    """Jobs have no such field, unless it is the word of a source that has yet to answer."""


def grouped_by(view: View[Any], name: str, fleet: Fleet | None) -> View[Any]:
    """Return `usage` by a job's column or label, or raise ValueError. `fleet` gives the sources' own words."""
    if view is not USAGE:
        raise ValueError(f"only usage can be grouped, and not {view.name}")
    return usage_by(job_column(name, fleet))


def grouped_by_default(view: View[Any], fleet: Fleet | None) -> View[Any]:
    """Return `usage` by the column that suits the fleet's jobs, and any other view as it is."""
    return usage_by(default_grouping(fleet.clusters.values())) if view is USAGE and fleet else view


def job_column(name: str, fleet: Fleet | None) -> Column[Any]:
    """Return the column of `jobs` that a name means in a filter, or raise `UnknownField`."""
    column = JOBS.column_for(ViewVocabulary(filtered_views(), fleet).field_meant_by(parse_field(name.strip())))
    if column is None or column.id == LABEL_PREFIX:
        choices = [*(each.id for each in JOBS.columns), *JOBS.field_aliases, "label.NAME"]
        raise UnknownField(f"jobs have no field {name!r}; {suggest(name, choices)}")
    return column


def in_steps(view: View[Any], step_s: float) -> View[Any]:
    """Return `activity` as a time series, or raise ValueError."""
    from jobtop.views.activity_series import activity_by_step

    if view is not ACTIVITY:
        raise ValueError(f"only activity has steps, and not {view.name}")
    if step_s < 1 or step_s % 1:
        raise ValueError("expected a whole number of seconds, such as 10s or 5m")
    return activity_by_step(int(step_s))
