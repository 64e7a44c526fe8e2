"""The `processes` view."""

from collections.abc import Iterator
from functools import cache
from itertools import islice

from jobtop.model.boundedlog.masks import Match
from jobtop.model.exchanges.tracker import seconds_between
from jobtop.model.failures import has_failed
from jobtop.model.fleet import Fleet
from jobtop.model.jobs.table import end_of
from jobtop.protocol.events import Process, replace
from jobtop.query.matchers import match_any, match_field, match_known, state_test
from jobtop.query.terms import Term
from jobtop.text.sorting import natural_key
from jobtop.text.units import format_age, format_duration
from jobtop.views.base.columns import (
    AGE,
    DURATION,
    FLAG,
    NAMES,
    NUMBER,
    PERCENT,
    SERIAL,
    SIZE,
    SOURCE,
    TEXT,
    TIME,
    Column,
    Entry,
    Unit,
    record_column,
)
from jobtop.views.base.dependencies import JOB_TABLES, PROCESS_TABLES
from jobtop.views.base.fields import (
    SHOWN_JOB_STATES,
    WHOLE_ROW,
    FilterField,
    condition_field,
    job_field,
    job_ids,
    node_state_words,
    owner_fields,
    spelled_out,
    state_field,
    without_words_for,
)
from jobtop.views.base.labels import labels_column
from jobtop.views.base.notes import eviction_notes
from jobtop.views.base.view import Selection, View
from jobtop.views.inside_job import no_processes
from jobtop.views.job_notes import known_cause

_PIDS = Unit(lambda pids: ",".join(map(str, pids)), texts=lambda pids: map(str, pids))
_SAMPLED_PROCESSES = 2000
"""How many of the newest processes are read for the states that they have."""


def stopped_at(entry: Entry[Process]) -> float | None:
    """Return when the process or its job ended, or None while it runs."""
    if entry.record.run_ended is not None:
        return entry.record.run_ended
    job = entry.cluster.jobs.by_id.get(entry.record.job)
    return end_of(job) if job else None


def _span_s(entry: Entry[Process], start: float | None, *ends: float | None) -> float | None:
    """Return the time from `start` to the first known end, or else to now."""
    if start is None:
        return None
    return seconds_between(start, next((end for end in ends if end is not None), entry.cluster.clock.now))


def _init_s(entry: Entry[Process]) -> float | None:
    process = entry.record
    return _span_s(entry, process.init_started, process.init_ended, process.run_started, stopped_at(entry))


def _run_s(entry: Entry[Process]) -> float | None:
    return _span_s(entry, entry.record.run_started, stopped_at(entry))


def _describe_run(entry: Entry[Process]) -> str:
    return (format_age if stopped_at(entry) is None else format_duration)(_run_s(entry) or 0)


def gc_percent(entry: Entry[Process]) -> float | None:
    """Return the share of its time that a process has spent collecting garbage."""
    total_s = (_init_s(entry) or 0) + (_run_s(entry) or 0)
    return None if entry.record.gc_s is None or not total_s else 100 * entry.record.gc_s / total_s


def _rows(selection: Selection) -> Iterator[Entry[Process]]:
    for cluster in selection.clusters:
        for job in selection.jobs_of(cluster):
            yield from [Entry(cluster, process) for process in cluster.jobs.processes.of(job.id)]


def _order(entry: Entry[Process]) -> str:
    process = entry.record
    return f"{natural_key(process.job)}\0{process.role != 'driver'}{natural_key(process.id)}"


def _compile_state(term: Term, fleet: Fleet) -> Match | None:
    """Match any word, since a process's state is free text, except one that names only a node's state."""
    from jobtop.views.syntax import JOB_STATE_CODES

    term = without_words_for(term, node_state_words(term, fleet), SHOWN_JOB_STATES)
    # A source may have the code itself as a state, as `ps` has R and S.
    words = (*term.values, *spelled_out(term, JOB_STATE_CODES).values)
    if not words:
        return None
    is_named = cache(state_test(replace(term, values=words)))

    def is_failure_named(entry: Entry[Process]) -> bool:
        return entry.record.cause is not None and entry.record.state == "failed" and is_named(entry.record.cause)

    return match_any([match_field("state", is_named), match_field(WHOLE_ROW, is_failure_named)])


def _present_states(fleet: Fleet) -> list[str]:
    return sorted({process.state for process in islice(_newest_processes(fleet), _SAMPLED_PROCESSES) if process.state})


def _newest_processes(fleet: Fleet) -> Iterator[Process]:
    for cluster in fleet.clusters.values():
        for processes in reversed(cluster.jobs.processes.by_job.values()):
            yield from processes.values()


def _process_ids(fleet: Fleet) -> Iterator[str]:
    return (process.id for process in _newest_processes(fleet))


def _causes(fleet: Fleet) -> Iterator[str]:
    return (known_cause(process) or "" for process in _newest_processes(fleet))


