"""`/metrics` of a real relay, as a real Prometheus and promtool read it."""

import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import orjson

from jobtop.relay.exchange_metrics import MAX_NAMES
from jobtop.relay.metric_families import MAX_SERIES
from tests.events import ODD_NAMES, event, exchange, job, link, node, synced, tick
from tests.servers import closed_port, eventually, exported, installed, relay, scrape, scraped

GPUS = {"cpus": 8, "cpus_used": 2, "gpus": 4, "gpus_used": 1, "gpu_type": "a100"}
SITE = [
    event("source", 0, name="lab"),
    *synced(
        node("g1", "busy", groups=["gpu", "all"], **GPUS),
        node("g2", "down", groups=["gpu"], **GPUS),
        job("4182", user="ann", queue="gpu", state="running", cpus=2, gpus=1),
        job("4190", user="bo", queue="gpu", state="pending", unlisted_tasks={"count": 5, "cpus": 1, "gpus": 1}),
        job("4195", user="bo", state="failed"),
        *(
            job(f"odd{number}", user=name, queue=name, state="running")
            for number, name in enumerate([*ODD_NAMES, '"\\'])
        ),
    ),
    exchange(name="Fetch", job="4182", elapsed_s=0.2),
    exchange(name="Fetch", life="error", elapsed_s=20),
    exchange(name="GET /jobs/4182", elapsed_s=1),
    exchange(id="open", name="Store", life="start"),
]


async def samples_once(served, condition):
    """Return the samples once they meet a condition. Each view's figures are brought up to date at their own pace."""
    await eventually(lambda: condition(scraped(served)), lambda: scrape(served).text)
    return scraped(served)


async def test_the_figures_are_those_of_the_views_and_follow_the_source(server):
    server.greeting = [SITE]
    with relay(server.url, "--no-auth") as served:
        expected = {
            ("jobtop_findings", "failed", "lab"): 1,
            ("jobtop_exchanges_total", "Fetch", "lab", "error"): 1,
            ("jobtop_nodes", "lab", "down"): 1,
            ("jobtop_nodes", "lab", "lost"): 0,
            ("jobtop_jobs", "lab", "pending"): 5,
            ("jobtop_activity_ratio", "gpus", "lab", "now"): 0.25,
            ("jobtop_usage_gpus", "lab", "ann"): 1,
            ("jobtop_queue_gpus_pending", "gpu", "lab"): 5,
            ("jobtop_capacity_gpus_free", "a100", "gpu", "lab"): 3,
            ("jobtop_gpus_free", "lab"): 3,
            ("jobtop_exchange_duration_seconds_bucket", "0.25", "Fetch", "lab"): 1,
            ("jobtop_exchange_duration_seconds_sum", "Fetch", "lab"): 20.2,
            ("jobtop_slow_exchanges_total", "Fetch", "lab"): 1,
            ("jobtop_source_up", "jobs", "lab"): 1,
            ("jobtop_source_age_seconds", "jobs", "lab"): 0,
        }
        found = await samples_once(served, lambda found: expected.items() <= found.items())
        assert not [key for key in found if any("41" in value for value in key[1:])]

        server.send(exchange(id="open"), link("down", scope=["jobs"]), tick(90))
        expected = {("jobtop_source_up", "jobs", "lab"): 0, ("jobtop_exchanges_total", "Store", "lab", "ok"): 1}
        found = await samples_once(served, lambda found: expected.items() <= found.items())
        assert found["jobtop_source_age_seconds", "jobs", "lab"] > 60
        assert found["jobtop_exchange_duration_seconds_count", "Fetch", "lab"] == 2


async def test_labels_are_bounded_and_sums_are_whole(server):
    names = [f"{a}{b}" for a in "abcdefghijklmnopqrst" for b in "abcdefghijklmnopqrst"]
    jobs = (job(f"j{name}", user=name, queue=name, state="running", cpus=2) for name in names)
    nodes = (node(name, "free", groups=[name], cpus=1, cpus_used=0) for name in names)
    server.greeting = [[*synced(*jobs, *nodes), *(exchange(name=name) for name in names)]]
    totals = {"jobtop_usage_cpus": 800, "jobtop_queue_cpus": 800, "jobtop_capacity_cpus_free": 400}
    expected = {("jobtop_exchanges_total", "(other)", "lab", "ok"): 400 - MAX_NAMES, ("jobtop_cpus_free", "lab"): 400}

    def series(found, name):
        return [value for key, value in found.items() if key[0] == name]

    def is_whole(found):
        return expected.items() <= found.items() and {name: sum(series(found, name)) for name in totals} == totals

    with relay(f"lab={server.url}", "--no-auth") as served:
        found = await samples_once(served, is_whole)
    assert [len(series(found, name)) for name in totals] == [MAX_SERIES + 1] * 3


def test_a_source_that_was_never_read_is_down_and_has_no_figures():
    with closed_port() as port, relay(f"lab=ws://127.0.0.1:{port}", "--no-auth") as served:
        found = scraped(served)
    assert found["jobtop_source_up", "nodes", "lab"] == 0
    assert not {"jobtop_nodes", "jobtop_jobs", "jobtop_findings"}.intersection(key[0] for key in found)


async def test_a_real_prometheus_scrapes_it_with_the_token_and_promtool_finds_no_fault(server, free_port):
    server.greeting = [SITE]
    Path("token").write_text("hunter2")
    with relay(server.url, "--token-file", "token") as served:
        assert scrape(served).status_code == scrape(served, Authorization="Bearer wrong").status_code == 401
        assert len(exported(f"{served.url}/metrics", "--view", "nodes", "--token-file", "token")) == 2
        page = scrape(served, Authorization="Bearer hunter2")
        checked = subprocess.run([installed("promtool"), "check", "metrics"], input=page.content, capture_output=True)
        assert (checked.returncode, checked.stdout + checked.stderr) == (0, b"")

        scraping = {
            "job_name": "jobtop",
            "scrape_interval": "1s",
            "authorization": {"credentials_file": "token"},
            "static_configs": [{"targets": [served.url.removeprefix("ws://")]}],
        }
        Path("prometheus.yml").write_bytes(orjson.dumps({"scrape_configs": [scraping]}))
        address = f"127.0.0.1:{free_port}"
        options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]

        def answer(query):
            with suppress(httpx.TransportError, ValueError):
                found = httpx.get(f"http://{address}/api/v1/query", params={"query": query}, trust_env=False).json()
                return [float(each["value"][1]) for each in found["data"]["result"]]

        expected = {
            'jobtop_nodes{source="lab",state="down"}': [1],
            'histogram_quantile(0.5, jobtop_exchange_duration_seconds_bucket{name="Fetch"})': [0.25],
            "sum(jobtop_usage_jobs_running)": [8],
            'jobtop_jobs{state="running"}': [8],
        }

        def answers():
            return {query: answer(query) for query in expected}

        with subprocess.Popen([installed("prometheus"), *options], stderr=subprocess.DEVNULL) as prometheus:
            try:
                # A scrape that outlasts its interval leaves every series without a value until the next.
                await eventually(lambda: answers() == expected, answers)
            finally:
                prometheus.kill()
