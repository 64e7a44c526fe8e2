from distributed import span, wait

from tests.dask.cluster import DaskCluster
from tests.sources.k8s.control_plane import ControlPlane
from tests.sources.k8s.manifests import node, pod, running
from tests.terminal import JOBTOP, Terminal


def test_one_dashboard_shows_both_and_either_can_die_without_disturbing_the_other(tmp_path):
    with ControlPlane(has_controllers=False) as plane, DaskCluster(workers=2, processes=False) as dask:
        plane.add_namespace("work")
        plane.add_node(node("n1"))
        plane.add_pod("work", pod("first-pod", "n1"), running())
        env = {"KUBECONFIG": str(plane.kubeconfig(tmp_path / "kubeconfig", namespace="work"))}

        def compute(name):
            with span(name):
                wait(dask.client.map(abs, range(3), pure=False))

        with Terminal(JOBTOP, "a=k8s", f"b={dask.url}", env=env) as terminal:
            compute("first-span")
            terminal.wait_for("a ● live", "b ● live", "3 nodes", "first-pod", "first-span")
            terminal.type("/source:a\r")
            terminal.wait_until(lambda: "first-pod" in terminal.text and "first-span" not in terminal.text)
            terminal.type("/\x15\r")

            plane.kill("kube-apiserver")
            compute("second-span")
            terminal.wait_for("a ▲ stale", "b ● live", "first-pod", "second-span")

            plane.start_server()
            dask.stop()
            plane.add_pod("work", pod("second-pod", "n1"), running())
            terminal.wait_for("a ● live", "b ▲ stale", "second-pod", "second-span")
