"""A mirror that feeds a model, with no server."""

import orjson

from jobtop.model.fleet import Fleet
from jobtop.sources.k8s.translation.mirror import PARSERS, Mirror
from tests.events import DATA, T0, event, feed, rows
from tests.sources.k8s.manifests import stamp


def captured(name):
    return [orjson.loads(line) for line in (DATA / "k8s" / name).read_bytes().splitlines()]


def stored(manifest, status=None, created=T0, **metadata):
    """Add what the server does."""
    given = manifest["metadata"]
    metadata = {"uid": f"uid-{given['name']}", "namespace": "lab", "creationTimestamp": stamp(created), **metadata}
    return manifest | {"metadata": given | metadata} | ({"status": status} if status else {})


class Scene:
    def __init__(self, now=T0, **lists):
        self.now, self.mirror, self.fleet = now, Mirror(), Fleet()
        self._stream = self.fleet.add_stream("k8s", is_live=False)
        self.mirror.apply_usage({})
        for part in PARSERS:
            self.list(part, *lists.get(part, ()))
        self.tell()

    def list(self, part, *objects):
        self.mirror.apply_list(part, {record.uid: record for record in map(PARSERS[part], objects)})

    def change(self, part, raw, is_deleted=False):
        self.mirror.apply_change(part, PARSERS[part](raw), is_deleted=is_deleted)

    def tell(self):
        events = orjson.loads(orjson.dumps(list(self.mirror.pop_events(self.now))))
        feed(self._stream, event("source", ts=self.now), *events)
        assert not self._stream.rejections

    def table(self, view, *columns, query=""):
        self.tell()
        return [tuple(row[column] for column in columns) for row in rows(self.fleet, view, query)]

    @property
    def notes(self):
        self.tell()
        [cluster] = self.fleet.clusters.values()
        return cluster.notes

    def replay(self, *parts):
        """Take in captured watches, in the order in which the server wrote them."""
        changes = [(part, change) for part in parts for change in captured(f"watch-{part}.jsonl")]
        for part, change in sorted(changes, key=lambda each: int(each[1]["object"]["metadata"]["resourceVersion"])):
            if change["type"] != "BOOKMARK":
                self.change(part, change["object"], change["type"] == "DELETED")
                yield
