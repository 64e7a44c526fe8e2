"""Guesses which events the messages of one shape should give."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jobtop.map_tools import jq_text
from jobtop.map_tools.field_finder import SPAN_WORDS, FieldFinder, Guess, StateGuess
from jobtop.map_tools.shapes import Shape
from jobtop.map_tools.words import (
    ACTION_KEYS,
    HEARTBEAT_KINDS,
    JOB_STATES,
    KIND_KEYS,
    LIVES,
    NODE_STATES,
    NOUNS,
    START_VERBS,
    words_of,
)

STATE_TABLES = {"job_state": JOB_STATES, "node_state": NODE_STATES, "life": LIVES}
"""By the name of the jq function that looks a word up in each."""
_REASON_KEYS = ("error", "exception", "message", "msg", "reason")
_DETAIL_KEYS = (*_REASON_KEYS, "text", "description", "path", "url")
_ONLY_NODE_STATES = {word: state for word, state in NODE_STATES.items() if word not in JOB_STATES}
_IS_FINISHED = 'IN("completed", "failed", "cancelled")'
_KEEP_FINISHED = f"if .state | {_IS_FINISHED} then del(.removed) end"


class Draft(NamedTuple):
    """A guess at one event."""

    type: str
    fields: Mapping[str, Guess | None]
    required: tuple[str, ...] = ()
    """The fields without which the event is not sent."""
    last_step: str = ""
    """A jq filter that the event then goes through."""


class Guesser:
    """Drafts the events of each shape, and collects the words for states that those events look up."""

    def __init__(self, shapes: Sequence[Shape]) -> None:
        self.state_words: dict[str, dict[str, None]] = {}
        """By the names in `STATE_TABLES`."""
        self._has_node_states = any(
            _subject(shape) == "node" and _node_state(FieldFinder(shape))
            for shape in shapes
            if not _is_heartbeat(shape)
        )
        self._job_nouns = ("task",) if _has_tasks_as_jobs(shapes) else NOUNS["job"]

    def heartbeat_events(self, shape: Shape) -> list[Draft]:
        """Return a node if a shape is a heartbeat that names one. With no state, it must not undo another shape's."""
        if not (_is_heartbeat(shape) and FieldFinder(shape).reference(NOUNS["node"])):
            return []
        if drafts := self._node(FieldFinder(shape)):
            return drafts
        is_up = Guess('"free"', 'a heartbeat shows only that it is up; say "busy" when it works')
        return [] if self._has_node_states else self._node(FieldFinder(shape), is_up)

    def events(self, shape: Shape) -> list[Draft]:
        """Return a node or a job if a shape is about one and gives its id, and else an exchange."""
        match _subject(shape):
            case "node":
                drafts = self._node(FieldFinder(shape))
            case "job":
                drafts = self._job(FieldFinder(shape), NOUNS["job"])
            case "task" if self._job_nouns == ("task",) and _is_lone_task(shape):
                drafts = [*self._task(FieldFinder(shape), is_job=True), *self._job(FieldFinder(shape), NOUNS["task"])]
            case "task":
                drafts = self._task(FieldFinder(shape))
                if not drafts and _has_start(finder := FieldFinder(shape)) and finder.reference(NOUNS["job"]):
                    # It has no id but its job's.
                    drafts = self._job(FieldFinder(shape), NOUNS["job"])
            case _:
                drafts = []
        return drafts or [self._exchange(shape)]

    def _look_up(self, state: StateGuess, table: str) -> Guess:
        self.state_words.setdefault(table, {}).update(dict.fromkeys(word.lower() for word in state.words))
        return Guess(f"({state.code} | {table})")

    def _node(self, finder: FieldFinder, fixed_state: Guess | None = None) -> list[Draft]:
        nouns = NOUNS["node"]
        node_id = finder.reference(nouns) or finder.text(["name"]) or finder.own_id(nouns)
        state = _node_state(finder)
        if not (node_id and (state or fixed_state)):
            return []
        fields = {
            "id": node_id,
            "ts": finder.time(),
            "state": self._look_up(state, "node_state") if state else fixed_state,
            "removed": finder.removal(),
            "reason": finder.text(_DETAIL_KEYS),
            "cpus": finder.amount("cpus", "cores"),
            "gpus": finder.amount("gpus"),
            "labels": finder.labels(),
        }
        return [Draft("node", fields, (*_required_if_ever_missing(finder, "id", node_id), "state"))]

    def _job(self, finder: FieldFinder, nouns: Sequence[str]) -> list[Draft]:
        if not (job_id := finder.own_id(nouns)):
            return []
        state = finder.state(JOB_STATES)
        node = finder.reference(NOUNS["node"])
        fields = {
            "id": job_id,
            "ts": finder.time(),
            "name": finder.text(["name", "title"], of=nouns),
            "state": self._look_up(state, "job_state") if state else _implied_state(finder),
            "detail": state and Guess(f"({state.code} | text)", "the system's own word"),
            "reason": finder.text(_REASON_KEYS),
            "user": finder.reference(("user", "username", "owner"), ("name", "login", "id")),
            "queue": finder.text(["queue", "partition", "pool", "namespace"]),
            "nodes": node and Guess(f"({node.code} | if . then [.] end)"),
            **{span: finder.time(span) or _time_of_change(finder, state, span) for span in SPAN_WORDS},
            "cpus": finder.amount("cpus", "cores"),
            "gpus": finder.amount("gpus"),
            "work_done": finder.amount("done", "work_done"),
            "work_total": finder.amount("total", "work_total"),
            "removed": finder.removal(),
            "labels": finder.labels(),
        }
        return [
            Draft(
                "job",
                fields,
                _required_if_ever_missing(finder, "id", job_id),
                _KEEP_FINISHED if fields["removed"] else "",
            )
        ]

    def _task(self, finder: FieldFinder, *, is_job: bool = False) -> list[Draft]:
        """Draft an exchange that opens and closes, and if the task names its job, a process of that job."""
        nouns = NOUNS["task"]
        task_id, state = finder.own_id(nouns), finder.state(LIVES)
        if not (task_id and state and "start" in state.meanings(LIVES)):
            return []
        job = finder.reference(NOUNS["job"])
        shared = {
            "id": task_id,
            "ts": finder.time(),
            "name": finder.text(["name", "title"], of=nouns) or finder.reference(nouns),
            "job": task_id if is_job else job,
            "node": finder.reference(NOUNS["node"]),
        }
        fields = {
            **shared,
            "life": self._look_up(state, "life"),
            "elapsed_s": finder.duration(),
            "details": finder.text(_DETAIL_KEYS),
            "labels": finder.labels(),
        }
        required = _required_if_ever_missing(finder, "id", task_id)
        drafts = [Draft("exchange", fields, (*required, "life"))]
        if job:
            fields = {**shared, "state": Guess(f"({state.code} | text)")}
            if time := shared["ts"]:
                fields["run_started"] = Guess(f'(if {state.code} | life == "start" then {time.code} else null end)')
                fields["run_ended"] = Guess(
                    f'(if {state.code} | life | IN("end", "error") then {time.code} else null end)'
                )
            drafts.append(Draft("process", fields, (*required, *_required_if_ever_missing(finder, "job", job))))
        return drafts

    def _exchange(self, shape: Shape) -> Draft:
        """Draft a whole exchange, which any message can be: it is a row of the log."""
        finder = FieldFinder(shape)
        name = finder.text([*ACTION_KEYS, "reason"])
        name = name or (Guess(shape.kind.place.path) if shape.kind else finder.text([*KIND_KEYS, "name"]))
        state = finder.state(LIVES)
        fields = {
            "ts": finder.time() or finder.time("ended") or finder.time("submitted"),
            "name": name or Guess('"message"', "what kind of thing happened"),
            "life": state and Guess(f'(if {self._look_up(state, "life").code} == "error" then "error" else "end" end)'),
            "job": finder.reference(NOUNS["job"]) or finder.reference(self._job_nouns),
            "node": finder.reference(NOUNS["node"]),
            "elapsed_s": finder.duration(),
            "details": finder.text(_DETAIL_KEYS) or Guess("tojson", "the whole message"),
            "labels": finder.labels(),
        }
        return Draft("exchange", fields)


