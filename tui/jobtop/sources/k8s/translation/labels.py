"""Gives an object's labels to its event only when they have changed, since most events are about something else."""

from jobtop.protocol.events import ABSENT, Labels
from jobtop.protocol.labels import replacing_labels
from jobtop.sources.k8s.parsing.common import LabelPairs


class ReportedLabels(dict[str, LabelPairs]):
    """The labels that were last reported of each object. Remove one's key for its labels to be reported again."""

    def for_event(self, key: str, labels: LabelPairs) -> Labels:
        """Return the `labels` field of an object's next event: all of its labels, or ABSENT if none has changed."""
        field: Labels = ABSENT
        if self.get(key) != labels:
            self[key], field = labels, replacing_labels(dict(labels))
        return field
