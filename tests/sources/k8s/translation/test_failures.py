"""Failures, restarts and the reasons that warnings give, from Kubernetes objects to findings, with no server."""

import pytest

from jobtop.errors import SourceError
from jobtop.sources.k8s.parsing.messages import gist
from tests.events import T0
from tests.sources.k8s.manifests import (
    backing_off,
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
    warning,
)
from tests.sources.k8s.scene import Scene, stored

QUOTA = (
    'Error creating: pods "a-x" is forbidden: exceeded quota: team, requested: pods=1, used: pods=4, limited: pods=4'
)
MOUNT = 'MountVolume.SetUp failed for volume "keys" : secret "tls" not found'


def web(status, name="web-0", **metadata):
    return stored(pod(name, "n1", ("StatefulSet", "web"), restart="Always"), status, **metadata)


def trainer(name, status, **metadata):
    return stored(pod(name, "n1", ("Job", "train")), status, **metadata)


def warned(about, reason, message, at_s, **details):
    return stored(warning(about, reason, message, T0 + at_s, **details))


def findings(scene):
    return [text for (text,) in scene.table("findings", "finding")]


@pytest.mark.parametrize(
    ("message", "short"),
    [
        (QUOTA, "exceeded quota team: needs pods 1 with 4 of 4 used"),
        (MOUNT, 'secret "tls" not found (volume keys)'),
        (
            "0/9 nodes are available: 2 Insufficient cpu, 7 node(s) had untolerated taint {a.io/b: }. preemption: 0/9.",
            "Insufficient cpu (2 of 9 nodes), had untolerated taint {a.io/b: } (7)",
        ),
        ("0/3 nodes are available: pod has unbound claims. preemption: no.", "pod has unbound claims"),
        ('Failed to pull image "a:1": rpc error: code = NotFound desc = not found', "a:1: not found"),
        ("(combined from similar events): any\n other words", "any other words"),
    ],
)
def test_a_message_is_shortened_so_that_its_cause_comes_first(message, short):
    assert gist(message) == short


def test_a_failed_job_counts_each_cause_and_leads_to_a_pod():
    ends = [(137, "OOMKilled"), (137, "OOMKilled"), (1, "Error")]
    pods = [trainer(f"p{index}", finished(*end, at=T0 + index)) for index, end in enumerate(ends)]
    status = {"failed": 3, "conditions": [condition("Failed", at=T0 + 3, reason="BackoffLimitExceeded")]}
    scene = Scene(T0 + 5, pods=pods, jobs=[stored(job("train", completions=1), status)])
    assert scene.table("findings", "finding", "process") == [("2 of 3 pods OOMKilled; 1 exit 1", "p0")]


def test_a_job_that_gave_up_keeps_the_cause_of_the_pod_that_it_deleted():
    crashing = trainer("p", backing_off(6, 137, "OOMKilled", at=T0))
    crashing["spec"]["restartPolicy"] = "OnFailure"
    scene = Scene(T0 + 5, pods=[crashing], jobs=[stored(job("train"))])
    scene.change("pods", crashing, is_deleted=True)
    status = {"failed": 1, "conditions": [condition("Failed", at=T0 + 5, reason="BackoffLimitExceeded")]}
    scene.change("jobs", stored(job("train"), status))
    assert any("OOMKilled" in text for (text,) in scene.table("findings", "finding", query="kind:failed"))


def test_a_crash_loop_lasts_through_the_short_runs_and_is_no_restart_of_the_workload():
    scene = Scene(T0 + 100, pods=[web(running(T0))])
    crash = terminated(1, "Error", T0, T0 + 90)
    scene.change("pods", web(backing_off(2, 1, "Error", began=T0, at=T0 + 90)))
    assert findings(scene) == ["crash loop: exit 1; 2 restarts of pod web-0 on n1"]
    scene.change("pods", web(running(T0 + 100, restarts=3, last=crash)))
    assert findings(scene) == ["crash loop: exit 1; 3 restarts of pod web-0 on n1"]
    assert scene.table("jobs", "started") == [(T0,)]
    assert scene.table("changes", "kind", "new_state") == [("process", "CrashLoopBackOff"), ("process", "Running")]


@pytest.mark.parametrize(
    ("message", "line"),
    [
        ("DATABASE_URL not set\n", "DATABASE_URL not set"),
        ("starting\n" * 300 + "ValueError: bad lr\ncleaning up", "ValueError: bad lr"),
        ("no postgres://ann:s3cret@db/x", "no postgres://(not shown)@db/x"),
        ("x" * 4000, "x" * 300 + "…"),
    ],
    ids=["one line", "the end of a log", "a secret", "long"],
)
def test_a_termination_message_is_in_the_pods_reason_and_the_jobs_last_error(message, line):
    scene = Scene(pods=[web(backing_off(7, 1, "Error", message=message)), trainer("p", finished(1, message=message))])
    assert scene.table("processes", "reason") == [(f"exit 1: {line}",), (f"CrashLoopBackOff: exit 1: {line}",)]
    assert scene.table("jobs", "last_error") == [(line,), (line,)]


