"""The dialog that chooses what usage is grouped by."""

from collections.abc import Sequence
from typing import Any

from jobtop.query.terms import LABEL_PREFIX
from jobtop.text.sanitize import sanitize
from jobtop.ui.context import UiContext
from jobtop.ui.dialogs.base import Dialog
from jobtop.ui.styled_text import Line, pad
from jobtop.ui.widgets.footer import Hint
from jobtop.views.base.columns import Column
from jobtop.views.base.labels import label_names
from jobtop.views.jobs import JOBS
from jobtop.views.vocabulary import own_headings

_COLUMNS = ("user", "account", "queue", "gpu_type", "name", "state", "reason", "cause", "kind", "parent")


class GroupingDialog(Dialog):
    """Lists the columns that jobs often share, and each label that a job has had."""

    def __init__(self, context: UiContext, current: Column[Any]) -> None:
        super().__init__(context, "Group usage by")
        fleet = context.fleet
        ids = [*_COLUMNS, *(LABEL_PREFIX + name for name in sorted(label_names(fleet, ["job"])))]
        self._choices = list(dict.fromkeys([*filter(None, map(JOBS.find_column, ids)), current]))
        self._headings = own_headings(JOBS, fleet, list(fleet.clusters.values()))
        self.cursor = self._choices.index(current)

    def hints(self) -> Sequence[Hint]:
        return (("open", "group"), ("back", "cancel"))

    def lines(self, width: int) -> list[Line]:
        return [
            [(pad(self._headings.get(column.id, column.title), 13) + " ", "text"), (sanitize(column.id), "muted")]
            for column in self._choices
        ]

    def action_open(self) -> None:
        self.context.usage_by = self._choices[self.cursor or 0]
        self.close()
