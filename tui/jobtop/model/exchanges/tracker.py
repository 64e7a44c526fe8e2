"""Turns one cluster's exchange events into rows of the exchange log.

An event's `life` says which it is: `start` opens a row, and `end`, `error` or `lost` closes the one that is open under
its `id`. No `life` means `end`. An end with no open row is a whole exchange, and makes a closed row.

Each row gets a `seq`, its number within the cluster. A relay or a recording sends its own `seq` with each event, and an
`epoch`, which is an id for that run of the relay and no time. `Numbering` turns the two into our `seq`, so that a
repeat changes nothing and a gap is counted.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from jobtop.bounded_dict import oldest_to_evict, put_bounded
from jobtop.model.exchanges.log import ExchangeLog
from jobtop.model.exchanges.numbering import Numbering
from jobtop.model.exchanges.rows import ExchangeRow, ExchangeStatus
from jobtop.model.exchanges.slow_thresholds import SlowRules
from jobtop.model.exchanges.unpaired import UnpairedEnd, UnpairedEnds, encode_end
from jobtop.model.snapshot import Mutable
from jobtop.protocol.events import Exchange, History, replace
from jobtop.protocol.labels import merge_exchange_labels

MAX_OPEN = 50_000
_STATUS_AFTER: dict[str | None, ExchangeStatus] = {
    None: "ok",
    "end": "ok",
    "error": "error",
    "lost": "lost",
    "start": "open",
}
_UPDATED_ON_CLOSE = ("direction", "slow_after_s", "job", "process", "node", "warning", "details")


def seconds_between(start: float, end: float) -> float:
    """Return the time from start to end, at least 0, rounded to a microsecond."""
    # Unix times are good to a microsecond. Without rounding, exactly 10 s could count as over 10 s.
    return max(0.0, round(end - start, 6))


def shift_start_event(row: ExchangeRow, shift_s: float) -> Exchange:
    """Return the event that moves an open row's start, when the clock that gave it turns out to differ from ours."""
    started = row.started + shift_s
    return Exchange(id=row.id, life="start", amends=True, row_started=started, warning=row.warning, details=row.details)


