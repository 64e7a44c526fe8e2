"""The `findings` view."""

from operator import attrgetter

from jobtop.text.sorting import natural_key
from jobtop.views.base.columns import FLAG, METRICS, SERIAL, TEXT, TIME, Column, attribute_column
from jobtop.views.base.dependencies import WHOLE_SECONDS
from jobtop.views.base.view import EmptyReason, View
from jobtop.views.findings.evaluate import evaluate_rules
from jobtop.views.findings.finding import Finding

FINDINGS: View[Finding] = View(
    "findings",
    [
        attribute_column("source", "SOURCE", TEXT, 2),
        attribute_column("job", "JOB", TEXT, 1),
        attribute_column("rank", "#", SERIAL, 3),
        attribute_column("kind", "KIND", TEXT, 2),
        Column("finding", "FINDING", TEXT, attrgetter("text"), 1),
        attribute_column("evidence", "EVIDENCE", METRICS),
        attribute_column("process", "PROCESS"),
        attribute_column("node", "NODE"),
        attribute_column("exchange", "EXCHANGE"),
        Column("past", "PAST", FLAG, attrgetter("is_past"), 2),
        attribute_column("time", "TIME", TIME),
        attribute_column("options", "OPTIONS"),
    ],
    key=attrgetter("source", "job", "kind", "process", "node"),
    ended_at=attrgetter("time"),
    rows_in_steps=evaluate_rules,
    order=lambda finding: f"{natural_key(finding.job or '')}\0{finding.job}\0{finding.source}\0{finding.rank:02}",
    depends_on=lambda fleet: (fleet.version, WHOLE_SECONDS(fleet)),
    stale_with="jobs",
    is_complete_after_sync=False,
    summary="What has gone wrong with each job, or is holding it up",
    needs_error_lines=True,
    keywords="why problem trouble advice",
    why_empty=lambda selection: EmptyReason("No findings.", "Nothing reported shows a job failing or held up."),
    noun=("finding", "findings"),
)
