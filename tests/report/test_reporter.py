"""Real programs that import the reporter."""

import os
import re
import socket
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path
from textwrap import dedent

import orjson
import pytest
from websockets.sync.server import serve

from jobtop.protocol.events import Exchange, Job, Phase, Process
from jobtop.protocol.validation import validate_events
from tests.servers import PATIENCE_S, closed_port, exported, relay

PREAMBLE = "import asyncio, gc, multiprocessing, os, sys, threading, time\nfrom jobtop import report\n"
NEVER_BATCHES = "from jobtop.report import reporter; reporter.perf_counter = lambda: 0\n"
"""Stops the clock that times writes. One write that is preempted would start batching, which is an event too."""


def python(program, **variables):
    Path("program.py").write_text(PREAMBLE + dedent(program))
    command = [sys.executable, "program.py"]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=90)


def written(program):
    """Return the events that a program leaves for `jobtop run`."""
    done = python(program, JOBTOP_EVENTS="events")
    assert (done.returncode, done.stderr) == (0, "")
    return list(map(orjson.loads, Path("events").read_bytes().splitlines()))


def ended_exchanges(events):
    return [event for event in events if event["type"] == "exchange" and event.get("life") != "start"]


def totals(events):
    """Return each process's last figures."""
    return list({event["pid"]: event for event in events if "gc_s" in event}.values())


def test_with_nowhere_to_report_it_does_nothing_and_loads_nothing():
    done = python("""
        with report.phase("a"), report.exchange("b"), report.work_item():
            print(threading.active_count(), gc.callbacks, {"orjson", "websockets"} & sys.modules.keys())
    """)
    assert (done.stdout, done.stderr, os.listdir()) == ("1 [] set()\n", "", ["program.py"])  # noqa: PTH208


