"""Finds the paths of a batch job's log files. squeue gives only their patterns, which the job's first node expands."""

import posixpath
import re

from jobtop.sources.slurm.field_parsers import parse_int
from jobtop.sources.slurm.records import UNSET, JobRecord

_SYMBOL = re.compile(r"%%|%([0-9]{0,9})([AabJjNnrSstux])")
_NO_TASK = 4294967294
_MAX_PADDING = 10


def log_paths(job: JobRecord) -> list[str]:
    """Return the paths of standard output and, if it differs, standard error."""
    # Only the first component of a heterogeneous job runs the script.
    if job.is_batch == "0" or job.is_range or (job.is_heterogeneous and job.raw_id != job.het_id):
        return []
    stdout, stderr = ("" if text in UNSET else text for text in (job.stdout, job.stderr))
    paths = [_expand_pattern(job, pattern) for pattern in (stdout, stderr or stdout)]
    return list(dict.fromkeys(path for path in paths if path and path.startswith("/") and path != "/dev/null"))


def _expand_pattern(job: JobRecord, pattern: str) -> str | None:
    # For a job that names no file, older releases print this, which is wrong for an array's tasks.
    if pattern in ("", f"{job.work_dir}/slurm-{job.raw_id}.out"):
        return posixpath.join(job.work_dir, f"slurm-{job.id if job.is_in_array else job.raw_id}.out")
    if "\\" in pattern:
        # A backslash anywhere turns all symbols off.
        return posixpath.join(job.work_dir, re.sub(r"\\(\\?)", r"\1", pattern))
    if not job.nodes and any(found[2] == "N" for found in _SYMBOL.finditer(pattern)):
        return None
    return posixpath.join(job.work_dir, _SYMBOL.sub(lambda found: _symbol_value(job, found), pattern))


def _symbol_value(job: JobRecord, found: re.Match[str]) -> str:
    width, symbol = found.groups()
    if symbol in ("r", "S") and not job.sluid:
        # Both came with the SLUID, in 25.11.
        return found[0]
    task = parse_int(job.tasks) if job.is_in_array else None
    task = _NO_TASK if task is None else task
    words = {None: "%", "N": job.batch_host, "S": job.sluid, "s": "batch", "u": job.user, "x": job.name}
    numbers = {"A": job.array_id, "a": task, "b": task % 10, "J": job.raw_id, "j": job.raw_id, "r": job.restarts}
    if symbol in words:
        return words[symbol]
    return str(numbers.get(symbol, 0)).zfill(min(int(width or 0), _MAX_PADDING))
