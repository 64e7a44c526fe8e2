"""The keys that sort the current pane's rows, and show the details or the job log of one."""

from collections.abc import Iterator
from typing import Any

from jobtop.ui.destinations import Navigate, OneJob, TasksOfArray
from jobtop.ui.panes.job_log import JobLogPane
from jobtop.ui.panes.table import TablePane
from jobtop.ui.screens.actions.base import ActionGroup
from jobtop.views.base.columns import Entry
from jobtop.views.log_files import log_files_of


class RowActions(ActionGroup):
    """Acts on the current pane's rows. Enter is not here: each pane says where its rows lead."""

    def action_sort(self) -> None:
        from jobtop.ui.dialogs.sort import SortDialog

        if isinstance(self.screen.pane, TablePane):
            self.screen.app.push_screen(SortDialog(self.context, self.screen.pane))

    def action_details(self) -> None:
        pane = self.screen.pane
        if isinstance(pane, TablePane) and (row := pane.current_row()) is not None:
            self.screen.post_message(Navigate(pane.details_of(row)))

    def action_logs(self) -> None:
        """Open the log files of the row under the cursor, or else those of the screen's job."""
        from jobtop.ui.screens.job_log import JobLogScreen

        pane = self.screen.pane
        found = [pane.files] if isinstance(pane, JobLogPane) else map(log_files_of, self._subjects())
        if (files := next(filter(None, found), None)) is not None:
            self.screen.app.push_screen(JobLogScreen(self.context, files))
        else:
            self.screen.footer.show_message("No log files are reported for this row", "muted")

    def _subjects(self) -> Iterator[Entry[Any]]:
        """Yield the row under the cursor, the job that it leads to, and the screen's job, as far as there are any."""
        pane = self.screen.pane
        if isinstance(row := pane.current_row(), Entry):
            yield row
        elif row is not None and isinstance(target := pane.destination_of(row), OneJob | TasksOfArray):
            cluster = self.context.fleet.clusters.get(target.source)
            if cluster and (job := cluster.jobs.by_id.get(target.job_id)):
                yield Entry(cluster, job)
        if (subject := self.screen.subject_job()) is not None:
            yield subject
