"""The Usage pane."""

from jobtop.protocol.events import Job
from jobtop.ui.context import UiContext
from jobtop.ui.panes.totals import TotalsTable
from jobtop.ui.styled_text import Line, join_lines
from jobtop.views.base.columns import Column, Entry
from jobtop.views.base.sorting import Sort
from jobtop.views.jobs import JOBS
from jobtop.views.usage.tally import UsageRow
from jobtop.views.usage.view import USAGE, default_grouping, usage_by


class UsageTable(TotalsTable[UsageRow]):
    """What each user's jobs hold and wait for, or each group's by any other field."""

    HINTS = ("open", "group_by", "sort")
    ALWAYS_FILLED = ("running", "pending")
    view = USAGE

    def __init__(self, context: UiContext) -> None:
        self.by: Column[Entry[Job]] = JOBS.column("user")
        """The column of `jobs` that the rows are grouped by."""
        super().__init__(context, id="usage-table")

    def update_from_model(self) -> None:
        if (by := self.context.usage_by or default_grouping(self.clusters)) is not self.by:
            self.by, self.view = by, usage_by(by)
            # The group's column is new, and the figures' are the same.
            is_by_group = self.sort.column is not None and self.sort.column.id == "group"
            self.set_sort(Sort() if is_by_group else self.sort)
        super().update_from_model()

    def status_note(self) -> Line:
        hint: Line = [("start with --since 7d for hours", "muted")] if self.context.fleet.since is None else []
        return join_lines([super().status_note(), hint])
