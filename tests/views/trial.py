"""Views that only tests add to the catalog, to show that nothing else needs to know of a view."""

from operator import attrgetter
from typing import NamedTuple

from jobtop.views.base.columns import DURATION, NUMBER, TEXT, attribute_column
from jobtop.views.base.grouping import Figure, grouped_view
from jobtop.views.base.view import View
from jobtop.views.catalog import VIEWS
from jobtop.views.jobs import JOBS


class Reservation(NamedTuple):
    source: str
    job: str
    owner: str | None
    limit_s: float


def reservations(selection):
    """Read the live tables and ignore what the filter selected, as a careless view would."""
    for cluster in selection.fleet.clusters.values():
        for job in cluster.jobs.by_id.values():
            if job.time_limit_s is not None:
                yield Reservation(cluster.name, job.id, job.user, job.time_limit_s)


RESERVATIONS = View(
    "reservations",
    [
        attribute_column("source", "SOURCE", TEXT, 2),
        attribute_column("job", "JOB", TEXT, 1),
        attribute_column("owner", "OWNER", TEXT, 1),
        attribute_column("limit_s", "LIMIT", DURATION, 1),
    ],
    key=attrgetter("source", "job"),
    rows=reservations,
)
"""A row for each job that has a time limit. It gives nothing but columns, a key and rows."""

OWNERS = grouped_view(
    "owners",
    JOBS,
    by=["source", "user"],
    fields=["state", "cpus"],
    figures=[
        Figure("count", "COUNT", NUMBER, lambda group: len(group.members)),
        Figure("running", "RUNNING", NUMBER, lambda group: sum(job.state == "running" for job in group.members)),
        Figure("cpus", "CPUS", NUMBER, lambda group: sum(job.cpus or 0 for job in group.members)),
    ],
)
"""The jobs of each source and user."""


def add_to_catalog(monkeypatch, *views):
    for view in views:
        monkeypatch.setitem(VIEWS, view.name, view)