def _subject(shape: Shape) -> str | None:
    """Return which of `NOUNS` a shape is about: by its kind, or if it has none, by the ids beside a state."""
    if shape.kind:
        words = {word.removesuffix("s") for word in words_of(shape.kind.text)}
        return next((subject for subject, nouns in NOUNS.items() if words & set(nouns)), None)
    finder = FieldFinder(shape)
    for subject, nouns in NOUNS.items():
        # A host beside a word such as "ok" is more likely where something ran.
        meanings = _ONLY_NODE_STATES if subject == "node" else JOB_STATES
        if (
            finder.reference(nouns)
            and (state := finder.state(meanings))
            and (subject != "node" or state.meanings(meanings))
        ):
            return subject
    return "job" if finder.state(JOB_STATES) and not finder.duration() else None


def _is_heartbeat(shape: Shape) -> bool:
    return shape.kind is not None and not HEARTBEAT_KINDS.isdisjoint(words_of(shape.kind.text))


def _node_state(finder: FieldFinder) -> StateGuess | None:
    state = finder.state(NODE_STATES)
    return state if state and state.meanings(NODE_STATES) else None


def _has_start(finder: FieldFinder) -> bool:
    state = finder.state(LIVES)
    return state is not None and "start" in state.meanings(LIVES)


