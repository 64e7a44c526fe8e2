"""Every way in which a pod holds a GPU. The names are those in the device plugins' own documentation."""

import pytest

from tests.sources.k8s.manifests import condition, container, container_status, finished, node, pod, running
from tests.sources.k8s.scene import Scene, stored

PARTIAL = "a slice or share of a GPU counts as one"


def scene_of(has, *pods, labels=None):
    return Scene(nodes=[stored(node("n", labels=labels, **has))], pods=map(stored, pods))


def figures(scene):
    """Return the node's GPUs, those in use, and the job's."""
    return (*scene.table("nodes", "gpus", "gpus_used")[0], *scene.table("jobs", "gpus")[0])


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("nvidia.com/gpu", None),
        ("nvidia.com/pgpu", None),
        ("nvidia.com/TU104GL_Tesla_T4", None),
        ("amd.com/gpu", None),
        ("amd.com/spx_nps1", None),
        ("gpu.intel.com/i915", None),
        ("gpu.intel.com/xe", None),
        ("gpu.intel.com/dxg", None),
        ("birentech.com/gpu", None),
        ("volcano.sh/gpu-number", None),
        ("nvidia.com/mig-1g.10gb", PARTIAL),
        ("nvidia.com/mig-1g.10gb.shared", PARTIAL),
        ("nvidia.com/gpu.shared", PARTIAL),
        ("nvidia.com/GRID_T4-1Q", PARTIAL),
        ("amd.com/cpx_nps4", PARTIAL),
        ("volcano.sh/vgpu-number", PARTIAL),
        ("mthreads.com/vgpu", PARTIAL),
        ("metax-tech.com/sgpu", PARTIAL),
        ("iluvatar.ai/BI-V150-vgpu", PARTIAL),
        ("hygon.com/dcunum", PARTIAL),
    ],
)
def test_a_gpu_counts_under_any_name(name, note):
    scene = scene_of({name: "4"}, pod("p", "n", **{name: "2"}))
    assert (figures(scene), scene.notes.get("nodes"), scene.notes.get("jobs")) == ((4, 2, 2), note, note)


@pytest.mark.parametrize(
    ("count", "other"),
    [
        ("nvidia.com/gpu", "nvidia.com/gpumem"),
        ("nvidia.com/gpu", "nvidia.com/gpucores"),
        ("nvidia.com/gpu", "koordinator.sh/gpu"),
        ("nvidia.com/gpu", "nvidia.com/GH100_H100_NVSWITCH"),
        ("volcano.sh/vgpu-number", "volcano.sh/vgpu-memory"),
        ("mthreads.com/vgpu", "mthreads.com/sgpu-core"),
        ("gpu.intel.com/i915", "gpu.intel.com/millicores"),
        ("gpu.intel.com/i915", "gpu.intel.com/i915_monitoring"),
    ],
)
def test_a_gpus_memory_and_cores_are_not_more_gpus(count, other):
    scene = scene_of({count: "4", other: "400"}, pod("p", "n", **{count: "1", other: "30"}))
    assert figures(scene) == (4, 1, 1)


@pytest.mark.parametrize(
    ("has", "asks"),
    [
        ({"tencent.com/vcuda-core": "400"}, {"tencent.com/vcuda-core": "50", "tencent.com/vcuda-memory": "30"}),
        ({"nvidia.com/gpu": "4", "koordinator.sh/gpu": "400"}, {"koordinator.sh/gpu": "50"}),
        (
            {"koordinator.sh/gpu": "400", "koordinator.sh/gpu-core": "400", "koordinator.sh/gpu.shared": "400"},
            {"koordinator.sh/gpu-core": "50", "koordinator.sh/gpu-memory-ratio": "25"},
        ),
    ],
)
def test_a_percentage_is_a_fraction_of_a_gpu(has, asks):
    assert figures(scene_of(has, pod("p", "n", **asks))) == (4, 0.5, 0.5)


