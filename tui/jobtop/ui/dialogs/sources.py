"""The dialog about the sources."""

from collections.abc import Iterator

from jobtop.model.stream import Stream
from jobtop.protocol.events import SCOPES
from jobtop.text.plurals import pluralize
from jobtop.text.sanitize import sanitize
from jobtop.ui.context import UiContext
from jobtop.ui.dialogs.base import Dialog, wrap_labelled
from jobtop.ui.styled_text import Line, section_rule
from jobtop.views.health import clock_warnings, cluster_problem, ignored_field_warnings, map_advice


class SourcesDialog(Dialog):
    """Shows each source's link and clock, its rejected events and ignored fields, and the recording."""

    def __init__(self, context: UiContext) -> None:
        super().__init__(context, "Sources")

    def lines(self, width: int) -> list[Line]:
        lines: list[Line] = []
        for stream in self.context.live_fleet.streams:
            lines.append(section_rule(sanitize(stream.name), width))
            for name, text, role in _describe_stream(stream):
                lines += wrap_labelled(name, 11, sanitize(text), width, ("muted", role))
        if recorder := self.context.recorder:
            text, role = (recorder.failure, "error") if recorder.failure else (f"to {recorder.files.path}", "text")
            lines += [section_rule("recording", width), *wrap_labelled("", 0, sanitize(text), width, (role, role))]
        return lines


def _describe_stream(stream: Stream) -> Iterator[tuple[str, str, str]]:
    """Yield the label, text and role of each line about one stream."""
    yield "address", stream.address, "text"
    if stream.link is None:
        yield "link", "connecting", "muted"
    elif stream.is_connected:
        yield "link", "read to its end" if stream.has_ended else "up", "success"
    else:
        yield "link", f"{stream.link.reason}{'' if stream.has_ended else ' (still trying)'}", "error"
    yield "events", f"{stream.accepted:,} accepted, {stream.rejected:,} rejected", "text"
    if stream.skipped:
        yield "skipped", f"{pluralize(stream.skipped, 'event')} of an unknown type", "text"
    if advice := map_advice(stream):
        yield "problem", advice.problem, "warning"
        yield "first", advice.example, "text"
        yield "next", advice.next_step, "text"
    for cluster in stream.clusters.values():
        if cluster.status:
            yield "status", f"{cluster.name}: {cluster.status}", "text"
        for scope in SCOPES if stream.is_connected else ():
            if problem := cluster_problem(cluster, scope):
                yield scope, str(problem), "warning"
        for warning in clock_warnings(cluster):
            yield "clock", f"{cluster.name}: {warning}", "warning"
        for note in dict.fromkeys(cluster.notes.values()):
            yield "note", f"{cluster.name}: {note}", "text"
        for kind, count in cluster.evicted.items():
            yield "evicted", f"{cluster.name}: {count:,} {kind}, over the limit", "warning"
    for rejection in stream.rejections.values():
        yield "rejected", str(rejection), "warning"
    for text in ignored_field_warnings(stream):
        yield "ignored", text, "warning"
