"""Against a real API server, controller manager, scheduler and etcd. Each test has a namespace of its own."""

import asyncio
import base64
import os
import secrets
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import orjson
import pytest

from jobtop.joblogs.fetched import FetchedLogs
from jobtop.model.exchanges.slow_thresholds import SlowRules
from jobtop.model.fleet import Fleet
from jobtop.protocol.requests import RequestError
from jobtop.sources.k8s.apiserver import client
from jobtop.views.syntax import commands_for
from tests.events import rows
from tests.servers import exported, jobtop, started
from tests.sources.k8s import manifests, troubles
from tests.sources.k8s.control_plane import ControlPlane, program, write_kubeconfig
from tests.sources.k8s.gateways import Gateway
from tests.sources.k8s.kubelet import Kubelet
from tests.sources.k8s.manifests import backing_off, condition, container_status, finished, node, pod, running, waiting
from tests.sources.k8s.watching import watching
from tests.terminal import JOBTOP, PATIENCE_S, Terminal

ALL_UP = {"nodes": "up", "jobs": "up", "processes": "up"}
PLUGIN = """
import json, sys
status = json.load(open(sys.argv[1]))
print(json.dumps({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status}))
"""


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as plane:
        yield plane


@pytest.fixture(scope="module")
def kubelet(plane):
    with Kubelet(plane) as kubelet:
        yield kubelet


def add_space(plane, kubelet):
    """Add a namespace and a node that is called the same, and return the name."""
    name = f"ns-{secrets.token_hex(3)}"
    plane.add_namespace(name)
    plane.add_node(kubelet.node(name, labels={"for": name}, **{"nvidia.com/gpu": "4"}))
    return name


@pytest.fixture
def space(plane, kubelet, home):
    """A new namespace, which the kubeconfig names."""
    name = add_space(plane, kubelet)
    plane.kubeconfig(os.environ["KUBECONFIG"], namespace=name)
    return name


@pytest.fixture(scope="module")
def troubled(plane, kubelet):
    """The namespace of each trouble. They are made together, so that their waits turn slow while other tests run."""
    spaces = {}
    for trouble in (troubles.unschedulable, troubles.quota, troubles.out_of_memory, troubles.crash_loop):
        spaces[trouble] = add_space(plane, kubelet)
        trouble(plane, kubelet, spaces[trouble])
    return spaces


@pytest.fixture
def fresh_logs(monkeypatch):
    monkeypatch.setattr("jobtop.sources.k8s.source.FetchedLogs", partial(FetchedLogs, interval_s=0.02))


def plugin_printing(status):
    Path("status.json").write_bytes(orjson.dumps(status))
    arguments = ["-c", PLUGIN, str(Path("status.json").resolve())]
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable, "args": arguments}}


async def test_a_job_is_followed_from_submission_to_its_pods_ends(plane, space):
    async with watching() as watcher:
        await watcher.wait_for_rows("nodes", id=space, state="free", cpus=16, cpus_used=0)
        spec = {"completions": 2, "parallelism": 2, "completionMode": "Indexed"}
        plane.add_job(space, manifests.job("train", {"nodeSelector": {"for": space}}, **spec))
        first, second = [(await watcher.wait_for_rows("processes", rank=rank, node=space))["id"] for rank in (0, 1)]
        await watcher.wait_for_rows("jobs", id=f"{space}/train", state="pending", cpus=2, work_total=2, started=None)
        await watcher.wait_for_rows("nodes", id=space, state="busy", cpus_used=2, memory_used_bytes=2 * 2**30)

        plane.report(space, first, running())
        # The state comes from the pod, and the start from the Job, which has a watch of its own.
        await watcher.until(lambda: any(each["started"] for each in watcher.find("jobs", state="running")))
        [job] = watcher.find("jobs")
        assert job["started"] >= job["submitted"]
        await watcher.wait_for_rows("exchanges", name="start", process=first, node=space, status="ok")
        plane.report(space, first, finished(137, "OOMKilled"))
        plane.report(space, second, finished())
        await watcher.wait_for_rows("processes", id=first, state="OOMKilled", exit="137 (OOMKilled)")
        await watcher.wait_for_rows("jobs", state="running", work_done=1, work_error=1)
    assert exported("k8s", "--view", "jobs", "--job", "train")[0]["id"] == f"{space}/train"


