"""Turns sdiag's counters into exchanges. Each is an average, and is named as one. The table of users is never read."""

import re

from jobtop.protocol.events import Exchange

SLOW_CALL_S = 1
_CALLS = re.compile(r"^\s+([A-Z][A-Z0-9_]+) *\( *\d+\) count:(\d{1,19}) .*total_time:(\d{1,19})", re.MULTILINE)
_CYCLES = re.compile(r"^\s+Total cycles: +(\d{1,19})$.*?^\s+Mean cycle: +(\d{1,19})$", re.MULTILINE | re.DOTALL)
_SCHEDULERS = {"Main schedule statistics": ("scheduler cycle", 2), "Backfilling stats": ("backfill cycle", 60)}
"""By heading: a name, and the seconds past which it is slow."""


def _section(output: str, heading: str) -> str:
    return output.partition(f"\n{heading}")[2].partition("\n\n")[0]


class SdiagTracker:
    """Remembers sdiag's counters, to report what has changed between two polls."""

    def __init__(self) -> None:
        self._calls: dict[str, tuple[int, int]] = {}
        self._cycles: dict[str, str] = {}

    def events(self, output: str, now: float) -> list[Exchange]:
        """Return an exchange for each kind of call, and each scheduler, that has run since the last poll."""
        events = []
        found = _CALLS.findall(_section(output, "Remote Procedure Call statistics by message type"))
        before, self._calls = self._calls, {name: (int(count), int(total_us)) for name, count, total_us in found}
        if any(count < before.get(name, (0, 0))[0] for name, (count, _) in self._calls.items()):
            # The counters have been reset.
            before = {}
        since = "the last poll" if before else "the counters were reset"
        for name, (count, total_us) in self._calls.items():
            old_count, old_us = before.get(name, (0, 0))
            if count > old_count and total_us >= old_us:
                details = f"calls: {count - old_count:,} since {since}"
                events.append(
                    _average_exchange(name, (total_us - old_us) / (count - old_count), SLOW_CALL_S, details, now)
                )
        for heading, (name, slow_after_s) in _SCHEDULERS.items():
            cycles = _CYCLES.search(_section(output, heading))
            if cycles and cycles[1] != self._cycles.get(name):
                self._cycles[name] = cycles[1]
                details = f"cycles: {int(cycles[1]):,} since the counters were reset"
                events.append(_average_exchange(name, int(cycles[2]), slow_after_s, details, now))
        return events


def _average_exchange(name: str, mean_us: float, slow_after_s: float, details: str, now: float) -> Exchange:
    elapsed_s = round(mean_us / 1e6, 6)
    return Exchange(ts=now, name=f"average {name}", elapsed_s=elapsed_s, slow_after_s=slow_after_s, details=details)
