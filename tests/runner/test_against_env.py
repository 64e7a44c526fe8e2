"""`jobtop run COMMAND` and `env COMMAND`, in the same surroundings, must give the same."""

import os
import re
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.servers import installed
from tests.terminal import JOBTOP

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's /proc")

RUN = [JOBTOP, "run", "--"]
# No shell stands between, since a shell changes the environment and the signals itself.
STATE = "grep -ahE '^(Umask|Sig(Blk|Ign)|Max|NoNewPrivs|Cpus_allowed:)' /proc/self/status /proc/self/limits"
ENVIRONMENT = "cat /proc/self/environ"
DESCRIPTORS = """sh -c 'for n in 0 1 2 3 4 5 6 7 8 9 10 11 12; do test -e /dev/fd/$n && open="$open $n"; done
    echo $open > seen; exit 3'"""
RUNS = "sh -c 'echo ran; exit 3'"
LIMITED = "ulimit {}; exec RUN " + RUNS
SHADOWS = "mkdir -p lib; for m in click orjson signal typing tempfile json ctypes; do echo 'exit(9)' > lib/$m.py; done"

CASES = {
    "the C locale": f"env -i LANG=C RUN {ENVIRONMENT}",
    "a locale that is not installed": f"env -i LC_CTYPE=xx_YY RUN {ENVIRONMENT}",
    "odd variables": f"env -i Z=1 'BASH_FUNC_f%%=() {{ :; }}' $'A=\\xff\\n' PYTHONINSPECT=1 RUN {ENVIRONMENT}",
    "odd arguments": "RUN printf '[%s]' '' -- --help $'\\xff' '*'",
    "its own name": "RUN cat /proc/self/cmdline",
    "all streams closed": f"RUN {DESCRIPTORS} <&- >&- 2>&-",
    "standard output closed, and others open": f"RUN {DESCRIPTORS} >&- 5< /dev/null 9> /dev/null",
    "standard error on a full disk": f"RUN {RUNS} 2> /dev/full",
    "standard error with no reader": f"exec 5> >(:); wait $!; RUN {RUNS} 2>&5",
    "input that it does not read": "{ RUN true; cat; } <<< left",
    "default signals": f"RUN {STATE}",
    "signals that the shell ignores": f"trap '' PIPE XFSZ HUP INT QUIT TSTP RTMIN; RUN {STATE}; exit",
    "SIGCHLD ignored, and all blocked": f"env --ignore-signal=CHLD,INT --block-signal RUN {STATE}",
    "a status with SIGCHLD ignored": f"env --ignore-signal=CHLD RUN {RUNS}",
    "a caller that resets SIGPIPE": f"PYTHON -c 'import subprocess, sys; subprocess.run(sys.argv[1:])' RUN {STATE}",
    "a reader that leaves": "RUN yes | head -1; exit ${PIPESTATUS[0]}",
    "umask and limits": f"umask 027; ulimit -S -n 99 -c 7 -s 999; RUN {STATE}",
    "priority": "nice -n 7 RUN nice",
    "few descriptors": LIMITED.format("-n 6"),
    "little memory": LIMITED.format("-v 30000"),
    "no room for a temporary file": LIMITED.format("-f 0"),
    "a deleted working folder": f"mkdir gone; cd gone; rmdir ../gone; RUN {RUNS}",
    "bad variables": f"JOBTOP_TO=x JOBTOP_JOB=' ' JOBTOP_CA_FILE=no JOBTOP_LOG_FILE=no/log RUN {RUNS}",
    "a bad token": f"JOBTOP_TO=ws+unix://none JOBTOP_TOKEN='a b' RUN {RUNS}",
    "modules that shadow jobtop's": f"{SHADOWS}; PYTHONPATH=lib RUN {RUNS}",
    "a script with no #!": "echo 'echo $0 $1; exit 3' > script; chmod +x script; PATH=.:$PATH RUN script word",
    "a file that is not executable": "touch plain; PATH=/none:. RUN plain",
    "one that comes before an executable": "touch echo; PATH=.:$PATH RUN echo ran",
    "a folder": "RUN /",
    "a missing interpreter": "echo '#!/none' > script; chmod +x script; RUN ./script",
    "a path through a file": "RUN /dev/null/x",
    "an empty name": "RUN ''",
    "death by a real-time signal": "exec RUN bash -c 'kill -RTMIN $$'",
    "death by an ignored signal": "trap '' TERM; exec RUN env --default-signal sh -c 'kill $$'",
    "a timer that was already set": "exec PYTHON -c 'import os, signal as s, sys; s.pthread_sigmask(0, [14]); "
    "s.alarm(1); os.execvp(sys.argv[1], sys.argv[1:])' RUN env --default-signal=ALRM sleep 60",
}
UNMONITORED = ("few descriptors", "little memory")