@pytest.mark.parametrize("name", ["aliyun.com/gpu-mem", "volcano.sh/gpu-memory", "nvidia.com/renamed"])
def test_what_cannot_be_counted_is_named(name):
    scene = scene_of({name: "64"}, pod("p", "n", **{name: "3"}))
    assert figures(scene) == (None, None, None)
    assert scene.notes == dict.fromkeys(("nodes", "jobs"), f"GPUs leave out {name}")


@pytest.mark.parametrize("name", ["nvidia.com/hostdev", "gpu.intel.com/monitoring", "qat.intel.com/cy"])
def test_other_devices_are_no_gpus(name):
    scene = scene_of({name: "1", "nvidia.com/mig-1g.10gb": "0"}, pod("p", "n", **{name: "1"}))
    assert (figures(scene), scene.notes) == ((None, None, None), {})


@pytest.mark.parametrize(
    "labels", [{"nvidia.com/gpu.sharing-strategy": "mps"}, {"nvidia.com/gpu.product": "A100-SXM4-40GB-MIG-1g.5gb"}]
)
def test_shares_under_the_plain_name_are_known_by_the_nodes_labels(labels):
    assert scene_of({"nvidia.com/gpu": "80"}, labels=labels).notes == {"nodes": PARTIAL}


@pytest.mark.parametrize(
    ("spec", "annotations", "left_out"),
    [
        ({"resourceClaims": [{"name": "gpu", "resourceClaimName": "one"}]}, {}, "DRA devices"),
        ({}, {"gpu-fraction": "0.5"}, "gpu-fraction"),
    ],
)
def test_a_claim_is_noted_until_its_pod_ends(spec, annotations, left_out):
    manifest = pod("p", "n", spec=spec)
    scene = Scene(pods=[stored(manifest, annotations=annotations)])
    assert scene.notes == dict.fromkeys(("nodes", "jobs"), f"GPUs leave out {left_out}")
    scene.change("pods", stored(manifest, finished(), annotations=annotations))
    assert scene.notes == {}


GPU, MIG = "nvidia.com/gpu", "nvidia.com/mig-1g.10gb"


@pytest.mark.parametrize(
    ("spec", "gpus"),
    [
        ({"initContainers": [container("init", **{GPU: "3"})]}, 3),
        ({"initContainers": [container("init", **{MIG: "1"})]}, 2),
        ({"initContainers": [container("side", **{GPU: "1"}) | {"restartPolicy": "Always"}]}, 2),
        ({"resources": {"requests": {"cpu": "2"}}}, 1),
        ({"overhead": {GPU: "1"}}, 2),
    ],
)
def test_each_name_is_set_aside_on_its_own(spec, gpus):
    assert figures(scene_of({GPU: "4", MIG: "4"}, pod("p", "n", spec=spec, **{GPU: "1"}))) == (8, gpus, gpus)


def granted(cpu):
    return {"resources": {"requests": {"cpu": cpu}}, "allocatedResources": {"cpu": cpu}}


@pytest.mark.parametrize(
    ("asked", "resize", "cpus"),
    [
        ("100", {"conditions": [condition("PodResizePending", reason="Infeasible")]}, 1),
        ("100", {"resize": "Infeasible"}, 1),
        ("4", {"conditions": [condition("PodResizePending", reason="Deferred")]}, 4),
        ("500m", {"conditions": [condition("PodResizeInProgress")]}, 1),
    ],
)
@pytest.mark.parametrize("level", ["container", "sidecar", "pod"])
def test_a_resize_holds_the_larger_size_unless_it_is_infeasible(level, asked, resize, cpus):
    statuses = [container_status({"running": {}}, "resized") | granted("1")]
    resized = container("resized", cpu=asked)
    spec, status = {
        "container": ({"containers": [resized]}, {"containerStatuses": statuses}),
        "sidecar": ({"initContainers": [resized | {"restartPolicy": "Always"}]}, {"initContainerStatuses": statuses}),
        "pod": ({"resources": {"requests": {"cpu": asked}}}, granted("1")),
    }[level]
    scene = scene_of({}, pod("p", "n", spec=spec) | {"status": running() | status | resize})
    assert scene.table("nodes", "cpus_used") == scene.table("jobs", "cpus") == [(cpus,)]
