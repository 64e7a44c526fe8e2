"""Four kinds of trouble, each made in a namespace of a real control plane that has a node of the same name."""

import time

from tests.sources.k8s.manifests import backing_off, container, deployment, finished, job, running


def _on_own_node(space, **fields):
    return {"nodeSelector": {"for": space}, **fields}


def out_of_memory(plane, kubelet, space):
    """Two of the six pods of the Job `train` are OOM-killed."""
    limited = container(cpu="1", memory="2Gi")
    limited["resources"]["limits"] = {"cpu": "2", "memory": "4Gi"}
    spec = {"completions": 6, "parallelism": 6, "completionMode": "Indexed", "backoffLimitPerIndex": 0}
    plane.add_job(space, job("train", _on_own_node(space, containers=[limited]), **spec))
    for index, name in enumerate(plane.scheduled_pods(space, "job-name=train", 6)):
        is_killed = index in (1, 4)
        kubelet.logs[name, "main", 0] = b"epoch 1 done\n" + (b"loading all shards\n" if is_killed else b"")
        plane.report(space, name, finished(137, "OOMKilled") if is_killed else running())


def crash_loop(plane, kubelet, space):
    """One of the two pods of the Deployment `api` has exited with 1 six times."""
    plane.add_deployment(space, deployment("api", 2, _on_own_node(space)))
    crashing, healthy = plane.scheduled_pods(space, "app=api", 2)
    kubelet.logs[healthy, "main", 0] = b"listening on :8080\n"
    kubelet.logs[crashing, "main", 5] = b"reading settings\nKeyError: 'DATABASE_URL'\n"
    plane.report(space, healthy, running())
    plane.report(space, crashing, backing_off(5, 1, "Error", began=time.time() - 2))


def quota(plane, kubelet, space):
    """The Job `sweep` can make no pod, since the namespace has used its CPUs. Any later pod is refused too."""
    plane.add_quota(space, "team", hard={"requests.cpu": "8"}, used={"requests.cpu": "8"})
    trial = {"metadata": {"name": "trial"}, "spec": job("")["spec"]["template"]["spec"]}
    path = f"/api/v1/namespaces/{space}/pods"
    # Until the server has seen the quota's status, it refuses pods for another reason.
    plane.wait_until(lambda: "exceeded quota" in plane.http.post(path, json=trial, params={"dryRun": "All"}).text)
    plane.add_job(space, job("sweep", _on_own_node(space)))


def unschedulable(plane, kubelet, space):
    """The pod of the Job `huge` asks for more GPUs than any node has."""
    containers = [container(**{"nvidia.com/gpu": "8"})]
    plane.add_job(space, job("huge", _on_own_node(space, containers=containers)))
