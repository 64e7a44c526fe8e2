"""The bounded log with rows that are not exchanges, against a plain list."""

import pytest
from msgspec.structs import replace

from jobtop.model.boundedlog import packing
from jobtop.model.boundedlog.log import BoundedLog
from jobtop.model.boundedlog.schema import NumberedRow, RowSchema
from jobtop.model.snapshot import snapshot_of


class Change(NumberedRow, frozen=True):
    time: float
    subject: str
    state: str


PACKERS = {"time": packing.floats, "subject": packing.repetitive_texts, "state": packing.CodedColumn}
PLAIN = RowSchema(Change, PACKERS)
CHANGES = [Change(n, n / 4, f"node{n // 700}", "down" if n % 1000 == 7 else "up") for n in range(6000)]


def is_down(block):
    return block.among("state", ("down",))


def filled(schema, keep):
    log = BoundedLog(schema, keep)
    for change in CHANGES:
        log.append(change)
        if change.number % 100 == 99:
            log.trim()
    return log


@pytest.mark.parametrize("keep", [1, 50, 3000, 9000])
def test_the_newest_rows_are_kept(keep):
    log = filled(PLAIN, keep)
    assert list(log.rows) == CHANGES[-keep:]
    assert log.dropped == max(0, len(CHANGES) - keep)


@pytest.mark.parametrize("keep", [50, 3000])
def test_notable_rows_are_dropped_last(keep):
    kept = list(filled(RowSchema(Change, PACKERS, notable=is_down), keep).rows)
    assert (len(kept), kept[-1]) == (keep, CHANGES[-1])
    assert [row.number for row in kept if row.state == "down"] == list(range(7, 6000, 1000))


@pytest.mark.parametrize("index_field", [None, "subject"])
def test_a_scan_finds_the_same_rows_with_or_without_an_index(index_field):
    rows = filled(RowSchema(Change, PACKERS, index_field), 9000).rows
    search = (lambda block: block.among("subject", ("node1",)), None, 800, ("node1",))
    assert [number for numbers in rows.scan(*search) for number in numbers] == list(range(800, 1400))
    newest_first = [each for found in rows.recent.read_newest_first(("time", "state"), *search) for each in found]
    assert newest_first == [(change.time, change.state) for change in CHANGES[1399:799:-1]]


def test_amending_packed_rows_leaves_a_snapshot_as_it_was():
    log = filled(PLAIN, 5000)
    snapshot = snapshot_of(log)
    amended = [replace(change, state="lost") for change in CHANGES]
    assert [log.amend(change) for change in amended] == [False] * 1000 + [True] * 5000
    assert (list(log.rows), list(snapshot.rows)) == (amended[1000:], CHANGES[1000:])


def test_packers_that_do_not_fit_the_row_are_refused():
    with pytest.raises(ValueError, match="each field of Change"):
        RowSchema(Change, dict(reversed(PACKERS.items())))
