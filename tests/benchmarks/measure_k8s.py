"""jobtop beside k9s, on one real API server."""

import os
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from random import Random
from statistics import median

from tests.benchmarks.harness import Pty
from tests.sources.k8s.control_plane import ControlPlane, program
from tests.sources.k8s.manifests import node, pod, running, waiting
from tests.terminal import JOBTOP

NODES, PODS, OWNERS = 1_000, 5_000, 500
CHANGES_PER_S = 50
ROUNDS, STEADY_S, MARKS = 3, 15, 9
SPACE, MARKED = "bench", "a-marked"
"""The marked pod sorts first in both programs."""


def _fill(plane):
    def add_pod(number):
        owner = f"work{number % OWNERS:03}"
        manifest = pod(f"{owner}-{number}", f"n{number % NODES:04}", ("ReplicaSet", owner), None, "Always", cpu="1")
        plane.add_pod(SPACE, manifest, running())

    plane.add_namespace(SPACE)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(plane.add_node, (node(f"n{number:04}") for number in range(NODES))))
        list(pool.map(add_pod, range(1, PODS)))
    plane.add_pod(SPACE, pod(MARKED, "n0000"), running())


@contextmanager
def _churn(plane, restarts):
    """Restart pods at a steady rate. Yields a function that gives the rate that was reached."""
    stop, began, made = threading.Event(), time.monotonic(), [0]

    def run():
        random = Random(1)
        while not stop.wait(began + made[0] / CHANGES_PER_S - time.monotonic()):
            number = random.randrange(1, PODS)
            plane.report(SPACE, f"work{number % OWNERS:03}-{number}", running(restarts=next(restarts)))
            made[0] += 1

    with ThreadPoolExecutor(1) as pool:
        churning = pool.submit(run)
        try:
            yield lambda: made[0] / (time.monotonic() - began)
        finally:
            stop.set()
            churning.result()


def _delay_s(plane, pty, word):
    """From sending a change to its word on the terminal."""
    began = time.monotonic()
    plane.report(SPACE, MARKED, waiting(word, phase="Running"))
    pty.wait_for(word.encode(), 30)
    return time.monotonic() - began


def _round(plane, restarts, command, *also_shown):
    plane.report(SPACE, MARKED, running())
    random, began = Random(2), time.monotonic()
    # Opening the pty by name makes it the controlling terminal, which k9s needs.
    with Pty("sh", "-c", 'exec "$@" <"$(tty)"', "sh", *command) as pty:
        shown = b""
        while not all(text in shown for text in (MARKED.encode(), *also_shown)):
            assert time.monotonic() - began < 60, shown[-2000:]
            shown += pty.read(0.1)
        figures = {"first frame, s": time.monotonic() - began}
        pty.run_for(5)
        figures["CPU when idle, %"] = pty.run_for(STEADY_S / 2)[0]
        with _churn(plane, restarts) as rate:
            pty.run_for(2)
            figures["CPU under changes, %"] = pty.run_for(STEADY_S)[0]
            figures["memory, MB"] = pty.rss_mb
            delays = []
            for number in range(MARKS):
                # At no fixed point between two frames. Only changed cells are sent, so every letter must change.
                pty.run_for(random.uniform(0.1, 1))
                delays.append(_delay_s(plane, pty, "QZ"[number % 2] * 8))
            return figures | {"change to screen, s": median(delays), "changes a second": rate()}


def kubernetes():
    subprocess.run([Path(__file__).parents[2] / ".ci" / "install-kubernetes", "--with-k9s"], check=True)
    with ControlPlane(has_controllers=False) as plane:
        _fill(plane)
        kubeconfig = plane.kubeconfig(plane.folder / "kubeconfig", namespace=SPACE)
        (settings := plane.folder / "k9s").mkdir()
        # Or k9s would ask GitHub for its latest version.
        (settings / "config.yaml").write_text("k9s:\n  skipLatestRevCheck: true\n")
        places = {"KUBECONFIG": kubeconfig, "HOME": plane.folder, "K9S_CONFIG_DIR": settings, "K9S_LOGS_DIR": settings}
        env = ["env", f"PATH={os.defpath}", *(f"{name}={place}" for name, place in places.items())]
        k9s = [*env, program("k9s"), "--readonly", "--splashless", "--namespace", SPACE, "--command", "pods"]
        restarts = count(1)
        # jobtop's first frame must have the count of nodes too.
        rounds = [
            (_round(plane, restarts, [*env, JOBTOP, "k8s"], b"1,000"), _round(plane, restarts, k9s))
            for _ in range(ROUNDS)
        ]
    for what in rounds[0][0]:
        ours, theirs = (median(figures[what] for figures in side) for side in zip(*rounds, strict=True))
        yield what, f"jobtop {ours:.2f}, k9s {theirs:.2f}, ratio {ours / theirs:.2f}"


MEASURES = {"k8s": kubernetes}
