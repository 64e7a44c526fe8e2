"""A snapshot shares nothing mutable with the model, and every table joins it in one place."""

from collections import Counter, defaultdict, deque
from typing import NamedTuple

import pytest
from msgspec import Struct

from jobtop.history.history import FleetHistory
from jobtop.history.keyframes import shrink
from jobtop.model import registry
from jobtop.model.boundedlog.log import BoundedLog
from jobtop.model.cluster import Cluster
from jobtop.model.fleet import Fleet
from jobtop.model.serialize import to_events
from jobtop.model.snapshot import Mutable, snapshot_of
from jobtop.model.tables import RecordTable, values_not_in
from jobtop.protocol.events import EVENT_TYPES, SourceEvent, Upsert
from tests.events import event, every_view, exchange, feed, fold, job, node, process, small_cluster

CONTAINERS = (dict, list, set, deque)


def children(value):
    if isinstance(value, Mutable):
        slots = [name for base in type(value).__mro__ for name in vars(base).get("__slots__", ())]
        return [getattr(value, name) for name in [*slots, *getattr(value, "__dict__", ())] if name != "__weakref__"]
    if isinstance(value, dict):
        return [*value, *value.values()]
    return list(value) if isinstance(value, (tuple, *CONTAINERS)) else []


def mutable_objects(root):
    """Return, by id, everything mutable that can be reached without looking inside a record."""
    found, pending = {}, [root]
    while pending:
        value = pending.pop()
        if id(value) not in found:
            is_thawed_struct = isinstance(value, Struct) and not value.__struct_config__.frozen
            if is_thawed_struct or isinstance(value, (Mutable, *CONTAINERS)):
                found[id(value)] = value
            pending += children(value)
    return found


def full_fleet():
    """Return a model in which every table, index and cache holds something."""
    fleet = fold(
        *small_cluster(),
        event("source", state_names={"down": "off"}, note="some", clock_warning="off"),
        event("history", epoch="e", evicted={"jobs": 1}, open_seqs=[4]),
        job("42", origin="p", work_done=1, labels={"tenant": "acme"}),
        exchange(100, id="gone", life="lost", epoch="e", seq=1),
        *(exchange(100, id=n) for n in range(1200)),
        *(exchange(100, id="early", life="start"), exchange(100, id="whole")),
        *(node("n1", state) for state in ("down", "free", "busy", "free")),
        *(process("done", "0", rss_bytes=1), job("done", state="completed")),
        node("bad", "melting", colour="red"),
        *(event("sync", stage="begin"), node("n1"), job("42"), process("42", "0")),
    )
    cluster = fleet.clusters["lab"]
    cluster.changes.dropped_failures = cluster.changes.failures_by_minute()
    cluster.changes.remember_before_gap(cluster.nodes.by_id.values(), cluster.jobs.by_id.values())
    assert cluster.exchanges.overdue(cluster.clock.now)
    return fleet


def test_a_snapshot_does_not_change_and_can_go_on_by_itself():
    fleet = fold(*small_cluster())
    snapshot, before = snapshot_of(fleet), every_view(fleet)
    later = [node("n1", "lost", 200), process("42", "1", pid=9), job("43", removed=True), exchange(300, id="p")]
    feed(fleet.streams[0], *later)
    assert every_view(snapshot) == before != every_view(fleet)
    feed(snapshot.streams[0], *later)
    assert every_view(snapshot) == every_view(fleet)


def test_a_snapshot_of_a_full_model_shares_nothing_mutable():
    fleet = full_fleet()
    own, copied = mutable_objects(fleet), mutable_objects(snapshot := snapshot_of(fleet))
    assert [own[key] for key in own.keys() & copied.keys()] == []
    assert snapshot.clusters["lab"] is snapshot.streams[0].clusters[None]


def test_the_full_model_has_contents_for_every_declared_depth():
    """Without them, the test above could not find a depth that is wrong."""
    declared, filled = set(), set()
    for each in mutable_objects(full_fleet()).values():
        for base in type(each).__mro__:
            for name, _ in vars(base).get("COPY_DEPTHS", ()):
                declared.add((base, name))
                if getattr(each, name):
                    filled.add((base, name))
    assert declared == filled


