"""Decides where a cluster's logs are read, and which of them a relay's viewers may have."""

from jobtop.joblogs.handler import LogFileHandler
from jobtop.model.cluster import Cluster
from jobtop.protocol.requests import LogPage, ReadLog, RequestError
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


class LocalLogs:
    """Answers `ReadLog` from this machine's files, in place of a source."""

    def __init__(self) -> None:
        self._files = LogFileHandler()

    @handles(ReadLog)
    async def read_log(self, request: ReadLog) -> LogPage:
        """Return a page of the file that a request names."""
        return await self._files.read_log(request)
