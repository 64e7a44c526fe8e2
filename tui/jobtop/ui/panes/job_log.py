"""The Log pane."""

from collections.abc import Hashable
from time import monotonic
from typing import TYPE_CHECKING, Any, ClassVar

from textual.binding import BindingType
from textual.timer import Timer

from jobtop.protocol.events import Job
from jobtop.text.sanitize import sanitize
from jobtop.ui.bindings import bind, bind_to
from jobtop.ui.context import UiContext
from jobtop.ui.panes.base import Pane
from jobtop.ui.styled_text import Line, join_lines, line_width, shorten
from jobtop.ui.widgets.border import Content
from jobtop.views.base.columns import Entry
from jobtop.views.base.view import EmptyReason
from jobtop.views.health import SourceProblem
from jobtop.views.jobs import JOBS
from jobtop.views.log_files import LogFiles, log_files_of

if TYPE_CHECKING:
    from jobtop.ui.widgets.job_log_display import JobLogDisplay

SETTLE_S = 0.3
"""While the job changes more often than this, as under a held key, no log is read."""
_CHOICE_COST_FACTOR = 50
"""Choosing among a large array's tasks takes time, so the next choice waits this many times as long."""


class JobLogPane(Pane[Entry[Any]]):
    """The end of one job's log, which is read only while the pane is in sight."""

    BINDINGS: ClassVar[list[BindingType]] = [bind_to("open", "screen.delegate('logs')"), *bind("left", "right", "wrap")]
    HINTS = ("open", "wrap")
    view = JOBS

    def __init__(self, context: UiContext) -> None:
        super().__init__(context, id="job-log")
        self._entry: Entry[Any] | None = None
        self._files: LogFiles | None = None
        self._chosen_for: Hashable = None
        self._next_choice_at = 0.0
        self._shown: JobLogDisplay | None = None
        self._may_switch_file = False
        self._drawn_place: object = None
        self._changed_at = 0.0
        self._settling: Timer | None = None

    @property
    def title(self) -> str:
        return "Log"

    @property
    def source_problems(self) -> list[SourceProblem]:
        """Those of the jobs, while they leave no job to show. A log has problems of its own, which it reports."""
        return super().source_problems if self._entry is None else []

    @property
    def files(self) -> LogFiles | None:
        """The logs of the job, with the one that is shown as the first to show."""
        self._choose_files()
        return self._files._replace(first_shown=self._shown.index) if self._files and self._shown else self._files

    def show_job(self, entry: Entry[Any] | None) -> None:
        """Show the log of a job or process, or of none. Call it with each new record; while hidden, that is free."""
        is_other = _identity(entry) != _identity(self._entry)
        self._entry = entry
        if is_other:
            self._chosen_for, self._next_choice_at = None, 0
            if self._is_in_sight:
                self.redraw()

    def current_row(self) -> Entry[Any] | None:
        return self._entry

    def text_to_copy(self) -> str | None:
        return "\n".join(map(sanitize, self._shown.tail.rows)) if self._shown else None

    def empty_reason(self) -> EmptyReason:
        """Return why there is no log."""
        if self._entry is None:
            return EmptyReason("No job is under the cursor.", "Choose one in Jobs, and its log shows here.")
        record = self._entry.record
        if isinstance(record, Job) and record.state == "pending":
            summary = f"Job {sanitize(record.id)} has not started, and has no log yet."
            return EmptyReason(summary, advice="{notify} tells you when it starts.")
        job_id = sanitize(record.id if isinstance(record, Job) else record.job)
        return EmptyReason(
            f"The source names no log for job {job_id}.", advice="{details} shows all that it does report."
        )

    def folded_summary(self) -> Line:
        return super().folded_summary() if self.files is None else []

    def on_mount(self) -> None:
        self.app.screen_change_signal.subscribe(self, lambda _: self._stop_unless_in_sight())

    def on_hide(self) -> None:
        self._stop_unless_in_sight()

    def on_unmount(self) -> None:
        self._stop_reading()

    def update_for_clock(self) -> None:
        """Redraw at once if the log has grown, which the model does not know."""
        if self._shown is not None and self._shown.tail.place != self._drawn_place:
            self.redraw()
        else:
            super().update_for_clock()

    def move(self, lines: int) -> None:
        if self._shown is not None:
            self._shown.tail.move(lines)

    def action_left(self) -> None:
        self._switch_file(-1)

    def action_right(self) -> None:
        self._switch_file(1)

    def action_wrap(self) -> None:
        if self._shown is not None:
            self._shown.toggle_wrap()

    def draw_content(self, width: int, height: int) -> Content:
        self._choose_files()
        if self._files is None:
            return Content(self.draw_placeholder(width, height))
        room = width - line_width(self.heading()) - 4
        owner: Line = [(shorten(sanitize(self._files.owner), room * 2 // 3), "bold text")]
        if self._settling is not None or not self._is_in_sight:
            return Content([], top_note=owner)
        shown = self._shown or self._start_reading(self._files)
        self._drawn_place = shown.tail.place
        name = shown.name(room - line_width(owner) - 8)
        return shown.draw(width, height)._replace(top_note=join_lines([owner, name]))

    @property
    def _is_in_sight(self) -> bool:
        """Whether it is shown on the top screen, or on the one behind a dialog."""
        if not (self.is_attached and self.display and self.screen.is_current):
            return False
        return self.screen.is_active or self.app.screen.is_modal

    def _choose_files(self) -> None:
        """Find the job's logs if the model has changed, and leave the old ones if they differ."""
        entry, started = self._entry, monotonic()
        version = entry and (id(entry.cluster), entry.cluster.jobs.version, entry.cluster.jobs.processes.version)
        if (version or ()) == self._chosen_for or started < self._next_choice_at:
            return
        files = log_files_of(entry) if entry else None
        self._chosen_for = version or ()
        self._next_choice_at = started + (monotonic() - started) * _CHOICE_COST_FACTOR
        if files != self._files:
            self._files = files
            self._stop_reading()
            if self._settling is not None:
                self._settling.stop()
            is_too_soon = started - self._changed_at < SETTLE_S
            self._changed_at = started
            self._settling = self.set_timer(SETTLE_S, self._end_settling) if is_too_soon else None

    def _end_settling(self) -> None:
        self._settling = None
        self.redraw()

    def _start_reading(self, files: LogFiles) -> "JobLogDisplay":
        from jobtop.ui.widgets.job_log_display import JobLogDisplay

        self._shown = JobLogDisplay(self.context, files, self._show_answer)
        self._may_switch_file = files.first_shown != 0
        return self._shown

    def _show_answer(self) -> None:
        """Redraw. If a failed job's standard error turns out to be empty, show its first file instead."""
        if self._shown is not None and self._may_switch_file and (page := self._shown.tail.page) is not None:
            self._switch_file(0 if page.size else -self._shown.index)
        self.redraw()

    def _switch_file(self, step: int) -> None:
        self._may_switch_file = False
        if self._shown is not None and step % len(self._shown.files.paths):
            self._shown.switch_file(step)

    def _stop_unless_in_sight(self) -> None:
        if not self._is_in_sight:
            self._stop_reading()

    def _stop_reading(self) -> None:
        if self._shown is not None:
            self._shown.close()
            self._shown = None


def _identity(entry: Entry[Any] | None) -> Hashable:
    return entry and (entry.cluster.name, getattr(entry.record, "job", None), entry.record.id)
