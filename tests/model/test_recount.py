"""The model against a naive recount, which keeps everything and works it all out again from the rules."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobtop.model.fleet import Fleet
from jobtop.protocol.events import NODE_STATES
from tests.events import feed, rows, states
from tests.strategies import streams

FINISHED = ("completed", "failed", "cancelled", "unknown")


class Recount:
    def __init__(self, events):
        self.nodes, self.jobs, self.processes, self.exchanges = {}, {}, {}, []
        self.seen_in_sync, self.settled, self.seconds, self.unpaired = {}, [[]], [], {}
        self.now, self.is_up = events[0]["ts"], True
        for event in events:
            self.seconds += [list(self.nodes.values()) if self.is_up else []] * (event["ts"] - self.now)
            self.now = max(self.now, event["ts"])
            getattr(self, event["type"])(event)

    def settle(self):
        if "nodes" not in self.seen_in_sync:
            self.settled.append([node["state"] for node in self.nodes.values()])

    def upsert(self, scope, table, key, event):
        table[key] = {**table.get(key, {}), **event}
        self.seen_in_sync.get(scope, set()).add(key)
        if event.get("removed"):
            del table[key]

    def node(self, event):
        self.upsert("nodes", self.nodes, event["id"], event)
        self.settle()

    def job(self, event):
        old, stages = self.jobs.get(event["id"], {}), {"pending": 0, "running": 1, "paused": 1}
        if "state" in event and event["state"] != old.get("state"):
            goes_back = stages.get(event["state"], 2) < stages.get(old.get("state"), 2)
            if goes_back and old.get("state") not in (None, "unknown") and event["ts"] < old["changed"]:
                event = {field: value for field, value in event.items() if old.get(field) is None or field == "id"}
            else:
                event = {**event, "changed": event["ts"]}
        self.upsert("jobs", self.jobs, event["id"], event)
        self.processes = {key: process for key, process in self.processes.items() if key[0] in self.jobs}

    def process(self, event):
        if not self.jobs.get(event["job"], {}).get("state"):
            self.job({"id": event["job"]})
        self.upsert("processes", self.processes, (event["job"], event["id"]), event)

    def source(self, event):
        for scope in event.get("scope", ["nodes", "jobs", "processes"]):
            if scope == "nodes":
                self.is_up = event["link"] == "up"
            if event["link"] != "up":
                self.seen_in_sync.pop(scope, None)

    def sync(self, event):
        for scope in event.get("scope", ["nodes", "jobs", "processes"]):
            if event["stage"] == "begin":
                self.seen_in_sync[scope] = set()
            elif (seen := self.seen_in_sync.pop(scope, None)) is None:
                continue
            elif scope == "nodes":
                self.nodes = {key: node for key, node in self.nodes.items() if key in seen}
                self.settle()
            elif scope == "processes":
                self.processes = {key: p for key, p in self.processes.items() if key in seen or p.get("run_ended")}
            else:
                for key, job in self.jobs.items():
                    if key not in seen and job.get("state") not in FINISHED:
                        job["state"] = "unknown"

    def exchange(self, event):
        ts, life, given_s = event["ts"], event["life"], event.get("elapsed_s")
        row = next((row for row in self.exchanges if row["id"] == event["id"] and row["status"] == "open"), None)
        status = {"start": "open", "end": "ok"}.get(life, life)
        if life == "start":
            if row and row["started"] == ts:
                return
            if row:
                row["status"] = "lost"
            elif (end := self.unpaired.pop(event["id"], None)) and ts - (end["elapsed_s"] is None) < end["ts"]:
                end.update(started=ts, elapsed_s=end["elapsed_s"] or end["ts"] - ts)
                return
            self.exchanges.append({"id": event["id"], "status": status, "started": ts, "elapsed_s": None})
        elif row:
            elapsed_s = max(0, ts - row["started"]) if given_s is None else given_s
            row.update(status=status, elapsed_s=None if life == "lost" else elapsed_s)
        elif life != "lost":
            self.exchanges.append(
                {"id": event["id"], "status": status, "started": ts - (given_s or 0), "elapsed_s": given_s, "ts": ts}
            )
            self.unpaired[event["id"]] = self.exchanges[-1]

    def states(self):
        def count(states, name):
            return len(states) if name == "total" else states.count(name)

        now = [node["state"] for node in self.nodes.values()]
        return {name: (count(now, name), max(count(s, name) for s in self.settled)) for name in (*NODE_STATES, "total")}

    def activity(self, window_s):
        nodes = [node for second in self.seconds[-window_s:] for node in second]
        busy, free = (sum(node["state"] == state for node in nodes) for state in ("busy", "free"))
        usable = [node for node in nodes if node["state"] in ("busy", "free", "to_be_removed")]
        slots = [node for node in usable if node.get("cpus") is not None and node.get("cpus_used") is not None]
        used, total = (sum(node[field] for node in slots) for field in ("cpus_used", "cpus"))
        return [100 * busy / (busy + free) if busy + free else None, 100 * used / total if total else None]


@settings(max_examples=200)
@given(streams(), st.integers(1, 20))
def test_the_model_agrees_with_a_naive_recount_however_events_are_batched(events, batch_size):
    fleet, naive = Fleet(), Recount(events)
    stream = fleet.add_stream("test", is_live=False)
    for start in range(0, len(events), batch_size):
        feed(stream, *events[start : start + batch_size])

    assert stream.rejected == 0
    assert states(fleet) == naive.states()
    for row, window_s in zip(rows(fleet, "activity"), (60, 300, 900, 10**9), strict=True):
        assert [row["active_percent"], row["cpu_percent"]] == pytest.approx(naive.activity(window_s))
    jobs = {row["id"]: (row["state"], row["user"]) for row in rows(fleet, "jobs")}
    assert jobs == {key: (job.get("state"), job.get("user")) for key, job in naive.jobs.items()}
    assert {(row["job"], row["id"]) for row in rows(fleet, "processes")} == naive.processes.keys()
    for seq, (row, expected) in enumerate(zip(rows(fleet, "exchanges"), naive.exchanges, strict=True), 1):
        if expected["status"] == "open":
            expected["elapsed_s"] = naive.now - expected["started"]
        expected.pop("ts", None)
        expected |= {"seq": seq, "slow": (expected["elapsed_s"] or 0) > 10}
        assert {field: row[field] for field in expected} == expected
