"""Reads `--baseline`: any file that holds phases."""

import time
from pathlib import Path

from jobtop.model.baseline import Baseline
from jobtop.model.fleet import Fleet
from jobtop.model.stream import NewerProtocol, Rejection
from jobtop.sources.base import SourceError, SourceOptions
from jobtop.sources.file import open_file


def read_baseline(path: Path) -> tuple[Baseline, list[Rejection]]:
    """Return it with what was wrong in the file, or raise `SourceError`."""
    stream = Fleet(keep=1).add_stream("baseline", is_live=False)
    try:
        for batch in open_file(str(path.absolute()), SourceOptions()).batches():
            stream.take(batch, time.time())
    except NewerProtocol as error:
        raise SourceError(str(error)) from None
    tables = [cluster.jobs for cluster in stream.clusters.values()]
    jobs = [(job, phases) for table in tables for job in table.by_id.values() if (phases := table.phases.of(job.id))]
    rejections = list(stream.rejections.values())
    if not jobs:
        cause = f" ({rejections[0]})" if rejections else ""
        raise SourceError(f"holds no phases{cause}; give a profile, or the events of an earlier run")
    return Baseline(jobs), rejections