def test_a_crash_loops_note_gives_its_cause_once_and_its_error_goes_with_its_pods():
    pods = [web(backing_off(7, 1, "Error", message="no database"), name) for name in ("web-0", "web-1")]
    scene = Scene(pods=pods)
    assert scene.table("jobs", "note") == [("2 restarting: exit 1; 2 of 2 pods: CrashLoopBackOff: no database",)]
    scene.change("pods", web(running(T0), "web-2"))
    for each in pods:
        scene.change("pods", each, is_deleted=True)
    assert scene.table("jobs", "last_error") == [(None,)]


@pytest.mark.parametrize(
    ("reason", "limits", "exceeded"),
    [
        ("BackoffLimitExceeded", ["4Gi"], "memory"),
        ("BackoffLimitExceeded", [None], None),
        ("BackoffLimitExceeded", ["4Gi", "1Gi"], None),
        ("DeadlineExceeded", ["4Gi"], "time"),
    ],
)
def test_a_job_has_exceeded_only_a_limit_that_is_known(reason, limits, exceeded):
    killed = trainer("p", finished(137, "OOMKilled"))
    killed["spec"]["containers"] = [{"resources": {"limits": {"memory": each} if each else {}}} for each in limits]
    scene = Scene(pods=[killed], jobs=[stored(job("train"), {"conditions": [condition("Failed", reason=reason)]})])
    [cluster] = scene.fleet.clusters.values()
    assert cluster.jobs.by_id["lab/train"].exceeded == exceeded


def test_restarts_of_long_ago_and_repeated_rollouts_are_no_finding():
    scene = Scene(T0 + 7200, pods=[last := web(running(T0, restarts=9, last=terminated(1, "Error", T0, T0)))])
    for rollout in range(4):
        assert findings(scene) == []
        scene.change("pods", last, is_deleted=True)
        scene.change("pods", web(waiting("ContainerCreating"), uid=f"uid-{rollout}", created=scene.now))
        scene.report()
        scene.change("pods", last := web(running(scene.now), uid=f"uid-{rollout}", created=scene.now))
    assert findings(scene) == []


def test_a_slow_pull_is_no_finding_for_five_minutes():
    scene = Scene(T0 + 299, pods=[web(running(T0)), web(waiting("ContainerCreating"), "web-1")])
    assert findings(scene) == []
    scene.now += 2
    assert findings(scene) == ["start of pod web-1 on n1 has been open for 5m: ContainerCreating"]


def test_a_failed_mount_is_the_reason_until_the_pod_gets_past_it():
    starting = web(waiting("ContainerCreating"))
    summary = "Unable to attach or mount volumes: timed out waiting for the condition"
    warnings = [warned(starting, "FailedMount", MOUNT, 5), warned(starting, "FailedMount", summary, 20)]
    scene = Scene(T0 + 30, pods=[starting], warnings=warnings)
    [finding] = findings(scene)
    assert finding.startswith('FailedMount: secret "tls" not found (volume keys); start of pod web-0')
    has_sandbox = {"conditions": [condition("PodReadyToStartContainers", at=T0 + 25)]}
    scene.change("pods", web(waiting("ContainerCreating") | has_sandbox))
    assert findings(scene) == ["waiting: ContainerCreating"]
    assert scene.table("processes", "state") == [("ContainerCreating",)]


def test_a_warning_does_not_pass_to_a_later_pod_of_the_same_name():
    earlier = web(waiting("ContainerCreating"), uid="earlier")
    scene = Scene(
        T0 + 30, pods=[web(waiting("ContainerCreating"))], warnings=[warned(earlier, "FailedMount", MOUNT, 5)]
    )
    assert scene.table("processes", "state") == [("ContainerCreating",)]


def test_a_readiness_probe_is_the_reason_of_an_unready_pod_while_the_server_keeps_the_warning():
    unready = web(running(T0) | {"conditions": [condition("Ready", "False", reason="ContainersNotReady")]})
    scene = Scene(T0 + 30, pods=[unready])
    scene.change("warnings", probe := warned(unready, "Unhealthy", "Readiness probe failed: status 503", 20))
    assert scene.table("processes", "state", "reason") == [("NotReady", "Readiness probe failed: status 503")]
    scene.change("warnings", probe, is_deleted=True)
    assert scene.table("jobs", "reason") == [("ContainersNotReady",)]


@pytest.mark.parametrize(
    ("end", "probe_at_s", "cause"),
    [
        ((137, "Error"), 55, "exit 137 after a failed liveness probe"),
        ((137, "Error"), 5, "exit 137"),
        ((137, "OOMKilled"), 55, "OOMKilled"),
        ((1, "Error"), 55, "exit 1"),
    ],
)
def test_a_liveness_probe_is_named_only_if_it_may_have_ended_the_run(end, probe_at_s, cause):
    crashing = web(backing_off(4, *end, began=T0 + 30, at=T0 + 60))
    probe = warned(crashing, "Unhealthy", "Liveness probe failed: timed out", probe_at_s)
    assert findings(Scene(T0 + 70, pods=[crashing], warnings=[probe]))[0].startswith(f"crash loop: {cause}; ")


