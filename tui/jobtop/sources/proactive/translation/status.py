"""Combines the statuses of the scheduler and the resource manager into the source's one line of status."""

STARTED = "started"


class ServiceStatus:
    """The latest known status of each of the two services."""

    def __init__(self) -> None:
        self.rm: str | None = None
        """None while it is unknown."""
        self._scheduler: str | None = None
        self._is_scheduler_known = False
        self._is_unlinked = False
        """Whether the scheduler has lost its resource manager. Only an event says so; REST's status never does."""

    @property
    def text(self) -> str | None:
        """`started` if all is well. Otherwise each is named, and one that is not started comes first."""
        scheduler = self._scheduler if self._is_scheduler_known else None
        if self._is_unlinked:
            scheduler = "unlinked"
        if self.rm == STARTED and scheduler in (STARTED, None):
            return STARTED
        known = [(name, word) for name, word in (("scheduler", scheduler), ("RM", self.rm)) if word]
        known.sort(key=lambda pair: pair[1] == STARTED)
        return ", ".join(f"{name} {word}" for name, word in known) or None

    @property
    def is_ok(self) -> bool:
        """Whether `text` has nothing to warn of."""
        return self.text in (STARTED, None)

    def set_scheduler(self, status: str) -> None:
        """Record the scheduler's status, as REST spells it."""
        word = status.lower().replace("_", " ")
        if not self._is_scheduler_known and word != self._scheduler:
            # It changed while no events were received, and linking again always starts the scheduler.
            self._is_unlinked = False
        self._scheduler, self._is_scheduler_known = word, True

    def apply_event(self, event: str) -> None:
        """Apply one of the scheduler's notifications about itself."""
        if event == "RM_DOWN":
            self._is_unlinked = True
        elif event != "POLICY_CHANGED":
            self._is_unlinked = False
            self.set_scheduler("STARTED" if event in ("RESUMED", "RM_UP") else event)

    def forget_scheduler(self) -> None:
        """Make the scheduler's status unknown, because its connection has ended."""
        self._is_scheduler_known = False
