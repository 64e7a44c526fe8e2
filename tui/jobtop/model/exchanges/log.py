"""The exchange log: one bounded log for all clusters, which drops slow, failed and open rows last."""

from collections import Counter
from collections.abc import Sequence

from jobtop.model.boundedlog import packing
from jobtop.model.boundedlog.log import BoundedLog
from jobtop.model.boundedlog.masks import Mask, RowBlock, full_mask
from jobtop.model.boundedlog.schema import RowSchema
from jobtop.model.exchanges.rows import ExchangeRow

DEFAULT_KEEP = 250_000


def _select_notable(block: RowBlock) -> Mask:
    """Select the rows that are slow, failed, lost or still open."""
    not_ok = full_mask(len(block)) ^ block.among("status", ("ok",))
    return block.where("slow", bool) | not_ok


_SCHEMA = RowSchema(
    ExchangeRow,
    packers={
        "source": packing.repetitive_texts,
        "seq": packing.integers,
        "id": packing.TextColumn,
        "started": packing.floats,
        "name": packing.repetitive_texts,
        "direction": packing.CodedColumn,
        "status": packing.CodedColumn,
        "elapsed_s": packing.floats,
        "slow": packing.CodedColumn,
        "slow_after_s": packing.floats,
        "job": packing.repetitive_texts,
        "process": packing.repetitive_texts,
        "node": packing.repetitive_texts,
        "warning": packing.repetitive_texts,
        "details": packing.TextColumn,
        "labels": packing.objects,
        "missed_before": packing.integers,
    },
    index_field="job",
    open_marker=("status", "open"),
    notable=_select_notable,
)


class ExchangeLog(BoundedLog[ExchangeRow]):
    """The bounded log of exchange rows, with a count of each job's slow ones."""

    __slots__ = ("revivals", "slow_by_job")
    COPY_DEPTHS = (("slow_by_job", 1),)

    def __init__(self, keep: int = DEFAULT_KEEP) -> None:
        super().__init__(_SCHEMA, keep)
        self.revivals = 0
        """Counts the changes to rows that were not open: a lost row turned out not to be, or a start came late."""
        self.slow_by_job: Counter[tuple[str, str | None]] = Counter()
        """How many closed slow rows are in the log, by cluster and job."""

    def append(self, row: ExchangeRow) -> None:
        # The base method is repeated here to save a call for every exchange.
        self.rows.recent.tail.append(row)
        self.rows.next_number += 1
        if row.slow:
            self.slow_by_job[row.source, row.job] += 1

    def amend(self, row: ExchangeRow) -> bool:
        """Replace a row that is not counted as slow. Return whether it is still here."""
        is_kept = super().amend(row)
        if is_kept and row.slow:
            self.slow_by_job[row.source, row.job] += 1
        return is_kept

    def _on_notable_dropped(self, rows: Sequence[ExchangeRow]) -> None:
        for key in [(row.source, row.job) for row in rows if row.slow]:
            self.slow_by_job[key] -= 1
            if not self.slow_by_job[key]:
                del self.slow_by_job[key]
