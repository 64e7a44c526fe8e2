"""Every field of one row."""

from typing import Any, ClassVar

from textual.binding import BindingType

from jobtop.model.exchanges.rows import ExchangeRow
from jobtop.protocol.events import Process
from jobtop.text.plurals import pluralize
from jobtop.text.units import format_duration
from jobtop.ui.bindings import bind
from jobtop.ui.context import UiContext
from jobtop.ui.dialogs.base import Dialog, wrap_labelled
from jobtop.ui.lines import Line
from jobtop.ui.screens.job import JobScreen
from jobtop.views.base.columns import FLAG, UNKNOWN, Entry
from jobtop.views.base.view import View

_HEADINGS = {"jobs": "Job", "nodes": "Node", "exchanges": "Exchange", "processes": "Process", "phases": "Phase"}
_COPIED = " (sent to the clipboard)"


class DetailsDialog(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = bind("copy")

    def __init__(self, context: UiContext, view: View[Any], row: Any, *, leads_to_job: bool) -> None:
        super().__init__(context, _HEADINGS.get(view.name, view.name.capitalize()))
        self._view = view
        self._row = row
        self._leads_to_job = leads_to_job and isinstance(row, ExchangeRow) and row.job is not None

    def hints(self) -> tuple[tuple[str, str], ...]:
        return (("open", "its job"),) * self._leads_to_job + (("copy", "copy"), ("back", "close"))

    def lines(self, width: int) -> list[Line]:
        fields = self._fields()
        unknown = [name for name, text in fields.items() if text == UNKNOWN]
        known = {name: text for name, text in fields.items() if text != UNKNOWN}
        label_width = max(map(len, [*known, "unknown"])) + 2
        lines = [line for name, text in known.items() for line in wrap_labelled(name, label_width, text, width)]
        if unknown:
            lines += wrap_labelled("unknown", label_width, ", ".join(unknown), width, ("muted", "muted"))
        return lines

    def action_open(self) -> None:
        if not self._leads_to_job:
            self.close()
            return
        # The exchange may call its job by an alias.
        jobs = self.context.fleet.clusters[self._row.source].jobs
        named = jobs.ids_named(self._row.job)
        job_id = named.pop() if len(named) == 1 else self._row.job
        self.app.switch_screen(JobScreen(self.context, self._row.source, job_id))

    def action_copy(self) -> None:
        self.app.copy_to_clipboard("\n".join(f"{name}: {text}" for name, text in self._fields().items()))
        self.heading = self.heading.removesuffix(_COPIED) + _COPIED
        self.page.redraw()

    def _fields(self) -> dict[str, str]:
        row, fleet, extra = self._row, self.context.fleet, {}
        if isinstance(row, ExchangeRow):
            row = fleet.with_age(fleet.log.rows.get(row.number) or row)
            extra["slow after"] = format_duration(fleet.slow_rules.threshold(row.name, row.slow_after_s))
            if row.missed_before:
                extra["gap"] = f"{pluralize(row.missed_before, 'exchange')} just before this one never arrived"
        elif isinstance(row, Entry) and isinstance(row.record, Process):
            latest = row.cluster.jobs.processes.by_job.get(row.record.job, {}).get(row.record.id)
            row = Entry(row.cluster, latest or row.record)
            if latest is None:
                extra["removed"] = "the source no longer reports it; these are the values it had when you opened it"
        fields = {
            column.id: FLAG.format(value) if isinstance(value := column.value(row), bool) else column.text(row)
            for column in self._view.columns
        }
        return extra | fields if "removed" in extra else fields | extra
