"""Runs Slurm's commands, decides whether each one failed, and times them."""

import re
import time
from math import inf
from typing import NamedTuple

from jobtop.errors import SourceError
from jobtop.protocol.events import Exchange, Life
from jobtop.sources.command import OutputTooLarge, run_command
from jobtop.sources.polling import Budget
from jobtop.sources.slurm.environment import command_environment
from jobtop.sources.slurm.records import OLDEST_VERSION, OPTIONAL_FIELDS, has_rows
from jobtop.timing.threads import ThreadTask

TIMEOUT_S = 45
"""How long a command may take. Slurm times out first, after MessageTimeout: 10 s, unless the site has raised it."""
SLOW_AFTER_S = 2
MAX_OUTPUT_BYTES = 256 * 2**20
LOG_ROUTINE_EVERY_S = 600
"""While a program answers promptly and alike, it gets one row in the exchange log this often."""
EARLY_OUTPUT_LASTS_S = 5
"""An early command's output is not used once it is this old, as it may be after another source's login."""
_MAX_STDERR_LINE_CHARS = 300
_IS_ERROR = re.compile(r"^(?:\w+: )?(?:error|fatal):|^\w+_\w+(?: error)?: |Access/permission denied")
"""Matches the ways in which Slurm starts an error. Other text is a wrapper's notice."""
_UNKNOWN_FIELD = re.compile(r"Invalid (?:job |node |job step )?format specification: (\S+)")
_INVALIDATES_ROWS = re.compile(r"slurm_load|fatal|timed out|unable to contact", re.IGNORECASE)
_DENIED = "Access/permission denied"
_PARTITIONS_ARE_PRIVATE = re.compile(f"slurm_load_partitions( error)?: {_DENIED}")
_NO_SUCH_JOB = "Invalid job id specified"


class SlurmCommand(NamedTuple):
    """A command line, with its cost to the controller and a description for the exchange log."""

    argv: tuple[str, ...]
    requests: int
    """How many requests it makes of the controller, as sdiag counts them."""
    purpose: str
    is_local: bool = False
    """Whether it is for this machine's own cluster, whichever the user has chosen."""
    time_mark: str = ""
    """Text to print after each time."""
    max_bytes: int | None = None
    """How much output is worth reading, if the caller has another way to get more."""
    timeout_s: float | None = None
    server: str = "the controller"


class NotInstalled(SourceError):
    """A command could not be started."""


class TooMuchOutput(SourceError):
    """A command printed more than its limit."""


class SlurmOutput(NamedTuple):
    """What one of Slurm's commands printed, decoded, and its exit status."""

    status: int
    stdout: str
    stderr_lines: list[str]

    @property
    def errors(self) -> list[str]:
        """The lines of standard error that are Slurm's own errors, other than those about an optional field."""
        return [
            line for line in self.stderr_lines if _IS_ERROR.search(line) and _unknown_field(line) not in OPTIONAL_FIELDS
        ]


def _unknown_field(line: str) -> str | None:
    found = _UNKNOWN_FIELD.search(line)
    return found[1] if found else None


class EarlyCommand:
    """A command that starts at once, in a thread. A `SlurmClient` takes it in place of running the same command."""

    def __init__(self, command: SlurmCommand) -> None:
        self.command = command
        self._began = time.monotonic()
        self._ended: float | None = None
        self.task = ThreadTask(self._execute())

    @property
    def elapsed_s(self) -> float:
        """How long it took, or has taken so far."""
        return (self._ended or time.monotonic()) - self._began

    @property
    def is_outdated(self) -> bool:
        """Whether it ended too long ago for its output to pass as the present."""
        return self._ended is not None and time.monotonic() - self._ended > EARLY_OUTPUT_LASTS_S

    async def _execute(self) -> SlurmOutput:
        try:
            return await execute(self.command)
        finally:
            self._ended = time.monotonic()


