"""A finding's mark and sentence, as the headlines and the Findings pane show them."""

from jobtop.model.fleet import Fleet
from jobtop.text.sanitize import sanitize
from jobtop.text.units import format_age
from jobtop.ui.styled_text import Span
from jobtop.views.findings.finding import Finding

_FAILURE_KINDS = ("node_down", "restarting", "failed", "never_starts")
_NO_TROUBLE_MARKS = {"waiting": ("○", "text"), "over_requested": ("→", "accent")}


def finding_mark(finding: Finding) -> Span:
    """Return the glyph and role of a failure, of something that holds a job up, of advice, or of what is past."""
    if finding.is_past:
        return ("·", "muted")
    return ("✕", "error") if finding.kind in _FAILURE_KINDS else _NO_TROUBLE_MARKS.get(finding.kind, ("▲", "warning"))


def finding_text(finding: Finding, fleet: Fleet) -> str:
    """Return a finding's sentence, safe to show. One that is past says so, and how long ago it was."""
    if not finding.is_past:
        return sanitize(finding.text)
    now = fleet.clusters[finding.source].clock.now
    ago = "" if finding.time is None else f", {format_age(max(0, now - finding.time))} ago"
    return sanitize(f"past{ago}: {finding.text}")
