"""Runs the commands that explain a wait, as far as a request budget allows, and remembers their answers."""

import time
from collections.abc import Callable
from math import inf
from typing import Any, NamedTuple, TypeVar

from jobtop.bounded_dict import put_bounded
from jobtop.errors import SourceError
from jobtop.sources.polling import Budget
from jobtop.sources.slurm.client import SlurmClient, SlurmCommand

T = TypeVar("T")
STALE_USE_FACTOR = 2
"""An answer that cannot be renewed is used until it is this many times as old as was asked for."""
_MAX_ANSWERS = 200


class Allowance(NamedTuple):
    """The part of a request budget that look-ups may spend."""

    budget: Budget
    reserve: int = 0
    """The requests that they must leave."""


class _Answer(NamedTuple):
    """A command's parsed output, or None if it failed."""

    asked_at: float
    value: Any


class Lookups:
    """A cache of parsed answers, by command. A failure is remembered too, so that it is not repeated at once."""

    def __init__(self, client: SlurmClient) -> None:
        self._client = client
        self._answers: dict[tuple[str, ...], _Answer] = {}

    async def get(
        self, command: SlurmCommand, parse: Callable[[str], T], max_age_s: float, allowance: Allowance | None
    ) -> T | None:
        """Return a command's parsed output, or None if that failed, or is not known and cannot be afforded."""
        answer = self._answers.get(command.argv, _Answer(-inf, None))
        age_s = time.monotonic() - answer.asked_at
        if age_s > max_age_s and allowance and allowance.budget.spare >= command.requests + allowance.reserve:
            try:
                value = parse((await self._client.run(command, allowance.budget)).stdout)
            except SourceError:
                value = None
            put_bounded(self._answers, command.argv, _Answer(time.monotonic(), value), _MAX_ANSWERS)
            return value
        return answer.value if age_s <= STALE_USE_FACTOR * max_age_s else None
