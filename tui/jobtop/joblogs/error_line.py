"""Picks out the line of a log that best says why its job failed."""

import re
from collections.abc import Sequence

from jobtop.text.redaction import redact

MAX_CHARS = 300
_ERROR = re.compile(
    r"error|exception|fatal|panic|abort|segmentation fault|segfault|killed|failed|failure|denied|not found"
    r"|no such file|no space left|quota exceeded|out of memory|cannot |unable to ",
    re.IGNORECASE,
)
_NO_CAUSE = re.compile(
    r"(?:srun|slurmstepd\S*|\[\S+\]): (?:error: )?(?:\*\*\* |\S+: tasks? [0-9,-]+: |Terminating|Force Terminated)"
    r"|(?:srun|slurmstepd\S*): Job step aborted|make(?:\[[0-9]+\])?: \*\*\*|Execution halted|\s+(?:File \"|at |raise )"
)
"""What a launcher adds after any failure, and the frames of a traceback."""


def last_error_line(rows: Sequence[str]) -> str | None:
    """Return the last row that looks like an error, without what may be secret. None if there is none."""
    for row in reversed(rows):
        if _ERROR.search(row) and not _NO_CAUSE.match(row):
            return safe_line(row)
    return None


def safe_line(row: str) -> str:
    """Return a row of a job's output as it may be exported: short, and without what may be secret."""
    return redact(" ".join(row.split()), MAX_CHARS)
