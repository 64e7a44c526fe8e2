"""Finds the log files of jobs that the controller has forgotten.

Before 24.05 the database does not keep their names. So a file counts as a job's log only if it is there, has the name
that the job asked for or else the job's id in its name, and was last written while the job ran.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from jobtop.sources.slurm.accounting.jobs import RecordedJob
from jobtop.sources.slurm.logpaths import log_paths

MAX_FOLDERS = 50
MAX_ENTRIES = 50_000
"""How many entries of each folder are read."""
_LATE_WRITE_S = 300
"""How far outside the run a log's last write may be: Slurm writes after the end, and a file server's clock differs."""
_LOG_FOLDER = re.compile(r"(?:^|[._-])(?:logs?|out(?:put)?s?|err(?:or)?s?|slurm)(?:$|[._-])", re.IGNORECASE)
_LOG_SUFFIX = re.compile(r"\.(?:out|err|log|txt|stdout|stderr|[oe][0-9_.-]*)$")
_ERROR_SUFFIX = re.compile(r"\.(?:(?:std)?err|e[0-9_.-]*)$")
_ID = re.compile(r"(?<![0-9])([0-9]+)(?:[_.-]([0-9]+))?(?![0-9])")


def named_logs(job: RecordedJob) -> list[str]:
    """Return the paths that a job's record gives, as for a job that the controller lists."""
    return log_paths(job.record._replace(is_batch="1")) if job.record.batch_host else []


def search_logs(jobs: Sequence[RecordedJob]) -> dict[str, list[str]]:
    """Return the logs that were found, by job, with standard error last. It may block on a network file system."""
    found: dict[str, list[str]] = {}
    indexes: dict[str, dict[str, list[str]]] = {}
    for job in jobs:
        record = job.record
        paths = [path for path in named_logs(job) if _was_written_by(job, path)]
        if not paths and record.batch_host and (record.work_dir in indexes or len(indexes) < MAX_FOLDERS):
            if record.work_dir not in indexes:
                indexes[record.work_dir] = _index_by_id(record.work_dir)
            index = indexes[record.work_dir]
            candidates = index.get(record.id) or index.get(record.raw_id, [])
            paths = [path for path in candidates[:8] if _was_written_by(job, path)]
            paths.sort(key=lambda path: (bool(_ERROR_SUFFIX.search(path)), path))
        if paths:
            found[record.id] = paths
    return found


def _was_written_by(job: RecordedJob, path: str) -> bool:
    try:
        modified = os.stat(path).st_mtime  # noqa: PTH116 (the path is outside text)
    except (OSError, ValueError):
        return False
    return (job.event.started or 0) - _LATE_WRITE_S <= modified <= (job.event.ended or 0) + _LATE_WRITE_S


def _index_by_id(work_dir: str) -> dict[str, list[str]]:
    """Return the files that are named like logs, in a folder and its folders for logs, by the ids in their names."""
    entries = list(_entries(work_dir))
    for folder in [entry for entry in entries if _LOG_FOLDER.search(entry.name) and _is_folder(entry)][:8]:
        entries += _entries(folder.path)
    index: dict[str, list[str]] = {}
    for entry in entries:
        if _LOG_SUFFIX.search(entry.name) and entry.path.isprintable():
            for number, task in _ID.findall(entry.name):
                index.setdefault(f"{number}_{int(task)}" if task else number, []).append(entry.path)
    return index


def _is_folder(entry: os.DirEntry[str]) -> bool:
    with suppress(OSError):
        return entry.is_dir()
    return False


def _entries(folder: str) -> Iterator[os.DirEntry[str]]:
    with suppress(OSError, ValueError), os.scandir(folder) as entries:
        yield from islice(entries, MAX_ENTRIES)
