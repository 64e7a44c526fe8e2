"""What a source says about itself, and the `source` event fields that carry it."""

from collections.abc import Hashable

from jobtop.model.snapshot import Mutable
from jobtop.protocol import compatibility
from jobtop.protocol.events import ABSENT, Figure, LogName, SourceEvent
from jobtop.protocol.requests import Attach, name_of


class SourceDescription(Mutable):
    """The base class of `Cluster`: its status, wording and abilities, each as the source last reported it."""

    __slots__ = (
        "accepts",
        "attached",
        "context",
        "is_from_file",
        "is_simulated",
        "leads_with",
        "loaded_at",
        "only_queue",
        "only_user",
        "opens_on",
        "state_names",
        "status",
        "status_ok",
        "system",
        "words",
    )

    def __init__(self) -> None:
        self.status: str | None = None
        self.status_ok: bool | None = None
        """The flag as it was reported, which an older source leaves out. Read `is_status_ok`."""
        self.is_simulated = False
        self.is_from_file = False
        """Whether it is read from a file, here or by a relay, and so does not show the present."""
        self.accepts: tuple[str, ...] = ()
        """The types of request that the source accepts."""
        self.state_names: dict[str, str] = {}
        """The system's own words for node states."""
        self.leads_with: Figure = "nodes"
        """The figure that the Activity pane shows first."""
        self.opens_on: LogName = "exchanges"
        """The log that the dashboard shows first."""
        self.words: dict[str, str] = {}
        """The system's own words for `node`, `process` and `queue`, in the singular."""
        self.only_user: str | None = None
        """The user whose jobs the source lists, if it does not list everyone's."""
        self.only_queue: str | None = None
        """The queue whose jobs the source lists, if it does not list those of all."""
        self.system: str | None = None
        """The kind of scheduler, which decides how commands and options are written."""
        self.context: str | None = None
        """The name by which that scheduler's commands choose this cluster."""
        self.loaded_at: float | None = None
        """The time of the last `LoadJobs` whose events have all come."""
        self.attached: tuple[str, ...] = ()
        """The jobs in which the source has samplers."""

    @property
    def can_attach(self) -> bool:
        """Whether the source can attach to a job. A shared relay on the way still refuses."""
        return name_of(Attach) in self.accepts and not self.is_from_file

    @property
    def is_status_ok(self) -> bool:
        """Whether `status` means that all is well, and so need not be shown."""
        return compatibility.is_status_ok(self.status, self.status_ok)

    @property
    def description_version(self) -> Hashable:
        """A value that changes with any field that is worth drawing at once."""
        listed = (self.only_user, self.only_queue, self.attached)
        wording = (*self.state_names.items(), *self.words.items())
        return (self.status, self.status_ok, self.leads_with, self.opens_on, listed, wording)

    def update_description(self, event: SourceEvent) -> None:
        """Adopt the fields that an event gives, and keep the others."""
        if event.status is not ABSENT:
            self.status, self.status_ok = event.status, event.status_ok
        if event.simulated is not None:
            self.is_simulated = event.simulated
        if event.accepts is not None:
            self.accepts = event.accepts
        if event.state_names is not None:
            self.state_names = event.state_names
        if event.leads_with is not None:
            self.leads_with = event.leads_with
        if event.opens_on is not None:
            self.opens_on = event.opens_on
        if event.words is not None:
            self.words = event.words
        if event.only_user is not ABSENT:
            self.only_user = event.only_user
        if event.only_queue is not ABSENT:
            self.only_queue = event.only_queue
        if event.system is not None:
            self.system = event.system
        if event.context is not ABSENT:
            self.context = event.context
        if event.loaded_at is not None:
            self.loaded_at = event.loaded_at
        if event.attached is not None:
            self.attached = event.attached
        if event.from_file is not None:
            self.is_from_file = event.from_file

    def description_event(self) -> SourceEvent:
        """Return the event that gives a reader this description, in place of any that it had."""
        return SourceEvent(
            status=self.status,
            status_ok=self.status_ok,
            simulated=self.is_simulated,
            accepts=self.accepts,
            state_names=self.state_names,
            leads_with=self.leads_with,
            opens_on=self.opens_on,
            words=self.words,
            only_user=self.only_user,
            only_queue=self.only_queue,
            system=self.system,
            context=self.context,
            loaded_at=self.loaded_at,
            attached=self.attached,
            from_file=self.is_from_file,
        )
