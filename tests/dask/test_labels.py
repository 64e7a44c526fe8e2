"""The labels of workers and tasks, on a real cluster."""

import dask
from distributed import get_worker, span

from tests.dask.cluster import DaskCluster
from tests.servers import exported


def test_workers_have_their_resources_and_tasks_their_annotations_without_secrets():
    with DaskCluster(workers=1, processes=False) as cluster:
        client = cluster.client

        async def add_gpus():
            await get_worker().set_resources(GPU=2)

        client.submit(add_gpus).result()
        client.submit(abs, -1).result()
        hidden = {"api_key": "s3cret", "db": "postgres://ann:s3cret@db/x", "options": {"a": "s3cret"}, "big": "x" * 999}
        hidden |= {
            "db_pass": "s3cret",
            "passphrase": "s3cret",
            "dsn": "host=db user=ann password=s3cret",
            "mysql": "ann:s3/cret@tcp(db)/x",
            "json": '{"apiKey": "s3cret"}',
            "command": "fetch --api-token s3cret",
            "header": "Bearer s3cret",
        }
        shown = {"tenant": "acme", "stage": "tokenize", "author": "ann@example.org", "input": "s3://bucket/day=1"}
        with span("etl", "load"), dask.annotate(dry=True, shard=3, **shown, **hidden):
            client.submit(round, 1.5, resources={"GPU": 1}).result()
        [node] = exported(cluster.url, "--view", "nodes")
        by_name = {row["name"]: row["labels"] for row in exported(cluster.url, "--view", "exchanges")}
    assert node["labels"] == {"resources.GPU": "2", "worker": "worker-0"}
    assert by_name["abs"] is None
    assert by_name["round"] == {
        **shown,
        "dry": "true",
        "shard": "3",
        "resources.GPU": "1",
        "span": "etl/load",
        **dict.fromkeys(hidden, "(not shown)"),
    }
