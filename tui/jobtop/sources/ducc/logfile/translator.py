"""Turns the lines of `or.mon` into exchanges: one for each, however many lines it has."""

import re
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import tzinfo
from functools import lru_cache
from typing import Literal, NamedTuple

from jobtop.bounded_dict import oldest_to_evict, put_bounded
from jobtop.model.exchanges.tracker import MAX_OPEN
from jobtop.protocol.events import ABSENT, Exchange, Job, Life, replace
from jobtop.protocol.framing import Batch, Unreadable
from jobtop.sources.ducc.field_parsers import none_if_undefined
from jobtop.sources.ducc.logfile.parser import XmonLine, has_log_prefix, parse_xmon_line
from jobtop.sources.ducc.states import JOB_STATES

TIMER_WITHIN_LINES = 1000
TIMER_WITHIN_S = 2
"""How many lines, and how many seconds, after a closing line its `Timer` warning may still come."""
REQUEST_LOST_AFTER_S = 3600
"""When an open request counts as lost. One that fails gets no closing line."""
_MAYBE_WARNED_S = 9
"""The shortest exchange that may get a warning. Xmon warns past 10 s, by a clock of its own."""
_REMEMBERED_SEQS = 4096
_STACK_TRACE = re.compile(r"\s*(at \S+\(|caused by:|\.\.\. \d+ more|[\w.$]+(exception|error)\b)", re.IGNORECASE)
# DUCC's own spelling.
_MISSPELT = re.compile(r"\bwi\.fecth:", re.IGNORECASE)
_EMPTY_REPORT = re.compile(r"map\?|\b(dsr|state):null", re.IGNORECASE)
_COUNT = re.compile(r"[0-9]{1,18}")
_Key = int | str | None


@dataclass(slots=True)
class _HeldItem:
    """An event, or unreadable input, that waits to be released."""

    item: Exchange | Job | Unreadable
    line_number: int
    closes: _Key = None
    """Set on a closing line, for as long as a warning may still follow it."""
    ts: float = 0
    is_warning_likely: bool = False


class LogTranslator:
    """Turns Xmon's lines into events, and holds them until no later line can change them.

    A slow exchange's true duration comes in a warning, on a line after its end.
    """

    def __init__(self, zone: tzinfo | None) -> None:
        self.line_count = 0
        self.has_seen_xmon = False
        self.has_seen_others = False
        """Whether any line was from another of DUCC's loggers."""
        self._zone = zone
        self._now = 0.0
        self._is_in_foreign_entry = False
        """Whether the last entry was one that may go on over more lines, such as a stack trace."""
        self._held: deque[_HeldItem] = deque()
        self._closings: dict[_Key, _HeldItem] = {}
        """The held closing lines that a warning may still follow."""
        self._open: dict[int, float] = {}
        """When each open exchange started, by seq."""
        self._open_requests: dict[int, float] = {}
        """The same, for those that submit or cancel something."""
        self._seen: dict[int, None] = {}
        """The latest seqs of this run of the orchestrator."""
        self._lowest = self._highest = -1
        self._highest_at = 0.0

    def add_line(self, raw: bytes | None) -> None:
        """Translate the next line. None is a line that is over the limit."""
        self.line_count += 1
        if raw is None:
            self.reject(Unreadable("the line is over the limit"))
            return
        text = raw.decode(errors="replace").rstrip()
        try:
            line = parse_xmon_line(text, self._zone, self._now)
        except ValueError as error:
            self.reject(Unreadable(str(error)))
            return
        if line is not None:
            self.has_seen_xmon = True
            self._now = line.ts
            self._is_in_foreign_entry = line.life == "fault"
            self._apply(line)
        elif has_log_prefix(text):
            self.has_seen_others = self._is_in_foreign_entry = True
        elif text and not self._is_in_foreign_entry and not _STACK_TRACE.match(text):
            self.reject(Unreadable("expected a line of DUCC's or.mon"))

    def reject(self, unreadable: Unreadable) -> None:
        """Add unreadable input at the current line, in order with the events."""
        self._hold(unreadable)

    def release(self, *, is_final: bool = False, is_urgent: bool = False) -> Batch:
        """Return the events that no later line can change.

        With `is_urgent`, wait only for the warnings that the timestamps predict. With `is_final`, wait for none.
        """
        items, positions = [], []
        while self._held:
            held = self._held[0]
            if held.closes is not None and self._closings.get(held.closes) is held:
                if not is_final and self._should_wait_for_warning(held, is_urgent):
                    break
                del self._closings[held.closes]
            items.append(self._held.popleft().item)
            positions.append(held.line_number)
        return Batch.of(items, "line", positions)

    def _should_wait_for_warning(self, closing: _HeldItem, is_urgent: bool) -> bool:
        if self.line_count - closing.line_number >= TIMER_WITHIN_LINES:
            return False
        return not is_urgent or (closing.is_warning_likely and self._now - closing.ts <= TIMER_WITHIN_S)

    def _hold(self, item: Exchange | Job | Unreadable) -> None:
        self._held.append(_HeldItem(item, self.line_count))

    def _apply(self, line: XmonLine) -> None:
        if line.life == "fault":
            self._hold(Exchange(ts=line.ts, life="error", name="Xmon", details=line.details))
        elif line.elapsed_s is not None:
            # Threads share the field that holds `life`, so only `elapsed:` shows that a line is a warning.
            if (closing := self._closings.pop(_closing_key(line), None)) is not None:
                assert isinstance(closing.item, Exchange)
                closing.item = replace(closing.item, elapsed_s=line.elapsed_s)
            else:
                self._close(line)
        elif line.life != "start":
            self._close(line)
        elif line.seq is None:
            self.reject(Unreadable("a Start line needs a seq"))
        elif self._open.get(line.seq) != line.ts:
            self._start(line, line.seq)

    def _start(self, line: XmonLine, seq: int) -> None:
        if self._is_restart(seq, line.ts):
            self._lose(list(self._open))
            self._seen.clear()
            self._lowest = self._highest = -1
        elif len(self._open) >= MAX_OPEN:
            self._lose(oldest_to_evict(self._open, MAX_OPEN))
        while self._open_requests and line.ts - next(iter(self._open_requests.values())) > REQUEST_LOST_AFTER_S:
            self._lose([next(iter(self._open_requests))])
        self._record_seq(seq, line.ts)
        self._open[seq] = line.ts
        if (line.name or "").lower().startswith(("submit", "cancel")):
            self._open_requests[seq] = line.ts
        exchange, job = _line_events(line, "start")
        self._hold(exchange)
        if job is not None:
            self._hold(job)

    def _is_restart(self, seq: int, ts: float) -> bool:
        """Whether the numbering has begun again. Threads may also log their numbers a little out of order."""
        if seq > self._highest:
            return False
        if seq in self._seen or seq in self._open or self._highest - seq >= _REMEMBERED_SEQS // 2:
            return True
        return seq < self._lowest and (self._highest - seq > 8 or abs(ts - self._highest_at) >= 1)

    def _record_seq(self, seq: int, ts: float) -> None:
        self._lowest = seq if self._lowest < 0 else min(self._lowest, seq)
        if seq > self._highest:
            self._highest, self._highest_at = seq, ts
        put_bounded(self._seen, seq, None, _REMEMBERED_SEQS)

    def _close(self, line: XmonLine) -> None:
        started = None
        if line.seq is not None:
            started = self._open.pop(line.seq, None)
            self._open_requests.pop(line.seq, None)
            if started is None and line.seq in self._seen:
                # It has already been closed, or marked as lost.
                return
            self._record_seq(line.seq, line.ts)
        is_error = line.life == "error" or (line.life == "timer" and line.level == "ERROR")
        closing, job = _line_events(line, "error" if is_error else "end")
        if line.elapsed_s is None:
            is_likely = started is None or not 0 <= line.ts - started < _MAYBE_WARNED_S
            held = _HeldItem(closing, self.line_count, _closing_key(line), line.ts, is_warning_likely=is_likely)
            self._closings[held.closes] = held
            self._held.append(held)
        else:
            self._hold(closing)
        if job is not None:
            self._hold(job)

    def _lose(self, seqs: list[int]) -> None:
        for seq in seqs:
            del self._open[seq]
            self._open_requests.pop(seq, None)
            self._hold(Exchange(id=str(seq), life="lost"))


