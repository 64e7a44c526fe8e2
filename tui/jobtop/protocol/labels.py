"""The rules for labels: how an event's combine with those already known, and how many are kept.

Labels add up, name by name, because a producer with no memory, such as a map, gives different ones in each message. The
bounds apply to each node, job, process or exchange alone, so that a relay and its viewers keep the same labels.
"""

from collections.abc import Mapping

from jobtop.protocol.events import Labels

MAX_LABELS = 256
MAX_RECORD_LABEL_CHARS = 16_384
"""For all the names and values of a node, job or process together."""
MAX_EXCHANGE_LABEL_CHARS = 4096
"""The same for an exchange. It is less because the log holds many more of those."""
TRUNCATED: Labels = {"jobtop.truncated": "true"}
"""Added to labels of which some were left out. It does not count towards the bounds."""
_ALL_OTHERS = "*"
"""With the value None, this name removes the labels that its event does not give."""


def replacing_labels(labels: Mapping[str, str | None]) -> Labels:
    """Return the `labels` of an event that gives all there are, so that any others are removed."""
    return {_ALL_OTHERS: None, **labels}


def merge_labels(old: Labels | None, given: Labels | None) -> Labels:
    """Return a node's, job's or process's labels after an event that has the `given` ones, or None to remove all."""
    if given is None:
        return {}
    return _add(None if given.get(_ALL_OTHERS, "") is None else old, given, MAX_RECORD_LABEL_CHARS)


def merge_exchange_labels(old: Labels | None, given: Labels | None) -> Labels | None:
    """Return an exchange's labels after an event that has the `given` ones. Like its other fields, none is cleared."""
    return (_add(old, given, MAX_EXCHANGE_LABEL_CHARS) or None) if given else old


def only_new_labels(old: Labels, given: Labels | None) -> Labels:
    """Return those of an event's labels that would change no known one."""
    return {name: value for name, value in (given or {}).items() if name not in old and value is not None}


def _add(old: Labels | None, given: Labels, max_chars: int) -> Labels:
    if None in given.values():
        given = {name: value for name, value in given.items() if value is not None}
    merged = old | given if old else given
    if len(merged) <= MAX_LABELS and len("".join(merged)) + len("".join(filter(None, merged.values()))) <= max_chars:
        return merged
    return _within_bounds(merged, old or {}, max_chars)


def _within_bounds(labels: Labels, old: Labels, max_chars: int) -> Labels:
    """Keep as many labels as fit: those whose names were known already, and then the shortest."""
    sizes = {name: len(name) + len(value or "") for name, value in labels.items() if name not in TRUNCATED}
    kept: set[str] = set()
    for name in sorted(sizes, key=lambda name: (name not in old, sizes[name], name)):
        if sizes[name] <= max_chars and len(kept) < MAX_LABELS:
            kept.add(name)
            max_chars -= sizes[name]
    return {name: value for name, value in labels.items() if name in kept} | TRUNCATED