def test_usage_and_capacity_agree_with_kubectl_and_wait_ends_with_a_job(plane, space):
    def kubectl(*words):
        command = [program("kubectl"), "--cache-dir=cache", *words]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def free():
        [row] = exported("k8s", "--view", "capacity", "--filter", f"{gpu_type} node:{space}")
        return row["cpus_free"], row["gpus"], row["gpus_free"], row["pending"]

    gpu_type = f"A100-{space}"
    kubectl("label", "node", space, f"nvidia.com/gpu.product={gpu_type}")
    for name, gpus in (("train", 3), ("large", 4)):
        needs = {"containers": [manifests.container(cpu="1500m", **{"nvidia.com/gpu": gpus})]}
        plane.add_job(space, manifests.job(name, needs | {"nodeSelector": {"nvidia.com/gpu.product": gpu_type}}))
        [pod_name] = plane.scheduled_pods(space, "job-name=train", 1)
    plane.report(space, pod_name, running())
    plane.wait_until(lambda: "large" in kubectl("get", "pods"))
    allocated = kubectl("describe", "node", space).partition("Allocated resources")[2]
    requests = dict(line.split()[:2] for line in allocated.splitlines() if line.count(" ") > 2)
    cpus, gpus = int(requests["cpu"].removesuffix("m")) / 1000, int(requests["nvidia.com/gpu"])

    [usage] = exported("k8s", "--view", "usage", "--by", "namespace")
    assert [usage[name] for name in ("group", "running", "pending", "gpus_pending")] == [space, 1, 1, 4]
    assert (usage["cpus"], usage["gpus"]) == (cpus, gpus) == (1.5, 3)
    assert free() == (16 - cpus, 4, 4 - gpus, 1)
    kubectl("cordon", space)
    assert free() == (0, 4, 0, 1)
    with started("wait", "k8s", "--job", "train") as process:
        plane.report(space, pod_name, finished())
        assert (process.wait(), process.stdout.read()) == (0, "train completed\n")


async def test_oom_killed_pods_have_their_requests_and_limits(plane, troubled):
    plane.kubeconfig(os.environ["KUBECONFIG"], namespace=troubled[troubles.out_of_memory])
    async with watching() as watcher:
        finding = await watcher.wait_for_rows("findings", kind="failed", finding="2 of 6 pods OOMKilled")
        killed = watcher.cluster.jobs.processes.get(finding["job"], finding["process"])
        assert (killed.failed, killed.cause, killed.node_failed) == (True, "OOMKilled", False)
        assert (killed.cpus, killed.cpus_limit) == (1, 2)
        assert (killed.memory_request_bytes, killed.memory_limit_bytes) == (2 * 2**30, 4 * 2**30)
        train = watcher.cluster.jobs.by_id[finding["job"]]
        [command] = commands_for(watcher.cluster, train)
        assert command.endswith(f"--namespace={train.queue} delete job {train.name}")
        assert "* 2 of 6 pods OOMKilled" in (await asyncio.to_thread(jobtop, "why", train.name, "k8s")).stdout
        assert (train.memory_request_bytes, train.memory_limit_bytes) == (8 * 2**30, 16 * 2**30)
        assert watcher.cluster.words == {"queue": "namespace", "process": "pod"}
        assert watcher.find("changes") == []


