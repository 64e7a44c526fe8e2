"""Suggests how a half-typed filter might go on."""

import re
from collections.abc import Iterable
from itertools import chain, islice

from jobtop.model.events import NODE_STATES
from jobtop.model.fleet import Fleet
from jobtop.views.query import CONDITIONS, EXACTLY, FIELDS, SHOWN_JOB_STATES, STATUSES, QueryError, parse_query
from jobtop.views.text import sanitize

_MAX_CANDIDATES = 20_000
_LAST_TERM = re.compile(r"(?:^|\s)-?(?:(?P<field>\w+)(?:==|[:=])(?:\S*,)?)?(?P<start>[^\s,:=]*)$")


def complete_filter(text: str, fleet: Fleet) -> str | None:
    """Return `text` with its last word finished, or None."""
    found = _LAST_TERM.search(text)
    if found is None or not (found["field"] or found["start"]):
        return None
    field, start = found["field"], found["start"]
    is_field_name = field is None and not start[0].isdigit()
    field = (field or "job").lower()
    candidates = (f"{name}:" for name in FIELDS) if is_field_name else islice(_values(field, fleet), _MAX_CANDIDATES)
    endings = [candidate for candidate in candidates if candidate and candidate.startswith(start)]
    if not endings or start in endings:
        return None
    rest = endings[0][len(start) :]
    return text + rest if is_field_name or _names_only(found[0] + rest, field, endings[0]) else None


def _names_only(token: str, field: str, name: str) -> bool:
    """Return whether a filter would read the name at the end of `token` as that name, and not as syntax."""
    try:
        term = parse_query(token).terms[-1]
    except QueryError:
        return False
    is_pattern = term.operator != EXACTLY and ("*" in name or (field == "node" and "[" in name))
    return term.field == field and term.values[-1] == name and sanitize(name) == name and not is_pattern


def _values(field: str, fleet: Fleet) -> Iterable[str]:
    clusters = fleet.clusters.values()
    jobs = chain.from_iterable(reversed(cluster.jobs.by_id.values()) for cluster in clusters)
    match field:
        case "is":
            return CONDITIONS
        case "state":
            return (*SHOWN_JOB_STATES, *NODE_STATES)
        case "status":
            return STATUSES
        case "source":
            return fleet.clusters
        case "node":
            return chain.from_iterable(cluster.nodes.by_id for cluster in clusters)
        case "job":
            return (job.id for job in jobs)
        case "partition" | "namespace":
            return (job.queue or "" for job in jobs)
        case "user" | "name" | "queue":
            return (getattr(job, field) or "" for job in jobs)
    return ()