class ExchangeTracker(Mutable):
    """Pairs the starts and ends of one cluster's exchanges, and adds or amends their rows.

    A producer's events are paired by `id`. A relay's also carry a `seq`, by which repeats and gaps are found.
    """

    __slots__ = (
        "_last_closed",
        "_log",
        "_lost",
        "_overdue",
        "_overdue_stamp",
        "_rules",
        "_source",
        "evicted",
        "last_seq",
        "missed",
        "numbering",
        "open",
        "unpaired",
    )
    COPY_DEPTHS = (("open", 1), ("_lost", 1), ("_overdue", 2))

    def __init__(self, source: str, log: ExchangeLog, rules: SlowRules) -> None:
        self.open: dict[str, ExchangeRow] = {}
        self.last_seq = 0
        self.missed = 0
        """Rows that a relay numbered but did not send."""
        self.evicted = 0
        self.numbering = Numbering()
        self._source = source
        self._log = log
        self._rules = rules
        self._lost: dict[int, int] = {}
        """By seq, the numbers in the log of a relay's lost rows. It may only have missed their ends, and learn more."""
        self.unpaired = UnpairedEnds()
        self._overdue: dict[str | None, list[ExchangeRow]] = {}
        self._overdue_stamp: object = None
        self._last_closed: ExchangeRow | None = None

    @property
    def is_relayed(self) -> bool:
        """Whether another program numbers the rows."""
        return self.numbering.epoch is not None

    def apply(self, event: Exchange, now: float) -> int | None:
        """Apply an event. Return the seq of the row that it made or changed, or None if it changed nothing."""
        ts = now if event.ts is None else event.ts
        seq = self.last_seq + 1
        # The three cases are in one method for speed: nearly every event of a flood passes through it.
        if event.seq is not None and event.epoch is not None:
            # From a relay, which has paired it already: its number says which row it is for.
            if event.epoch != self.numbering.epoch:
                self.numbering.enter_epoch(event.epoch, (), self.last_seq)
            seq = self.numbering.own_seq(event.seq)
            if seq <= self.last_seq:
                return self._apply_to_known(event, ts, seq)
            self.missed += seq - self.last_seq - 1
            if event.id in self.open and self._continues(self.open[event.id], seq):
                # The row is from before a relay restarted. The number is used anyway, and viewers must be sent it.
                self._pair(event, ts, seq)
                self.last_seq = seq
                return seq
            if event.life == "start":
                return self._open(event, ts, seq)
        elif event.life == "start" or event.id in self.open:
            # From the source itself: its id says which row it is for.
            return self._pair(event, ts, seq)
        elif event.life == "lost" and event.seq is None:
            return None
        # From either, with no open row to close: a whole exchange.
        elapsed_s = None if event.life == "lost" else event.elapsed_s
        started = ts - (elapsed_s or 0) if event.row_started is None else event.row_started
        row = self._add(event, seq, started, elapsed_s)
        if event.life == "lost":
            self._remember_lost(row)
        elif event.id is not None and event.ts is not None:
            self.unpaired.newest.append(encode_end(UnpairedEnd(event.id, row.number, seq, ts, elapsed_s is not None)))
        return seq

    def resume(self, history: History) -> None:
        """Mark as lost the open rows that a relay knows of and no longer has open. It may yet send their ends.

        In a recording that goes on after a restart, so are those of the run before.
        """
        numbering = self.numbering
        if history.epoch != numbering.epoch:
            numbering.enter_epoch(history.epoch, (), self.last_seq)
        still_open = set(map(numbering.own_seq, history.open_seqs))
        for row in list(self.open.values()):
            is_known_to_relay = row.seq > numbering.covered_after
            if (is_known_to_relay or history.continues) and row.seq not in still_open:
                self._mark_lost(row)

    def shift_starts(self, shift_s: float) -> None:
        """Move the start of every open row, when the clock that gave it is first set."""
        for exchange_id, row in self.open.items():
            self.open[exchange_id] = replace(row, started=row.started + shift_s)
            self._log.amend(self.open[exchange_id])

    def with_age(self, row: ExchangeRow, now: float) -> ExchangeRow:
        """Return an open row with its age so far, and whether that is slow."""
        age_s = seconds_between(row.started, now)
        return replace(row, elapsed_s=age_s, slow=age_s > self._rules.threshold(row.name, row.slow_after_s))

    def overdue(self, now: float) -> Mapping[str | None, Sequence[ExchangeRow]]:
        """Return, by job, the rows that are still open and already slow."""
        stamp = (now, self.last_seq, self._log.amendments)
        if stamp != self._overdue_stamp:
            self._overdue_stamp, self._overdue = stamp, {}
            for row in self.open.values():
                if seconds_between(row.started, now) > self._rules.threshold(row.name, row.slow_after_s):
                    self._overdue.setdefault(row.job, []).append(row)
        return self._overdue

    def name_of(self, seq: int | None, event: Exchange) -> str | None:
        """Return the name of the row that an event has just made or closed. A closing event need not repeat it."""
        closed = self._last_closed
        return closed.name if closed is not None and closed.seq == seq else event.name

    def slow_count(self, job_id: str, now: float) -> int:
        """Return how many of a job's rows are slow, open ones included."""
        return self._log.slow_by_job[self._source, job_id] + len(self.overdue(now).get(job_id, ()))

    def _continues(self, opened: ExchangeRow, seq: int) -> bool:
        """Whether a relay's row is one that we have open under another number, from before a relay restarted."""
        # A span is the rows that one run of a relay first numbered.
        return opened.seq < seq and not self.numbering.is_same_span(opened.seq, seq)

    def _apply_to_known(self, event: Exchange, ts: float, seq: int) -> int | None:
        """Apply a relay's event for a row whose number we have seen. Most often it is a repeat."""
        opened = self.open.get(event.id or "")
        if opened is not None and (opened.seq == seq or self._continues(opened, seq)):
            if event.life == "start":
                return self._amend(opened, event)
            return self._close(self.open.pop(event.id or ""), event, ts)
        if seq in self._lost:
            return self._revive(event, ts, seq)
        if (end := self.unpaired.by_id().get(event.id or "")) is not None and end.seq == seq:
            return self._complete(end, event, ts)
        return None

    def _revive(self, event: Exchange, ts: float, seq: int) -> int | None:
        """Reopen or close a row that was marked as lost."""
        row, opened = self._log.rows.get(self._lost[seq]), self.open.get(event.id or "")
        if row is None or (event.life == "start" and opened is not None and opened.seq > seq):
            return None
        if event.life == "lost" and replace(row, **_updates(row, event)) == row:
            return None
        del self._lost[seq]
        self._log.revivals += 1
        if event.life != "start":
            return self._close(row, event, ts)
        if opened is not None:
            self._mark_lost(opened)
        row = replace(row, status="open")
        self._log.amend(row)
        self.open[row.id or ""] = row
        self._amend(row, event)
        return seq

    def _pair(self, event: Exchange, ts: float, seq: int) -> int | None:
        """Open a row, or close the one that is open under this id."""
        if event.life != "start":
            return self._close(self.open.pop(event.id or ""), event, ts)
        if (opened := self.open.get(event.id or "")) is not None:
            if event.amends and event.ts is None and event.row_started is not None:
                return self._amend(opened, event)
            if opened.started == _start_of(event, ts):
                return self._amend(opened, event) if event.amends else None
        elif (end := self.unpaired.by_id().pop(event.id or "", None)) is not None and end.follows(event):
            return self._complete(end, event, ts)
        return self._open(event, ts, seq)

    def _open(self, event: Exchange, ts: float, seq: int) -> int:
        if (opened := self.open.get(event.id or "")) is not None:
            self._mark_lost(opened)
        elif len(self.open) >= MAX_OPEN:
            for row in oldest_to_evict(self.open.values(), MAX_OPEN):
                self._mark_lost(row)
                self.evicted += 1
        self.open[event.id or ""] = self._add(event, seq, _start_of(event, ts), None)
        return seq

    def _complete(self, end: UnpairedEnd, event: Exchange, ts: float) -> int | None:
        """Add to a closed row the fields of its late start, or what a relay has made of the two."""
        if (row := self._log.rows.get(end.number)) is None:
            return None
        changes = {field: getattr(event, field) for field in _UPDATED_ON_CLOSE if getattr(row, field) is None}
        if event.labels:
            # The end's values win, in whichever order the two come.
            changes["labels"] = merge_exchange_labels(merge_exchange_labels(None, event.labels), row.labels)
        whole = replace(row, name=event.name or row.name, **changes)
        if event.life != "start":
            whole = replace(whole, started=_start_of(event, row.started), elapsed_s=event.elapsed_s)
        else:
            elapsed_s = seconds_between(ts, end.ts) if row.elapsed_s is None else row.elapsed_s
            whole = replace(whole, started=_start_of(event, ts), elapsed_s=elapsed_s)
        if whole == row:
            return None
        threshold_s = self._rules.threshold(whole.name, whole.slow_after_s)
        if row.slow:
            self._log.slow_by_job[row.source, row.job] -= 1
        self._log.revivals += 1
        self._log.amend(replace(whole, slow=whole.elapsed_s is not None and whole.elapsed_s > threshold_s))
        return row.seq

    def _add(self, event: Exchange, seq: int, started: float, elapsed_s: float | None) -> ExchangeRow:
        # Positional for speed, since this runs for every exchange.
        row = ExchangeRow(
            self._log.rows.next_number,
            self._source,
            seq,
            event.id,
            started,
            event.name,
            event.direction,
            _STATUS_AFTER[event.life],
            elapsed_s,
            elapsed_s is not None and elapsed_s > self._rules.threshold(event.name, event.slow_after_s),
            event.slow_after_s,
            event.job,
            event.process,
            event.node,
            event.warning,
            event.details,
            merge_exchange_labels(None, event.labels) if event.labels else None,
            seq - self.last_seq - 1,
        )
        self.last_seq = seq
        self._log.append(row)
        return row

    def _amend(self, row: ExchangeRow, event: Exchange) -> int | None:
        amended = replace(row, started=_start_of(event, row.started), warning=event.warning, details=event.details)
        if event.labels:
            amended = replace(amended, labels=merge_exchange_labels(row.labels, event.labels))
        if amended == row:
            return None
        self.open[row.id or ""] = amended
        self._log.amend(amended)
        return row.seq

    def _close(self, row: ExchangeRow, event: Exchange, ts: float) -> int:
        self._last_closed = row
        changes = _updates(row, event)
        if event.life != "lost":
            elapsed_s = seconds_between(row.started, ts) if event.elapsed_s is None else event.elapsed_s
            threshold_s = self._rules.threshold(row.name, changes.get("slow_after_s", row.slow_after_s))
            changes.update(elapsed_s=elapsed_s, slow=elapsed_s > threshold_s)
        else:
            self._remember_lost(row)
        self._log.amend(
            replace(row, status=_STATUS_AFTER[event.life], started=_start_of(event, row.started), **changes)
        )
        return row.seq

    def _mark_lost(self, row: ExchangeRow) -> None:
        del self.open[row.id or ""]
        self._log.amend(replace(row, status="lost"))
        self._remember_lost(row)

    def _remember_lost(self, row: ExchangeRow) -> None:
        if self.is_relayed:
            put_bounded(self._lost, row.seq, row.number, MAX_OPEN)


def _updates(row: ExchangeRow, event: Exchange) -> dict[str, Any]:
    changes = {field: value for field in _UPDATED_ON_CLOSE if (value := getattr(event, field)) is not None}
    if event.labels:
        changes["labels"] = merge_exchange_labels(row.labels, event.labels)
    return changes


def _start_of(event: Exchange, default: float) -> float:
    return default if event.row_started is None else event.row_started
