"""Decides where a cluster's logs are read, and which of them a relay's viewers may have."""

from msgspec import Raw, json
from msgspec.structs import replace

from jobtop.joblogs.handler import LogFileHandler
from jobtop.model.cluster import Cluster
from jobtop.protocol.events import Job, Process
from jobtop.protocol.requests import LogPage, ReadLog, RequestError, RequestMessage, decode_request
from jobtop.sources.request_handlers import handles
from jobtop.views.log_files import own_paths


def require_reported(cluster: Cluster, request: ReadLog) -> None:
    """Raise `RequestError` unless the model names the log for the request's job or process."""
    jobs = cluster.jobs
    record = (
        jobs.by_id.get(request.job) if request.process is None else jobs.processes.get(request.job, request.process)
    )
    if record is not None and request.log in own_paths(record):
        return
    if ("jobs" if request.process is None else "processes") in cluster.syncing:
        # As just after a reconnection. The viewer keeps its page, and asks again.
        raise RequestError("unavailable", "the source has not listed this log yet")
    raise RequestError("failed", "The source does not list this log, or no longer does.")


def restrict_to_source(cluster: Cluster, message: RequestMessage) -> RequestMessage:
    """Return a request for a log as a shared relay passes it on, or raise `RequestError`.

    The relay reads as its own user, for other people. So the source must have named the log, and no producer. Whoever
    submits a job chooses its paths too, so the file must also belong to the job's user.
    """
    request = decode_request(message, ReadLog)
    require_reported(cluster, request)
    job = cluster.jobs.reports_of(request.job).own
    # A process keeps its `origin` once any producer has changed it.
    record: Job | Process | None = (
        job if request.process is None else cluster.jobs.processes.get(request.job, request.process)
    )
    if record is None or record.origin is not None or request.log not in own_paths(record):
        raise RequestError("failed", "A relay serves only the logs that its source names. This one came by /ingest.")
    if job is None or not job.user:
        return message
    # Not encoded from `request`, which lacks any field of a later release.
    fields = json.decode(message.body, type=dict[str, Raw])
    return replace(message, body=Raw(json.encode({**fields, "owner": job.user})))


class LocalLogs:
    """Answers `ReadLog` from this machine's files, in place of a source."""

    def __init__(self) -> None:
        self._files = LogFileHandler()

    @handles(ReadLog)
    async def read_log(self, request: ReadLog) -> LogPage:
        """Return a page of the file that a request names."""
        return await self._files.read_log(request)
