"""Turns one source's exchange events into rows of the log."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from jobtop.model.checkpoint import Mutable
from jobtop.model.events import Exchange, History
from jobtop.model.log import ExchangeLog
from jobtop.model.records import oldest
from jobtop.model.rows import ExchangeRow, Status
from jobtop.model.slow import SlowRules

MAX_OPEN = 50_000
_STATUS_AFTER: dict[str | None, Status] = {None: "ok", "end": "ok", "error": "error", "lost": "lost", "start": "open"}
_UPDATED_ON_CLOSE = ("direction", "slow_after_s", "job", "process", "node", "warning", "details")


def seconds_between(start: float, end: float) -> float:
    # Epoch floats are good to a microsecond. Without rounding, exactly 10 s could count as over 10 s.
    return max(0.0, round(end - start, 6))


class Exchanges(Mutable):
    __slots__ = (
        "_closed_unseen",
        "_last_closed",
        "_log",
        "_overdue",
        "_overdue_stamp",
        "_rules",
        "_seq_offset",
        "_source",
        "epoch",
        "evicted",
        "last_seq",
        "missed",
        "open",
    )

    def __init__(self, source: str, log: ExchangeLog, rules: SlowRules) -> None:
        self.open: dict[str, ExchangeRow] = {}
        self.last_seq = 0
        self.missed = 0
        """Rows that a relay numbered but did not send."""
        self.evicted = 0
        self.epoch: str | None = None
        self._source = source
        self._log = log
        self._rules = rules
        self._seq_offset = 0
        """Ours minus the relay's, which starts again from 1 when it restarts."""
        self._closed_unseen: dict[int, ExchangeRow] = {}
        """By seq: rows that closed while the link was down. Lost, unless the relay restates them."""
        self._overdue: dict[str | None, list[ExchangeRow]] = {}
        self._overdue_stamp: object = None
        self._last_closed: ExchangeRow | None = None

    def apply(self, event: Exchange, now: float) -> int | None:
        """Return the seq of the row that the event made or closed, or None if it changed nothing."""
        ts = now if event.ts is None else event.ts
        seq = self.last_seq + 1
        if event.seq is not None and event.epoch is not None:
            self._enter_epoch(event.epoch)
            seq = event.seq + self._seq_offset
            if seq <= self.last_seq:
                return self._apply_to_known(event, ts, seq)
            self.missed += seq - self.last_seq - 1
            if event.id in self.open:
                # Our row is from before the relay restarted, so this may make no new one. The number is used anyway.
                changed, self.last_seq = self._pair(event, ts, seq), seq
                return changed
        if event.life == "start" or event.id in self.open:
            return self._pair(event, ts, seq)
        if event.life == "lost" and event.seq is None:
            return None
        elapsed_s = None if event.life == "lost" else event.elapsed_s
        self._add(event, seq, ts - (elapsed_s or 0) if event.row_started is None else event.row_started, elapsed_s)
        return seq

    def resume(self, history: History) -> None:
        """Take in which rows a relay has open now."""
        self._closed_unseen = {}
        if history.epoch == self.epoch:
            still_open = {seq + self._seq_offset for seq in history.open_seqs}
            for row in [row for row in self.open.values() if self._seq_offset < row.seq and row.seq not in still_open]:
                self._closed_unseen[row.seq] = row
                self._lose(row)
        self._enter_epoch(history.epoch)

    def shift_starts(self, shift_s: float) -> None:
        for exchange_id, row in self.open.items():
            self.open[exchange_id] = replace(row, started=row.started + shift_s)
            self._log.amend(self.open[exchange_id])

    def aged(self, row: ExchangeRow, now: float) -> ExchangeRow:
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
        return self._log.slow_by_job[self._source, job_id] + len(self.overdue(now).get(job_id, ()))

    def _enter_epoch(self, epoch: str) -> None:
        if epoch != self.epoch:
            self.epoch = epoch
            self._seq_offset = self.last_seq

    def _apply_to_known(self, event: Exchange, ts: float, seq: int) -> int | None:
        if event.life == "start":
            # A relay's word on an open row always holds.
            opened = self.open.get(event.id or "")
            return self._amend(opened, event) if opened and opened.seq == seq else None
        row = self._closed_unseen.pop(seq, None)
        if row is not None:
            self._log.revivals += 1
        else:
            row = self.open.get(event.id or "")
            if row is None or row.seq != seq:
                return None
            del self.open[event.id or ""]
        return self._close(row, event, ts)

    def _pair(self, event: Exchange, ts: float, seq: int) -> int | None:
        """Open a row, or close the one that is open under this id."""
        exchange_id = event.id or ""
        if event.life != "start":
            return self._close(self.open.pop(exchange_id), event, ts)
        started = ts if event.row_started is None else event.row_started
        if (opened := self.open.get(exchange_id)) is not None:
            if opened.started == started:
                return self._amend(opened, event) if event.amends else None
            self._lose(opened)
        elif len(self.open) >= MAX_OPEN:
            for row in oldest(self.open.values(), MAX_OPEN):
                self._lose(row)
                self.evicted += 1
        self.open[exchange_id] = self._add(event, seq, started, None)
        return seq

    def _add(self, event: Exchange, seq: int, started: float, elapsed_s: float | None) -> ExchangeRow:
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
            seq - self.last_seq - 1,
        )
        self.last_seq = seq
        self._log.append(row)
        return row

    def _amend(self, row: ExchangeRow, event: Exchange) -> int | None:
        if (row.warning, row.details) == (event.warning, event.details):
            return None
        self.open[row.id or ""] = amended = replace(row, warning=event.warning, details=event.details)
        self._log.amend(amended)
        return row.seq

    def _close(self, row: ExchangeRow, event: Exchange, ts: float) -> int:
        self._last_closed = row
        changes = {field: value for field in _UPDATED_ON_CLOSE if (value := getattr(event, field)) is not None}
        if event.life != "lost":
            elapsed_s = seconds_between(row.started, ts) if event.elapsed_s is None else event.elapsed_s
            threshold_s = self._rules.threshold(row.name, changes.get("slow_after_s", row.slow_after_s))
            changes.update(elapsed_s=elapsed_s, slow=elapsed_s > threshold_s)
        self._log.amend(replace(row, status=_STATUS_AFTER[event.life], **changes))
        return row.seq

    def _lose(self, row: ExchangeRow) -> None:
        del self.open[row.id or ""]
        self._log.amend(replace(row, status="lost"))
