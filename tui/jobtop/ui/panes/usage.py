"""The Usage pane."""

from itertools import islice

from jobtop.protocol.events import Job
from jobtop.ui.context import UiContext
from jobtop.ui.panes.totals import TotalsTable
from jobtop.views.base.columns import Column, Entry
from jobtop.views.base.sorting import Sort
from jobtop.views.jobs import JOBS
from jobtop.views.usage.tally import UsageRow
from jobtop.views.usage.view import USAGE, usage_by
from jobtop.views.vocabulary import own_headings

_USER, _QUEUE = JOBS.column("user"), JOBS.column("queue")
_SAMPLED_JOBS = 100


class UsageTable(TotalsTable[UsageRow]):
    """What each user's jobs hold and wait for, or each group's by any other field."""

    HINTS = ("open", "group_by", "sort")
    ALWAYS_FILLED = ("running", "pending")
    view = USAGE

    def __init__(self, context: UiContext) -> None:
        self.by: Column[Entry[Job]] = _USER
        """The column of `jobs` that the rows are grouped by."""
        super().__init__(context, id="usage-table")

    def update_from_model(self) -> None:
        if (by := self.context.usage_by or self._default_grouping()) is not self.by:
            self.by, self.view = by, usage_by(by)
            # The group's column is new, and the figures' are the same.
            is_by_group = self.sort.column is not None and self.sort.column.id == "group"
            self.set_sort(Sort() if is_by_group else self.sort)
        super().update_from_model()

    def heading_of(self, column: Column[UsageRow]) -> str:
        if column.id == "group":
            return own_headings(JOBS, self.context.fleet, self.clusters).get(self.by.id, column.title)
        return super().heading_of(column)

    def _default_grouping(self) -> Column[Entry[Job]]:
        """Return the user, unless the jobs have queues and no users, as on Kubernetes."""
        samples = [job for each in self.clusters for job in islice(each.jobs.by_id.values(), _SAMPLED_JOBS)]
        return _QUEUE if any(job.queue for job in samples) and not any(job.user for job in samples) else _USER
