"""Turns the resource manager's numbered changes into node events."""

from typing import cast

from jobtop.errors import SourceError
from jobtop.model.nodes import MAX_NODES
from jobtop.protocol.events import Event, Job, Node, NodeState
from jobtop.sources.proactive.client.messages import NodeEntry, NodesPage, to_epoch_s

FROM_THE_START = -1


class NodeMirror:
    """A copy of the resource manager's table of nodes.

    The server keeps only each node's newest change, so states are counted from the table and never from changes.
    """

    def __init__(self) -> None:
        self.counter = FROM_THE_START
        self.has_changes = True
        self.nodes_by_job: dict[str, list[str]] = {}
        self._entries: dict[str, NodeEntry] = {}
        self._urls: dict[str, str] = {}
        self._largest_page = 0

    def reset(self) -> None:
        """Empty the table, so that the next request fetches every node."""
        self.counter, self.has_changes = FROM_THE_START, True
        self._entries.clear()

    def apply_page(self, page: NodesPage) -> bool:
        """Apply the response to a request with `counter`. Return whether more may be waiting."""
        if page.latest_counter < self.counter:
            # The server has begun its numbering again, and has answered as if to a new client.
            self.reset()
        entries = page.nodes_events or []
        for entry in entries:
            self.has_changes = True
            if entry.event_type == "NODE_REMOVED":
                self._entries.pop(entry.node_url, None)
            else:
                self._entries[entry.node_url] = entry
        if len(self._entries) > MAX_NODES:
            self.reset()
            raise SourceError(f"the resource manager has more than the limit of {MAX_NODES:,} nodes")
        advance, self.counter = page.latest_counter - self.counter, page.latest_counter
        # No flag marks the last page, and on a busy server the counter never stops. But a full page moves it by at
        # least its size, even if a tenant filter then empties the page.
        self._largest_page = max(self._largest_page, len(entries) + len(page.node_source or ()))
        return advance > 0 and advance >= self._largest_page

    def to_events(self) -> list[Event]:
        """Return every node, and the jobs whose nodes have changed."""
        self.has_changes = False
        before, self.nodes_by_job, self._urls = self.nodes_by_job, {}, {}
        for url, entry in self._entries.items():
            self._urls[f"{entry.host_name} ({url.rpartition('/')[2]})"] = url
            if job := entry.usage("JOB_ID"):
                self.nodes_by_job.setdefault(job, []).append(url)
        jobs = [job for job in before | self.nodes_by_job if before.get(job) != self.nodes_by_job.get(job)]
        return [*map(_node_event, self._entries.values()), *map(self.job_event, jobs)]

    def job_event(self, job: str) -> Job:
        """Return the event that says which nodes a job is using."""
        nodes = self.nodes_by_job.get(job)
        return Job(id=job, nodes=tuple(nodes) if nodes else None)

    def node_at(self, execution_host: str | None) -> str | None:
        """Return the first node of a task's `host (node name),…`, or its host if there is no such node now."""
        first = (execution_host or "").partition(",")[0].strip()
        return self._urls.get(first) or first.partition(" (")[0] or None


def _node_event(entry: NodeEntry) -> Node:
    notes = []
    if entry.locked:
        notes.append(f"locked by {entry.node_locker}" if entry.node_locker else "locked")
    if job := entry.usage("JOB_ID"):
        name, task = entry.usage("JOB_NAME"), entry.usage("TASK_NAME") or entry.usage("TASK_ID")
        note = f"job {job} ({name})" if name else f"job {job}"
        notes.append(f"{note}, task {task}" if task else note)
    return Node(
        id=entry.node_url,
        # ProActive's states are ours, in capitals. Validation deals with any other.
        state=cast(NodeState, (entry.node_state or "").lower()),
        since=to_epoch_s(entry.time_stamp),
        detail=entry.node_state,
        reason="; ".join(notes) or None,
        groups=(entry.node_source,) if entry.node_source else None,
        locked=entry.locked,
    )
