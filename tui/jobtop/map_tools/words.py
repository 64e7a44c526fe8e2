"""The words that other systems use, and what each probably means. Every guess about a stream rests on these."""

import re
from functools import lru_cache

KIND_KEYS = ("type", "kind", "event", "schema", "topic", "channel", "subject")
"""The keys whose value says what a message is about."""
ACTION_KEYS = ("action", "method", "op", "operation", "command", "verb")
STATE_KEYS = ("state", "status", "phase", "result", "outcome")
ID_KEYS = ("id", "uid", "uuid")
BATCH_KEYS = ("events", "records", "messages", "batch", "updates", "entries", "items", "results", "data")
"""The keys under which a message may carry a list of messages."""
ENVELOPES = frozenset({"event", "events", "message", "data", "update", "notification", "next"})
"""Kinds that say nothing, since the real kind is further in."""
CONNECTION_KINDS = frozenset(
    {"ping", "pong", "heartbeat", "keepalive", "bookmark", "ack", "hello", "welcome", "auth", "subscribed"}
)
"""Kinds that are about the connection, not about the system."""
HEARTBEAT_KINDS = frozenset({"heartbeat", "keepalive", "ping"})
"""Those of them that are about a node after all, if they name one."""
START_VERBS = ("started", "start", "begin")
"""The states that tell of the moment of a start. One such as `running` may be sent again and again."""

NOUNS = {
    "task": ("task", "step", "request", "call", "span"),
    "job": ("job", "run", "workflow", "pipeline", "build", "pod", "kernel", "session"),
    "node": ("node", "host", "hostname", "machine", "worker", "agent", "runner"),
}
"""What a message may be about. The first that fits counts, so a "task run" is a task."""


def _table(**words_by_meaning: str) -> dict[str, str]:
    return {word: meaning for meaning, words in words_by_meaning.items() for word in words.split()}


JOB_STATES = _table(
    pending="pending queued waiting submitted scheduled created received sent",
    running="running started start starting begin active resumed restart in_progress",
    paused="paused suspended held",
    completed="completed succeeded success finished shutdown done stop ok complete finish end ended stopped",
    failed="failed error failure fail errored crashed timeout timed_out",
    cancelled="cancelled canceled cancel aborted killed revoked",
)
NODE_STATES = _table(
    free="free idle up online ready available healthy ok true",
    busy="busy running allocated active working",
    to_be_removed="draining drain",
    down="down offline failed error unhealthy dead false",
    lost="lost unreachable unknown",
)
_LIFE_OF_JOB_STATE = {"running": "start", "completed": "end", "failed": "error", "cancelled": "error"}
LIVES = {word: _LIFE_OF_JOB_STATE[state] for word, state in JOB_STATES.items() if state in _LIFE_OF_JOB_STATE}
CHANGES = ("added", "modified", "updated", "deleted", "removed")

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_VERBS = "|".join([*JOB_STATES, *NODE_STATES, *CHANGES])
_LAST_VERB = re.compile(rf"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:{_VERBS})\Z")


@lru_cache(maxsize=4096)
def words_of(name: str) -> tuple[str, ...]:
    """Split a name such as `jobId`, `job_id` or `job.id` into words in lower case."""
    return tuple(word.lower() for word in _WORD.findall(name))


@lru_cache(maxsize=4096)
def without_verb(kind: str) -> str:
    """Return a kind without the state at its end: `task.` for `task.started`, and nothing for `DELETED`."""
    return _LAST_VERB.sub("", kind)
