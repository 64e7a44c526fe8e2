"""Guesses which events the messages of one shape should give."""

from collections.abc import Mapping
from typing import NamedTuple

from jobtop.map_tools.clues import SPAN_WORDS, Clues, Guess, State
from jobtop.map_tools.shapes import Shape
from jobtop.map_tools.words import ACTION_KEYS, JOB_STATES, KIND_KEYS, LIVES, NODE_STATES, NOUNS, words_of

STATE_TABLES = {"job_state": JOB_STATES, "node_state": NODE_STATES, "life": LIVES}
"""By the name of the jq function that looks a word up in each."""
_DETAILS = ("error", "exception", "message", "msg", "reason", "text", "description", "path", "url")
_ONLY_NODE_STATES = {word: state for word, state in NODE_STATES.items() if word not in JOB_STATES}
_KEEP_FINISHED = 'if .state | IN("completed", "failed", "cancelled") then del(.removed) end'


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

    def __init__(self) -> None:
        self.state_words: dict[str, dict[str, None]] = {}
        """By the names in `STATE_TABLES`."""

    def events(self, shape: Shape) -> list[Draft]:
        """Return a node or a job if a shape is about one and gives its id, and else an exchange."""
        subject = _subject(shape)
        drafts = {"node": self._node, "job": self._job, "task": self._task}[subject](Clues(shape)) if subject else []
        return drafts or [self._exchange(shape)]

    def _look_up(self, state: State, table: str) -> Guess:
        self.state_words.setdefault(table, {}).update(dict.fromkeys(word.lower() for word in state.words))
        return Guess(f"({state.code} | {table})")

    def _node(self, clues: Clues) -> list[Draft]:
        nouns = NOUNS["node"]
        node_id = clues.reference(nouns) or clues.text(["name"]) or clues.own_id(nouns)
        state = clues.state(NODE_STATES)
        if not (node_id and state and state.meanings(NODE_STATES)):
            return []
        fields = {
            "id": node_id,
            "ts": clues.time(),
            "state": self._look_up(state, "node_state"),
            "removed": clues.removal(),
            "reason": clues.text(_DETAILS),
            "cpus": clues.amount("cpus", "cores"),
            "gpus": clues.amount("gpus"),
            "labels": clues.labels(),
        }
        return [Draft("node", fields, (*_unless_always(clues, "id", node_id), "state"))]

    def _job(self, clues: Clues) -> list[Draft]:
        nouns = NOUNS["job"]
        if not (job_id := clues.own_id(nouns)):
            return []
        state = clues.state(JOB_STATES)
        node = clues.reference(NOUNS["node"])
        fields = {
            "id": job_id,
            "ts": clues.time(),
            "name": clues.text(["name", "title"], of=nouns),
            "state": self._look_up(state, "job_state") if state else _implied_state(clues),
            "detail": state and Guess(f"({state.code} | text)", "the system's own word"),
            "reason": clues.text(_DETAILS[:5]),
            "user": clues.reference(("user", "username", "owner"), ("name", "login", "id")),
            "queue": clues.text(["queue", "partition", "pool", "namespace"]),
            "nodes": node and Guess(f"({node.code} | if . then [.] end)"),
            **{span: clues.time(span) for span in SPAN_WORDS},
            "cpus": clues.amount("cpus", "cores"),
            "gpus": clues.amount("gpus"),
            "work_done": clues.amount("done", "work_done"),
            "work_total": clues.amount("total", "work_total"),
            "removed": clues.removal(),
            "labels": clues.labels(),
        }
        return [Draft("job", fields, _unless_always(clues, "id", job_id), _KEEP_FINISHED if fields["removed"] else "")]

    def _task(self, clues: Clues) -> list[Draft]:
        """Draft an exchange that opens and closes, and if the task names its job, a process of that job."""
        nouns = NOUNS["task"]
        task_id, state = clues.own_id(nouns), clues.state(LIVES)
        if not (task_id and state and "start" in state.meanings(LIVES)):
            return []
        job = clues.reference(NOUNS["job"])
        shared = {
            "id": task_id,
            "ts": clues.time(),
            "name": clues.text(["name", "title"], of=nouns) or clues.reference(nouns),
            "job": job,
            "node": clues.reference(NOUNS["node"]),
        }
        fields = {
            **shared,
            "life": self._look_up(state, "life"),
            "elapsed_s": clues.duration(),
            "details": clues.text(_DETAILS),
            "labels": clues.labels(),
        }
        required = _unless_always(clues, "id", task_id)
        drafts = [Draft("exchange", fields, (*required, "life"))]
        if job:
            fields = {**shared, "state": Guess(f"({state.code} | text)")}
            if time := shared["ts"]:
                fields["run_started"] = Guess(f'(if {state.code} | life == "start" then {time.code} else null end)')
                fields["run_ended"] = Guess(
                    f'(if {state.code} | life | IN("end", "error") then {time.code} else null end)'
                )
            drafts.append(Draft("process", fields, (*required, *_unless_always(clues, "job", job))))
        return drafts

    def _exchange(self, shape: Shape) -> Draft:
        """Draft a whole exchange, which any message can be: it is a row of the log."""
        clues = Clues(shape)
        name = clues.text([*ACTION_KEYS, "reason"])
        name = name or (Guess(shape.kind.place.path) if shape.kind else clues.text([*KIND_KEYS, "name"]))
        state = clues.state(LIVES)
        fields = {
            "ts": clues.time() or clues.time("ended") or clues.time("submitted"),
            "name": name or Guess('"message"', "what kind of thing happened"),
            "life": state and Guess(f'(if {self._look_up(state, "life").code} == "error" then "error" else "end" end)'),
            "job": clues.reference(NOUNS["job"]),
            "node": clues.reference(NOUNS["node"]),
            "elapsed_s": clues.duration(),
            "details": clues.text(_DETAILS) or Guess("tojson", "the whole message"),
            "labels": clues.labels(),
        }
        return Draft("exchange", fields)


def _subject(shape: Shape) -> str | None:
    """Return which of `NOUNS` a shape is about: by its kind, or if it has none, by the ids beside a state."""
    if shape.kind:
        words = {word.removesuffix("s") for word in words_of(shape.kind.text)}
        return next((subject for subject, nouns in NOUNS.items() if words & set(nouns)), None)
    clues = Clues(shape)
    for subject, nouns in NOUNS.items():
        # A host beside a word such as "ok" is more likely where something ran.
        meanings = _ONLY_NODE_STATES if subject == "node" else JOB_STATES
        if (
            clues.reference(nouns)
            and (state := clues.state(meanings))
            and (subject != "node" or state.meanings(meanings))
        ):
            return subject
    return "job" if clues.state(JOB_STATES) and not clues.duration() else None


def _unless_always(clues: Clues, name: str, guess: Guess) -> tuple[str, ...]:
    return () if clues.is_always_there(guess) else (name,)


def _implied_state(clues: Clues) -> Guess | None:
    """Guess a job's state where no field holds it: from its conditions, or else from its times."""
    tests = {}
    if path := clues.conditions():
        for condition, state in (("Failed", "failed"), ("Complete", "completed")):
            tests[state] = f'({path} | item(.type == "{condition}")).status == "True"'
    for span, state in (("ended", "completed"), ("started", "running")):
        if time := clues.time(span):
            tests.setdefault(state, time.code)
    branches = "\n  elif ".join(f'{test} then "{state}"' for state, test in tests.items())
    note = "no field holds a state, so a failure may be missed"
    return Guess(f"(if {branches}\n  else null end)", note) if tests else None
