"""The header's badge for each source: live, stale, unreachable, a file, and so on."""

from collections.abc import Iterator

from jobtop.model.cluster import Cluster
from jobtop.protocol.events import SCOPES
from jobtop.session import SourceReader
from jobtop.text.sanitize import sanitize
from jobtop.text.units import format_age
from jobtop.ui.context import UiContext
from jobtop.ui.glyphs import PROBLEM_GLYPHS
from jobtop.ui.styled_text import Line, shorten
from jobtop.views.health import clock_skew, cluster_problem, poll_age_s, source_problems

_CLOCK_WARNING_S = 300
"""How long the badge mentions that clocks disagreed."""


def draw_source_badges(context: UiContext, name_width: int) -> Iterator[Line]:
    """Draw the name and state of each cluster, and of each source that has none yet."""
    fleet, is_present = context.fleet, context.playback.moment is None

    def badge(name: str, glyph: str, word: str, role: str) -> Line:
        return [(shorten(sanitize(name), name_width), "bold text"), (f" {glyph} {word}", role)]

    for pending in source_problems(fleet, (), None):
        glyph, role = PROBLEM_GLYPHS[pending.kind]
        yield badge(pending.source, glyph, pending.label, role)
    for stream, reader in zip(fleet.streams, context.session.readers, strict=True):
        if not stream.clusters and stream.is_connected:
            if stream.has_ended:
                yield badge(stream.name, "○", "no events", "muted")
            elif stream.is_live:
                yield badge(stream.name, "○", "no events yet", "muted")
            else:
                yield badge(stream.name, "■", *_file_state(reader))
        for cluster in stream.clusters.values():
            age = _poll_age(cluster, is_present=is_present)
            if problem := cluster_problem(cluster, None):
                glyph, role = PROBLEM_GLYPHS[problem.kind]
                line = badge(cluster.name, glyph, problem.label, role)
            elif not stream.is_live:
                word, role = _file_state(reader)
                line = badge(cluster.name, "■", word if is_present else _join(word, age), role)
            elif cluster.is_from_file:
                line = badge(cluster.name, "■", "file" if is_present else _join("file", age), "muted")
            elif stream.has_ended and is_present:
                line = badge(cluster.name, "■", "ended", "muted")
            elif any(cluster.links[scope].state != "up" for scope in SCOPES):
                line = badge(cluster.name, "▲", _join("partly live", age), "warning")
            else:
                line = badge(cluster.name, "●", age or ("live" if is_present else "was live"), "success")
            if cluster.status and not cluster.is_status_ok:
                line.append((f" {shorten(sanitize(cluster.status), 2 * name_width)}", "warning"))
            line += _clock_note(context, cluster)
            yield [*line, (" simulated", "accent")] if cluster.is_simulated else line


def _poll_age(cluster: Cluster, *, is_present: bool) -> str:
    """Say how old a polled cluster's data is at the moment shown. It is padded, so that what follows holds still."""
    if (age_s := poll_age_s(cluster)) is None:
        return ""
    template = "{} ago" if is_present else "polled {} earlier"
    return template.format(format_age(age_s)).ljust(len(template.format("10s")))


def _join(state: str, age: str) -> str:
    return f"{state}, {age}" if age else state


def _file_state(reader: SourceReader) -> tuple[str, str]:
    """Return a word for how far a file has been read and what it is, and the word's role."""
    if not reader.stream.has_ended:
        return "reading" + ("" if reader.source.progress is None else f" {reader.source.progress:.0%}"), "accent"
    first_cluster = reader.stream.first_cluster
    recording = first_cluster.recording if first_cluster else None
    if not recording:
        return "file", "muted"
    return ("replay", "muted") if recording.stage == "end" else ("replay, cut short", "warning")


def _clock_note(context: UiContext, cluster: Cluster) -> Line:
    """Draw a warning if the cluster's clock is off, or was a short while ago."""
    warning = cluster.clock_warning
    if context.playback.moment is None and (skew := clock_skew(cluster)):
        return [(f" {skew}", "warning")]
    if warning is not None and cluster.clock.now - warning.moment < _CLOCK_WARNING_S:
        return [(f" clocks disagree ({context.key_label('sources')})", "warning")]
    return []