class SlurmClient:
    """Runs commands against a request budget, and records each run as an exchange."""

    def __init__(self, early: EarlyCommand | None = None) -> None:
        self._early = early
        self._exchanges: list[Exchange] = []
        self._harmless_errors: set[str] = set()
        """The errors of the last good output that had rows. Every command repeats any error about slurm.conf."""
        self._last_routine: dict[str, tuple[float, str | None]] = {}
        """By program: when its last row was recorded, and its warning, if that row was a routine one."""

    def drain_exchanges(self) -> list[Exchange]:
        """Return the exchanges recorded since the last call."""
        exchanges, self._exchanges = self._exchanges, []
        return exchanges

    async def run(self, command: SlurmCommand, budget: Budget) -> SlurmOutput:
        """Run a command and charge it to the budget. Raise `SourceError` if its output cannot be trusted."""
        early = self._take_early(command, budget)
        began, program = time.monotonic() - (early.elapsed_s if early else 0), command.argv[0]
        life: Life | None = None
        warning: str | None = None
        try:
            output = await (early.task.result() if early else execute(command))
            errors = output.errors
            warning = errors[0] if errors else None
            if program != "sstat" and errors and errors[-1].endswith(_NO_SUCH_JOB):
                return output._replace(stdout="")
            self._raise_on_failure(program, output)
            return output
        except SourceError as error:
            if not (command.max_bytes and isinstance(error, TooMuchOutput)):
                life, warning = "error", str(error)
            raise
        finally:
            budget.spend(command.requests)
            exchange = Exchange(
                ts=time.time(),
                life=life,
                name=program,
                elapsed_s=round(time.monotonic() - began, 4),
                slow_after_s=SLOW_AFTER_S,
                warning=warning,
                details=command.purpose,
            )
            self._record(program, exchange)

    def _take_early(self, command: SlurmCommand, budget: Budget) -> EarlyCommand | None:
        """Return the early run of a command, once. One that is outdated is only charged to the budget."""
        if self._early is None or self._early.command != command:
            return None
        early, self._early = self._early, None
        if early.is_outdated:
            budget.spend(command.requests)
            return None
        return early

    def _record(self, program: str, exchange: Exchange) -> None:
        """Keep a command's exchange, unless it only repeats that all is well, which would flood the log."""
        now = time.monotonic()
        recorded_at, warning = self._last_routine.get(program, (-inf, None))
        if exchange.life or (exchange.elapsed_s or 0) > SLOW_AFTER_S:
            self._last_routine.pop(program, None)
        elif now - recorded_at < LOG_ROUTINE_EVERY_S and exchange.warning == warning:
            return
        else:
            self._last_routine[program] = now, exchange.warning or None
        self._exchanges.append(exchange)

    def _raise_on_failure(self, program: str, output: SlurmOutput) -> None:
        """Raise `SourceError` if the command failed. Neither the exit status nor standard error shows that alone."""
        errors = output.errors
        for line in errors:
            if field := _unknown_field(line):
                raise SourceError(f"{program} has no field {field}; jobtop needs Slurm {OLDEST_VERSION} or later")
        if program == "squeue":
            errors = [line for line in errors if not _PARTITIONS_ARE_PRIVATE.fullmatch(line)]
        has_data = has_rows(output.stdout) if program in ("sinfo", "squeue") else bool(output.stdout)
        if output.status:
            cause = (errors or output.stderr_lines or [f"exit status {output.status}"])[-1]
        elif program == "sstat":
            # Its errors are about single steps, and are shown on those.
            return
        elif has_data and not any(map(_INVALIDATES_ROWS.search, errors)):
            self._harmless_errors = set(errors)
            return
        elif unexplained := [line for line in errors if line not in self._harmless_errors]:
            cause = unexplained[-1]
        else:
            return
        raise SourceError(f"{program}: {cause}", "forbidden" if _DENIED in cause else "down")


async def execute(command: SlurmCommand) -> SlurmOutput:
    """Run one of Slurm's commands, or raise `SourceError` if it cannot start, hangs or prints too much."""
    program, max_bytes = command.argv[0], command.max_bytes or MAX_OUTPUT_BYTES
    env = command_environment(local=command.is_local, time_mark=command.time_mark)
    timeout_s = command.timeout_s or TIMEOUT_S
    try:
        output = await run_command(command.argv, env=env, timeout_s=timeout_s, max_output_bytes=max_bytes)
    except TimeoutError:
        raise SourceError(f"{program}: no answer in {timeout_s} s; {command.server} may be hung") from None
    except OutputTooLarge:
        raise TooMuchOutput(f"{program}: more than the limit of {max_bytes >> 20} MiB of output") from None
    except OSError as error:
        raise NotInstalled(f"cannot run {program}: {error.strerror}; is Slurm on the PATH here?") from None
    lines = (line.strip() for line in output.stderr.decode(errors="replace").splitlines())
    stderr_lines = [line.removeprefix(f"{program}: ")[:_MAX_STDERR_LINE_CHARS] for line in lines if line]
    return SlurmOutput(output.status, output.stdout.decode(errors="replace"), stderr_lines)