async def test_a_deployment_under_a_quota_is_shown_until_it_is_deleted(plane, kubelet, space, monkeypatch):
    monkeypatch.setattr("jobtop.sources.k8s.controller_checks.RECHECK_S", 0.1)
    troubles.quota(plane, kubelet, space)
    plane.add_deployment(space, manifests.deployment("web", 2))
    async with watching() as watcher:
        web = await watcher.wait_for_rows("jobs", name="web", state="pending", detail="Deployment")
        assert web["reason"] == "exceeded quota team: needs requests.cpu 1 with 8 of 8 used"
        path = f"/apis/apps/v1/namespaces/{space}/deployments/web"
        generation = plane.ask("DELETE", path, propagationPolicy="Foreground")["metadata"]["generation"]
        # Until its controller has seen that, it would replace the ReplicaSet.
        plane.wait_until(lambda: plane.ask("GET", path)["status"].get("observedGeneration") == generation)
        # As the garbage collector would.
        plane.ask("DELETE", f"/apis/apps/v1/namespaces/{space}/replicasets")
        plane.ask("PATCH", path, {"metadata": {"finalizers": None}})
        await watcher.wait_for_rows("jobs", name="web", state="unknown")
    async with watching() as watcher:
        await watcher.until(lambda: watcher.fleet.clusters and "jobs" in watcher.cluster.synced)
        assert [each["name"] for each in watcher.find("jobs")] == ["sweep"]


async def test_a_rollout_a_scale_down_and_old_warnings_give_no_finding(plane, space):
    def start(label, count):
        for name in (names := plane.scheduled_pods(space, label, count)):
            plane.report(space, name, running())
        return names

    async def stop(name, exit_code):
        await watcher.wait_for_rows("processes", id=name, state="Terminating")
        plane.report(space, name, finished(exit_code, "Error"))
        plane.delete_pod(space, name)
        await watcher.wait_for_rows("processes", id=name, state="Deleted")

    web = manifests.deployment("web", 2, {"nodeSelector": {"for": space}})
    web["spec"]["strategy"] = {"rollingUpdate": {"maxSurge": 2, "maxUnavailable": 0}}
    plane.add_deployment(space, web)
    old = start("app=web", 2)
    for reason, message in (("FailedMount", "no secret"), ("Unhealthy", "Readiness probe failed: refused")):
        plane.add_warning(space, old[0], reason, message, at=time.time() - 600)
    async with watching() as watcher:
        await watcher.wait_for_rows("jobs", name="web", state="running", reason=None)
        path = f"/apis/apps/v1/namespaces/{space}/deployments/web"
        plane.ask("PATCH", path, {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})
        new = start("version=2", 2)
        for name, exit_code in zip(old, (143, 137), strict=True):
            await stop(name, exit_code)
        plane.ask("PATCH", path, {"spec": {"replicas": 1}})
        [kept] = plane.scheduled_pods(space, "version=2", 1)
        await stop(next(name for name in new if name != kept), 1)
        assert watcher.find("findings") == []
        assert rows(watcher.fleet, "changes", "is:trouble") == []


async def test_a_containers_log_is_followed_and_its_previous_one_is_read_once(plane, kubelet, space, fresh_logs):
    kubelet.logs["web", "main", 0] = b"first run\npanic\n"
    kubelet.logs["web", "main", 1] = b"second run\n"
    plane.add_pod(space, pod("web", space, restart="Always"), running(restarts=1, last=manifests.terminated(2)))
    async with watching() as watcher:
        await watcher.wait_for_rows("processes", id="web")
        read = partial(watcher.read_log, f"{space}/web", "web")
        assert (await read("main (previous)")).rows == ("first run", "panic")
        del kubelet.logs["web", "main", 0]
        page = await read()
        assert (page.rows, page.is_partial) == (("second run",), False)
        kubelet.logs["web", "main", 1] += b"\xff ready\n"
        assert (await read(position=page.position, wait_s=20)).rows[-1].endswith(" ready")
        assert (await read("main (previous)")).rows == ("first run", "panic")

        plane.report(space, "web", backing_off(1, 2, "Error"))
        await watcher.wait_for_rows("processes", id="web", state="CrashLoopBackOff")
        # A fetch is shared for an interval, which may not be over.
        async with asyncio.timeout(PATIENCE_S):
            while [(await read(log)).rows[0] for log in ("main (previous)", "main")] != ["second run"] * 2:
                await asyncio.sleep(0.05)


