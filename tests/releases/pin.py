"""Has a stored release write its files and say what it offers. README.md says how to run it."""

import gzip
import json
import os
import shlex
import shutil
import socket
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from websockets.sync.client import connect

from tests.releases import scenario, surface
from tests.releases.producer import Producer
from tests.releases.release import Release

COMMANDS = ("", "export", "serve", "record", "run", "config", "themes", "schema", "completion")
VIEWS = ("states", "activity", "nodes", "jobs", "processes", "phases", "exchanges", "findings", "latency")
PYTHON_NAMES = (
    *("jobtop.report.phase", "jobtop.report.exchange", "jobtop.report.work_item"),
    *("jobtop.dask.JobtopPlugin", "jobtop.dask.dask_setup"),
)
FILTERS = {
    "nodes": ["42", "node:gpu[01-04]", "state:down,lost", "for<10m", "is:locked group:gpu", "source:edge"],
    "jobs": ["47_3", "job:etl,43", "state:failed", "user:ann time>1h", "is:finished", "is:task", "name:TR*", "timeout"],
    "processes": ["state:sleeping", "rss>4G", "is:stale"],
    "phases": ["cpu<50"],
    "exchanges": [
        *("elapsed>2s", "status:error", "is:slow", "is:failed", "is:trouble -is:open", '"two words"'),
        "elapsed_s>=0.25 elapsed_s<=375ms",
    ],
}
DERIVED_COLUMNS = {
    "jobs": "id,time_s,time_left_s,progress,errors,slow_exchanges,cores,total_rss_bytes",
    "nodes": "id,for_s",
}
OTHER_FORMATS = {"exchanges.csv": "exchanges", "jobs.csv": "jobs", "jobs.jsonl": "jobs"}


def pause_for_recorders():
    """Let a recording flush, tick and rotate. Nothing is tested here, so a fixed time will do."""
    time.sleep(2)


def record(release):
    with ExitStack() as stack:
        producer = stack.enter_context(Producer(*scenario.GREETING))
        relay = stack.enter_context(release.relay(producer.url, "--ingest", "--no-auth"))
        producer.send()

        def start_recorder(*arguments):
            recorder = stack.enter_context(release.start("record", relay, "-o", *arguments))
            pause_for_recorders()
            return recorder

        def send(events):
            producer.send(*events)
            pause_for_recorders()

        recorders = [start_recorder("parts.jsonl.gz", "--rotate", "1K", "--max-total", "1M")]
        pause_for_recorders()
        send(scenario.FIRST)
        recorders.append(start_recorder("recording.jsonl.gz"))
        send(scenario.SECOND)
        producer.go_down()
        pause_for_recorders()
        producer.is_down = False
        send(scenario.AFTER_THE_OUTAGE)
        with connect(f"{relay}/ingest", proxy=None) as pusher:
            pusher.send(json.dumps(scenario.PUSHED))
            pause_for_recorders()
            pusher.socket.shutdown(socket.SHUT_RDWR)
        send(scenario.LAST)
        for recorder in recorders:
            recorder.terminate()
            assert recorder.wait() == 0


def save_incident(release):
    with release.dashboard("recording.jsonl.gz", "--at", scenario.START + 215, "--job", "42") as terminal:
        terminal.wait_for("train")
        terminal.type("\r")
        terminal.wait_for("Processes")
        terminal.type("/name:Pull\re")
        terminal.wait_for("this pane")
        terminal.type("\tincident.jsonl.gz\r")
        terminal.wait_until(Path("incident.jsonl.gz").exists)


def run_program(release):
    # A process is reported with its machine's name, which Slurm's variable replaces.
    arguments = ("--job", "sample", "--name", "sample", "-o", "run.jsonl", "--", sys.executable, "program.py")
    release.run("run", *arguments, status=3, env={"SLURMD_NODENAME": "n1"})
    release.run("export", "run.jsonl", "--view", "phases", "--format", "dcworms", "-o", "profile.json")
    release.run(
        "export", "recording.jsonl.gz", "--job", "42", "--view", "processes", "-o", "job-processes-data.json.gz"
    )
    for name, view in OTHER_FORMATS.items():
        release.run("export", "recording.jsonl.gz", "--view", view, "-o", name)