def _is_lone_task(shape: Shape) -> bool:
    """Return whether a shape is of tasks that start and belong to no job. A request or a call is too small to count."""
    finder = FieldFinder(shape)
    is_task = shape.kind is not None and "task" in words_of(shape.kind.text)
    return bool(is_task and finder.own_id(NOUNS["task"]) and _has_start(finder) and not finder.reference(NOUNS["job"]))


def _has_tasks_as_jobs(shapes: Sequence[Shape]) -> bool:
    """Return whether a stream has tasks, and nothing else that could be its jobs."""
    return any(map(_is_lone_task, shapes)) and not any(_subject(shape) == "job" for shape in shapes)


def _time_of_change(finder: FieldFinder, state: StateGuess | None, span: str) -> Guess | None:
    """Guess that a job started or ended at the time of the message that says so."""
    if not (state and (time := finder.time())):
        return None
    verbs = [jq_text.quote(word) for word in state.words if word.lower() in START_VERBS]
    if span == "started" and verbs:
        return Guess(f"(if {state.code} | IN({', '.join(verbs)}) then {time.code} else null end)")
    if span == "ended" and verbs:
        return Guess(f"(if {state.code} | job_state | {_IS_FINISHED} then {time.code} else null end)")
    return None


def _required_if_ever_missing(finder: FieldFinder, name: str, guess: Guess) -> tuple[str, ...]:
    return () if finder.is_always_there(guess) else (name,)


def _implied_state(finder: FieldFinder) -> Guess | None:
    """Guess a job's state where no field holds it: from its conditions, or else from its times."""
    tests = {}
    if path := finder.conditions():
        for condition, state in (("Failed", "failed"), ("Complete", "completed")):
            tests[state] = f'({path} | item(.type == "{condition}")).status == "True"'
    for span, state in (("ended", "completed"), ("started", "running")):
        if time := finder.time(span):
            tests.setdefault(state, time.code)
    branches = "\n  elif ".join(f'{test} then "{state}"' for state, test in tests.items())
    note = "no field holds a state, so a failure may be missed"
    return Guess(f"(if {branches}\n  else null end)", note) if tests else None
