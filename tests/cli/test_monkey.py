"""Random keys, clicks, resizes and stray bytes, in bursts, on every screen of the installed command.

JOBTOP_TEST_SEEDS=100-199 runs other seeds. A seed fixes the input, though not its timing. Even seeds read a file, and
odd ones a live stream.
"""

import os
import re
from pathlib import Path
from random import Random

import pytest

from tests.events import ODD_NAMES, T0, as_lines, exchange, job, node, small_cluster
from tests.terminal import ESCAPE, JOBTOP, REPLIES, Terminal, click

FIRST_SEED, _, LAST_SEED = os.environ.get("JOBTOP_TEST_SEEDS", "0").partition("-")
SEEDS = range(int(FIRST_SEED), int(LAST_SEED or FIRST_SEED) + 1)
HOME_SIZE = (120, 36)
SIZES = [(1, 1), (2, 30), (6, 8), (20, 5), (21, 2), (120, 1), (59, 18), (60, 19), (80, 24), (200, 55)]
BURST_ACTIONS = 25
CTRL_P = "\x10"
BRING_JOBS_TO_FRONT = f"u{ESCAPE}32"
"""It leaves the focus on pane 2, so that the next 3 goes to the Jobs tab and no further."""

SCREENS = {
    # The keys that lead there from the dashboard, and a pattern for what shows only there.
    "dashboard": ("3", "4 Exchanges"),
    "filter": ("/typed", "filter typed"),
    "job": ("3/42\r\r", "› job 42"),
    "tasks": ("3/job:9 -is:task\r\r", "› tasks of 9"),
    # Pane 1 may have been left on either of its tabs.
    "nodes": ("1G\r", "› (all )?nodes"),
    "usage": ("33", "RUNNING  PENDING|No jobs are running"),
    "grouping": ("u", "Group usage by"),
    "a node's jobs": ("1G\r\r", "› jobs on "),
    "latency": ("b", "› exchanges by name"),
    "a name's exchanges": ("b/Fetch\r\r", "› Fetch"),
    "log file": ("3/42\rl", "last line of the log"),
    "log search": ("3/42\rl/needle", "search needle"),
    "details": ("3/42\rd", "work_total"),
    "sort": ("3s", "Sort jobs by"),
    "export": ("3e", "Export jobs"),
    "overwrite": ("3elog.txt\r", "Overwrite it?"),
    "time": ("t", "Go to a time"),
    "sources": ("i", "accepted"),
    "help": ("?", "─ Keys"),
    "palette": (CTRL_P, "Search for commands"),
}
# Not here: q and Ctrl-C, which quit, and Ctrl-Z, which suspends.
KEYS = [
    *"/1234z []{}tp+-jkgGsS!nNeyYdlbrimu?",
    *"\r\r\r\r\t\t\x7f\x0c\x15\x17\x01\x18\x16",
    *(CTRL_P, "\x1b", ESCAPE, "\x1bj", "\x1b[Z", "\x1b[3~", "\x1b[5~", "\x1b[6~", "\x1b[27;5;13~", "\x1b[1;2H"),
    *(f"\x1b[{final}" for final in "AABBCDHF"),
]
WORDS = ["42", "is:slow", "state:", "node:gpu[01-", "rss>4", '"', "-10s", "[/b]", "訓練", "a.svg", "a.jsonl.gz", "a.md"]
STRAY_BYTES = [byte for byte in range(256) if byte not in b"q\x03\x1a\x10"]

CONFINEMENT = '''
"""Python runs this at start. The monkey types any file name, so writing outside the folder is refused."""
import os, sys

FOLDER = os.path.realpath(".") + os.sep

def refuse_outside(event, arguments):
    if event == "open" and not isinstance(arguments[0], int) and arguments[2] & (os.O_WRONLY | os.O_RDWR):
        path = os.path.realpath(os.fsdecode(arguments[0]))
        if not path.startswith(FOLDER) and path != os.devnull:
            raise PermissionError(13, "outside the test's folder")

sys.addaudithook(refuse_outside)
'''


def cluster():
    Path("job.log").write_text("a line\n" * 200 + "x" * 500 + "\nlast line of the log\n")
    return [
        *small_cluster(),
        job("42", log_files=[str(Path("job.log").absolute()), "/no/such/file"]),
        job("9", name="array", state="running", started=T0),
        *(job(f"9_{n}", name=name, parent="9", state="pending") for n, name in enumerate(ODD_NAMES)),
        node("[::1]:8786", "busy"),
        *(exchange(100 + n, name=ODD_NAMES[n % 3], job="42", node="[::1]:8786", elapsed_s=n) for n in range(40)),
    ]


