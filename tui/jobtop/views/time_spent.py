"""The `time` view: where each process's time goes."""

from typing import NamedTuple

from jobtop.model.cluster import Cluster
from jobtop.protocol.events import Process
from jobtop.text.sorting import natural_key
from jobtop.text.units import format_percent
from jobtop.timing.steps import Steps
from jobtop.views.base.columns import PERCENT, SERIAL, SOURCE, TEXT, Column, Unit, record_column
from jobtop.views.base.dependencies import WHOLE_SECONDS
from jobtop.views.base.fields import only_job_names, owner_fields
from jobtop.views.base.view import Selection, View
from jobtop.views.findings.evaluate import ClusterFacts, sample_exchanges
from jobtop.views.findings.time_shares import Shares, exchange_shares, phase_shares
from jobtop.views.inside_job import no_samples

_MOST_SHOWN = 4


class TimeRow(NamedTuple):
    """One process, with the shares of its time by the names of its phases and exchanges."""

    cluster: Cluster
    record: Process
    phases: Shares | None
    exchanges: Shares | None


def _format_shares(shares: Shares) -> str:
    shown = [f"{name} {format_percent(percent)}" for name, percent in list(shares.items())[:_MOST_SHOWN]]
    return ", ".join(shown) + (f", {len(shares) - _MOST_SHOWN} more" if len(shares) > _MOST_SHOWN else "")


_SHARES = Unit(_format_shares, sort_key=lambda shares: max(shares.values()), texts=list)


def _rows(selection: Selection) -> Steps[list[TimeRow]]:
    samples = yield from sample_exchanges(selection.fleet, only_job_names(selection.fleet, selection.query))
    rows: list[TimeRow] = []
    for cluster in selection.clusters:
        cluster_facts = ClusterFacts(cluster, samples, cluster.exchanges.overdue(cluster.clock.now))
        for job in [job for job in selection.jobs_of(cluster) if job.id in cluster.jobs.processes.by_job]:
            facts = cluster_facts.of_job(job, is_counted_by_parent=False)
            phases, exchanges = phase_shares(facts), exchange_shares(facts)
            own = (TimeRow(cluster, each, phases.get(key), exchanges.get(key)) for key, each in facts.processes.items())
            rows += [row for row in own if row.record.time_spent or row.phases or row.exchanges]
            yield
    return rows


def _spent_column(field: str, title: str, unit: Unit, priority: int) -> Column[TimeRow]:
    return Column(field, title, unit, lambda row: (row.record.time_spent or {}).get(field), priority)


TIME_SPENT: View[TimeRow] = View(
    "time",
    [
        SOURCE,
        record_column("job", "JOB", TEXT, 1),
        Column("process", "PROCESS", TEXT, lambda row: row.record.id, 1),
        record_column("name", "NAME", TEXT, 4),
        record_column("rank", "RANK", SERIAL),
        record_column("node", "NODE", TEXT, 5),
        _spent_column("on_cpu_percent", "ON CPU", PERCENT, 1),
        _spent_column("cpu_wait_percent", "CPU WAIT", PERCENT, 2),
        _spent_column("disk_wait_percent", "DISK WAIT", PERCENT, 2),
        _spent_column("asleep_percent", "ASLEEP", PERCENT, 2),
        _spent_column("lock_percent", "LOCK WAIT", PERCENT, 2),
        Column("lock_file", "LOCK FILE", TEXT, lambda row: (row.record.time_spent or {}).get("lock"), 4),
        Column("phases", "PHASES", _SHARES, lambda row: row.phases, 3),
        Column("exchanges", "EXCHANGES", _SHARES, lambda row: row.exchanges, 2),
    ],
    key=lambda row: (row.cluster.name, row.record.job, row.record.id),
    rows_in_steps=_rows,
    order=lambda row: f"{natural_key(row.record.job)}\0{natural_key(row.record.id)}",
    depends_on=lambda fleet: (fleet.version, WHOLE_SECONDS(fleet)),
    scope="processes",
    filter_fields=owner_fields(),
    summary="Where each process's time goes: CPU, disk, locks or sleep",
    keywords="wait profile io",
    why_empty=no_samples("No process times measured."),
    title="Time",
    row_title="Where the time goes",
    noun=("process", "processes"),
)