@pytest.mark.parametrize(("lines", "width"), [(2500, 10), (300, 5000), (200, 40_000)])
async def test_a_long_log_gives_its_end_and_says_that_there_is_more(plane, kubelet, space, lines, width):
    kubelet.logs["loud", "main", 0] = (b"x" * width + b"\n") * lines + b"the end\n"
    plane.add_pod(space, pod("loud", space), running())
    async with watching() as watcher:
        await watcher.wait_for_rows("processes", id="loud")
        page = await watcher.read_log(f"{space}/loud", "loud")
        assert (page.rows[-1], page.is_partial) == ("the end", True)


async def test_a_log_that_cannot_be_had_says_why(plane, kubelet, space, monkeypatch):
    plane.add_node(node(f"{space}-unreachable"))
    for name, host in (("cleaned", space), ("refused", space), ("far", f"{space}-unreachable")):
        plane.add_pod(space, pod(name, host), finished(1, "Error"))
    async with watching() as watcher:
        await watcher.until(lambda: len(watcher.find("processes")) == 3)
        with pytest.raises(RequestError, match=f"Node {space} no longer has this log"):
            await watcher.read_log(f"{space}/cleaned", "cleaned")
        with pytest.raises(
            RequestError, match=f"Cannot get the log from node {space}-unreachable: .*no preferred addr"
        ):
            await watcher.read_log(f"{space}/far", "far")
        with pytest.raises(RequestError, match="no such log"):
            await watcher.read_log(f"{space}/far", "far", "other")
        monkeypatch.setattr(kubelet, "intercept", lambda _: (401, {}, b"Unauthorized"))
        with pytest.raises(RequestError, match="its kubelet refused the API server"):
            await watcher.read_log(f"{space}/refused", "refused")


async def test_a_user_who_may_read_neither_events_nor_logs_is_told_so_and_sees_the_rest(plane, troubled, monkeypatch):
    monkeypatch.setattr("jobtop.sources.k8s.list_watch.FORBIDDEN_RETRY_S", 0.1)
    space = troubled[troubles.crash_loop]
    plane.allow("viewer", ["pods", "jobs"], space)
    plane.kubeconfig(os.environ["KUBECONFIG"], "viewer", namespace=space)
    async with watching() as watcher:
        finding = await watcher.wait_for_rows("findings", kind="restarting")
        note = "no access to Events, so reasons may be missing"
        await watcher.until(lambda: watcher.cluster.notes.get("jobs") == note)
        assert watcher.links["jobs"] == "up"
        with pytest.raises(RequestError, match=f"No access to logs: .* get pods/log in the namespace {space}"):
            await watcher.read_log(finding["job"], finding["process"])
        plane.allow("viewer", ["events"], space)
        await watcher.until(lambda: "jobs" not in watcher.cluster.notes)
    plane.allow("viewer", ["pods/log"], space, verbs=["get"])
    async with watching() as watcher:
        await watcher.wait_for_rows("findings", kind="restarting")
        assert (await watcher.read_log(finding["job"], finding["process"])).rows[0] == "reading settings"


async def test_a_namespace_that_does_not_exist_is_said_to_be_missing_until_it_is_made(plane, space, monkeypatch):
    monkeypatch.setattr("jobtop.sources.k8s.source.RECHECK_S", 0.1)
    monkeypatch.setattr("jobtop.sources.k8s.namespace_check.RECHECK_S", 0.1)
    async with watching("k8s:/all") as watcher:
        await watcher.until(lambda: watcher.links.get("jobs") == "down")
        assert watcher.reason("jobs") == "no namespace all; for all of them use 'k8s:test/*'"
        await watcher.wait_for_rows("nodes", id=space)
        plane.add_namespace("all")
        await watcher.until(lambda: watcher.links == ALL_UP and "jobs" in watcher.cluster.synced)


