"""The `jobs` view."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial

from jobtop.model.boundedlog.masks import Match
from jobtop.model.exchanges.tracker import seconds_between
from jobtop.model.fleet import Fleet
from jobtop.model.jobs.table import end_of
from jobtop.protocol.events import FINISHED_JOB_STATES, Job, Process, replace
from jobtop.protocol.requests import LoadJobs, name_of
from jobtop.query.matchers import match_among, match_any, match_field, match_known, state_test, text_test
from jobtop.query.terms import Term
from jobtop.text.sorting import natural_key
from jobtop.text.units import format_number
from jobtop.views.base.columns import (
    AGE,
    DURATION,
    FLAG,
    NAMES,
    NODE_NAMES,
    NUMBER,
    PERCENT,
    SIZE,
    SOURCE,
    TEXT,
    TIME,
    Column,
    Entry,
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
    newest_jobs,
    node_field,
    node_state_words,
    owner_test,
    spelled_out,
    state_field,
    without_words_for,
    words_beyond,
)
from jobtop.views.base.labels import labels_column
from jobtop.views.base.notes import describe_listed_jobs, eviction_notes, not_reported
from jobtop.views.base.view import EmptyReason, Selection, View
from jobtop.views.efficiency import efficiency_of
from jobtop.views.gpu_types import GPU_TYPE_FIELD, NODE_GPU_TYPES, job_gpu_type
from jobtop.views.job_gpus import measured_gpu_use
from jobtop.views.job_notes import due_of, known_cause, note_of

_STATE_RANK = {"running": "a", None: "a", "paused": "b", "pending": "c", "failed": "d"}
"""Starts a job's default sort key. Every other state comes after these."""
_KINDS = ("job", "service", "reservation")


def run_time_s(entry: Entry[Job]) -> float | None:
    """Return for how long a job has run, or did."""
    job = entry.record
    if job.started is None or job.state == "pending":
        return None
    if job.used and "elapsed_s" in job.used and job.state in FINISHED_JOB_STATES:
        return job.used["elapsed_s"]
    return seconds_between(job.started, end_of(job) or entry.cluster.clock.now)


def time_left_s(entry: Entry[Job]) -> float | None:
    """Return how long a running job has until its time limit."""
    job, used_s = entry.record, run_time_s(entry)
    if job.state != "running" or job.completing_since or job.time_limit_s is None or used_s is None:
        return None
    return max(0, job.time_limit_s - used_s)


def work_count(field: str, entry: Entry[Job]) -> float | None:
    """Return the job's own count, else its driver's, else its workers' sum. A driver already counts its workers."""
    own: float | None = getattr(entry.record, field, None)
    if own is not None:
        return own
    processes = entry.cluster.jobs.processes.of(entry.record.id)
    of_drivers = _total(field, (process for process in processes if process.role == "driver"))
    return _total(field, processes) if of_drivers is None else of_drivers


def done_percent(entry: Entry[Job]) -> float | None:
    """Return how much of its work a job has done, if it has a total."""
    done, total = work_count("work_done", entry), entry.record.work_total
    return None if done is None or not total else 100 * done / total


def slow_count(entry: Entry[Job]) -> int | None:
    """Return how many of a job's exchanges are slow, under any of its names, or None for none."""
    cluster, job = entry.cluster, entry.record
    return sum(cluster.exchanges.slow_count(name, cluster.clock.now) for name in {job.id, *(job.aliases or ())}) or None


def _live_total(field: str, entry: Entry[Job]) -> float | None:
    """Return the sum of a figure over a running job's processes."""
    if end_of(entry.record) is not None:
        return None
    live = [process for process in entry.cluster.jobs.processes.of(entry.record.id) if process.run_ended is None]
    steps = [process for process in live if process.role == "step"]
    # A step's figures already hold those of its processes. A sum of only some steps would understate the job.
    if steps and all(getattr(step, field) is not None and not step.stale for step in steps):
        return _total(field, steps)
    return _total(field, (process for process in live if process.role != "step" and not process.stale))


def _cores_in_use(entry: Entry[Job]) -> float | None:
    percent = _live_total("cpu_percent", entry)
    return None if percent is None else percent / 100


def _total(field: str, processes: Iterable[Process]) -> float | None:
    values = [value for process in processes if (value := getattr(process, field)) is not None]
    return sum(values) if values else None


def shown_state(entry: Entry[Job]) -> str:
    """Return a job's state as tables show it, where a running job that is cleaning up is `completing`."""
    job = entry.record
    return "completing" if job.state == "running" and job.completing_since else job.state or ""


def usual_order(entry: Entry[Job]) -> str:
    """Return a job's default sort key, which puts the running ones first."""
    return _STATE_RANK.get(entry.record.state, "e") + natural_key(entry.record.id)


def _describe_progress(entry: Entry[Job]) -> str:
    total = entry.record.work_total
    return format_number(work_count("work_done", entry) or 0) + (f"/{format_number(total)}" if total else "")


def _describe_cores(entry: Entry[Job]) -> str:
    return f"{_cores_in_use(entry):,.1f}"


