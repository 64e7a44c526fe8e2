"""The Exchanges pane."""

from collections.abc import Sequence
from functools import partial

from jobtop.model.boundedlog.chunk import matching_numbers
from jobtop.model.exchanges.rows import ExchangeRow
from jobtop.query.terms import TROUBLE, Query, Term
from jobtop.text.plurals import pluralize
from jobtop.text.sanitize import sanitize
from jobtop.text.units import format_age, format_duration
from jobtop.ui.context import UiContext
from jobtop.ui.destinations import OneJob, RowDetails
from jobtop.ui.panes.following import FollowingTable
from jobtop.ui.styled_text import Line, Span, join_lines
from jobtop.views.base.columns import Column
from jobtop.views.base.filters import compile_filter, selection_for
from jobtop.views.base.view import EmptyReason
from jobtop.views.exchanges.listing import FAILED_STATUSES, ExchangeListing
from jobtop.views.exchanges.view import EXCHANGES

_ARROWS = {"send": "→", "receive": "←", "reply": "↩"}
_BLANK_IF_UNKNOWN = ("direction", "warning", "details")


class ExchangesTable(FollowingTable[ExchangeRow]):
    """The exchange log. It follows the newest row until the user moves the cursor away."""

    HINTS = ("open", "only_trouble", "by_name", "next_trouble", "sort")
    view = EXCHANGES

    def __init__(self, context: UiContext, *, hidden: Sequence[str] = (), leads_to_job: bool = True) -> None:
        super().__init__(context, id="exchanges", hidden=hidden)
        self.shows_only_trouble = False
        self._leads_to_job = leads_to_job
        """Whether an exchange's details lead on to its job. On the job's own screen they do not."""
        self._screen_filter = Query()
        self._last_followed_number = 0
        """The newest row's number when the user left the end."""

    @property
    def toggled_terms(self) -> Sequence[Term]:
        return [TROUBLE] if self.shows_only_trouble else []

    def set_filter(self, query: Query) -> None:
        self._screen_filter = query
        super().set_filter(query.plus(TROUBLE) if self.shows_only_trouble else query)

    def toggle_only_trouble(self) -> None:
        """Show only slow and failed exchanges, or all again."""
        self.shows_only_trouble = not self.shows_only_trouble
        self.set_filter(self._screen_filter)
        self.update_from_model()

    def go_to_trouble(self, direction: int) -> bool:
        """Move to the next slow or failed row, or with -1 the previous. Return False if there is known to be none."""
        self._updater.try_finish_switch()
        if self._updater.is_switching:
            self._updater.after_switch(partial(self.go_to_trouble, direction))
            return True
        assert isinstance(self.listing, ExchangeListing)
        position = self.listing.next_trouble(self.context.fleet, self.cursor, direction) if self.rows else None
        if position is not None:
            self.move_cursor(position - self.cursor)
            self.redraw()
        return position is not None

    def move_cursor(self, lines: int) -> None:
        if self.is_following and self.rows:
            self._last_followed_number = self.rows[-1].number
        super().move_cursor(lines)

    def destination_of(self, row: ExchangeRow) -> RowDetails:
        details = self.details_of(row)
        if self._leads_to_job and row.job is not None:
            return details._replace(find_job=partial(self._find_job, row.source, row.job))
        return details

    def _find_job(self, source: str, name: str) -> OneJob:
        """Return the job that an exchange names, which it may do by an alias."""
        job_ids = self.context.fleet.clusters[source].jobs.ids_named(name)
        return OneJob(source, job_ids.pop() if len(job_ids) == 1 else name)

    def detail_fields(self, row: ExchangeRow) -> dict[str, str]:
        """Return the exchange's latest values, with its slow threshold and any gap before it."""
        fleet = self.context.fleet
        row = fleet.with_age(fleet.log.rows.get(row.number) or row)
        fields = super().detail_fields(row)
        fields["slow after"] = format_duration(fleet.slow_rules.threshold(row.name, row.slow_after_s))
        if row.missed_before:
            fields["gap"] = f"{pluralize(row.missed_before, 'exchange')} just before this one never arrived"
        return fields

    def row_mark(self, row: ExchangeRow) -> Span:
        if row.missed_before:
            return ("┄", "bold warning")
        if row.status in FAILED_STATUSES:
            return ("✕", "exchange-error")
        return ("▲", "exchange-slow") if row.slow else (" ", "text")

    def cell_role(self, column: Column[ExchangeRow], row: ExchangeRow) -> str:
        if row.status in FAILED_STATUSES:
            return "exchange-error"
        if row.slow:
            return "exchange-slow"
        return "warning" if column.id == "warning" and row.warning else "text"

    def cell_text(self, column: Column[ExchangeRow], row: ExchangeRow) -> str:
        if column.id == "direction" and row.direction:
            return _ARROWS[row.direction]
        return "" if column.id in _BLANK_IF_UNKNOWN and column.value(row) is None else super().cell_text(column, row)

    def empty_reason(self) -> EmptyReason:
        if self.shows_only_trouble and not self.is_switching:
            return EmptyReason("No slow or failed exchanges.", advice="{only_trouble} shows all.")
        return super().empty_reason()

    def tab_note(self) -> Line:
        """Count the slow exchanges of the filter's sources and jobs, from totals that the model keeps."""
        fleet = self.context.fleet
        selection = selection_for(fleet, self.filter)
        names, job_ids = {cluster.name for cluster in selection.clusters}, selection.job_ids

        def is_selected(source: str, job_id: str | None) -> bool:
            return source in names and (job_ids is None or job_id in job_ids[source])

        closed = fleet.log.slow_by_job
        is_narrowed = job_ids is not None or len(names) < len(fleet.clusters)
        count = sum(closed[key] for key in closed if is_selected(*key)) if is_narrowed else closed.total()
        for cluster in selection.clusters:
            overdue = cluster.exchanges.overdue(cluster.clock.now)
            count += sum(len(rows) for job_id, rows in overdue.items() if is_selected(cluster.name, job_id))
        return [(f"▲{count:,}", "exchange-slow")] if count else []

    def alert_note(self) -> Line:
        """Count the overdue exchanges and name the oldest, whose row on a busy log is long out of sight."""
        fleet = self.context.fleet
        rows: list[ExchangeRow] = []
        for cluster in self.clusters:
            for overdue in cluster.exchanges.overdue(cluster.clock.now).values():
                rows += overdue
        if rows and (match := compile_filter(EXCHANGES, fleet, self.filter)):
            passing = set(matching_numbers(rows, match, fleet.with_age))
            rows = [row for row in rows if row.number in passing]
        if not rows:
            return []
        oldest = fleet.with_age(min(rows, key=lambda row: row.started))
        about = " ".join(text for text in (oldest.name, oldest.node, format_age(oldest.elapsed_s or 0)) if text)
        return [(f"▲ {len(rows):,} overdue: {sanitize(about)}", "exchange-slow")]

    def not_following_text(self) -> str:
        new = len(self.rows) - (self.listing.position_of(self._last_followed_number + 1, 0) or 0)
        return f"↓ {new:,} new" if new else super().not_following_text()

    def position_note(self) -> Line:
        only_trouble = [("only slow and failed", "warning")] if self.shows_only_trouble else []
        return join_lines([only_trouble, super().position_note()])
