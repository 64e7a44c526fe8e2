"""The page that `jobtop why` prints: one job's state, findings, figures, failed tasks and steps.

It is made of the same views as the job's screen, so the two cannot disagree.
"""

from collections.abc import Iterator, Sequence
from time import localtime
from typing import Any, NamedTuple

import orjson

from jobtop.export.build import build_table, filled_columns
from jobtop.export.table import ExportTable, exported_columns
from jobtop.export.text_formats import escape_markdown, format_markdown, format_text, row_values, safe_json
from jobtop.model.fleet import Fleet
from jobtop.protocol.events import Job
from jobtop.query.terms import Query, exactly
from jobtop.text.sanitize import sanitize
from jobtop.text.units import format_time
from jobtop.views.base.columns import Entry
from jobtop.views.base.sorting import Sort
from jobtop.views.base.view import View
from jobtop.views.failure_groups import FAILURES
from jobtop.views.findings.finding import Finding
from jobtop.views.findings.view import FINDINGS
from jobtop.views.jobs import EFFICIENCY_COLUMNS, JOBS, describe_efficiency, shown_state
from jobtop.views.log_files import log_files_of
from jobtop.views.processes import PROCESSES
from jobtop.views.syntax import syntax_of
from jobtop.views.vocabulary import own_headings

MAX_ROWS = 20
"""The most rows of each table that a text or Markdown page shows."""
_FIELDS = (
    *("user", "account", "queue", "detail", "reason", "exit", "restarts", "progress", "nodes", "cpus", "gpus"),
    *("memory_request_bytes", "memory_limit_bytes", "time_limit_s", "submitted", "expected_start", "started", "ended"),
    *("time_s", "time_left_s", "cores", "total_rss_bytes", "cpu_time_s", "memory_peak_bytes", "work_dir", "script"),
)
_PROCESS_COLUMNS = (
    "id",
    "name",
    "node",
    "state",
    "exit",
    "run_s",
    "cpu_percent",
    "rss_bytes",
    "rss_max_bytes",
    "gpu_percent",
    "gpu_memory_bytes",
    "cause",
)


class JobPage(NamedTuple):
    """What is known of one job."""

    fleet: Fleet
    entry: Entry[Job]
    findings: Sequence[Finding]
    failures: Sequence[Any]
    processes: Sequence[Any]
    notes: Sequence[str]


def find_pages(fleet: Fleet, name: str) -> list[JobPage]:
    """Return a page for each job that a name stands for: one, or a heterogeneous job's parts, or one in each source."""
    pages = []
    for cluster in fleet.clusters.values():
        jobs = cluster.jobs
        ids = {name} if jobs.resolve_alias(name) == name and name in jobs.by_id else jobs.ids_named(name)
        for job_id in sorted(ids, key=lambda job_id: (len(job_id), job_id)):
            pages.append(_page_of(fleet, Entry(cluster, jobs.by_id[job_id])))
    return pages


def _page_of(fleet: Fleet, entry: Entry[Job]) -> JobPage:
    job_id = entry.record.id
    query = Query.of(exactly("source", entry.cluster.name), exactly("job", job_id))

    def table(view: View[Any]) -> ExportTable:
        return build_table(fleet, view, query, Sort(), "json")

    findings, failures, processes = table(FINDINGS), table(FAILURES), table(PROCESSES)
    own_processes = [row for row in processes.rows if row.record.job == job_id]
    own_processes.sort(key=lambda row: not PROCESSES.column("failed").value(row))
    notes = [*table(JOBS).notes, *failures.notes, *(processes.notes if own_processes else ())]
    own_findings = [finding for finding in findings.rows if finding.job == job_id]
    return JobPage(fleet, entry, own_findings, failures.rows, own_processes, list(dict.fromkeys(notes)))


def _title(page: JobPage) -> str:
    job, cluster = page.entry.record, page.entry.cluster
    name = f" ({job.name})" if job.name and not job.id.endswith(job.name) else ""
    return sanitize(f"Job {job.id}{name} on {cluster.name}: {shown_state(page.entry) or 'state unknown'}")


def _sentences(page: JobPage) -> list[str]:
    if page.findings:
        return [sanitize(finding.text) for finding in page.findings]
    return ["No findings: nothing that the source reports shows a fault."]


