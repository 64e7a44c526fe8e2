"""The keys that sort the current pane's rows, and show the details or the job log of one."""

from jobtop.ui.destinations import Navigate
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

        for subject in (self.screen.pane.current_row(), self.screen.subject_job()):
            if isinstance(subject, Entry) and (files := log_files_of(subject)):
                self.screen.app.push_screen(JobLogScreen(self.context, files))
                return
        self.screen.footer.show_message(
            "No log files are reported for this row. An array has them on its tasks", "muted"
        )
