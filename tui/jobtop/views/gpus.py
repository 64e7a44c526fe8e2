"""The `gpus` view."""

from collections.abc import Iterator
from typing import Any

from jobtop.model.fleet import Fleet
from jobtop.query.matchers import match_field
from jobtop.text.sorting import natural_key
from jobtop.views.base.columns import (
    AGE,
    DETAIL,
    FLAG,
    NUMBER,
    PERCENT,
    SERIAL,
    SIZE,
    SOURCE,
    TEXT,
    Column,
    Unit,
    attribute_column,
)
from jobtop.views.base.dependencies import JOB_AND_PROCESS_TABLES, NODE_TABLES
from jobtop.views.base.fields import condition_field, owner_fields
from jobtop.views.base.view import Selection, View
from jobtop.views.inside_job import no_samples
from jobtop.views.job_gpus import GpuRow, gpus_of


def _rows(selection: Selection) -> Iterator[GpuRow]:
    for cluster in selection.clusters:
        for job in selection.jobs_of(cluster):
            yield from gpus_of(cluster, job)
        for node in list(cluster.nodes.by_id.values()) if selection.job_ids is None else ():
            yield from (GpuRow(cluster, None, node.id, gpu) for gpu in node.gpu_devices or ())


def _order(row: GpuRow) -> str:
    place = f"{row.cluster.name}\0{natural_key(row.node or '')}\0{natural_key(str(row.gpu.get('index', '')))}"
    return f"{row.has_ended}\0{place}\0{row.gpu['id']}\0{natural_key(row.job or '')}"


def _gpu_column(
    field: str, title: str, unit: Unit, priority: int = DETAIL, *, is_reason: bool = False
) -> Column[GpuRow]:
    return Column(field, title, unit, lambda row: row.gpu.get(field), priority, is_recorded=True, is_reason=is_reason)


def _figure_column(field: str, title: str, unit: Unit, priority: int) -> Column[GpuRow]:
    """Return a column that stays on screen when every GPU has the same value."""
    return Column(field, title, unit, lambda row: row.gpu.get(field), priority)


def _depends_on(fleet: Fleet) -> tuple[Any, Any]:
    return JOB_AND_PROCESS_TABLES(fleet), NODE_TABLES(fleet)


def describe_gpu(row: GpuRow) -> str:
    """Return what people call a GPU: its number on its node, if it has one."""
    return str(row.gpu.get("index", row.gpu["id"]))


GPUS: View[GpuRow] = View(
    "gpus",
    [
        SOURCE,
        attribute_column("job", "JOB", TEXT, 1),
        attribute_column("node", "NODE", TEXT, 1),
        Column("id", "GPU", TEXT, lambda row: row.gpu["id"], 1, describe=describe_gpu),
        _gpu_column("model", "MODEL", TEXT, 4),
        _figure_column("busy_percent", "BUSY", PERCENT, 1),
        _figure_column("memory_used_bytes", "MEM USED", SIZE, 2),
        _gpu_column("memory_bytes", "MEMORY", SIZE, 3),
        _figure_column("power_w", "WATTS", NUMBER, 4),
        _gpu_column("warning", "WARNING", TEXT, 2, is_reason=True),
        _gpu_column("index", "INDEX", SERIAL),
        Column("idle_s", "IDLE FOR", AGE, lambda row: row.gpu.get("idle_s") if row.is_current else None, 2),
        Column("shared", "SHARED", FLAG, lambda row: row.gpu.get("is_shared"), 5),
        Column("stale", "STALE", FLAG, lambda row: row.is_stale or None, 2),
        Column("ended", "ENDED", FLAG, lambda row: row.has_ended or None, 2),
        Column("uuid", "UUID", TEXT, lambda row: row.gpu["id"], is_derived=True),
    ],
    key=lambda row: (row.cluster.name, row.job, row.node, row.gpu["id"]),
    rows=_rows,
    has_lazy_rows=True,
    order=_order,
    depends_on=_depends_on,
    scope="processes",
    filter_fields=[
        condition_field({"finished": match_field("ended", bool), "stale": match_field("stale", bool)}),
        *owner_fields(lambda row: row.job),
    ],
    summary="Each GPU that is measured: how busy it is, and its memory",
    keywords="nvidia-smi nvtop device idle",
    why_empty=no_samples("No GPUs measured."),
    title="GPUs",
    row_title="GPU",
    noun=("GPU", "GPUs"),
)
