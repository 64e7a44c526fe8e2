"""The formats that are another system's file of one job. Each names the one view that it can hold."""

from collections.abc import Iterator

import orjson

from jobtop.export.table import ExportTable, Format
from jobtop.export.text_formats import safe_json
from jobtop.model.jobs.table import end_of
from jobtop.sources.files.detect import PROCESS_FILE_NAME
from jobtop.views.phases import PHASES, is_missing
from jobtop.views.processes import PROCESSES


def _write_ducc(table: ExportTable) -> Iterator[bytes]:
    from jobtop.sources.ducc.process_files.codec import write_processes

    cluster, job_id = table.rows[0].cluster, table.rows[0].record.job
    written_at = end_of(cluster.jobs.by_id[job_id]) or cluster.clock.now
    yield write_processes([row.record for row in table.rows], written_at)


def _write_dcworms(table: ExportTable) -> Iterator[str]:
    from jobtop.sources.files.dcworms import build_profile

    job = table.rows[0].cluster.jobs.by_id[table.rows[0].record.job]
    yield safe_json(build_profile(job, [row.record for row in table.rows]), orjson.OPT_INDENT_2) + "\n"


DUCC = Format(_write_ducc, file_name=PROCESS_FILE_NAME, is_binary=True, view=PROCESSES)
DCWORMS = Format(_write_dcworms, view=PHASES, holds_row=lambda row: not is_missing(row))
