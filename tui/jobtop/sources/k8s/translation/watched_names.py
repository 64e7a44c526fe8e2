"""Matches the names that viewers watch to workloads, as kubectl would read them.

A name that matches becomes an alias of the job. To give every job all such aliases would cost memory for each pod.
"""

import re
from collections.abc import Iterable, Iterator

from jobtop.sources.k8s.parsing.pods import Owner, PodRecord

_KINDS_BY_SHORT_NAME = {
    "po": "pod",
    "job": "job",
    "cj": "cronjob",
    "deploy": "deployment",
    "ds": "daemonset",
    "rc": "replicationcontroller",
    "rs": "replicaset",
    "sts": "statefulset",
}
_NAMESPACED = re.compile(r"([a-z0-9][a-z0-9-]{0,62})/[a-z0-9][a-z0-9./:-]{0,300}")


class WatchedNames:
    """Names of the form `[NAMESPACE/][KIND/]NAME`, each of a workload, its CronJob or one of its pods."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names = tuple(names)
        self._by_last_part: dict[str, list[str]] = {}
        for name in self.names:
            self._by_last_part.setdefault(name.rpartition("/")[2], []).append(name)

    def matching(self, owner: Owner, parent: str | None, pods: Iterable[PodRecord]) -> Iterator[str]:
        """Yield the names that stand for a workload."""
        if not self.names:
            return
        objects = [(owner.kind, owner.name), *(("Pod", pod.name) for pod in pods if pod.name in self._by_last_part)]
        if parent:
            objects.append(("CronJob", parent))
        for kind, own_name in objects:
            for name in self._by_last_part.get(own_name, ()):
                if all(part == owner.namespace or _is_word_for(kind, part) for part in name.split("/")[:-1]):
                    yield name


def namespace_in(name: str) -> str | None:
    """Return the namespace that a name begins with, unless that part is a well-known kind."""
    found = _NAMESPACED.fullmatch(name)
    if found is None or any(_is_word_for(kind, found[1]) for kind in _KINDS_BY_SHORT_NAME.values()):
        return None
    return found[1]


def _is_word_for(kind: str, word: str) -> bool:
    """Return whether a word such as `deploy`, `deployments` or `deployment.apps` names a kind."""
    kind, word = kind.lower(), word.lower().partition(".")[0]
    return _KINDS_BY_SHORT_NAME.get(word, word) in (kind, f"{kind}s")
