"""The screen for any view in the catalog."""

from collections.abc import Sequence
from typing import Any

from jobtop.query.terms import Query, Term
from jobtop.ui.context import UiContext
from jobtop.ui.panes.table import ViewTable
from jobtop.ui.screens.monitor import MonitorScreen
from jobtop.views.base.view import View


class ViewScreen(MonitorScreen):
    """One view as a plain table. A view needs no other code to be filtered, sorted, exported and rewound here."""

    def __init__(
        self,
        context: UiContext,
        view: View[Any],
        query: Query,
        *,
        fixed_terms: Sequence[Term] = (),
        breadcrumb: str = "",
    ) -> None:
        table = ViewTable(context, view)
        super().__init__(context, [table], breadcrumb=breadcrumb or view.name, query=query, fixed_terms=fixed_terms)
