"""What the rules know of one job."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from jobtop.model.cluster import Cluster
from jobtop.model.exchanges.rows import ExchangeRow, ExchangeStatus
from jobtop.model.jobs.table import is_running
from jobtop.protocol.events import Change, Job, Process, Scope
from jobtop.views.base.words import own_word
from jobtop.views.outages import Victim

SEARCHED_ROWS = 65_536
SAMPLED_ROWS = 4096
"""A job is judged by this many of its newest exchanges, among the exchange log's newest `SEARCHED_ROWS`."""
NEAR_LIMIT = 0.9
STALLED_AFTER_S = 300
MIN_SLOW_EXCHANGES = 5
_LONGEST_REASON = 200


class ExchangeSample(NamedTuple):
    """The fields of an exchange that the rules read."""

    source: str
    job: str
    name: str | None
    process: str | None
    node: str | None
    started: float
    elapsed_s: float | None
    status: ExchangeStatus
    slow: bool
    slow_after_s: float | None


class JobFacts(Struct, dict=True):
    """One job, with the processes and exchanges that the rules judge it by."""

    cluster: Cluster
    job: Job
    processes: Mapping[str, Process]
    samples: Sequence[ExchangeSample]
    """Its newest exchanges, newest first."""
    overdue: Sequence[ExchangeRow]
    """Its open exchanges that are slow."""
    victims: Sequence[Victim]
    """Its runs that met a node's outage."""
    interruptions: Sequence[Change]
    """Its recent failures and requeues, and those of its processes."""
    is_counted_by_parent: bool
    """Whether it is a task of a job that is judged too, and whose finding counts its failure."""
    is_log_cut: bool = False
    """Whether the log has had older exchanges than those that were searched."""

    @property
    def is_running(self) -> bool:
        """Whether the job runs."""
        return is_running(self.job)

    @cached_property
    def unfinished(self) -> list[Process]:
        """The processes that have not ended, while the job runs."""
        return [process for process in self.processes.values() if process.run_ended is None and self.is_running]

    def known_until(self, *scopes: Scope) -> float:
        """Return the clock, but stopped where the data went stale: an outage says nothing about the job."""
        links = [self.cluster.links[scope] for scope in scopes]
        return min((link.since for link in links if link.state != "up"), default=self.cluster.clock.now)

    def age_of(self, moment: float | None) -> float:
        """Return how long ago something happened. None is something that is still going on."""
        return 0 if moment is None else self.cluster.clock.now - moment

    def is_worker(self, process_id: str) -> bool:
        """Return whether a process does the job's work, as a driver or step does not. An unreported one counts."""
        process = self.processes.get(process_id)
        return process is None or process.role not in ("driver", "step")

    def node_of(self, process_id: str) -> str | None:
        """Return where a process runs, by its own record or else by its exchanges."""
        if process := self.processes.get(process_id):
            return process.node
        return next((sample.node for sample in self.samples if sample.process == process_id), None)

    def label(self, process_id: str) -> str:
        """Name a process for a sentence, such as `rank 2 on n2`."""
        process, node = self.processes.get(process_id), self.node_of(process_id)
        noun = "step" if process and process.role == "step" else own_word("process", self.cluster)
        if process and process.parent:
            # A source's word is for what it lists itself, and not for the processes inside that.
            noun = "process"
        name = f"{noun} {process_id}" if process is None or process.rank is None else f"rank {process.rank}"
        return f"{name} on {node}" if node and node != process_id else name


def and_more(count: int) -> str:
    """End a sentence that names the worst of `count`."""
    return f" (and {count - 1:,} more)" if count > 1 else ""


def brief(reason: str) -> str:
    """Cut a source's text to a length that suits a sentence."""
    return reason if len(reason) <= _LONGEST_REASON else reason[: _LONGEST_REASON - 1] + "…"


def known(values: Iterable[float | None]) -> list[float]:
    """Return the values that are not None."""
    return [value for value in values if value is not None]
