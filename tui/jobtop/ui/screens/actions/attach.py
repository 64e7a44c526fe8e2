"""The key that attaches to the screen's job or the one under the cursor, and detaches again."""

from functools import partial

from jobtop.loading.attacher import attach
from jobtop.model.cluster import Cluster
from jobtop.model.jobs.table import is_running
from jobtop.protocol.events import Job
from jobtop.protocol.requests import Detach, RequestError
from jobtop.ui.screens.actions.base import ActionGroup
from jobtop.ui.screens.actions.rows import subjects_of


class AttachActions(ActionGroup):
    """Attaches and detaches, each after a dialog. It acts on the job as it is now, even from the past."""

    def action_attach(self) -> None:
        from jobtop.ui.dialogs.attach import AttachDialog

        under_cursor = (each for each in subjects_of(self.screen) if isinstance(each.record, Job))
        shown = self.screen.subject_job() or next(under_cursor, None)
        cluster = shown and self.context.live_fleet.clusters.get(shown.cluster.name)
        job = shown and cluster and cluster.jobs.by_id.get(shown.record.id)
        if not cluster or not job:
            self.screen.footer.show_message("Put the cursor on a running job first", "muted")
            return
        is_attached = has_samplers(cluster, job.id)
        if not is_attached and (obstacle := _obstacle(cluster, job)):
            self.screen.footer.show_message(obstacle, "muted")
            return
        confirm = partial(self._start, cluster, job.id, is_attached=is_attached)
        self.screen.app.push_screen(AttachDialog(self.context, job, confirm, is_attached=is_attached))

    def _start(self, cluster: Cluster, job_id: str, *, is_attached: bool) -> None:
        # The app's worker, so that leaving the screen does not cancel it.
        self.screen.app.run_worker(self._detach(cluster, job_id) if is_attached else self._attach(cluster, job_id))

    async def _attach(self, cluster: Cluster, job_id: str) -> None:
        self.screen.footer.show_message(f"Attaching to job {job_id}…", "muted")
        if failure := await attach(self.context.session, cluster, job_id):
            self.screen.footer.show_message(failure, "warning")
        else:
            self.screen.footer.show_message(f"Attached to job {job_id}; {self.context.key_label('attach')} detaches")

    async def _detach(self, cluster: Cluster, job_id: str) -> None:
        try:
            await self.context.session.ask(cluster.name, Detach(job=job_id))
        except RequestError as error:
            self.screen.footer.show_message(f"Cannot detach from job {job_id}: {error}", "warning")
        else:
            self.screen.footer.show_message(f"Detached from job {job_id}")


def has_samplers(cluster: Cluster, job_id: str) -> bool:
    """Return whether a job, or one of its tasks, is attached."""
    return bool(cluster.attached) and not cluster.jobs.ids_named(job_id).isdisjoint(cluster.attached)


def _obstacle(cluster: Cluster, job: Job) -> str | None:
    """Return why it is not worth asking. The source checks too, and knows more."""
    if not cluster.can_attach:
        return f"{cluster.name} cannot attach to jobs{', since it is a file' if cluster.is_from_file else ''}"
    if not is_running(job):
        return f"Job {job.id} is not running"
    if cluster.only_user and job.user != cluster.only_user:
        return "Only your own jobs can be attached to"
    return None
