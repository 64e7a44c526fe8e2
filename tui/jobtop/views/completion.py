"""Suggests how a half-typed filter might go on."""

import re
from collections.abc import Iterable
from itertools import chain, islice

from jobtop.model.events import JOB_STATES, NODE_STATES
from jobtop.model.fleet import Fleet
from jobtop.views.query import CONDITIONS, FIELDS, STATUSES, quote
from jobtop.views.text import visible

_MAX_CANDIDATES = 20_000
_LAST_TERM = re.compile(r"(?:^|\s)-?(?:(?P<field>\w+)[:=](?:\S*,)?)?(?P<start>[^\s,:=]*)$")


def complete(text: str, fleet: Fleet) -> str | None:
    """Return `text` with its last word finished, or None."""
    found = _LAST_TERM.search(text)
    if found is None or not (found["field"] or found["start"]):
        return None
    field, start = found["field"], found["start"]
    if field is None and not start[0].isdigit():
        candidates: Iterable[str] = (f"{name}:" for name in FIELDS)
    else:
        candidates = islice(_values((field or "job").lower(), fleet), _MAX_CANDIDATES)
    endings = [candidate for candidate in candidates if candidate and candidate.startswith(start)]
    if not endings or start in endings or visible(quote(endings[0])) != endings[0]:
        return None
    return text + endings[0][len(start) :]


def _values(field: str, fleet: Fleet) -> Iterable[str]:
    clusters = fleet.clusters.values()
    jobs = chain.from_iterable(reversed(cluster.jobs.by_id.values()) for cluster in clusters)
    match field:
        case "is":
            return CONDITIONS
        case "state":
            return (*JOB_STATES, *NODE_STATES)
        case "status":
            return STATUSES
        case "source":
            return fleet.clusters
        case "node":
            return chain.from_iterable(cluster.nodes.by_id for cluster in clusters)
        case "job":
            return (job.id for job in jobs)
        case "user" | "name" | "queue":
            return (getattr(job, field) or "" for job in jobs)
    return ()
