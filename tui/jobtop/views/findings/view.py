"""The `findings` view."""

from operator import attrgetter

from jobtop.text.sorting import natural_key
from jobtop.views.base.columns import DETAIL, METRICS, SERIAL, TEXT, Column, Unit
from jobtop.views.base.view import View
from jobtop.views.findings.finding import Finding


def _column(field: str, title: str, unit: Unit, priority: int) -> Column[Finding]:
    return Column(field, title, unit, attrgetter(field), priority)


FINDINGS: View[Finding] = View(
    "findings",
    [
        _column("source", "SOURCE", TEXT, 2),
        _column("job", "JOB", TEXT, 1),
        _column("rank", "#", SERIAL, 3),
        _column("kind", "KIND", TEXT, 2),
        Column("finding", "FINDING", TEXT, attrgetter("text"), 1),
        _column("evidence", "EVIDENCE", METRICS, DETAIL),
        _column("process", "PROCESS", TEXT, DETAIL),
        _column("node", "NODE", TEXT, DETAIL),
        _column("exchange", "EXCHANGE", TEXT, DETAIL),
    ],
    scope=None,
    key=attrgetter("source", "job", "kind", "process", "node"),
    order=lambda finding: f"{natural_key(finding.job or '')}\0{finding.job}\0{finding.source}\0{finding.rank:02}",
)