def mouse_action(random):
    x, y = random.randint(1, HOME_SIZE[0]), random.randint(1, HOME_SIZE[1])
    x10_place = bytes([32 + x, 32 + y])
    choices = [
        click(x, y, random.choice([0, 0, 0, 1, 2, 16, 128])),
        click(x, y) * 2,
        click(x, random.randint(1, 3)),
        click(x * 20, y * 20),
        f"\x1b[<{random.randint(64, 67)};{x};{y}M" * random.randint(1, 4),
        f"\x1b[<0;{x};{y}{random.choice('Mm')}",
        f"\x1b[32;{x};{y}M\x1b[35;{x};{y}M",
    ]
    return random.choice([*map(str.encode, choices), b"\x1b[M " + x10_place + b"\x1b[M#" + x10_place])


def random_action(random):
    """Return bytes to send, or a new size for the terminal."""
    match random.choices(["key", "word", "mouse", "resize", "reply", "paste", "stray"], [50, 6, 22, 8, 4, 3, 7])[0]:
        case "key":
            return random.choice(KEYS).encode()
        case "word":
            return random.choice(WORDS).encode()
        case "mouse":
            return mouse_action(random)
        case "resize":
            return random.choice(SIZES)
        case "reply":
            return random.choice(REPLIES)
        case "paste":
            return b"\x1b[200~" + random.choice([*WORDS, "q\r\x03", "x" * 5000]).encode() + b"\x1b[201~"
    return bytes(random.choices(STRAY_BYTES, k=random.randint(1, 4)))


class Quit(Exception):
    pass


class Monkey:
    def __init__(self, terminal, random):
        self._terminal = terminal
        self._random = random
        self._marks = 0

    def wait_for(self, pattern):
        terminal = self._terminal
        terminal.wait_until(lambda: re.search(pattern, terminal.text) or terminal.process.poll() is not None)
        if terminal.process.poll() is not None:
            status = terminal.wait_for_exit()
            assert (status, b"Traceback" in terminal.output) == (0, False), terminal.output[-5000:].decode()
            raise Quit

    def play(self, actions):
        print(actions)
        for action in actions:
            if isinstance(action, bytes):
                self._terminal.type(action)
            else:
                self._terminal.resize(*action)
            # Most actions share a read. Some get time to be drawn.
            if isinstance(action, tuple) or self._random.random() < 0.1:
                self._terminal.read(self._random.choice([0, 0.01, 0.1]))

    def go_home(self):
        """Return to the dashboard and to the present, which shows that the app still answers."""
        self._marks += 1
        self._terminal.resize(*HOME_SIZE)
        # From the past Space leads to the present, and the leap back makes sure of being in the past.
        self._terminal.type(ESCAPE * BURST_ACTIONS + f"{{ /mark{self._marks}.\r")
        self.wait_for(f"filter mark{self._marks}.")
        self._terminal.type(ESCAPE + BRING_JOBS_TO_FRONT)
        self.wait_for("4 Exchanges")


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Start the command in a folder that it cannot write outside of."""
    folder = tmp_path / "monkey"
    folder.mkdir()
    monkeypatch.chdir(folder)
    (tmp_path / "sitecustomize.py").write_text(CONFINEMENT)
    Path("log.txt").touch()
    env = {"PYTHONPATH": str(tmp_path), "HOME": str(folder)}
    return lambda source: Terminal(JOBTOP, source, size=HOME_SIZE, env=env)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_input_ends_or_stalls_the_dashboard(start, server, seed):
    random = Random(seed)
    server.greeting = [cluster()]
    Path("events").write_bytes(as_lines(cluster()))
    unvisited = random.sample(list(SCREENS), len(SCREENS))
    while unvisited:
        with start(server.url if seed % 2 else "events") as terminal:
            terminal.wait_for("train")
            terminal.type("e../outside.csv\r")
            terminal.wait_for("Cannot write")
            terminal.type(ESCAPE + BRING_JOBS_TO_FRONT)
            if visit(Monkey(terminal, random), terminal, unvisited, random):
                terminal.type("q")
                assert terminal.wait_for_exit() == 0
                assert b"Traceback" not in terminal.output


def visit(monkey, terminal, unvisited, random):
    """Play a burst on each screen. Return False if one chose Quit in the palette."""
    while unvisited:
        name = unvisited.pop()
        keys, text = SCREENS[name]
        print(name)
        terminal.type(keys)
        monkey.wait_for(text)
        actions = [random_action(random) for _ in range(BURST_ACTIONS)]
        monkey.play(actions)
        try:
            monkey.go_home()
        except Quit:
            assert name == "palette" or CTRL_P.encode() in actions, "it ended, and nothing asked it to"
            return False
    return True
