"""What the Dask plugin costs a scheduler."""

import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median, quantiles
from tempfile import TemporaryDirectory

from tests.benchmarks.harness import cpu_s
from tests.terminal import JOBTOP

TASKS, ROUNDS = 1000, 20
METERED_ROUNDS = 8
DASK = Path(sys.executable).with_name("dask")


@contextmanager
def _running(*command):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def _cluster():
    """The scheduler has a process of its own, so that its CPU clock counts nothing else."""
    from distributed import Client

    with ExitStack() as stack:
        folder = stack.enter_context(TemporaryDirectory())
        place = ("--scheduler-file", f"{folder}/contact", "--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0")
        scheduler = stack.enter_context(_running(DASK, "scheduler", *place, "--port", "0"))
        for _ in range(2):
            stack.enter_context(
                _running(DASK, "worker", *place, "--nthreads", "1", "--no-nanny", "--local-directory", folder)
            )
        client = stack.enter_context(Client(scheduler_file=f"{folder}/contact", timeout=60))
        client.wait_for_workers(2)
        yield scheduler, client


def _until(client, condition):
    while not client.run_on_scheduler(lambda dask_scheduler: condition(dask_scheduler)):
        time.sleep(0.1)


def _round_cpu_s(scheduler, client):
    client.run_on_scheduler(lambda: __import__("gc").collect())
    before = cpu_s(scheduler)
    client.gather(client.map(abs, range(TASKS), pure=False))
    _until(client, lambda own: not own.tasks)
    # Long enough for the plugin to have sent the last of it.
    time.sleep(0.3)
    return cpu_s(scheduler) - before


def _watched_cpu_s(scheduler, client, viewers):
    from jobtop.dask import JobtopPlugin

    client.register_plugin(JobtopPlugin())
    url = f"dask+ws://127.0.0.1:{client.scheduler_info()['services']['dashboard']}"
    with ExitStack() as stack:
        for _ in range(viewers):
            stack.enter_context(_running(JOBTOP, "export", url, "--view", "states", "--for", "1h"))
        _until(client, lambda own: sum(v.is_synced for v in own.plugins["jobtop"].viewer_set.viewers) == viewers)
        used_s = _round_cpu_s(scheduler, client)
    client.unregister_scheduler_plugin("jobtop")
    return used_s


def _meter(dask_scheduler):
    """Add up the scheduler thread's CPU time inside the plugin. The cost of reading the clock is taken off."""
    from jobtop.dask import JobtopPlugin

    spent = dask_scheduler.jobtop_spent = [0.0]
    clock = time.thread_time

    def timed(hook):
        def call(*arguments, **details):
            idle, began = clock(), clock()
            hook(*arguments, **details)
            spent[0] += clock() - began - (began - idle)

        return call

    class TimedSteps:
        def __init__(self, *arguments):
            self._steps = publish(*arguments).__await__()

        def __await__(self):
            while True:
                began = clock()
                try:
                    awaited = next(self._steps)
                except StopIteration as end:
                    return end.value
                finally:
                    spent[0] += clock() - began
                yield awaited

    publish = JobtopPlugin._publish
    JobtopPlugin._publish = lambda *arguments: TimedSteps(*arguments)
    JobtopPlugin.transition, JobtopPlugin.log_event = timed(JobtopPlugin.transition), timed(JobtopPlugin.log_event)


def dask():
    import cloudpickle

    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    with _cluster() as cluster:
        client = cluster[1]
        _watched_cpu_s(*cluster, 1)
        pairs = []
        for number in range(ROUNDS):
            # Each goes first in turn, so that drift favours neither.
            early = _round_cpu_s(*cluster) if number % 2 else None
            watched = _watched_cpu_s(*cluster, 1)
            pairs.append((early or _round_cpu_s(*cluster), watched))
        low, middle, high = quantiles([100 * (watched / bare - 1) for bare, watched in pairs], n=4)
        yield "Scheduler CPU for a no-op task, no plugin", f"{median(bare for bare, _ in pairs) / TASKS * 1e6:.0f} us"
        yield "With the plugin and a viewer", f"{middle:+.1f}% (quartiles {low:+.1f}% to {high:+.1f}%)"
        client.run_on_scheduler(_meter)
        total_s = sum(_watched_cpu_s(*cluster, 2) for _ in range(METERED_ROUNDS))
        inside_s = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.jobtop_spent[0])
        each_us, percent = inside_s / TASKS / METERED_ROUNDS * 1e6, 100 * inside_s / (total_s - inside_s)
        yield "Metered inside the plugin, two viewers", f"{each_us:.0f} us a task, {percent:.1f}% of the rest"


MEASURES = {"dask": dask}
