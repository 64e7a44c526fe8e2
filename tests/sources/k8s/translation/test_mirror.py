"""From Kubernetes objects to what the views show, with no server."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobtop.errors import SourceError
from jobtop.sources.k8s.parsing.common import parse_quantity
from jobtop.sources.k8s.parsing.metrics import PodUsage
from tests.events import T0, rows, states
from tests.sources.k8s.manifests import (
    condition,
    container,
    container_status,
    finished,
    job,
    node,
    pod,
    running,
    stamp,
    terminated,
    waiting,
)
from tests.sources.k8s.scene import Scene, captured, stored

CAPTURED_AT = 1_798_211_683


@pytest.mark.parametrize("reports_each_change", [True, False])
def test_the_captured_job_keeps_its_outcome_after_it_is_deleted(reports_each_change):
    scene = Scene(CAPTURED_AT + 6)
    for _ in scene.replay("pods", "jobs"):
        if reports_each_change:
            scene.report()
    assert scene.table("jobs", "id", "state", "work_done", "work_error", "work_total", "time_s") == [
        ("default/bound", "cancelled", None, None, None, None),
        ("default/too-big", "cancelled", None, None, None, None),
        ("default/train", "completed", 2, 1, 2, 5),
    ]
    assert scene.table("processes", "id", "rank", "node", "state", "exit", query="job:train") == [
        ("train-0-ttb9q", 0, "node-b", "Succeeded", "0"),
        ("train-0-w6jq5", 0, "node-a", "OOMKilled", "137 (OOMKilled)"),
        ("train-1-zbd88", 1, "node-c", "Succeeded", "0"),
    ]
    exchanges = scene.table("exchanges", "process", "name", "status")
    assert sorted(exchanges) == [
        ("bound", "start", "error"),
        ("too-big", "schedule", "error"),
        *(
            (f"train-{each}", name, "ok")
            for each in ("0-ttb9q", "0-w6jq5", "1-zbd88")
            for name in ("schedule", "start")
        ),
    ]


def test_the_captured_retry_and_start_up_times():
    scene = Scene(CAPTURED_AT + 6)
    for _ in scene.replay("pods", "jobs"):
        scene.report()
    assert scene.table("processes", "work_retry", query="job:train") == [(1,), (0,), (0,)]
    assert scene.table("exchanges", "elapsed_s", query="train-1-zbd88") == [(0,), (1,)]


def test_the_captured_nodes_go_through_their_states():
    listed = [item for page in (1, 2) for item in captured(f"list-nodes-page{page}.json")[0]["items"]]
    scene, history = Scene(CAPTURED_AT + 30, nodes=listed), {}
    for _ in scene.replay("nodes"):
        for name, state in scene.table("nodes", "id", "state"):
            history.setdefault(name, {})[state] = None
    assert {name: list(seen) for name, seen in history.items()} == {
        "node-a": ["free"],
        "node-b": ["free", "lost"],
        "node-c": ["free", "to_be_removed", "down"],
        "node-d": ["deploying"],
    }
    assert scene.table("nodes", "id") == [("node-a",), ("node-b",), ("node-c",)]


def tainted(key):
    return {"taints": [{"key": key}]}


@pytest.mark.parametrize(
    ("manifest", "when_young", "when_old"),
    [
        (node("n", None), "deploying", "deploying"),
        (node("n", "Unknown", "NodeStatusNeverUpdated"), "deploying", "lost"),
        (node("n", "Unknown", spec=tainted("karpenter.sh/disrupted")), "lost", "lost"),
        (node("n", "False", spec=tainted("ToBeDeletedByClusterAutoscaler")), "to_be_removed", "to_be_removed"),
        (node("n", spec=tainted("node.cloudprovider.kubernetes.io/uninitialized")), "configuring", "configuring"),
        (node("n", "False", spec={"unschedulable": True}), "configuring", "down"),
        (node("n", spec=tainted("node.kubernetes.io/not-ready")), "free", "free"),
    ],
)
def test_node_states_follow_conditions_and_age(manifest, when_young, when_old):
    scene = Scene(nodes=[stored(manifest)])
    assert scene.table("nodes", "state") == [(when_young,)]
    scene.now += 300
    assert scene.table("nodes", "state") == [(when_old,)]


def test_only_a_node_that_is_not_ready_says_since_when():
    nodes = [stored(node("a", "Unknown")), stored(node("b"))]
    for each in nodes:
        each["status"]["conditions"][0]["lastTransitionTime"] = "2020-01-01T00:00:00Z"
    assert Scene(nodes=nodes).table("nodes", "state", "since") == [("lost", 1577836800), ("free", None)]


def test_daemons_hold_resources_but_make_no_node_busy():
    pods = [
        pod("agent", "n", ("DaemonSet", "agent"), cpu="100m"),
        pod("etcd-n", "n", ("Node", "n"), cpu="200m"),
        pod("done", "n", cpu="4") | {"status": finished()},
    ]
    scene = Scene(nodes=[stored(node("n", labels={"node-role.kubernetes.io/edge": ""}))], pods=map(stored, pods))
    assert scene.table("nodes", "state", "cpus_used", "gpus", "groups") == [("free", 0.3, None, ("edge",))]


@pytest.mark.parametrize(
    ("spec", "cpus"),
    [
        ({"containers": [container(cpu="1"), container(cpu="500m"), container()]}, 1.5),
        ({"initContainers": [container(cpu="3"), container(cpu="2")]}, 3),
        ({"initContainers": [container(cpu="2") | {"restartPolicy": "Always"}, container(cpu="4")]}, 6),
        ({"initContainers": [container(cpu="4"), container(cpu="2") | {"restartPolicy": "Always"}]}, 4),
        ({"overhead": {"cpu": "250m"}, "resources": {"requests": {"cpu": "8"}}}, 8.25),
    ],
)
def test_requests_are_counted_as_the_scheduler_counts_them(spec, cpus):
    scene = Scene(nodes=[stored(node("n"))], pods=[stored(pod("p", "n", spec=spec, cpu="1"))])
    assert scene.table("nodes", "cpus_used") == [(cpus,)]


def test_quantities():
    amounts = {"1500m": 1.5, "129e6": 129e6, "1E": 10**18, "1E3": 1000, "1.5Gi": 3 * 2**29, "2k": 2000, ".5": 0.5}
    assert {text: parse_quantity(text) for text in amounts} == amounts
    for text in ("", "Gi", "1GB", "1e999", "NaN"):
        with pytest.raises(ValueError, match="expected a quantity"):
            parse_quantity(text)


def replica(name, revision="5d4f"):
    return pod(name, "n", ("ReplicaSet", f"web-{revision}"), {"pod-template-hash": revision}, "Always")


def test_a_deployment_is_one_service_across_a_rollout_and_keeps_its_deleted_pods():
    old, new = stored(replica("a"), running(T0)), stored(replica("b", "77c9"), waiting("ErrImagePull", "not found"))
    scene = Scene(pods=[old, new])
    assert scene.table("jobs", "id", "kind", "detail", "state", "reason", query="job:web") == [
        ("lab/web", "service", "Deployment", "running", "1 of 2 pods: ErrImagePull: not found")
    ]
    scene.change("pods", old, is_deleted=True)
    assert scene.table("processes", "id", "state") == [("a", "Deleted"), ("b", "ErrImagePull")]
    scene.change("pods", new, is_deleted=True)
    assert scene.table("jobs", "state", "reason") == [("unknown", "deleted")]
    scene.change("pods", stored(replica("c"), running(T0)))
    assert scene.table("jobs", "state", "reason", "ended") == [("running", None, None)]
    assert scene.table("processes", "id", "state") == [("a", "Deleted"), ("b", "Deleted"), ("c", "Running")]


def test_a_service_keeps_only_its_latest_deleted_pods():
    scene = Scene(pods=[stored(replica("stays"), running(T0))])
    for number in range(105):
        scene.change("pods", stored(replica(f"p{number}"), running(T0)), is_deleted=True)
        scene.report()
    assert scene.table("processes", "id") == [*((f"p{number}",) for number in range(5, 105)), ("stays",)]


@pytest.mark.parametrize("restart", ["Never", "Always"])
@pytest.mark.parametrize(
    "last_status", [running(T0), finished(0, began=T0, at=T0 + 9), finished(143, began=T0, at=T0 + 9)]
)
def test_a_running_pod_that_is_deleted_stays_as_deleted_however_it_stops(restart, last_status):
    manifest, preempted = pod("p", "n", restart=restart, cpu="1"), condition("DisruptionTarget", reason="Preempted")
    scene = Scene(T0 + 20, pods=[stored(manifest, running(T0))])
    scene.mirror.apply_usage({("lab", "p"): PodUsage(50, 2**20)})
    scene.change("pods", stored(manifest, running(T0), deletionTimestamp=stamp(T0 + 30)))
    last = stored(manifest, last_status | {"conditions": [preempted]}, deletionTimestamp=stamp(T0 + 9))
    scene.change("pods", last, is_deleted=True)
    scene.report()
    scene.now += 60
    assert scene.table("processes", "state", "reason", "run_s", "rss_bytes") == [("Deleted", "Preempted", 9, None)]
    assert scene.table("jobs", "state", "reason", "cpus") == [("cancelled", "deleted", None)]


def test_a_pod_that_is_found_gone_has_no_run_time():
    scene = Scene(T0 + 60, pods=[stored(pod("p", "n"), running(T0)), stored(pod("q", "n"))])
    scene.list("pods")
    assert scene.table("processes", "state", "init_s", "run_s") == [("Deleted", None, None)] * 2
    assert (scene.table("jobs", "state"), scene.table("exchanges", "status")) == ([("unknown",)] * 2, [("lost",)])


def test_a_pod_that_gets_another_owner_is_not_called_deleted():
    scene = Scene(pods=[stored(replica("a"), running(T0)), stored(replica("b"), running(T0))])
    scene.change("pods", stored(pod("a", "n"), running(T0)))
    assert scene.table("processes", "job", "id", "state") == [("lab/a", "a", "Running"), ("lab/web", "b", "Running")]


def of_job(name, host, status, **requests):
    return stored(pod(name, host, ("Job", "train"), **requests), status)


UNSCHEDULABLE = {"conditions": [condition("PodScheduled", "False", reason="Unschedulable", message="no room")]}


@pytest.mark.parametrize(
    ("first_host", "first_status", "expected"),
    [
        ("n", running(T0), ("running", 2, 1, 2, 1)),
        ("n", waiting("ContainerCreating"), ("pending", 2, 1, 2, 1)),
        (None, UNSCHEDULABLE, ("pending", 4, 2, 4, 2)),
        ("n", finished(), ("running", None, None, 2, 1)),
    ],
)
def test_what_a_job_holds_is_apart_from_what_it_waits_for(first_host, first_status, expected):
    needs = {"cpu": "2", "nvidia.com/gpu": "1"}
    pods = [of_job("a", first_host, first_status, **needs), of_job("b", None, UNSCHEDULABLE, **needs)]
    scene = Scene(pods=pods, jobs=[stored(job("train"), {"succeeded": int(first_status.get("phase") == "Succeeded")})])
    assert scene.table("jobs", "state", "cpus", "gpus", "cpus_pending", "gpus_pending") == [expected]


@pytest.mark.parametrize(
    ("images", "unscheduled", "reason"),
    [
        (["a"], 1, "2 of 20 pods: 1 ImagePullBackOff, 1 Unschedulable"),
        (["a"], 2, "3 of 20 pods: 2 Unschedulable, 1 ImagePullBackOff"),
        (["a", "a"], 0, "2 of 20 pods: ImagePullBackOff: a"),
        (["a", "b"], 0, "2 of 20 pods: ImagePullBackOff"),
    ],
)
def test_each_cause_is_given_with_its_count(images, unscheduled, reason):
    cases = [("n", waiting("ImagePullBackOff", image)) for image in images] + [(None, UNSCHEDULABLE)] * unscheduled
    cases += [("n", running(T0))] * (20 - len(cases))
    scene = Scene(pods=[of_job(f"p{number}", *case) for number, case in enumerate(cases)], jobs=[stored(job("train"))])
    assert scene.table("jobs", "reason") == [(reason,)]


@pytest.mark.parametrize(
    ("status", "state"), [({}, "pending"), ({"startTime": stamp(T0)}, "paused"), ({"succeeded": 1}, "paused")]
)
def test_a_suspended_job_is_paused_only_if_it_has_started(status, state):
    scene = Scene(jobs=[stored(job("train", suspend=True), status)])
    assert scene.table("jobs", "state", "reason") == [(state, "Suspended")]


@pytest.mark.parametrize(
    ("code", "created", "state"),
    [(1, T0, "failed"), (0, T0, "failed"), (0, T0 + 6, "unknown")],
    ids=["all", "one", "retried"],
)
def test_another_owner_whose_pods_failed_has_failed(code, created, state):
    owner = ("PyTorchJob", "fit", "kubeflow.org/v1")
    first = stored(pod("a", "n", owner), finished(1, began=T0, at=T0 + 5))
    second = stored(pod("b", "n", owner), finished(code, began=created, at=T0 + 9), created)
    assert Scene(pods=[first, second]).table("jobs", "state") == [(state,)]


def test_volcanos_job_is_not_the_batch_job_of_the_same_name():
    pods = [of_job("a", "n", running(T0), cpu="1")]
    for name, api_version in {"b": "batch.volcano.sh/v1alpha1", "c": "example.invalid/v1"}.items():
        pods.append(stored(pod(name, "n", ("Job", "train", api_version), cpu="4"), running(T0)))
    assert Scene(pods=pods, jobs=[stored(job("train"))]).table("jobs", "id", "detail", "cpus") == [
        ("lab/train", "Job", 1),
        ("lab/train:job", "Job.batch.volcano.sh", 4),
        ("lab/train:job.example.invalid", "Job.example.invalid", 4),
    ]


def test_owners_that_share_a_name_stay_apart():
    scene = Scene(pods=[stored(replica("a")), stored(pod("web"))], jobs=[stored(job("web"))])
    found = scene.table("jobs", "id", query="job:lab/web")
    assert found == [("lab/web",), ("lab/web:deployment",), ("lab/web:pod",)]


def test_a_cron_jobs_runs_are_found_by_its_name():
    owner = {"kind": "CronJob", "name": "nightly", "controller": True}
    scene = Scene(jobs=[stored(job("nightly-1", suspend=True), ownerReferences=[owner]), stored(job("other"))])
    for name in ("nightly", "lab/nightly"):
        assert scene.table("jobs", "id", "state", query=f"job:{name}") == [("lab/nightly-1", "pending")]


def test_a_job_made_again_under_its_name_starts_afresh():
    failed = stored(job("train"), {"failed": 1, "conditions": [condition("Failed")]})
    its_pod = stored(pod("train-a", "n", ("Job", "train")), finished(1))
    scene = Scene(jobs=[failed], pods=[its_pod])
    scene.change("jobs", failed, is_deleted=True)
    scene.change("jobs", stored(job("train"), uid="second"))
    scene.report()
    scene.change("pods", its_pod, is_deleted=True)
    assert scene.table("jobs", "id", "state", "ended", "work_error") == [("lab/train", "pending", None, 0)]
    assert scene.table("processes", "id") == []


def test_no_outcome_is_invented():
    step = stored(pod("step", "n", ("Workflow", "flow")), finished())
    scene = Scene(pods=[step], jobs=[stored(job("seen")), stored(job("missed"))])
    scene.change("jobs", stored(job("seen")), is_deleted=True)
    scene.list("jobs")
    assert dict(scene.table("jobs", "name", "state")) == {"flow": "unknown", "seen": "cancelled", "missed": "unknown"}


CRASHING = waiting("CrashLoopBackOff", "back-off 40s", "Running", restarts=3, last=terminated(137, "OOMKilled"))
BAD_INIT = {"phase": "Failed", "initContainerStatuses": [container_status(terminated(3, "Error", T0, T0 + 4))]}


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        (running(T0 + 7), ("Running", None, 7, 53, 0)),
        (running(T0 + 50, restarts=2), ("Running", None, None, 10, 2)),
        (running(T0) | {"conditions": [condition("Ready", "False")]}, ("NotReady", None, 0, 60, 0)),
        (CRASHING, ("CrashLoopBackOff", "last 137 (OOMKilled)", None, None, 3)),
        (BAD_INIT, ("Error", "3", 4, None, 0)),
        (finished(128, "StartError", began=0, at=T0 + 2), ("StartError", "128 (StartError)", 2, None, 0)),
        ({"phase": "Failed", "reason": "Evicted"}, ("Evicted", None, 0, None, 0)),
    ],
)
def test_a_pod_as_a_process(status, expected):
    scene = Scene(T0 + 60, pods=[stored(pod("p", "n"), status)])
    assert scene.table("processes", "state", "exit", "init_s", "run_s", "work_retry") == [expected]
    assert scene.table("exchanges", "name") == []


def test_a_pod_that_was_stuck_before_connecting_is_slow_at_once_and_its_failure_closes_the_row():
    scheduled = {"conditions": [condition("PodScheduled", at=T0 + 1)]}
    scene = Scene(T0 + 61, pods=[stored(pod("p", "n"), waiting("ErrImagePull") | scheduled)])
    assert scene.table("exchanges", "name", "status", "elapsed_s", "slow", "details") == [
        ("schedule", "ok", 1, False, None),
        ("start", "open", 60, True, "ErrImagePull"),
    ]
    scene.change("pods", stored(pod("p", "n"), BAD_INIT | scheduled))
    assert scene.table("exchanges", "status", "elapsed_s") == [("ok", 1), ("error", 3)]


def test_use_that_is_no_longer_measured_is_unknown():
    scene = Scene(pods=[stored(pod("p", "n"), running())])
    scene.mirror.apply_usage({("lab", "p"): PodUsage(50, 2**20)})
    assert scene.table("processes", "cpu_percent", "rss_bytes") == [(50, 2**20)]
    scene.mirror.apply_usage({})
    assert scene.table("processes", "cpu_percent", "rss_bytes") == [(None, None)]


def test_a_new_list_makes_no_false_peak():
    scene = Scene(nodes=[stored(node(f"old{n}")) for n in range(20)])
    scene.list("nodes", *(stored(node(f"new{n}")) for n in range(20)))
    scene.report()
    assert states(scene.fleet)["free"] == (20, 20)


@pytest.mark.parametrize(
    ("kind", "link", "affected"),
    [
        ("nodes", "down", {"nodes"}),
        ("other_pods", "down", {"nodes"}),
        ("jobs", "forbidden", {"jobs"}),
        ("pods", "down", {"nodes", "jobs", "processes"}),
    ],
)
def test_a_failure_marks_only_what_depends_on_it_until_the_next_list(kind, link, affected):
    scene = Scene()
    [cluster] = scene.fleet.clusters.values()
    scene.mirror.mark_failed(kind, SourceError("why", link))
    scene.report()
    assert {scope for scope, each in cluster.links.items() if each[:2] == (link, "why")} == affected
    scene.list(kind)
    scene.report()
    assert {each.state for each in cluster.links.values()} == {"up"}


STEPS = st.tuples(
    st.sampled_from("abcde"),
    st.sampled_from(["n1", "n2"]),
    st.sampled_from([None, waiting("ContainerCreating"), running(T0), CRASHING, finished(began=T0, at=T0)]),
    st.booleans(),
    st.booleans(),
)


@given(st.lists(STEPS, max_size=30))
def test_following_changes_ends_as_a_fresh_list_would(steps):
    nodes, present = [stored(node("n1")), stored(node("n2"))], {}
    followed = Scene(nodes=nodes)
    for name, host, status, is_deleted, reports in steps:
        owner = ("StatefulSet", "db") if name in "abc" else ("DaemonSet", "agent")
        present[name] = stored(pod(name, host, owner, restart="Always", cpu="100m", memory="1Gi"), status)
        followed.change("pods", present.pop(name) if is_deleted else present[name], is_deleted=is_deleted)
        if reports:
            followed.report()
    fresh = Scene(nodes=nodes, pods=present.values())
    # Only a mirror that followed the changes knows what was deleted.
    jobs = fresh.table("jobs", "id", "state", "cpus", "nodes")
    ids = {job_id for job_id, *_ in jobs}
    assert [row for row in followed.table("jobs", "id", "state", "cpus", "nodes") if row[0] in ids] == jobs
    assert all(state in ("failed", "unknown") for id, state in followed.table("jobs", "id", "state") if id not in ids)
    processes = rows(followed.fleet, "processes")
    assert [row for row in processes if row["id"] in present] == rows(fresh.fleet, "processes")
    assert all(row["run_ended"] for row in processes if row["id"] not in present)
    # Only a mirror that saw a node's state change knows when it did.
    load = ("id", "state", "detail", "reason", "cpus_used", "memory_used_bytes", "gpus_used")
    assert followed.table("nodes", *load) == fresh.table("nodes", *load)
