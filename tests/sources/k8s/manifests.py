"""Kubernetes objects, as a user writes them and as a kubelet reports on them."""

import secrets
import time
from datetime import UTC, datetime


def stamp(moment=None):
    return datetime.fromtimestamp(time.time() if moment is None else moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def condition(type, status="True", at=None, **fields):
    return {"type": type, "status": status, "lastTransitionTime": stamp(at), **fields}


def node(name, ready="True", reason="KubeletReady", labels=None, spec=None, **allocatable):
    allocatable = {"cpu": "16", "memory": "64Gi", "pods": "110", **allocatable}
    conditions = [condition("Ready", ready, reason=reason)] if ready else []
    return {
        "metadata": {"name": name, "labels": labels or {}},
        "spec": spec or {},
        "status": {"capacity": allocatable, "allocatable": allocatable, "conditions": conditions},
    }


def container(name="main", **requests):
    # Kubernetes insists on a limit for a GPU.
    limits = {key: amount for key, amount in requests.items() if "/" in key}
    return {"name": name, "image": "example.invalid/work:1", "resources": {"requests": requests, "limits": limits}}


def owner_reference(kind, name, api_version=None):
    api_version = api_version or {"Job": "batch/v1", "Node": "v1"}.get(kind, "apps/v1")
    return {"apiVersion": api_version, "controller": True, "kind": kind, "name": name, "uid": f"uid-{name}"}


def pod(name, node=None, owner=None, labels=None, restart="Never", spec=None, **requests):
    """`owner` is a kind and a name, and then an API version where that is not the built-in kind's."""
    references = [owner_reference(*owner)] if owner else []
    return {
        "metadata": {
            "name": name,
            "labels": labels or {},
            "ownerReferences": references,
        },
        "spec": {"nodeName": node, "restartPolicy": restart, "containers": [container(**requests)], **(spec or {})},
    }


def job(name, pod_spec=None, **spec):
    template = {"spec": pod("", spec=pod_spec, cpu="1", memory="1Gi")["spec"]}
    return {"metadata": {"name": name}, "spec": {"template": template, **spec}}


def deployment(name, replicas, pod_spec=None):
    template = {
        "metadata": {"labels": {"app": name}},
        "spec": pod("", restart="Always", spec=pod_spec, cpu="1")["spec"],
    }
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    return {"metadata": {"name": name}, "spec": spec}


def warning(about, reason, message, at=None, first=None, kind="Pod", api_version="v1"):
    """Return an Event about a stored object, as the kubelet and the controllers write one."""
    reference = {key: about["metadata"][key] for key in ("namespace", "name", "uid")}
    return {
        "metadata": {"name": f"{reference['name']}.{secrets.token_hex(8)}"},
        "involvedObject": {"apiVersion": api_version, "kind": kind, **reference},
        "type": "Warning",
        "reason": reason,
        "message": message,
        "firstTimestamp": stamp(first or at),
        "lastTimestamp": stamp(at),
    }


def container_status(state, name="main", restarts=0, last=None):
    fixed = {"image": "example.invalid/work:1", "imageID": "", "ready": "running" in state}
    return {"name": name, "state": state, "lastState": last or {}, "restartCount": restarts, **fixed}


def waiting(reason, message=None, phase="Pending", **details):
    state = {"waiting": {"reason": reason, "message": message}}
    return {"phase": phase, "containerStatuses": [container_status(state, **details)]}


def running(at=None, **details):
    state = {"running": {"startedAt": stamp(at)}}
    conditions = [condition("Ready", at=at)]
    return {"phase": "Running", "conditions": conditions, "containerStatuses": [container_status(state, **details)]}


def terminated(code=0, reason="Completed", began=None, at=None, message=None):
    times = {"startedAt": stamp(began), "finishedAt": stamp(at)}
    return {"terminated": {"exitCode": code, "reason": reason, "message": message, **times}}


def finished(code=0, *details, **times):
    statuses = [container_status(terminated(code, *details, **times))]
    return {"phase": "Failed" if code else "Succeeded", "containerStatuses": statuses}


def backing_off(restarts, *last_run, **times):
    """Return the status of a pod whose container has crashed, and waits to be started again."""
    message = "back-off 2m40s restarting failed container=main pod=any_lab(1234)"
    status = waiting("CrashLoopBackOff", message, "Running", restarts=restarts, last=terminated(*last_run, **times))
    return status | {"conditions": [condition("Ready", "False", reason="ContainersNotReady")]}
