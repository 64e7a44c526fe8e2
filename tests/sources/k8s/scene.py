"""A mirror that feeds a model, with no server."""

import orjson

from jobtop.model.fleet import Fleet
from jobtop.sources.k8s.source import WORDS
from jobtop.sources.k8s.translation.mirror import PARSERS, Mirror
from tests.events import DATA, T0, event, feed, rows
from tests.sources.k8s.manifests import stamp


def captured(name):
    """Return the JSON lines of a file that was captured from a real API server."""
    return [orjson.loads(line) for line in (DATA / "k8s" / name).read_bytes().splitlines()]


def stored(manifest, status=None, created=T0, **metadata):
    """Return a manifest with what the server adds on storing it, and any status."""
    given = manifest["metadata"]
    metadata = {"uid": f"uid-{given['name']}", "namespace": "lab", "creationTimestamp": stamp(created), **metadata}
    return manifest | {"metadata": given | metadata} | ({"status": status} if status else {})


class Scene:
    """A mirror and a model. The keyword arguments are the first list of each kind."""

    def __init__(self, now=T0, **lists):
        self.now, self.mirror, self.fleet = now, Mirror(), Fleet()
        self._stream = self.fleet.add_stream("k8s", is_live=False)
        self.mirror.apply_usage({})
        self.mirror.awaits_reasons = False
        for kind in PARSERS:
            self.list(kind, *lists.get(kind, ()))
        self.report()

    def list(self, kind, *objects):
        self.mirror.apply_list(kind, {record.uid: record for record in map(PARSERS[kind], objects)})

    def change(self, kind, raw, is_deleted=False):
        self.mirror.apply_change(kind, PARSERS[kind](raw), is_deleted=is_deleted)

    def report(self):
        """Fold the mirror's pending events into the model, which must reject none."""
        feed(self._stream, event("source", ts=self.now, words=WORDS), *self.mirror.pop_events(self.now))
        assert not self._stream.rejections

    def table(self, view, *columns, query=""):
        self.report()
        return [tuple(row[column] for column in columns) for row in rows(self.fleet, view, query)]

    @property
    def notes(self):
        self.report()
        [cluster] = self.fleet.clusters.values()
        return cluster.notes

    def replay(self, *kinds):
        """Apply captured watches, in the order in which the server wrote them."""
        changes = [(kind, change) for kind in kinds for change in captured(f"watch-{kind}.jsonl")]
        for kind, change in sorted(changes, key=lambda each: int(each[1]["object"]["metadata"]["resourceVersion"])):
            if change["type"] != "BOOKMARK":
                self.change(kind, change["object"], is_deleted=change["type"] == "DELETED")
                yield