def _fields(page: JobPage) -> list[tuple[str, str]]:
    entry, job = page.entry, page.entry.record
    headings = own_headings(JOBS, page.fleet, [entry.cluster])
    columns = [column for column in map(JOBS.column, _FIELDS) if column.value(entry) is not None]
    texts = {column.id: column.text(entry) for column in columns}
    left_out = {"detail": (job.state or "").lower(), "restarts": "0"}
    fields = [
        (headings.get(column.id, column.title).lower(), texts[column.id])
        for column in columns
        if texts[column.id].lower() != left_out.get(column.id)
    ]
    if any(column.value(entry) is not None for column in EFFICIENCY_COLUMNS):
        fields.append(("efficiency", ", ".join(f"{name} {text}" for name, text in describe_efficiency(entry))))
    if job.started is not None and (logs := log_files_of(entry)):
        whose = "" if logs.job == job.id and logs.process is None else f" (of {logs.owner})"
        fields.append(("log", sanitize(", ".join(logs.paths) + whose)))
    failed_tasks = (task for group in page.failures for task in group.tasks)
    if len(page.failures) > 1 and (option := syntax_of(entry.cluster).task_option(failed_tasks)):
        fields.append(("all failed tasks", option))
    now = entry.cluster.clock.now
    return [*fields, ("as of", f"{format_time(now)} {localtime(now).tm_zone}")]


def _tables(page: JobPage) -> Iterator[tuple[str, ExportTable]]:
    # A source's word is for what it lists itself, and not for the processes inside that.
    noun = None if any(row.record.parent for row in page.processes) else page.entry.cluster.words.get("process")
    parts: list[tuple[str, View[Any], Sequence[str], Sequence[Any]]] = [
        ("Failed tasks", FAILURES, ("count", "cause", "nodes", "options", "error"), page.failures),
        (sanitize(f"{noun.capitalize()}s") if noun else "Processes", PROCESSES, _PROCESS_COLUMNS, page.processes),
    ]
    for title, view, column_ids, rows in parts:
        if shown := rows[:MAX_ROWS]:
            filled = filled_columns([view.column(column_id) for column_id in column_ids], shown)
            rest = f"and {len(rows) - len(shown):,} more: see jobtop export --view {view.name}"
            yield title, ExportTable(filled, shown, [rest] if len(rows) > len(shown) else [])


def page_as_text(pages: Sequence[JobPage]) -> Iterator[str]:
    """Yield the pages as plain text."""
    for index, page in enumerate(pages):
        if index:
            yield "\n"
        yield f"{_title(page)}\n\n"
        # Not wrapped, so that a command in one can be copied whole.
        yield from (f"* {sentence}\n" for sentence in _sentences(page))
        fields = _fields(page)
        width = max(len(name) for name, _ in fields)
        yield "\n" + "".join(f"{name:{width}}  {text}\n" for name, text in fields)
        for title, table in _tables(page):
            yield f"\n{title}\n"
            yield from format_text(table)
        yield "".join(f"\nNote: {note}\n" for note in page.notes)


def page_as_markdown(pages: Sequence[JobPage]) -> Iterator[str]:
    """Yield the pages as Markdown."""
    for index, page in enumerate(pages):
        if index:
            yield "\n"
        yield f"## {escape_markdown(_title(page))}\n\n"
        yield from (f"- {escape_markdown(sentence)}\n" for sentence in _sentences(page))
        yield "\n| Field | Value |\n|---|---|\n"
        yield from (f"| {escape_markdown(name)} | {escape_markdown(text)} |\n" for name, text in _fields(page))
        for title, table in _tables(page):
            yield f"\n### {escape_markdown(title)}\n\n"
            yield from format_markdown(table)
        yield "".join(f"\nNote: {escape_markdown(note)}\n" for note in page.notes)


def page_as_json(pages: Sequence[JobPage]) -> Iterator[str]:
    """Yield one object, with rows as `export` writes them. Any pages after the first are in its `others`."""
    first, *others = map(_as_object, pages)
    yield safe_json(first | {"others": others}, orjson.OPT_INDENT_2) + "\n"


def _as_object(page: JobPage) -> dict[str, object]:
    def rows(view: View[Any], some: Sequence[Any]) -> list[dict[str, object]]:
        columns = exported_columns(view)
        return [row_values(columns, row) for row in some]

    return {
        "job": rows(JOBS, [page.entry])[0],
        "findings": rows(FINDINGS, page.findings),
        "failures": rows(FAILURES, page.failures),
        "processes": rows(PROCESSES, page.processes),
        "notes": page.notes,
    }


PAGE_FORMATS = {"text": page_as_text, "markdown": page_as_markdown, "json": page_as_json}
