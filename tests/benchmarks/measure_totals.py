"""What the totals, ten alerts and a scrape cost on the big cluster."""

import os
import time
from pathlib import Path
from random import Random
from statistics import median
from urllib.request import ProxyHandler, build_opener

from jobtop.timing.steps import run_steps
from jobtop.views.base.sorting import Sort
from jobtop.views.base.standard_listing import listing_of
from jobtop.views.catalog import VIEWS
from jobtop.views.variants import grouped_by
from jobtop.views.vocabulary import parse_query
from tests.benchmarks.harness import BIG, LoadGenerator, burst_cpu_s, cpu_s, dashboard, median_ratio
from tests.events import T0, fold, job, node, tick
from tests.servers import relay

RULES = [
    ("nodes", "state:down,lost"),
    ("nodes", "state:free for>1h"),
    ("jobs", "state:failed"),
    ("jobs", "state:running time_left<5m"),
    ("jobs", "user:user7 state:pending"),
    ("exchanges", "is:slow"),
    ("exchanges", "is:failed name:WriteResult"),
    ("changes", "is:failed"),
    ("usage", "cpus>100000"),
    ("capacity", "gpus_free>0"),
]
"""Between them they depend on every table. Those of exchanges match in every batch."""
CHURN_JOBS = 1000


def _fleet():
    random, (nodes, jobs) = Random(1), BIG
    events = [tick(0)]
    for number in range(nodes):
        gpus = {"gpus": 8, "gpus_used": random.randrange(9), "gpu_type": random.choice(["a100", "h100", "l4"])}
        amounts = {"cpus": 64, "cpus_used": random.randrange(65), "memory_bytes": 2**38, "memory_used_bytes": 2**36}
        state, groups = random.choices(["busy", "free", "down"], [16, 3, 1])[0], [f"queue{number % 20}", "all"]
        events.append(node(f"n{number}", state, groups=groups, **amounts, **(gpus if number % 4 == 0 else {})))
    for number in range(jobs):
        state = random.choices(["running", "pending", "completed", "failed"], [40, 30, 27, 3])[0]
        times = {} if state == "pending" else {"started": T0 - random.randrange(3600, 86400)}
        times |= {"ended": T0 - random.randrange(3600)} if state in ("completed", "failed") else {}
        names = {"user": f"user{number % 500}", "queue": f"queue{number % 20}", "labels": {"team": f"t{number % 30}"}}
        gpus = random.choice([None, None, 1, 4])
        events.append(job(str(number), state=state, cpus=random.randrange(1, 65), gpus=gpus, **names, **times))
    return fold(*events)


def _update_ms(fleet, view, query):
    began = time.process_time()
    run_steps(listing_of(view, parse_query(query), Sort()).update(fleet))
    return 1000 * (time.process_time() - began)


def totals():
    fleet, usage = _fleet(), VIEWS["usage"]
    cases = {
        "Floor: test each job's state, and list none": (VIEWS["jobs"], "state:paused", None),
        "usage, by 500 users": (usage, "", None),
        "The same, with hours": (usage, "", T0 - 43200.0),
        "usage, by a label": (grouped_by(usage, "label.team", fleet), "", None),
        "usage, under a filter with a wildcard": (usage, "queue:queue1*", None),
        "capacity": (VIEWS["capacity"], "", None),
    }
    times_ms = {what: [] for what in cases}
    for _ in range(21):
        for what, (view, query, since) in cases.items():
            fleet.since = since
            times_ms[what].append(_update_ms(fleet, view, query))
    floors_ms = next(iter(times_ms.values()))
    for what, own in times_ms.items():
        yield what, f"{median(own):.0f} ms, {median_ratio(own, floors_ms, 1)} the floor"


def alerts():
    """Two dashboards take turns. Each is also charged for what it does during the other's turn."""
    config = Path(os.environ["XDG_CONFIG_HOME"], "alerts.toml")
    rule = '[[alerts]]\nname = "{}"\nview = "{}"\nfilter = "{}"\n'
    config.write_text("".join(rule.format(number, *each) for number, each in enumerate(RULES)))

    def send_round(generator, pty):
        for _ in range(4):
            generator.command("churn", CHURN_JOBS)
            burst_cpu_s(generator, pty, 100_000)

    with dashboard(*BIG) as plain, dashboard(*BIG, "--config", str(config)) as alerting:
        for pair in (plain, alerting):
            burst_cpu_s(*pair, 300_000)
        rounds = []
        for _ in range(9):
            before = [cpu_s(pty.process) for _, pty in (plain, alerting)]
            send_round(*plain)
            send_round(*alerting)
            rounds.append(
                [cpu_s(pty.process) - spent for (_, pty), spent in zip((plain, alerting), before, strict=True)]
            )
    without, with_alerts = zip(*rounds, strict=True)
    yield "Floor: CPU for 400,000 events with no alert", f"{median(without):.2f} s"
    yield "With ten alerts", f"{median(with_alerts):.2f} s, {median_ratio(with_alerts, without, 3)}"


def scrapes():
    def fetch_ms(url):
        began = time.perf_counter()
        with build_opener(ProxyHandler({})).open(url) as response:
            size = len(response.read())
        return 1000 * (time.perf_counter() - began), size

    with LoadGenerator(*BIG) as generator, relay(generator.url, "--no-auth") as served:
        url = served.url.replace("ws://", "http://") + "/metrics"
        while _is_busy(served):
            pass
        yield "The first scrape", f"{fetch_ms(url)[0]:.0f} ms"
        generator.command("rate", 5000)
        times_ms, before, began = [], cpu_s(served), time.monotonic()
        for _ in range(40):
            generator.command("churn", 100)
            time.sleep(1)
            spent_ms, size = fetch_ms(url)
            times_ms.append(spent_ms)
        percent = 100 * (cpu_s(served) - before) / (time.monotonic() - began)
    yield (
        "Later ones, at 5k events/s with jobs changing",
        f"median {median(times_ms):.0f} ms, longest {max(times_ms):.0f} ms",
    )
    yield "The page's size; the relay's CPU", f"{size / 1000:.0f} kB; {percent:.0f}% of a core"


def _is_busy(process):
    before = cpu_s(process)
    time.sleep(1)
    return cpu_s(process) - before > 0.05


MEASURES = {"totals": totals, "alerts": alerts, "scrapes": scrapes}
