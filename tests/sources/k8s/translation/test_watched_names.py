"""Jobs that are named as kubectl would name them, or by a pod."""

import pytest

from jobtop.sources.k8s.translation.watched_names import namespace_in
from tests.sources.k8s.manifests import job, owner_reference, pod, running
from tests.sources.k8s.scene import Scene, stored

POD = stored(pod("prep-7n6fj", "n1", ("Job", "prep")), running())


def scene_watching(name):
    api = pod("api-5d-x", "n1", ("ReplicaSet", "api-5d"), {"pod-template-hash": "5d"}, "Always")
    nightly = stored(job("nightly-1"), ownerReferences=[owner_reference("CronJob", "nightly")])
    scene = Scene(pods=[POD, stored(api, running())], jobs=[stored(job("prep")), nightly])
    scene.mirror.apply_watched([name])
    return scene


@pytest.mark.parametrize(
    ("names", "found"),
    [
        ("prep-7n6fj lab/prep-7n6fj po/prep-7n6fj job/prep jobs/prep job.batch/prep lab/job/prep", [("lab/prep",)]),
        ("deploy/api Deployment/api deployment.apps/api pods/api-5d-x", [("lab/api",)]),
        ("cj/nightly", [("lab/nightly-1",)]),
        ("deploy/prep job/prep-7n6fj web/prep /prep", []),
    ],
)
def test_a_watched_name_leads_to_its_job(names, found):
    for name in names.split():
        assert scene_watching(name).table("jobs", "id", query=f"job:{name}") == found, name


def test_a_pods_name_outlasts_the_pod_but_not_the_watch():
    scene = scene_watching("prep-7n6fj")
    scene.change("pods", POD, is_deleted=True)
    assert scene.table("jobs", "id", query="job:prep-7n6fj") == [("lab/prep",)]
    scene.mirror.apply_watched([])
    assert scene.table("jobs", "id", query="job:prep-7n6fj") == []


def test_a_pod_that_comes_later_is_found():
    scene = scene_watching("prep-later")
    scene.change("pods", stored(pod("prep-later", "n1", ("Job", "prep"))))
    assert scene.table("jobs", "id", query="job:prep-later") == [("lab/prep",)]


def test_neither_a_kind_nor_any_odd_text_is_taken_for_a_namespace():
    assert list(map(namespace_in, ["web/api", "deploy/api", "api", "web/$(x)"])) == ["web", None, None, None]