async def test_a_job_is_found_by_its_pod_and_one_in_another_namespace_gets_an_address(plane, space):
    plane.add_pod(space, pod("db-0", space, ("StatefulSet", "db")))
    async with watching() as watcher:
        await watcher.wait_for_rows("jobs", name="db")
        watcher.watch("db-0", f"{space}/gone", "web/api")
        await watcher.until(lambda: watcher.cluster.jobs.ids_named("db-0") == {f"{space}/db"})
        note = f"only the namespace {space} is watched; for web/api use k8s:test/web"
        await watcher.until(lambda: watcher.cluster.notes.get("jobs") == note)


async def test_a_job_that_fails_says_why(plane, space):
    async with watching() as watcher:
        plane.add_job(space, manifests.job("doomed", {"nodeSelector": {"for": space}}, backoffLimit=0))
        plane.report(space, (await watcher.wait_for_rows("processes", node=space))["id"], finished(2, "Error"))
        job = await watcher.wait_for_rows("jobs", state="failed", work_error=1)
        assert job["reason"].startswith("BackoffLimitExceeded: ")
        await watcher.wait_for_rows("nodes", id=space, state="free", cpus_used=0)


async def test_stuck_pods_turn_slow_while_stuck_and_give_the_reason(plane, space):
    async with watching(fleet=Fleet(slow_rules=SlowRules(1))) as watcher:
        await watcher.wait_for_rows("nodes", id=space)
        plane.add_pod(space, pod("huge", cpu="500"))
        plane.add_pod(space, pod("typo", space), waiting("ContainerCreating"))
        await watcher.wait_for_rows("exchanges", process="typo", details="ContainerCreating")
        plane.report(space, "typo", waiting("ImagePullBackOff", "no such image"))

        reason = "ImagePullBackOff: no such image"
        await watcher.wait_for_rows("exchanges", name="start", process="typo", status="open", slow=True, details=reason)
        await watcher.wait_for_rows("processes", id="huge", state="Unschedulable")
        stuck = await watcher.wait_for_rows("exchanges", name="schedule", process="huge", status="open", slow=True)
        assert "Insufficient cpu" in stuck["details"]

        plane.add_node(node(f"{space}-vast", cpu="512"))
        await watcher.wait_for_rows("exchanges", seq=stuck["seq"], status="ok", node=f"{space}-vast")
        assert len(watcher.find("exchanges", process="typo")) == 1


async def test_nodes_count_the_pods_of_other_namespaces_and_are_listed_in_pages(plane, space, monkeypatch):
    monkeypatch.setattr(client, "PAGE_ITEMS", 2)
    for number in range(5):
        plane.add_pod("default", pod(f"{space}-{number}", space, cpu="250m"))
    plane.add_pod("default", pod(f"{space}-gpu", space, **{"nvidia.com/gpu": "3"}))
    async with watching() as watcher:
        await watcher.wait_for_rows("nodes", id=space, state="busy", cpus_used=1.25, gpus=4, gpus_used=3)
        plane.report("default", f"{space}-gpu", finished())
        await watcher.wait_for_rows("nodes", id=space, gpus_used=0)
        plane.ask("PATCH", f"/api/v1/nodes/{space}", {"spec": {"unschedulable": True}})
        await watcher.wait_for_rows("nodes", id=space, state="to_be_removed", detail="cordoned")
        plane.ask("PATCH", f"/api/v1/nodes/{space}/status", {"status": {"conditions": [condition("Ready", "Unknown")]}})
        await watcher.wait_for_rows("nodes", id=space, state="lost")
        assert watcher.find("jobs") == []
    assert f"default/{space}-gpu" in [row["id"] for row in exported("k8s:test/*", "--view", "jobs")]