def _compile_state(term: Term, fleet: Fleet) -> Match | None:
    """Match the states that a term names, in jobtop's words or a source's. A completing job is also running."""
    if words_beyond(term, SHOWN_JOB_STATES).values:
        from jobtop.views.syntax import JOB_STATE_CODES, NODE_STATE_CODES, OWN_NODE_STATES

        of_nodes = (*node_state_words(term, fleet), *NODE_STATE_CODES, *OWN_NODE_STATES)
        term = spelled_out(without_words_for(term, of_nodes, SHOWN_JOB_STATES), JOB_STATE_CODES)
        if not term.values:
            return None
    states = list(filter(state_test(term), SHOWN_JOB_STATES))
    matches = [match_among("state", states)]
    if "completing" in states:
        matches.append(match_among("shown_state", ("completing",)))
    if (own := words_beyond(term, SHOWN_JOB_STATES)).values:
        is_named = cache(state_test(own))
        matches.append(match_field(WHOLE_ROW, lambda entry: any(map(is_named, _own_states(entry)))))
    return match_any(matches)


def _own_states(entry: Entry[Job]) -> Iterator[str]:
    """Yield a source's words for a job's state: its detail, why it failed, and the states of its live processes."""
    job = entry.record
    yield job.detail or ""
    if job.state == "failed":
        yield known_cause(job) or ""
    elif end_of(job) is None:
        yield from (each.state or "" for each in entry.cluster.jobs.processes.of(job.id) if each.run_ended is None)


def _compile_kind(term: Term, fleet: Fleet) -> Match | None:
    """Match jobtop's kinds, and any other word with `detail`, where a source may give its own, such as Deployment."""
    matches = [match_field("kind", text_test(term))]
    if (own := words_beyond(term, _KINDS)).values:
        matches.append(match_field("detail", text_test(own)))
    return match_any(matches)


def _values_of(field: str) -> Callable[[Fleet], Iterable[str]]:
    return lambda fleet: (getattr(job, field) or "" for job in newest_jobs(fleet))


def _gpu_percent(entry: Entry[Job]) -> float | None:
    """Return a job's use of its GPUs, as its source recorded it or else as its processes report it."""
    if (recorded := efficiency_of(entry).gpu) is not None:
        return recorded
    return use.percent if (use := measured_gpu_use(entry.cluster, entry.record)) else None


def _describe_gpu_use(entry: Entry[Job]) -> str:
    efficiency = efficiency_of(entry)
    if efficiency.gpu is None and (use := measured_gpu_use(entry.cluster, entry.record)):
        return PERCENT.format(use.percent) + (" of some" if use.is_partial else "")
    return PERCENT.format(efficiency.gpu) + (" at peak" if efficiency.is_gpu_peak else "")


def describe_efficiency(entry: Entry[Job]) -> list[tuple[str, str]]:
    """Return each resource's name and efficiency, which is a dash if unknown. GPUs are left out of a job with none."""
    names = ("CPU", "memory", "time", *(["GPU"] if entry.record.gpus or _gpu_percent(entry) is not None else []))
    return [(name, column.text(entry)) for name, column in zip(names, EFFICIENCY_COLUMNS, strict=False)]


def _why_empty(selection: Selection) -> EmptyReason:
    reason = not_reported("jobs", describe_listed_jobs(selection.fleet))
    if any(name_of(LoadJobs) in cluster.accepts and not cluster.is_from_file for cluster in selection.clusters):
        return reason._replace(advice="Start jobtop with `--since 7d` to list a week's finished jobs.")
    return reason


EFFICIENCY_COLUMNS: list[Column[Entry[Job]]] = [
    Column("cpu_efficiency_percent", "CPU EFF", PERCENT, lambda entry: efficiency_of(entry).cpu, 5),
    Column("memory_efficiency_percent", "MEM EFF", PERCENT, lambda entry: efficiency_of(entry).memory, 5),
    Column("time_efficiency_percent", "TIME EFF", PERCENT, lambda entry: efficiency_of(entry).time, 8),
    Column("gpu_percent", "GPU USE", PERCENT, _gpu_percent, 4, describe=_describe_gpu_use),
]

