"""The dialog that says what attaching or detaching will do, before it is done."""

from collections.abc import Callable, Sequence

from jobtop.protocol.events import Job
from jobtop.text.plurals import pluralize
from jobtop.text.sanitize import sanitize
from jobtop.ui.context import UiContext
from jobtop.ui.dialogs.base import Dialog, wrap_labelled
from jobtop.ui.styled_text import Line, wrap
from jobtop.ui.widgets.footer import Hint

_EFFECTS = (
    "Each sampler is a small Python program. It takes about 15 MB of the job's memory, and under 1% of a core.",
    "The step uses up a step number, and stays in the job's accounting as jobtop-sampler.",
    "It does not change the job's exit code, and it ends when you detach or quit.",
)
_DETACHING = "This ends the samplers' step. The job goes on, and the table shows only its steps again."


class AttachDialog(Dialog):
    """Asks whether to attach to a job, or to detach from one that is attached."""

    def __init__(self, context: UiContext, job: Job, confirm: Callable[[], object], *, is_attached: bool) -> None:
        super().__init__(context, sanitize(f"{'Detach from' if is_attached else 'Attach to'} job {job.id}"))
        self._job = job
        self._confirm = confirm
        self._is_attached = is_attached

    def hints(self) -> Sequence[Hint]:
        return (("open", "detach" if self._is_attached else "attach"), ("back", "cancel"))

    def lines(self, width: int) -> list[Line]:
        if self._is_attached:
            return [[(piece, "text")] for piece in wrap(_DETACHING, width)]
        nodes = self._job.nodes
        if nodes:
            action = f"one step to the job, on its {pluralize(len(nodes), 'node')}"
        else:
            action = "a step to the job, or to each of its first running tasks"
        summary = f"This adds {action}. A sampler on each node then reports the job's processes and GPUs."
        lines: list[Line] = [*([(piece, "text")] for piece in wrap(summary, width)), []]
        return lines + [line for effect in _EFFECTS for line in wrap_labelled("-", 2, effect, width)]

    def action_open(self) -> None:
        if self.is_active:
            self.close()
            self._confirm()