async def test_mig_slices_an_infeasible_resize_and_a_pod_that_waits(plane, space):
    mig, host = "nvidia.com/mig-1g.10gb", f"{space}-mig"
    plane.add_node(node(host, cpu="8", **{mig: "5"}))
    containers = [manifests.container(**{mig: "2"})]
    plane.add_job(space, manifests.job("slices", {"containers": containers}, parallelism=3))
    granted = {"resources": {"requests": {"cpu": "1"}}, "allocatedResources": {"cpu": "1"}}
    infeasible = {
        "conditions": [condition("PodResizePending", reason="Infeasible")],
        "containerStatuses": [container_status({"running": {}}) | granted],
    }
    plane.add_pod(space, pod("resized", host, cpu="100"), running() | infeasible)
    async with watching() as watcher:
        await watcher.wait_for_rows("nodes", id=host, gpus=5, gpus_used=4, cpus_used=1)
        plane.report(
            space, (await watcher.wait_for_rows("processes", job=f"{space}/slices", node=host))["id"], running()
        )
        await watcher.wait_for_rows("jobs", name="slices", state="running", gpus=4, gpus_pending=2)
        plane.delete_pod(space, "resized")
        await watcher.wait_for_rows("processes", id="resized", state="Deleted")


async def test_devices_that_dra_offers_are_noted_as_left_out(plane, space):
    slices = "/apis/resource.k8s.io/v1/resourceslices"
    pool = {"name": space, "resourceSliceCount": 1}
    spec = {"driver": "gpu.nvidia.com", "nodeName": space, "pool": pool, "devices": [{"name": "gpu-0"}]}
    plane.ask("POST", slices, {"metadata": {"name": space}, "spec": spec})
    async with watching() as watcher:
        await watcher.until(
            lambda: any("DRA" in each.notes.get("nodes", "") for each in watcher.fleet.clusters.values())
        )
    plane.ask("DELETE", f"{slices}/{space}")


async def test_behind_a_proxy_that_drops_upgrades_one_list_is_followed_by_plain_watches(plane, space, monkeypatch):
    monkeypatch.setattr("jobtop.sources.k8s.apiserver.watches.HTTP_WATCH_S", 3)
    pods = f"/api/v1/namespaces/{space}/pods"
    with Gateway(upstream=plane.http) as gateway:
        write_kubeconfig(os.environ["KUBECONFIG"], gateway.url, {}, space)
        async with watching() as watcher:
            await watcher.until(lambda: len(gateway.watches(pods)) >= 2)
            plane.add_pod(space, pod("later", space))
            await watcher.wait_for_rows("processes", id="later")
            assert (len(gateway.lists(pods)), watcher.links) == (1, ALL_UP)


async def test_impersonation_limits_what_is_shown(plane, space):
    plane.allow("zoë", ["pods", "jobs"], space)
    user = {"token": plane.tokens["admin"], "as": "zoë", "as-groups": ["lab"], "as-user-extra": {"a.test/b": ["c"]}}
    plane.kubeconfig(os.environ["KUBECONFIG"], user, namespace=space)
    async with watching() as watcher:
        await watcher.until(lambda: watcher.links == ALL_UP | {"nodes": "forbidden"})
        assert 'User "zoë"' in watcher.reason("nodes")
        plane.add_pod(space, pod("later", space))
        await watcher.wait_for_rows("processes", id="later")


def test_a_limited_user_gets_their_namespace_and_no_access_for_the_rest(plane, space):
    plane.allow("viewer", ["pods", "jobs"], space)
    plane.kubeconfig(os.environ["KUBECONFIG"], "viewer", namespace=space)
    plane.add_pod(space, pod("mine", space), running())
    with Terminal(JOBTOP, "k8s") as terminal:
        terminal.wait_for(f"{space}/mine", "partly live", "no access", "nodes is forbidden")

    assert [row["id"] for row in exported("k8s", "--view", "processes")] == ["mine"]
    nodes = jobtop("export", "k8s", "--view", "states")
    assert (nodes.returncode, nodes.stdout) == (1, "")
    assert 'no access: nodes is forbidden: User "viewer"' in nodes.stderr
    everything = jobtop("export", "k8s:*", "--view", "jobs")
    assert (everything.returncode, f"{space}/mine" in everything.stdout) == (1, True)
    assert f"no access: namespaces other than {space}" in everything.stderr