JOBS: View[Entry[Job]] = View(
    "jobs",
    [
        SOURCE,
        record_column("id", "ID", TEXT, 1),
        record_column("name", "NAME", TEXT, 1),
        record_column("user", "USER", TEXT, 3),
        record_column("queue", "QUEUE", TEXT, 4),
        record_column("kind", "KIND"),
        Column("state", "STATE", TEXT, lambda entry: entry.record.state, 1, describe=shown_state),
        record_column("detail", "DETAIL"),
        record_column("nodes", "NODES", NODE_NAMES, 4),
        Column("time_s", "TIME", AGE, run_time_s, 2, is_derived=True),
        Column("time_left_s", "LEFT", AGE, time_left_s, 2, is_derived=True),
        Column(
            "progress",
            "PROGRESS",
            NUMBER,
            partial(work_count, "work_done"),
            3,
            describe=_describe_progress,
            is_derived=True,
        ),
        Column("errors", "ERR", NUMBER, partial(work_count, "work_error"), 4, is_derived=True),
        Column("slow_exchanges", "SLOW", NUMBER, slow_count, 3, is_derived=True),
        Column("cores", "CPUS USED", NUMBER, _cores_in_use, 5, describe=_describe_cores, is_derived=True),
        Column("total_rss_bytes", "RSS", SIZE, partial(_live_total, "rss_bytes"), 5, is_derived=True),
        record_column("parent", "PARENT"),
        record_column("aliases", "ALIASES", NAMES),
        record_column("cpus", "CPUS", NUMBER, 7),
        record_column("gpus", "GPUS", NUMBER, 4),
        record_column("memory_limit_bytes", "MEM LIMIT", SIZE),
        record_column("time_limit_s", "TIME LIMIT", DURATION),
        record_column("submitted", "SUBMITTED", TIME),
        Column("expected_start", "EXPECTED", TIME, lambda entry: due_of(entry.record), 5, is_recorded=True),
        record_column("started", "STARTED", TIME, 8),
        record_column("ended", "ENDED", TIME),
        record_column("exit", "EXIT", TEXT, 4),
        record_column("work_total", "WORK TOTAL", NUMBER),
        record_column("work_done", "WORK DONE", NUMBER),
        record_column("work_error", "WORK ERR", NUMBER),
        record_column("log_files", "LOG FILES", NAMES),
        record_column("reason", "REASON", TEXT, 3),
        record_column("cpus_pending", "CPUS PENDING", NUMBER, 8),
        record_column("gpus_pending", "GPUS PENDING", NUMBER, 7),
        labels_column(lambda entry: entry.record.labels),
        record_column("restarts", "RESTARTS", NUMBER, 3),
        Column("cause", "CAUSE", TEXT, lambda entry: known_cause(entry.record), is_recorded=True),
        record_column("memory_request_bytes", "MEM REQUEST", SIZE),
        record_column("node_failed", "NODE FAILED", FLAG),
        Column("note", "NOTE", TEXT, note_of, is_derived=True, is_reason=True, depends_on=PROCESS_TABLES),
        record_column("account", "ACCOUNT"),
        *EFFICIENCY_COLUMNS,
        record_column("work_dir", "WORK FOLDER"),
        record_column("script", "SCRIPT"),
        Column("cpu_time_s", "CPU TIME", DURATION, lambda entry: (entry.record.used or {}).get("cpu_s")),
        Column("memory_peak_bytes", "MEM PEAK", SIZE, lambda entry: (entry.record.used or {}).get("memory_bytes")),
        Column("last_error", "LAST ERROR", TEXT, lambda entry: entry.record.last_error or None),
        Column("gpu_memory_bytes", "GPU MEM", SIZE, partial(_live_total, "gpu_memory_bytes"), 7),
        Column("gpu_type", "GPU TYPE", TEXT, job_gpu_type, 8, depends_on=NODE_GPU_TYPES),
    ],
    key=lambda entry: (entry.cluster.name, entry.record.id),
    ended_at=lambda entry: entry.record.ended if entry.record.state in FINISHED_JOB_STATES else None,
    rows=Selection.jobs,
    has_lazy_rows=True,
    order=usual_order,
    depends_on=JOB_TABLES,
    scope="jobs",
    filter_fields=[
        job_field("id", job_ids),
        node_field("runs_on", depends_on=PROCESS_TABLES),
        replace(
            state_field(_compile_state, lambda fleet: SHOWN_JOB_STATES),
            depends_on=PROCESS_TABLES,
            needs_dependency=lambda term: bool(words_beyond(term, SHOWN_JOB_STATES).values),
        ),
        FilterField("kind", _compile_kind, usual_values=lambda fleet: _KINDS),
        condition_field(
            {
                "finished": match_among("state", FINISHED_JOB_STATES),
                "failed": match_among("state", ("failed",)),
                "task": match_known("parent_job"),
            }
        ),
        FilterField("process", lambda term, _: match_field("processes", text_test(term)), depends_on=PROCESS_TABLES),
        GPU_TYPE_FIELD,
        FilterField("cause", completions=lambda fleet: (known_cause(job) or "" for job in newest_jobs(fleet))),
        FilterField("user", lambda term, _: match_field("user", owner_test(term)), completions=_values_of("user")),
        *(FilterField(field, completions=_values_of(field)) for field in ("name", "queue", "account")),
    ],
    field_aliases={"partition": "queue", "namespace": "queue", "alias": "aliases"},
    unshared_aliases={"elapsed": "time_s", "job": "id"},
    hidden_fields={
        "runs_on": lambda entry: entry.cluster.jobs.nodes_of(entry.record),
        "processes": lambda entry: entry.cluster.jobs.processes.by_job.get(entry.record.id),
        "shown_state": shown_state,
        "parent_job": lambda entry: entry.cluster.jobs.by_id.get(entry.record.parent or ""),
    },
    labels_from="job",
    summary="Each job, with its state, time, efficiency and any trouble",
    keywords="queue squeue sacct qstat",
    why_empty=_why_empty,
    row_title="Job",
    noun=("job", "jobs"),
    limit_notes=eviction_notes("jobs"),
)
