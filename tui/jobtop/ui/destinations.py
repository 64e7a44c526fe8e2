"""The places that a pane or a key can lead to.

A destination is plain data, so a pane can name one without importing its screen. `navigation` opens it.
"""

from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Struct
from textual.message import Message

from jobtop.model.changes import FailureCount
from jobtop.protocol.events import Change
from jobtop.query.terms import Query, Term
from jobtop.views.base.view import View


class NodesInState(Struct, frozen=True):
    """The nodes in one state, or with "total", all nodes."""

    state: str


class JobsOnNode(Struct, frozen=True):
    """The jobs that run on one node."""

    source: str
    node_id: str


class OneJob(Struct, frozen=True):
    """A job's summary, findings, usage, processes, phases, log and exchanges."""

    source: str
    job_id: str
    pane: "OtherPane | None" = None
    """What to show first there."""


class TasksOfArray(Struct, frozen=True):
    """The tasks of an array job."""

    source: str
    job_id: str
    filter: Query = Query()


class ExchangesByName:
    """The current screen's exchanges, grouped by name."""


class RowsOfView(Struct, frozen=True):
    """A table of any view, narrowed as the current screen is and then by `terms`."""

    view: View[Any]
    terms: Sequence[Term]
    label: str
    group_view: View[Any] | None = None
    """The view that groups these rows. The filter's terms on its groups are left behind."""


class OtherPane(Struct, frozen=True):
    """The current screen's pane of `view`, under a new filter."""

    view: View[Any]
    filter: Query
    row_key: Hashable = None
    """The row to put the cursor on, if any."""


class RowDetails(NamedTuple):
    """Every field of one row, in a dialog."""

    title: str
    read_fields: Callable[[], Mapping[str, str]]
    """Returns each field's name and text. It is called for every redraw, so the values can stay current."""
    find_job: Callable[[], OneJob] | None = None
    """Returns the job that Enter leads on to. Without it, Enter closes the dialog."""
    read_script: Callable[[], Awaitable[str]] | None = None
    """Fetches the text of a job's script, or raises `RequestError`."""


class PastMoment(Struct, frozen=True):
    """The current screen, as it was at an earlier time."""

    time: float
    source: str | None = None
    """The cluster on whose clock the time is, if it is not a moment of the history."""
    change: Change | FailureCount | None = None
    """What that cluster must have seen by then. The screen goes a little further on if it has not."""


Destination = (
    NodesInState
    | JobsOnNode
    | OneJob
    | TasksOfArray
    | ExchangesByName
    | RowsOfView
    | OtherPane
    | RowDetails
    | PastMoment
)


class Navigate(Message):
    """Asks the app to open a destination."""

    def __init__(self, destination: Destination) -> None:
        super().__init__()
        self.destination = destination