PROCESSES: View[Entry[Process]] = View(
    "processes",
    [
        SOURCE,
        record_column("job", "JOB", TEXT, 1),
        record_column("id", "ID", TEXT, 1),
        record_column("name", "NAME", TEXT, 3),
        record_column("role", "ROLE", TEXT, 4),
        record_column("rank", "RANK", SERIAL, 6),
        record_column("node", "NODE", TEXT, 2),
        record_column("pid", "PID", SERIAL, 2),
        record_column("state", "STATE", TEXT, 1),
        record_column("stale", "STALE", FLAG, 2),
        record_column("exit", "EXIT", TEXT, 5),
        record_column("scheduler_state", "SCHED STATE"),
        record_column("scheduler_reason", "SCHED REASON"),
        record_column("init_started", "INIT STARTED", TIME),
        record_column("init_ended", "INIT ENDED", TIME),
        record_column("run_started", "RUN STARTED", TIME),
        record_column("run_ended", "RUN ENDED", TIME),
        Column("init_s", "INIT", DURATION, _init_s, 6, grows_with_time=True),
        Column("run_s", "RUN", DURATION, _run_s, 3, describe=_describe_run, grows_with_time=True),
        record_column("gc_s", "GC TIME", DURATION),
        Column("gc_percent", "GC", PERCENT, gc_percent, 5, grows_with_time=True),
        record_column("cpu_percent", "CPU", PERCENT, 2),
        record_column("threads", "THREADS", NUMBER, 7),
        record_column("page_ins", "PGIN", NUMBER, 7),
        record_column("rss_bytes", "RSS", SIZE, 1),
        record_column("rss_max_bytes", "RSS MAX", SIZE, 6),
        record_column("swap_bytes", "SWAP", SIZE, 5),
        record_column("swap_max_bytes", "SWAP MAX", SIZE, 8),
        record_column("read_bytes", "READ", SIZE, 8),
        record_column("written_bytes", "WRITTEN", SIZE, 8),
        record_column("work_done", "DONE", NUMBER, 2),
        record_column("work_error", "ERR", NUMBER, 3),
        record_column("work_retry", "RETRY", NUMBER, 7),
        record_column("work_preempt", "PREEMPT", NUMBER, 8),
        record_column("work_avg_s", "AVG", DURATION, 2),
        record_column("work_min_s", "MIN", DURATION, 8),
        record_column("work_max_s", "MAX", DURATION, 6),
        record_column("log_dir", "LOG DIR"),
        record_column("log_files", "LOG FILES", NAMES),
        record_column("debug_url", "DEBUG URL"),
        record_column("pids", "PIDS", _PIDS),
        record_column("reason", "REASON", TEXT, 3, is_reason=True),
        labels_column(lambda entry: entry.record.labels),
        record_column("memory_limit_bytes", "MEM LIMIT", SIZE, 4),
        record_column("memory_request_bytes", "MEM REQUEST", SIZE, 8),
        record_column("cpus", "CPUS", NUMBER, 7),
        record_column("cpus_limit", "CPU LIMIT", NUMBER, 8),
        record_column("spilled_bytes", "SPILLED", SIZE, 3),
        record_column("restarts", "RESTARTS", NUMBER, 2),
        Column("failed", "FAILED", FLAG, lambda entry: has_failed(entry.record), is_recorded=True),
        Column("cause", "CAUSE", TEXT, lambda entry: known_cause(entry.record), 2, is_recorded=True, is_reason=True),
        record_column("restarted", "RESTARTED", TIME),
        record_column("restarting", "RESTARTING", FLAG),
        record_column("node_failed", "NODE FAILED", FLAG),
        Column("gpu_percent", "GPU", PERCENT, lambda entry: entry.record.gpu_percent, 2),
        record_column("gpu_memory_bytes", "GPU MEM", SIZE, 3),
        record_column("idle_s", "IDLE FOR", AGE, 3),
        record_column("parent", "PARENT"),
    ],
    aliases=("pods", "steps"),
    key=lambda entry: (entry.cluster.name, entry.record.job, entry.record.id),
    ended_at=lambda entry: entry.record.run_ended,
    rows=_rows,
    has_lazy_rows=True,
    order=_order,
    depends_on=PROCESS_TABLES,
    scope="processes",
    filter_fields=[
        job_field("job", job_ids),
        *owner_fields(),
        state_field(_compile_state, _present_states),
        condition_field(
            {
                "finished": match_known("stopped_at"),
                "stale": match_field("stale", bool),
                "failed": match_field("failed", bool),
            },
            depends_on=JOB_TABLES,
        ),
        FilterField("cause", completions=_causes),
        FilterField("process", completions=_process_ids),
    ],
    field_aliases={"process": "id"},
    hidden_fields={"stopped_at": stopped_at},
    labels_from="process",
    summary="The processes of every job, with their CPU and memory",
    keywords="top ps pod step rank sstat",
    why_empty=no_processes,
    row_title="Process",
    noun=("process", "processes"),
    limit_notes=eviction_notes("processes"),
)
