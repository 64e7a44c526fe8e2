"""Reads a few options from the command line that submitted a job, where the database has no field for them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_OPTION = re.compile(r"(--[a-z0-9-]+|-[A-Za-z])=?(.*)")
_FLAGS = re.compile(
    r"-[HOQWklsuv]|--(?:contiguous|exclusive|hold|ignore-pbs|label|nice|no-kill|no-requeue|overcommit|oversubscribe"
    r"|parsable|pty|quiet|reboot|requeue|spread-job|unbuffered|use-min-nodes|verbose|wait|x11)"
)
"""The common options of sbatch and srun that do not take the next word as their value."""


class SubmitOptions(NamedTuple):
    """The options that are read, by their long names. One that was not given is empty."""

    output: str = ""
    error: str = ""
    ntasks: str = ""
    cpus_per_task: str = ""


def parse_submit_options(line: str) -> SubmitOptions:
    """Return the options of sbatch or srun itself. The script's own arguments may look the same, and are not read."""
    given = dict(_options(line))
    return SubmitOptions(
        output=given.get("--output") or given.get("-o", ""),
        error=given.get("--error") or given.get("-e", ""),
        ntasks=given.get("--ntasks") or given.get("-n", ""),
        cpus_per_task=given.get("--cpus-per-task") or given.get("-c", ""),
    )


def _options(line: str) -> Iterator[tuple[str, str]]:
    """Yield each option's name and value. The line has lost its quoting, so a value with a space ends the options."""
    words = iter(line.split()[1:])
    for word in words:
        option = _OPTION.fullmatch(word)
        if option is None or option[1] == "--wrap":
            return
        takes_next_word = word == option[1] and not _FLAGS.fullmatch(word)
        yield option[1], next(words, "") if takes_next_word else option[2]
