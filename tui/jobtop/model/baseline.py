"""The phases of an earlier run, and which of them each phase of a job is compared with."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from jobtop.model.events import Job, Phase

Lanes = dict[str | None, list[Phase]]
"""By process, in order of time."""


class Pair(NamedTuple):
    process: str | None
    phase: Phase | None
    earlier: Phase | None


class Baseline:
    def __init__(self, jobs: Sequence[tuple[Job, Iterable[Phase]]]) -> None:
        """Take the jobs that have phases. Of several with one name, the last counts."""
        lanes = [(job, _lanes(phases)) for job, phases in jobs]
        self._only = lanes[0][1] if len(lanes) == 1 else None
        self._by_id_and_name = {(job.id, job.name): each for job, each in lanes}
        self._by_name = {job.name: each for job, each in lanes if job.name}

    def pair(self, job: Job, phases: Iterable[Phase]) -> list[Pair]:
        """Return the job's phases and the earlier job's, side by side; or nothing if it has no earlier job."""
        earlier = self._only or self._by_id_and_name.get((job.id, job.name)) or self._by_name.get(job.name or "")
        if not earlier:
            return []
        lanes = _lanes(phases)
        partners = _partners(lanes, earlier)
        return [
            Pair(process, *pair)
            for process, lane in lanes.items()
            for pair in _side_by_side(lane, partners.get(process, []))
        ]


def _lanes(phases: Iterable[Phase]) -> Lanes:
    lanes: Lanes = {}
    for phase in sorted(phases, key=lambda phase: (phase.started is None, phase.started or 0)):
        lanes.setdefault(phase.process or None, []).append(phase)
    return lanes


def _partners(lanes: Lanes, earlier: Lanes) -> Lanes:
    """Find each process's earlier phases. Ids such as pids differ between runs, and then the order decides."""
    if len(earlier) == 1 and earlier.keys().isdisjoint(lanes):
        return dict.fromkeys(lanes, next(iter(earlier.values())))
    strangers = [process for process in lanes if process is not None and process not in earlier]
    unclaimed = [lane for process, lane in earlier.items() if process is not None and process not in lanes]
    return earlier | dict(zip(strangers, unclaimed, strict=False))


def _side_by_side(lane: list[Phase], earlier: list[Phase]) -> Iterable[tuple[Phase | None, Phase | None]]:
    """Pair the n-th phase of a name with the n-th of that name; or by position, where one side has no names."""
    if not (any(phase.name for phase in lane) and any(phase.name for phase in earlier)):
        return zip_longest(lane, earlier)
    unpaired = dict(_by_occurrence(earlier))
    pairs = [(phase, unpaired.pop(key, None)) for key, phase in _by_occurrence(lane)]
    return [*pairs, *((None, phase) for phase in unpaired.values())]


def _by_occurrence(lane: list[Phase]) -> Iterator[tuple[tuple[str, int], Phase]]:
    seen: Counter[str] = Counter()
    for phase in lane:
        name = (phase.name or "").strip().casefold()
        seen[name] += 1
        yield (name, seen[name]), phase