def export_arguments():
    parts = sorted(path.name for path in Path().glob("parts.*"))
    assert len(parts) >= 3
    for view in VIEWS:
        yield ["recording.jsonl.gz", "--view", view]
        yield [*parts, "--view", view]
        yield ["incident.jsonl.gz", "--view", view]
    for view in ("jobs", "processes", "phases", "exchanges", "latency"):
        yield ["run.jsonl", "--view", view]
    yield [parts[-2], "--view", "exchanges"]
    yield ["recording.jsonl.gz", "--view", "exchanges", "--at", str(scenario.START + 45), "--sort", "-elapsed_s"]
    yield ["recording.jsonl.gz", "--view", "exchanges", "--job", "43", "--job", "45"]
    yield ["run.jsonl", "--view", "phases", "--baseline", "profile.json"]
    yield ["profile.json", "--view", "phases"]
    yield ["job-processes-data.json.gz", "--view", "processes"]
    yield ["run.jsonl", "--view", "exchanges", "--config", "config.toml"]
    for view, columns in DERIVED_COLUMNS.items():
        yield ["recording.jsonl.gz", "--view", view, "--columns", columns]
    for view, queries in FILTERS.items():
        for query in queries:
            column = "seq" if view == "exchanges" else "id"
            yield ["recording.jsonl.gz", "--view", view, "--filter", query, "--columns", column]


def _field_name(field):
    """A field that every type has need occur on only one."""
    name = field.partition(".")[2]
    return name if name in ("ts", "at", "source", "origin") else field


def check_that_the_files_have_every_field(fields):
    seen = set()
    for path in Path().glob("*.jsonl.gz"):
        for event in map(json.loads, gzip.decompress(path.read_bytes()).splitlines()):
            seen.update(_field_name(f"{event['type']}.{name}") for name in event)
    missing = set(map(_field_name, fields)) - seen
    assert not missing, f"add these to the scenario: {missing}"


def write_json(name, tables):
    """Write a mapping of mappings or lists, with one inner item on each line."""

    def lines(table):
        if isinstance(table, dict):
            return (
                "{\n" + ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in table.items()) + "\n}"
            )
        return "[\n" + ",\n".join(f"  {json.dumps(item)}" for item in table) + "\n]"

    Path(name).write_text("{\n" + ",\n".join(f"{json.dumps(key)}: {lines(t)}" for key, t in tables.items()) + "\n}\n")


def pin(folder, scratch):
    os.chdir(scratch)
    release = Release.unpack(folder, scratch / "site")
    for name in ("config.toml", "program.py"):
        shutil.copy(folder / name, name)
    Path("config/jobtop/themes").mkdir(parents=True)
    themes = surface.themes(release)
    shutil.copy(folder / "mine.toml", "config/jobtop/themes")

    record(release)
    save_incident(release)
    run_program(release)
    fields = surface.event_fields(release)
    check_that_the_files_have_every_field(fields)
    exports = {shlex.join(arguments): release.rows(*arguments) for arguments in export_arguments()}
    assert [arguments for arguments, rows in exports.items() if not rows] == []
    write_json("exports.json", exports)
    commands = [f"jobtop {name}".strip() for name in COMMANDS]
    offered = {
        "options": {command: surface.options(release, command) for command in commands},
        "settings": surface.settings(release, "--config", "config.toml"),
        "themes": themes,
        "signatures": surface.signatures(release, PYTHON_NAMES),
        "entry_points": surface.entry_points(release),
        "event_fields": fields,
    }
    write_json("surface.json", offered)
    for path in Path().glob("*.*"):
        shutil.copyfile(path, folder / path.name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        pin(Path(sys.argv[1]).resolve(), Path(temporary))