def _closing_key(line: XmonLine) -> _Key:
    """Return what pairs a warning with the closing line that it follows."""
    return f"of {line.name}" if line.seq is None else line.seq


def _line_events(line: XmonLine, life: Life) -> tuple[Exchange, Job | None]:
    """Return the line's exchange event, and for a driver's report, its job's."""
    name = (line.name or "").lower()
    details = _parse_details(line.details)
    is_warning = line.level == "WARN" or details.is_empty_report
    report = details.values if name.startswith(("nodeinventory", "jdstate")) else {}
    exchange = Exchange(
        ts=line.ts,
        id=None if line.seq is None else str(line.seq),
        life=life,
        name=line.name,
        direction=_direction(name) if name else None,
        job=report.get("id"),
        node=report.get("name"),
        elapsed_s=line.elapsed_s,
        warning=details.text if is_warning else None,
        details=None if is_warning else details.text,
    )
    return exchange, _job_event(report, line.ts) if "id" in report else None


def _direction(lowercase_name: str) -> Literal["send", "receive", "reply"]:
    if lowercase_name.endswith("replyduccevent"):
        return "reply"
    return "send" if lowercase_name.startswith("orchestrator") else "receive"


class _Details(NamedTuple):
    """The text at the end of a line, parsed."""

    text: str | None
    is_empty_report: bool
    values: Mapping[str, str]
    """Its `key:value` words, with the keys in lower case and without the values that are empty or null."""


# Cached for speed: a closing line repeats the details of its Start line, and many lines have none.
@lru_cache(maxsize=16)
def _parse_details(details: str) -> _Details:
    pairs = (word.partition(":") for word in details.split())
    values = {key.lower(): value for key, _, value in pairs}
    return _Details(
        text=_MISSPELT.sub("wi.fetched:", details) or None,
        is_empty_report=_EMPTY_REPORT.search(details) is not None,
        values={key: value for key, value in values.items() if value and value.lower() != "null"},
    )


def _job_event(report: Mapping[str, str], ts: float) -> Job:
    """Return a job with what the report gives. The rest keeps its old value."""
    ducc_state = none_if_undefined(report.get("state"))
    done, failed = report.get("wi.completed", ""), report.get("wi.error", "")
    return Job(
        ts=ts,
        id=report["id"],
        state=JOB_STATES.get(ducc_state.lower()) if ducc_state else ABSENT,
        detail=ducc_state or ABSENT,
        work_done=int(done) if _COUNT.fullmatch(done) else ABSENT,
        work_error=int(failed) if _COUNT.fullmatch(failed) else ABSENT,
    )
