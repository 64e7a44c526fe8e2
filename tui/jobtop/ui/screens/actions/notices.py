"""The key that asks to be told when a job starts or ends."""

from jobtop.protocol.events import FINISHED_JOB_STATES, Job
from jobtop.ui.screens.actions.base import ActionGroup
from jobtop.ui.screens.actions.rows import subjects_of


class NoticeActions(ActionGroup):
    """Chooses the job under the cursor, or the screen's. It acts on the job as it is now, even from the past."""

    def action_notify(self) -> None:
        footer = self.screen.footer
        shown = next((each for each in subjects_of(self.screen) if isinstance(each.record, Job)), None)
        cluster = shown and self.context.live_fleet.clusters.get(shown.cluster.name)
        job = shown and cluster and cluster.jobs.by_id.get(shown.record.id)
        if not cluster or not job:
            footer.show_message("Put the cursor on a job first", "muted")
        elif cluster.is_from_file:
            footer.show_message(f"Job {job.id} is from a file, so there will be nothing to tell", "muted")
        elif job.state in FINISHED_JOB_STATES:
            footer.show_message(f"Job {job.id} has already ended", "muted")
        elif self.context.job_notices.toggle(cluster, job):
            when = "starts or ends" if job.state == "pending" else "ends"
            footer.show_message(f"You will be told when job {job.id} {when}, if jobtop is still open")
        else:
            footer.show_message(f"You will no longer be told of job {job.id}", "muted")
        self.screen.update_from_model()