def test_a_snapshot_of_the_history_shares_nothing_mutable_with_it():
    fleet = Fleet()
    history = FleetHistory(fleet)
    fleet.add_stream("test").listener = history.append
    feed(fleet.streams[0], node("a", "busy", 0))
    snapshot = history.snapshot()
    own, copied = mutable_objects(history), mutable_objects(snapshot)
    # The first clocks of a sealed block are a dict that never changes.
    assert [own[key] for key in own.keys() & copied.keys()] == [{"test": fleet.clusters["test"].clock.now}]


class Pair(NamedTuple):
    name: str
    items: list


class Base(Mutable):
    __slots__ = ("inherited",)


class Holder(Base):
    def __init__(self, value):
        self.inherited, self.own = value, [None, value]


@pytest.mark.parametrize(
    "value",
    [
        {"1": None, "2": [1]},
        [0, {"a": 1}],
        [[], [None, {2}]],
        deque([None, [1]], maxlen=2),
        defaultdict(list, a=[1]),
        Counter(a=2),
        ("a", [1]),
        {"a": Pair("a", [1])},
    ],
    ids=repr,
)
def test_any_mix_of_containers_is_copied_whole_and_keeps_its_types(value):
    holder = Holder(value)
    snapshot = snapshot_of(holder)
    assert repr((snapshot.inherited, snapshot.own)) == repr((value, [None, value]))
    assert mutable_objects(holder).keys().isdisjoint(mutable_objects(snapshot))


def test_no_table_or_bounded_log_is_left_off_its_list():
    fleet = full_fleet()
    objects = mutable_objects(fleet).values()
    tables = fleet.clusters["lab"].tables.values()
    assert {each for each in objects if isinstance(each, RecordTable)} == set(tables)
    assert {each for each in objects if isinstance(each, BoundedLog)} == set(fleet.registry.logs)
    stored_types = {type(record) for table in tables for record in table.records()}
    assert stored_types == {kind for kind in EVENT_TYPES.values() if issubclass(kind, Upsert | SourceEvent)}


class Gpu(Upsert, tag="gpu", frozen=True, kw_only=True):
    pass


class GpuTable(RecordTable):
    def __init__(self):
        super().__init__()
        self.by_id = {}

    def __len__(self):
        return len(self.by_id)

    def records(self):
        return self.by_id.values()

    def records_not_in(self, newer):
        return values_not_in(self.by_id, newer.by_id)

    def clear(self):
        self.by_id.clear()


class ClusterWithGpus(Cluster):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.gpus = GpuTable()

    @property
    def tables(self):
        return super().tables | {"gpus": self.gpus}


def test_a_table_that_is_listed_once_is_copied_serialized_counted_and_budgeted(monkeypatch):
    monkeypatch.setattr(registry, "Cluster", ClusterWithGpus)
    fleet = fold(event("history", epoch="e"))
    cluster, version = fleet.clusters["test"], fleet.version
    gpus = [Gpu(id=str(n)) for n in range(100)]
    cluster.gpus.by_id.update({gpu.id: gpu for gpu in gpus})
    cluster.gpus.version, cluster.gpus.evicted = 1, 2
    snapshot = snapshot_of(fleet)
    assert (fleet.version != version, fleet.record_count, cluster.evicted) == (True, 100, {"gpus": 2})

    feed(fleet.streams[0], event("history", epoch="e"))
    assert fleet.record_count == 0, "a known relay is about to send everything again"
    assert [each for _, each in to_events(snapshot, "epoch") if isinstance(each, Gpu)] == gpus
    assert shrink(snapshot_of(snapshot), fleet) > shrink(snapshot_of(snapshot), snapshot) + 100 * 100


def test_an_event_type_that_the_fold_has_no_case_for_is_an_error():
    with pytest.raises(AssertionError):
        fold(node("a", "busy")).clusters["test"].apply(Gpu(id="0"), 0)
