"""Real processes in each state that Linux has, as `local` and `jobtop run` show them."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import orjson
import pytest

from jobtop.sampling import procfs
from jobtop.sources.local.sampling import sample_host
from jobtop.sources.local.translator import HostTranslator
from tests.events import fold, rows
from tests.servers import eventually, installed
from tests.terminal import JOBTOP

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's /proc")

ONE_OF_EACH_STATE = r"""
import ctypes, os, signal, sys, threading
libc = ctypes.CDLL(None)
PR_SET_NAME, PTRACE_TRACEME = 15, 0

def spin():
    os.nice(19)
    while True: pass
def block_in_vfork():
    # The parent of a vfork sleeps uninterruptibly until its child execs, and this child first opens a FIFO.
    actions, pid = ctypes.create_string_buffer(256), ctypes.c_int()
    libc.posix_spawn_file_actions_init(actions)
    libc.posix_spawn_file_actions_addopen(actions, 0, b"fifo", os.O_RDONLY, 0)
    libc.posix_spawn(ctypes.byref(pid), b"/bin/true", actions, None, (ctypes.c_char_p * 2)(b"true"), None)
def in_thread(work):
    def named_work():
        libc.prctl(PR_SET_NAME, b"thread")
        work()
    threading.Thread(target=named_work).start()
def leave_a_thread():
    held = b"x" * 50_000_000
    in_thread(signal.pause)
    libc.pthread_exit(None)
def stop_under_a_tracer():
    libc.ptrace(PTRACE_TRACEME, 0, 0, 0)
    signal.raise_signal(signal.SIGUSR1)

os.mkfifo("fifo")
for name, act in {
    b"sleeps": signal.pause,
    b"stopped": lambda: signal.raise_signal(signal.SIGSTOP),
    b"traced": stop_under_a_tracer,
    b"zombie": lambda: os._exit(0),
    b"leader ended": leave_a_thread,
    b"thread runs": lambda: in_thread(spin),
    b"thread blocks": lambda: in_thread(block_in_vfork),
    b"a) Z (\n\xff\\": signal.pause,
    b"": signal.pause,
}.items():
    if not os.fork():
        libc.prctl(PR_SET_NAME, name)
        act()
        signal.pause()