async def test_a_user_who_sees_nodes_but_not_all_pods_gets_no_node_shown_as_surely_idle(plane, space):
    plane.allow("auditor", ["nodes"])
    plane.allow("auditor", ["pods", "jobs"], space)
    plane.kubeconfig(os.environ["KUBECONFIG"], "auditor", namespace=space)
    plane.add_pod("default", pod(space, space, cpu="8"), running())
    async with watching() as watcher:
        await watcher.wait_for_rows(
            "nodes", id=space, cpus=16, cpus_used=None, reason="may be busy with pods that you cannot see"
        )
        await watcher.until(lambda: watcher.links == ALL_UP | {"nodes": "forbidden"})


def test_use_comes_from_the_metrics_api_where_there_is_one(plane, space):
    plane.add_pod(space, pod("measured", space), running())
    assert exported("k8s", "--view", "processes")[0]["rss_bytes"] is None

    # metrics-server needs kubelets. A custom resource at its address replaces it.
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "metadata": {"name": "pods.metrics.k8s.io", "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {
            "group": "metrics.k8s.io",
            "scope": "Namespaced",
            "names": {"plural": "pods", "kind": "PodMetrics"},
            "versions": [{"name": "v1beta1", "served": True, "storage": True, "schema": schema}],
        },
    }
    plane.ask("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
    containers = [{"usage": {"cpu": "750000000n", "memory": "1024Ki"}}, {"usage": {"cpu": "500m", "memory": "3Mi"}}]
    sample = {"apiVersion": "metrics.k8s.io/v1beta1", "kind": "PodMetrics", "metadata": {"name": "measured"}}
    path = f"/apis/metrics.k8s.io/v1beta1/namespaces/{space}/pods"
    plane.wait_until(lambda: plane.http.post(path, json=sample | {"containers": containers}).is_success)
    [process] = exported("k8s", "--view", "processes")
    assert (process["rss_bytes"], process["cpu_percent"]) == (4 * 2**20, 125)


@pytest.mark.parametrize("way", ["in the file", "from a plugin"])
async def test_a_client_certificate(plane, space, tmp_path, monkeypatch, way):
    issued = plane.ca.issue_cert("ann.test", common_name="ann", organization_name="system:masters")
    certificate, key = issued.cert_chain_pems[0].bytes(), issued.private_key_pem.bytes()
    user = plugin_printing({"clientCertificateData": certificate.decode(), "clientKeyData": key.decode()})
    if way == "in the file":
        pems = {"client-certificate-data": certificate, "client-key-data": key}
        user = {name: base64.b64encode(pem).decode() for name, pem in pems.items()}
    plane.kubeconfig(os.environ["KUBECONFIG"], user, namespace=space, **{"tls-server-name": "api.test"})
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    async with watching() as watcher:
        await watcher.wait_for_rows("nodes", id=space)
        plane.add_pod(space, pod("later", space))
        await watcher.wait_for_rows("processes", id="later")
        assert list(temporary.iterdir()) == []


@pytest.mark.parametrize(
    ("user", "cluster", "cause"),
    [
        ({"token": "outdated"}, {}, "refused the kubeconfig's credentials (HTTP 401)"),
        ("admin", {"tls-server-name": "other.test"}, "certificate not trusted"),
    ],
)
def test_a_failure_to_log_in_is_named(plane, user, cluster, cause):
    plane.kubeconfig(os.environ["KUBECONFIG"], user, **cluster)
    done = jobtop("export", "k8s", "--view", "jobs")
    assert (done.returncode, done.stdout, cause in done.stderr) == (1, "", True), done.stderr


@pytest.mark.parametrize(
    ("trouble", "headline", "last_key", "evidence"),
    [
        (troubles.out_of_memory, "train  2 of 6 pods OOMKilled", "l", "loading all shards"),
        (troubles.crash_loop, "api  crash loop: exit 1; 5 restarts of pod", "l", "KeyError: 'DATABASE_URL'"),
        (troubles.quota, "sweep  exceeded quota team: needs requests.cpu 1 with 8 of 8 used", "\r", "is forbidden"),
        (troubles.unschedulable, "huge  Unschedulable: Insufficient nvidia.com/gpu", "\r", "nodes are available"),
    ],
    ids=["out of memory", "crash loop", "quota", "unschedulable"],
)
def test_the_first_screen_names_a_trouble_and_three_keys_reach_the_evidence(
    plane, troubled, trouble, headline, last_key, evidence
):
    plane.kubeconfig(os.environ["KUBECONFIG"], namespace=troubled[trouble])
    with Terminal(JOBTOP, "k8s", size=(80, 24)) as terminal:
        terminal.wait_for(headline, "1 Nodes", "2 Activity", "3 Jobs", "4 Changes")
        terminal.type("f\r")
        terminal.wait_for("› job", "↳" if last_key == "l" else "1 exchange")
        terminal.type(last_key)
        terminal.wait_for(evidence)


async def test_a_restart_with_a_deletion_and_an_expired_token_meanwhile(plane, space):
    plane.allow("viewer", ["pods", "jobs"], space)
    plane.kubeconfig(os.environ["KUBECONFIG"], plugin_printing({"token": plane.tokens["viewer"]}), namespace=space)
    plane.add_pod(space, pod("stays", space), running())
    plane.add_pod(space, pod("goes", space))
    async with watching() as watcher:
        await watcher.wait_for_rows("exchanges", process="goes", status="open")
        plane.kill("kube-apiserver")
        await watcher.until(lambda: watcher.links["jobs"] == watcher.links["processes"] == "down")
        assert len(watcher.find("processes")) == 2

        plane.tokens["viewer"] = secrets.token_hex(16)
        # Blocking, so that the source sees nothing until the pod is gone.
        plane.start_server()
        plane.delete_pod(space, "goes")
        plugin_printing({"token": plane.tokens["viewer"]})
        await watcher.until(lambda: watcher.links["jobs"] == watcher.links["processes"] == "up")
        await watcher.wait_for_rows("processes", id="goes", state="Deleted")
        # The server may resume the watch, which reports the deletion, or ask for a new list, which cannot.
        [job], [start] = watcher.find("jobs", name="goes"), watcher.find("exchanges", process="goes")
        assert (job["state"], start["status"]) in {("cancelled", "error"), ("unknown", "lost")}

        plane.report(space, "stays", finished())
        await watcher.wait_for_rows("jobs", name="stays", state="completed")


async def test_labels_are_followed_as_they_are_added_changed_and_removed(plane, space):
    app = {"app.kubernetes.io/name": "web"}
    for name in ("one", "two"):
        plane.add_pod(space, pod(name, space, ("StatefulSet", "web"), labels={**app, "Pod": name}))
    train = manifests.job("train", suspend=True)
    train["metadata"]["labels"] = {"team": "ml"}
    plane.add_job(space, train)
    async with watching() as watcher:
        await watcher.wait_for_rows("nodes", id=space, labels={"for": space})
        await watcher.wait_for_rows("jobs", name="train", labels={"team": "ml"})
        await watcher.wait_for_rows("jobs", name="web", labels=app)
        await watcher.wait_for_rows("processes", id="one", labels={**app, "Pod": "one"})

        for path, labels in (
            (f"/api/v1/nodes/{space}", {"for": None, "spot": ""}),
            (f"/apis/batch/v1/namespaces/{space}/jobs/train", {"team": "infra"}),
            (f"/api/v1/namespaces/{space}/pods/one", dict.fromkeys([*app, "Pod"])),
        ):
            plane.ask("PATCH", path, {"metadata": {"labels": labels}})
        await watcher.wait_for_rows("nodes", id=space, labels={"spot": ""})
        await watcher.wait_for_rows("jobs", name="train", labels={"team": "infra"})
        await watcher.wait_for_rows("processes", id="one", labels=None)
        await watcher.wait_for_rows("jobs", name="web", labels=None)
        plane.report(space, "two", running())
        await watcher.wait_for_rows("processes", id="two", state="Running", labels={**app, "Pod": "two"})
