"""The keys that sort the current pane's rows, show the details or the job log of one, or copy a command for it."""

from collections.abc import Iterator
from typing import Any

from jobtop.protocol.events import Job, Process
from jobtop.ui.destinations import Navigate, OneJob, TasksOfArray
from jobtop.ui.panes.job_log import JobLogPane
from jobtop.ui.panes.jobs import JobsTable
from jobtop.ui.panes.listing import ListingPane
from jobtop.ui.panes.table import TablePane
from jobtop.ui.screens.actions.base import ActionGroup
from jobtop.ui.screens.actions.clipboard import copy_and_confirm
from jobtop.ui.screens.base import PaneScreen
from jobtop.views.base.columns import Entry
from jobtop.views.log_files import log_files_of


class RowActions(ActionGroup):
    """Acts on the current pane's rows. Enter is not here: each pane says where its rows lead."""

    _last_command: str | None = None

    def action_sort(self) -> None:
        from jobtop.ui.dialogs.sort import SortDialog

        if isinstance(self.screen.pane, TablePane):
            self.screen.app.push_screen(SortDialog(self.context, self.screen.pane))
        else:
            self.screen.footer.show_message("This pane has no columns to sort by", "muted")

    def action_details(self) -> None:
        pane = self.screen.pane
        if isinstance(pane, ListingPane) and (row := pane.current_row()) is not None:
            self.screen.post_message(Navigate(pane.details_of(row)))
        elif (job := self.screen.subject_job()) is not None:
            self.screen.post_message(Navigate(JobsTable(self.context).details_of(job)))

    def action_copy_command(self) -> None:
        """Copy the command that would release or end the row's job or process. Where both can be, they take turns."""
        from jobtop.views.syntax import commands_for

        subject = next((each for each in subjects_of(self.screen) if isinstance(each.record, Job | Process)), None)
        commands = commands_for(subject.cluster, subject.record) if subject else []
        if not commands:
            self.screen.footer.show_message("There is no command to cancel or release this row", "muted")
            return
        self._last_command = commands[-1] if self._last_command == commands[0] else commands[0]
        copy_and_confirm(self.screen, self._last_command)

    def action_logs(self) -> None:
        """Open the log files of the row under the cursor, or else those of the screen's job."""
        from jobtop.ui.screens.job_log import JobLogScreen

        pane = self.screen.pane
        found = [pane.files] if isinstance(pane, JobLogPane) else map(log_files_of, subjects_of(self.screen))
        if (files := next(filter(None, found), None)) is not None:
            self.screen.app.push_screen(JobLogScreen(self.context, files))
        else:
            self.screen.footer.show_message("No log files are reported for this row", "muted")


def subjects_of(screen: PaneScreen) -> Iterator[Entry[Any]]:
    """Yield the row under the cursor, the job that it leads to, and the screen's job, as far as there are any."""
    pane = screen.pane
    if isinstance(row := pane.current_row(), Entry):
        yield row
    elif row is not None and isinstance(target := pane.destination_of(row), OneJob | TasksOfArray):
        cluster = screen.context.fleet.clusters.get(target.source)
        if cluster and (job := cluster.jobs.by_id.get(target.job_id)):
            yield Entry(cluster, job)
    if (subject := screen.subject_job()) is not None:
        yield subject