def outcome(script, *runner):
    script = re.sub(r"\bPYTHON\b", sys.executable, re.sub(r"\bRUN\b", " ".join(runner), script))
    done = subprocess.run([installed("bash"), "-c", script], stdin=subprocess.DEVNULL, capture_output=True, timeout=90)
    seen = Path("seen").read_text() if Path("seen").exists() else None
    Path("seen").unlink(missing_ok=True)
    return (done.returncode, re.sub(rb"JOBTOP_EVENTS=[^\0]*\0", b"", done.stdout), seen), done.stderr.decode()


@pytest.mark.parametrize("case", CASES)
def test_the_status_and_what_the_command_sees_are_the_same(case):
    expected, refusal = outcome(CASES[case], installed("env"))
    if "unrecognized option" in refusal:
        pytest.skip("needs the env of GNU coreutils 8.31")
    found, stderr = outcome(CASES[case], *RUN)
    assert found == expected, stderr
    assert "Traceback" not in stderr
    assert case in UNMONITORED or "without jobtop" not in stderr


TELLS_SIGNALS = """
import signal
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
print(0, flush=True)
while True: print(int(signal.sigwait(signal.valid_signals())), flush=True)
"""


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("runner", [["env"], RUN], ids=["env", "jobtop"])
def test_every_catchable_signal_arrives_once(runner, send):
    command = [*runner, sys.executable, "-c", TELLS_SIGNALS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0, start_new_session=True) as process:

        def next_signal():
            assert select.select([process.stdout], [], [], 30)[0]
            return int(process.stdout.readline())

        try:
            assert next_signal() == 0
            for number in sorted(signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGRTMAX}):
                send(process.pid, number)
                assert next_signal() == number
            # Signals are received in order, so a repeat of any would come before this.
            os.kill(process.pid, signal.SIGRTMAX)
            assert next_signal() == signal.SIGRTMAX
        finally:
            os.killpg(process.pid, signal.SIGKILL)


SIGNALS_TWICE = """
import os, signal, subprocess, sys, types
from jobtop.runner import signals
first, second = map(int, sys.argv[2:4])
signal.pthread_sigmask(signal.SIG_BLOCK, signals.CATCHABLE)
command = subprocess.Popen([sys.executable, "-c", sys.argv[1]], stdout=subprocess.PIPE)
lines = map(int, command.stdout)
next(lines)
forwarder = signals.SignalForwarder(command.pid)
os.killpg(0, first)
print(next(lines))
# The second comes while the forwarder waits for more.
signals.time = types.SimpleNamespace(sleep=lambda _: getattr(os, sys.argv[4])(os.getpid(), second))
forwarder.forward_next()
command.send_signal(signal.SIGRTMAX)
print(*iter(lines.__next__, signal.SIGRTMAX))
command.kill()
"""


@pytest.mark.parametrize("send_second", ["kill", "killpg"])
@pytest.mark.parametrize("numbers", [(signal.SIGTSTP, signal.SIGCONT), (signal.SIGCONT, signal.SIGTSTP)], ids=str)
def test_a_stop_and_a_continue_in_quick_succession_arrive_once_and_in_order(numbers, send_second):
    words = [str(int(number)) for number in numbers]
    command = [sys.executable, "-c", SIGNALS_TWICE, TELLS_SIGNALS, *words, send_second]
    assert subprocess.check_output(command, text=True, start_new_session=True, timeout=90).split() == words
