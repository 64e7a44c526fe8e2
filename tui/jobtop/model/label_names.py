"""The names of the labels that a cluster has reported, by the type of their event."""

from collections.abc import Iterable

from jobtop.model.snapshot import Mutable
from jobtop.protocol.events import Labels
from jobtop.text.matching import fold_case

MAX_LABEL_NAMES = 2000


class LabelNames(Mutable):
    """The label names seen so far, so that a view knows its `label.NAME` columns without reading its rows."""

    __slots__ = ("_by_tag",)
    COPY_DEPTHS = (("_by_tag", 2),)

    def __init__(self) -> None:
        self._by_tag: dict[str, dict[str, str]] = {}
        """For each type of event, each name and that name without letter case."""

    def add(self, tag: str, labels: Labels) -> None:
        """Note the names that an event of type `tag` gave, while there is room."""
        known = self._by_tag.setdefault(tag, {})
        for name, value in labels.items():
            if name not in known and value is not None and len(known) < MAX_LABEL_NAMES:
                known[name] = fold_case(name)

    def of(self, tag: str) -> Iterable[str]:
        """Return the names that events of a type have given, oldest first."""
        return self._by_tag.get(tag, ())

    def may_have(self, tag: str, name: str) -> bool:
        """Return whether events of a type have given a name, in any letter case. Past the bound, any may have come."""
        known = self._by_tag.get(tag, {})
        return name in known or len(known) == MAX_LABEL_NAMES or fold_case(name) in known.values()
