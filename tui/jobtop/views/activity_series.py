"""The `activity` view as a time series: a row for each step of time, in place of one for each window."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

from jobtop.model.activity import HISTORY_HOURS, HISTORY_MINUTES, HISTORY_S, Utilization, sum_utilization
from jobtop.model.fleet import Fleet
from jobtop.text.units import format_age
from jobtop.views.activity import ACTIVITY
from jobtop.views.base.columns import TIME, Column
from jobtop.views.base.view import Selection, View


class StepRow(NamedTuple):
    """The utilization of the nodes during one step of time."""

    time: int
    """When the step starts."""
    usage: Utilization
    covered_s: float
    """For how much of the step the nodes were seen, by the source that saw least."""


def activity_by_step(step_s: int) -> View[StepRow]:
    """Return the view with a row for every `step_s` seconds."""
    figures: Sequence[Column[Any]] = ACTIVITY.columns[1:]
    activity: View[Any] = ACTIVITY
    return replace(
        activity,
        columns=[Column("time", "TIME", TIME, attrgetter("time"), 1), *figures],
        key=attrgetter("time"),
        rows=partial(_step_rows, step_s),
        noun=("step", "steps"),
        notes=partial(_notes, step_s),
    )


def _step_rows(step_s: int, selection: Selection) -> list[StepRow]:
    """Return the steps that are over, oldest first. A file's last one is over too, since no more of it will come."""
    steps: defaultdict[int, list[tuple[float, Utilization]]] = defaultdict(list)
    for cluster in selection.clusters:
        for start, seen_s, sums in cluster.activity.steps(step_s) if cluster.activity.seen_s else ():
            if cluster.is_from_file or start + step_s <= cluster.activity.now:
                steps[start].append((seen_s, sums))
    return [
        StepRow(start, sum_utilization(sums for _, sums in parts), round(min(seen_s for seen_s, _ in parts), 3))
        for start, parts in sorted(steps.items())
    ]


def _notes(step_s: int, fleet: Fleet, rows: Sequence[StepRow]) -> Iterator[str]:
    if step_s % 60:
        kept_s, advice = HISTORY_S, "a step of whole minutes goes further back"
    elif step_s % 3600:
        kept_s, advice = 60 * HISTORY_MINUTES, "a step of whole hours goes further back"
    else:
        kept_s, advice = 3600 * HISTORY_HOURS, "--at gives an earlier period"
    if any(cluster.activity.seen_s > kept_s + step_s for cluster in fleet.clusters.values()):
        yield f"only the last {format_age(kept_s)} are kept; {advice}"