sys.stdin.read()
"""
STATES = {
    "sleeps": "sleeping",
    "stopped": "stopped",
    "traced": "tracing-stop",
    "leader ended": "sleeping",
    "thread runs": "running",
    "thread blocks": "disk-sleep",
    "a) Z (\n\ufffd\\": "sleeping",
    "": "sleeping",
}


def written_rows():
    lines = Path("out.jsonl").read_bytes().split(b"\n")[:-1] if Path("out.jsonl").exists() else []
    return rows(fold(*map(orjson.loads, lines)), "processes")


def in_namespace(script, *options):
    """Run a shell script as the first process of a new pid namespace, and return its output."""
    unshare = [installed("unshare"), "--pid", "--fork", "--kill-child", *options]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("pid namespaces are not allowed")
    env = os.environ | {"PATH": f"{Path(JOBTOP).parent}:{os.environ['PATH']}"}
    done = subprocess.run([*unshare, "sh", "-ec", dedent(script)], env=env, capture_output=True, text=True, timeout=90)
    if done.returncode == 77:
        pytest.skip(done.stderr)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


async def test_each_state_of_a_process_and_its_threads():
    def local_rows():
        sample = sample_host()
        return [row for row in rows(fold(*HostTranslator(sample).events(sample)), "processes") if row["job"] == group]

    def live(found):
        return {row["name"] or "": row for row in found if row["run_ended"] is None}

    def agrees(found):
        by_name = live(found)
        states = {name: row["state"] for name, row in by_name.items() if name in (*STATES, "zombie")}
        if states != STATES:
            return False
        # Its leader also sleeps before it ends, while it starts the other thread.
        leader_ended = by_name["leader ended"]
        return leader_ended["threads"] == 1 and (leader_ended["rss_bytes"] or 0) > 50e6

    command = [JOBTOP, "run", "-o", "out.jsonl", sys.executable, "-c", ONE_OF_EACH_STATE]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as runner:
        group = str(runner.pid)
        try:
            for read in (written_rows, local_rows):
                await eventually(lambda: agrees(read()), read)  # noqa: B023
        finally:
            os.killpg(runner.pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("letter", "threads", "state"),
    [("X", 1, "exited"), ("R", 0, "exited"), ("P", 1, "parked"), ("I", 1, "idle"), ("?", 1, "unknown")],
)
def test_states_that_no_program_can_hold_still(monkeypatch, letter, threads, state):
    stat = f"7 (a) {letter} 0 -1 -1 0 -1 4194304 0 0 0 0 0 0 0 0 20 0 {threads} 0 500 0 0\n".encode()
    monkeypatch.setattr(procfs, "read_proc_file", lambda _, name: stat if name == "stat" else b"")
    reading = procfs.read_process(7)
    assert (procfs.overall_state(reading), reading.rss_bytes) == (state, None)


def test_local_leaves_out_the_kernels_threads_and_nothing_else():
    def listed():
        table = subprocess.check_output([installed("ps"), "-A", "-o", "pid=,ppid=,vsz="], text=True)
        return {(int(pid), int(parent), int(size) > 0) for pid, parent, size in map(str.split, table.splitlines())}

    before, shown, after = listed(), {process.pid for process in sample_host().processes}, listed()
    lasting = before & after
    assert {pid for pid, _, has_memory in lasting if has_memory} <= shown
    # A process that is exiting has no memory either, but only the kernel's threads come from kthreadd, pid 2.
    assert not {pid for pid, parent, has_memory in lasting if not has_memory and 2 in (pid, parent)} & shown


def test_a_long_name_is_completed_from_the_program_and_never_from_its_arguments():
    shutil.copy(installed("bash"), "a-program-with-a-long-name")
    command = ["a-program-with-a --password=hunter2", "-c", "echo; read"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, executable="./a-program-with-a-long-name", **pipes) as program:
        program.stdout.readline()
        assert [p.name for p in sample_host().processes if p.pid == program.pid] == ["a-program-with-a-long-name"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can join groups")
def test_a_user_in_thousands_of_groups_still_has_memory():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, extra_groups=range(10**4, 10**4 + 5000)) as program:
        assert procfs.read_process(program.pid).rss_bytes is not None


def test_local_lists_the_processes_of_a_container_whose_group_is_outside_it():
    script = """
        sleep 60 &
        until grep -q sleep /proc/$!/comm; do :; done
        jobtop export local --view processes --format json; true
    """
    found = orjson.loads(in_namespace(script, "--mount-proc"))
    assert sorted((row["job"], row["name"]) for row in found) == [("0", "jobtop"), ("0", "sh"), ("0", "sleep")]


def test_run_gives_no_figures_from_another_namespaces_proc():
    in_namespace("jobtop run -o out.jsonl sleep 0.3; true")
    [row] = written_rows()
    assert (row["state"], row["name"], row["threads"]) == ("completed", None, None)


@pytest.mark.parametrize("level", [1, 2])
def test_a_process_that_hidepid_hides_has_not_ended_and_local_says_that_some_are_hidden(level):
    Path("hides.py").write_text(
        dedent("""
            import ctypes, os, signal, time
            from jobtop.protocol.framing import Batch
            from jobtop.sources.base import SourceOptions
            from jobtop.sources.local.source import LocalSource
            def wait_for_output(text):
                while text not in open("out.jsonl").read(): time.sleep(0.02)
            def hide(*_):
                ctypes.CDLL(None).prctl(4, 0)  # PR_SET_DUMPABLE, as a setuid program has it.
            signal.signal(signal.SIGUSR1, hide)
            if not (child := os.fork()):
                while True: signal.pause()
            local = LocalSource("local", SourceOptions())
            local.poll()
            wait_for_output(f'"id":"{child}"')
            os.kill(child, signal.SIGUSR1)
            wait_for_output('"hidden"')
            events = Batch.of(local.poll()).items
            print([e["state"] for e in events if e.get("pid") == child], [e["note"] for e in events if "note" in e])
        """)
    )
    script = f"""
        mount -o remount,hidepid={level},gid=4242 /proc && command -v setpriv > /dev/null || exit 77
        setpriv --bounding-set=-all --inh-caps=-all jobtop run -o out.jsonl {sys.executable} hides.py; true
    """
    output = in_namespace(script, "--mount-proc")
    assert output == """['hidden'] ["Other users' processes are hidden (hidepid)"]\n"""
    assert [(row["state"], row["rss_bytes"]) for row in written_rows()] == [("completed", None), ("hidden", None)]


def test_a_reused_pid_is_followed_whether_or_not_its_earlier_process_was_a_member():
    Path("reuses.py").write_text(
        dedent("""
            import os, signal, time
            from jobtop.runner.tree import ProcessTree
            from jobtop.sampling.procfs import list_pids
            def replace(pid):
                os.kill(pid, signal.SIGKILL), os.waitpid(pid, 0), time.sleep(0.02)  # Start times are in hundredths.
                with open("/proc/sys/kernel/ns_last_pid", "w") as last: last.write(str(pid - 1))
                assert (os.fork() or signal.pause()) == pid
            pid = os.fork() or signal.pause()
            tree = ProcessTree(os.getpid(), list_pids())
            for replaces in (False, True, True, False):
                if replaces: replace(pid)
                tree.sample(0)
                print(pid in tree.members)
        """)
    )
    script = f"test -w /proc/sys/kernel/ns_last_pid || exit 77; {sys.executable} reuses.py; true"
    assert in_namespace(script, "--mount-proc").split() == ["False", "True", "False", "True"]
