"""An earlier run, and which of its sources, jobs and phases each present one is compared with."""

from typing import TYPE_CHECKING, NamedTuple

from jobtop.protocol.events import Phase

if TYPE_CHECKING:
    pass

Lanes = dict[str | None, list[Phase]]
"""By process, in order of time."""


class PhasePair(NamedTuple):
    process: str | None
    phase: Phase | None
    earlier: Phase | None