def test_under_jobtop_run_it_loads_nothing_heavy():
    program = """
        import sys
        from jobtop import report
        with report.phase("a"), report.exchange("b"), report.work_item(): pass
        print({"asyncio", "msgspec", "websockets"} & sys.modules.keys())
    """
    environment = os.environ | {"JOBTOP_EVENTS": "events"}
    done = subprocess.run([sys.executable, "-c", dedent(program)], env=environment, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("set()\n", "")
    assert b'"name":"b"' in Path("events").read_bytes()


def test_an_exception_marks_an_exchange_and_propagates_in_every_form():
    events = written("""
        @report.exchange("function")
        def divide(by): return 6 / by
        @report.exchange("coroutine")
        async def wait(by):
            await asyncio.sleep(0.05)
            async with report.exchange("block"):
                return 6 / by
        async def main():
            return await asyncio.gather(wait(2), wait(0), return_exceptions=True)
        assert (divide(by=3), divide.__name__) == (2, "divide")
        try: divide(0)
        except ZeroDivisionError: pass
        else: sys.exit(1)
        good, bad = asyncio.run(main())
        assert good == 3 and isinstance(bad, ZeroDivisionError)
    """)
    outcomes = [(event["name"], event.get("life"), event.get("details")) for event in ended_exchanges(events)]
    names = ("function", "coroutine", "block")
    assert Counter(outcomes) == Counter(
        [(n, None, None) for n in names] + [(n, "error", "ZeroDivisionError") for n in names]
    )
    assert all(event["elapsed_s"] >= 0.05 for event in ended_exchanges(events) if event["name"] == "coroutine")


def test_an_exchange_that_hangs_is_reported_while_it_hangs():
    events = written("""
        with report.exchange("hung"):
            while not os.path.exists("events") or "hung" not in open("events").read(): time.sleep(0.01)
    """)
    start, end = (event for event in events if event["type"] == "exchange")
    assert (start["life"], start["name"]) == ("start", "hung")
    assert end["id"] == start["id"]


def test_odd_names_cost_nothing_else():
    events = written("""
        class Hostile:
            def __str__(self): raise RuntimeError
        for name in ("\\udc80", 7, Hostile(), "x" * 100_000, "訓練"):
            with report.phase(name), report.exchange(name): pass
    """)
    assert [event["name"] for event in ended_exchanges(events)] == ["?", "7", "Hostile", "x" * 512, "訓練"]


def test_threads_lose_no_count_and_collections_are_timed():
    events = written("""
        def work():
            for number in range(2000):
                try:
                    with report.work_item(), report.exchange("e"): 1 / (number % 100)
                except ZeroDivisionError: pass
        sys.setswitchinterval(1e-5)
        threads = [threading.Thread(target=work) for _ in range(8)]
        for thread in threads: thread.start()
        for thread in threads: thread.join()
        gc.collect()
    """)
    [figures] = totals(events)
    assert (figures["work_done"], figures["work_error"], len(ended_exchanges(events))) == (15_840, 160, 16_000)
    assert figures["work_min_s"] <= figures["work_avg_s"] <= figures["work_max_s"]
    assert figures["gc_s"] > 0


def test_a_fork_repeats_nothing_of_its_parents_and_loses_nothing_of_its_own():
    events = written("""
        import warnings; warnings.filterwarnings("ignore", "This process .* is multi-threaded")
        with report.exchange("before"), report.work_item(): pass
        with report.exchange("across"):
            child = os.fork()
        with report.exchange("after"): pass
        if not child: sys.exit()
        os.wait()
    """)
    assert Counter(event["name"] for event in ended_exchanges(events)) == {"before": 1, "across": 1, "after": 2}
    assert Counter(figures.get("work_done") for figures in totals(events)) == {1: 1, None: 1}


def test_a_decorated_generator_is_timed_over_its_whole_run_and_works_as_before():
    events = written("""
        import contextlib, inspect
        @report.exchange("plain")
        def plain():
            try: time.sleep((yield 1))
            except KeyError: yield "caught"
            return "result"
        @report.exchange("async")
        async def waits(closed):
            try: await asyncio.sleep((yield 1))
            except KeyError: yield "caught"
            finally: closed.append(await asyncio.sleep(0.001))
        assert inspect.isgeneratorfunction(plain) and inspect.isasyncgenfunction(waits)

        next(run := plain())
        try: run.send(0.05)
        except StopIteration as end: assert end.value == "result"
        next(run := plain()), time.sleep(0.05)
        assert run.throw(KeyError()) == "caught"
        run.close()
        next(run := plain()), time.sleep(0.05)
        with contextlib.suppress(OSError): run.throw(OSError())

        async def main():
            await anext(run := waits(closed))
            with contextlib.suppress(StopAsyncIteration): await run.asend(0.05)
            await anext(run := waits(closed)), time.sleep(0.05)
            assert await run.athrow(KeyError()) == "caught"
            await run.aclose()
            await anext(run := waits(closed)), time.sleep(0.05)
            with contextlib.suppress(OSError): await run.athrow(OSError())
            await anext(run := waits(closed)), time.sleep(0.05)
            return run  # For the loop to close as it shuts down.
        closed = []
        asyncio.run(main())
        assert len(closed) == 4
    """)
    errors = [None, None, "OSError"]
    expected = [("plain", error) for error in errors] + [("async", error) for error in (*errors, None)]
    assert [(event["name"], event.get("details")) for event in ended_exchanges(events)] == expected
    assert all(event["elapsed_s"] >= 0.05 for event in ended_exchanges(events))


@pytest.mark.parametrize("way", ["with span:", "with contextlib.ExitStack() as stack, Enters(stack):"])
@pytest.mark.parametrize("users", ["threads", "tasks"])
def test_one_span_object_times_each_thread_or_task_by_itself(users, way):
    events = written(f"""
        import contextlib
        span = report.exchange("shared")
        class Enters(contextlib.nullcontext):
            def __init__(self, stack): super().__init__(stack.enter_context(span))
        async def use(enter_after, entered, leave_after, left):
            while not enter_after.is_set(): await asyncio.sleep(0.01)
            {way}
                await asyncio.sleep(0.05)
                entered.set()
                while not leave_after.is_set(): await asyncio.sleep(0.01)
            left.set()
        start, first_in, second_in, first_out, second_out = (threading.Event() for _ in range(5))
        start.set()
        uses = [use(start, first_in, second_in, first_out), use(first_in, second_in, first_out, second_out)]
        async def tasks(): await asyncio.gather(*uses)
        if "{users}" == "tasks": asyncio.run(tasks())
        else: [threading.Thread(target=asyncio.run, args=[each]).start() for each in uses]
    """)
    first_out, second_out = (event["ts"] - event["elapsed_s"] for event in ended_exchanges(events))
    assert first_out + 0.04 < second_out


def test_one_span_object_nests_recurses_and_serves_generators_in_turn():
    events = written("""
        span = report.exchange("shared")
        def recurse(depth):
            with span, span:
                if depth: recurse(depth - 1)
        def hold():
            with span: yield
        recurse(1)
        next(first := hold()), next(second := hold())
        first.close(), second.close()
    """)
    starts = [event["ts"] - event["elapsed_s"] for event in ended_exchanges(events)]
    assert [sorted(starts).index(start) for start in starts] == [3, 2, 1, 0, 4, 5]


def test_exiting_with_success_is_no_error():
    events = written("""
        for code in (0, None, False, 3, "message"):
            try:
                with report.exchange("e"), report.work_item(): sys.exit(code)
            except SystemExit: pass
    """)
    assert [event.get("details") for event in ended_exchanges(events)] == [None] * 3 + ["SystemExit"] * 2
    assert [(figures["work_done"], figures["work_error"]) for figures in totals(events)] == [(3, 2)]


def test_an_exception_from_a_signal_handler_reaches_the_program_even_in_the_middle_of_a_write():
    done = python(
        """
        def interrupt(*_):
            if threading.current_thread() is not threading.main_thread(): return 0
            with report.exchange("nested"): raise TimeoutError
        os.write = interrupt
        try:
            with report.exchange("e"): pass
        except TimeoutError: print("raised")
        """,
        JOBTOP_EVENTS="events",
    )
    assert done.stdout == "raised\n"


def test_events_that_cannot_be_written_are_counted_and_a_full_standard_error_changes_no_status():
    program = NEVER_BATCHES + "for _ in range(3):\n    with report.exchange('e'): pass"
    full_stderr = "os.dup2(os.open('/dev/full', os.O_WRONLY), 2)\n"
    assert re.fullmatch(r"jobtop: dropped [45] events: .*\n", python(program, JOBTOP_EVENTS="/dev/full").stderr)
    assert python(full_stderr + program, JOBTOP_EVENTS="/dev/full").returncode == 0


def test_a_phase_has_its_own_peak_and_cpu_however_short():
    events = written("""
        with report.phase("big"):
            len(b"x" * 100_000_000)
        with report.phase("asleep"):
            time.sleep(0.2)
    """)
    phases = {event["name"]: event for event in events if event["type"] == "phase"}
    assert phases["big"]["rss_bytes"] > 100e6 > phases["asleep"]["rss_bytes"]
    assert phases["big"]["cpu_percent"] > phases["asleep"]["cpu_percent"]
    assert phases["asleep"]["duration_s"] >= 0.2


def test_past_its_bound_it_drops_and_says_how_many():
    events = written("""
        from jobtop.report import span_buffers
        span_buffers.MAX_WAITING = 10
        for _ in range(30_000):
            with report.exchange("e"): pass
    """)
    notices = [
        int(event["details"].split()[0].replace(",", "")) for event in events if event.get("name") == "jobtop.dropped"
    ]
    assert notices
    assert sum(notices) + sum(event["name"] == "e" for event in ended_exchanges(events)) == 30_000


def test_it_reaches_a_relay_by_itself_without_textual_or_psutil_or_a_word_in_the_programs_log():
    program = """
        import logging
        logging.basicConfig(level=logging.DEBUG)
        def work():
            with report.work_item(), report.exchange("get"): pass
        with report.phase("load"):
            work()
            worker = multiprocessing.get_context("fork").Process(target=work)
            worker.start(), worker.join()
        print({"textual", "psutil"} & sys.modules.keys())
    """
    with relay("--ingest") as served:
        done = python(program, JOBTOP_TO=served.url, JOBTOP_JOB="7")
        assert (done.stdout, done.stderr) == ("set()\n", "")
        processes, exchanges, phases = (exported(served.url, "--view", v) for v in ("processes", "exchanges", "phases"))
    assert [(row["job"], row["work_done"], row["state"]) for row in processes] == [("7", 1, "exited")] * 2
    assert all(row["rss_max_bytes"] > 1e6 for row in processes)
    assert {row["process"] for row in exchanges} == {row["id"] for row in processes}
    assert [row["name"] for row in phases] == ["load"]


def test_all_that_it_sends_to_a_relay_is_valid_and_has_no_field_outside_the_protocol():
    program = """
        import signal
        from jobtop.report import span_buffers
        from jobtop.report.append_sinks import SpoolFile
        def work():
            with report.phase("worker"), report.work_item(), report.exchange("done"): pass
            with report.exchange("killed"):
                while "killed" not in open(SpoolFile.from_environment().path).read(): time.sleep(0.01)
                os.kill(os.getpid(), signal.SIGKILL)
        with report.phase("main"):
            worker = multiprocessing.get_context("fork").Process(target=work)
            worker.start(), worker.join()
        span_buffers.MAX_WAITING = 0
        with report.work_item(), report.exchange("dropped"): pass
    """
    received, has_closed = [], threading.Event()

    def receive(connection):
        for frame in connection:
            received.extend(orjson.loads(frame))
        has_closed.set()

    with serve(receive, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        assert python(program, JOBTOP_TO=f"ws://127.0.0.1:{server.socket.getsockname()[1]}").returncode == 0
        assert has_closed.wait(PATIENCE_S)
    ignored = set()
    events = validate_events(received, lambda tag, field: ignored.add((tag, field)))
    assert ignored == set()
    assert {type(event) for event in events} == {Job, Process, Phase, Exchange}
    assert {event.name for event in events if isinstance(event, Phase)} == {"main", "worker"}
    assert {event.life for event in events if isinstance(event, Exchange)} == {None, "start", "lost", "error"}


def test_a_dead_hung_or_misspelt_relay_costs_the_program_one_line():
    with closed_port() as dead, socket.create_server(("127.0.0.1", 0)) as hung:
        causes = {
            f"ws://127.0.0.1:{dead}": "connection refused",
            f"ws://127.0.0.1:{hung.getsockname()[1]}": "did not answer",
            "relay": "expected ws://",
        }
        for address, cause in causes.items():
            done = python("with report.exchange('e'): print('done')", JOBTOP_TO=address)
            [line] = done.stderr.splitlines()
            assert (done.returncode, done.stdout, cause in line) == (0, "done\n", True)


def test_its_threads_import_nothing_which_a_fork_could_catch_half_done():
    program = """
        import sys, threading
        class ImportLogger:
            def find_spec(self, name, *_):
                if threading.current_thread() is not threading.main_thread(): print(name)
        sys.meta_path.insert(0, ImportLogger())
        from jobtop import report
        with report.phase("a"), report.exchange("b"), report.work_item(): pass
    """
    with relay("--ingest") as served, closed_port() as port:
        for variables in ({"JOBTOP_TO": served.url}, {"JOBTOP_TO": f"wss://127.0.0.1:{port}", "JOBTOP_TOKEN": "t"}):
            command = [sys.executable, "-c", dedent(program)]
            assert subprocess.run(command, env=os.environ | variables, capture_output=True, text=True).stdout == ""
        assert len(exported(served.url, "--view", "exchanges")) == 1


def test_its_threads_receive_no_signal_that_the_program_blocks():
    program = """
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        os.kill(os.getpid(), signal.SIGTERM)
        print(signal.sigwait([signal.SIGTERM]).name)
    """
    assert python(program, JOBTOP_EVENTS="events").stdout == "SIGTERM\n"