def test_a_pod_is_too_large_only_for_as_long_as_no_node_has_what_it_asks_for():
    unschedulable = {"conditions": [condition("PodScheduled", "False", reason="Unschedulable")]}
    big = stored(pod("big", **{"nvidia.com/gpu": "8"}), unschedulable)
    scene = Scene(T0 + 1, nodes=[stored(node("n1", **{"nvidia.com/gpu": "4"}))], pods=[big])
    [finding] = findings(scene)
    assert finding.startswith("a pod asks for more GPUs than any node now has: 8, against 4 at most. Ask for less")
    scene.change("nodes", large := stored(node("n2", **{"nvidia.com/gpu": "8"})))
    assert findings(scene) == ["waiting: Unschedulable"]
    scene.change("nodes", large, is_deleted=True)
    assert findings(scene) == [finding]
    scene.mirror.mark_failed("nodes", SourceError("no"))
    assert findings(scene) == ["waiting: Unschedulable"]


def test_a_quota_holds_a_job_up_until_it_makes_its_pod():
    train = stored(job("train"), {"startTime": stamp(T0)})
    refusal = warned(train, "FailedCreate", QUOTA, 10, first=T0, kind="Job", api_version="batch/v1")
    scene = Scene(T0 + 20, jobs=[train], warnings=[refusal])
    assert findings(scene) == ["exceeded quota team: needs pods 1 with 4 of 4 used; create has been open for 20s"]
    scene.change("pods", trainer("p", running(T0 + 20), created=T0 + 20))
    assert (findings(scene), scene.table("jobs", "reason")) == ([], [(None,)])
    assert scene.table("exchanges", "status", "elapsed_s", query="name:create") == [("ok", 20)]


@pytest.mark.parametrize(
    ("disruption", "failed"),
    [
        ("PreemptionByScheduler", ["failed with Preempted (PreemptionByScheduler)"]),
        ("DeletionByPodGC", ["failed with NodeLost (DeletionByPodGC)"]),
        ("EvictionByEvictionAPI", []),
        (None, []),
    ],
)
def test_a_pod_that_is_stopped_has_failed_only_if_it_lost_its_place(disruption, failed):
    scene = Scene(T0 + 10, pods=[trainer("p", running(T0))], jobs=[stored(job("train"))])
    conditions = {"conditions": [condition("DisruptionTarget", reason=disruption)] if disruption else []}
    deletion = {"deletionTimestamp": stamp(T0 + 40), "deletionGracePeriodSeconds": 30}
    scene.change("pods", trainer("p", running(T0) | conditions, **deletion))
    scene.change("pods", trainer("p", finished(143, "Error", began=T0, at=T0 + 10) | conditions, **deletion))
    assert findings(scene) == failed


def test_a_lost_nodes_victims_leave_out_a_pod_that_failed_by_itself():
    pods = [trainer("p", running(T0)), stored(pod("own", "n1"), finished(1, "Error", began=T0, at=T0 + 20))]
    scene = Scene(T0 + 25, nodes=[stored(node("n1"))], pods=pods, jobs=[stored(job("train"))])
    scene.now = T0 + 70
    scene.change("nodes", stored(node("n1"), {"conditions": [condition("Ready", "Unknown", at=T0 + 60)]}))
    collected = {"phase": "Failed", "conditions": [condition("DisruptionTarget", at=T0 + 70, reason="DeletionByPodGC")]}
    scene.change("pods", trainer("p", running(T0) | collected), is_deleted=True)
    assert scene.table("findings", "job", query="kind:node_down") == [("lab/train",)]


def test_the_log_of_the_container_that_crashed_comes_first_and_a_deleted_pod_has_none():
    statuses = [container_status({"running": {}}), *backing_off(3, 1, "Error")["containerStatuses"]]
    statuses[1]["name"] = "proxy"
    both = web({"phase": "Running", "containerStatuses": statuses})
    both["spec"]["containers"].append(container("proxy"))
    scene = Scene(pods=[both, web(running(T0), "web-1")])
    [cluster] = scene.fleet.clusters.values()
    assert cluster.jobs.processes.get("lab/web", "web-0").log_files == ("proxy (previous)", "proxy", "main")
    scene.change("pods", both, is_deleted=True)
    scene.report()
    assert cluster.jobs.processes.get("lab/web", "web-0").log_files is None


def test_events_that_cannot_be_read_are_noted_and_leave_the_jobs_live():
    scene = Scene(pods=[web(running(T0))])
    scene.mirror.mark_failed("warnings", SourceError("more events than the limit of 50,000"))
    assert scene.notes["jobs"].endswith("may be missing or old: more events than the limit of 50,000")
    scene.list("warnings")
    assert scene.notes == {}
