"""Finds the field of a shape that probably holds an id, a time, a state and so on, by its name and its values."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple

from jobtop.map_tools import jq_text
from jobtop.map_tools.fields import EPOCH_UNITS, Field
from jobtop.map_tools.shapes import Shape, is_kind_key
from jobtop.map_tools.words import ACTION_KEYS, ID_KEYS, STATE_KEYS, words_of

_NUMBERS = frozenset({"amount", "other number", *EPOCH_UNITS})
_TEXTS = frozenset({"text", "empty", "time", "time without a zone"})
_SCALARS = _NUMBERS | _TEXTS | {"long text", "boolean"}
_TIME_KEYS = frozenset({"ts", "t", "time", "timestamp", "occurred", "at", "date", "datetime", "when", "epoch"})
SPAN_WORDS = {
    "submitted": ("submitted", "submit", "created", "creation", "queued"),
    "started": ("started", "start"),
    "ended": ("ended", "end", "finished", "finish", "completed", "completion"),
}
"""By a job's field, the words of a time that is not the message's own."""
_OTHER_TIMES = frozenset({"first", "expected", "deletion", "expires", "deadline", "eta"})
_DURATION_WORDS = frozenset({"duration", "elapsed", "latency", "took", "runtime"})
_DURATION_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), 1),
    **dict.fromkeys(("ms", "millis", "milliseconds"), 10**3),
    **dict.fromkeys(("us", "micros", "microseconds"), 10**6),
    **dict.fromkeys(("ns", "nanos", "nanoseconds"), 10**9),
}
_HEALTH_WORDS = frozenset({"ready", "online", "healthy", "alive"})
_OWNER_WORDS = frozenset({"user", "owner", "actor", "tenant", "account", "org"})


class Guess(NamedTuple):
    """A jq expression for one field of an event, and what the reader should check about it."""

    code: str
    note: str = ""


class StateGuess(NamedTuple):
    """A jq pipeline for a system's own word for a state, and the words that were seen."""

    code: str
    words: Sequence[str]

    def meanings(self, table: Mapping[str, str]) -> set[str]:
        """Return what its words mean in a table of states."""
        return {table[word.lower()] for word in self.words if word.lower() in table}


class FieldFinder:
    """Guesses at the fields of one shape. Each guess is valid for every message that was seen, or else gives null."""

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self._fields = [
            field
            for field in shape.fields.values()
            if field.forms <= _SCALARS and field.forms != {"empty"} and self._is_reachable(field)
        ]
        self._fields.sort(key=lambda field: field.place.depth)
        self._outside_lists = [field for field in self._fields if not field.place.is_in_list]
        self._always_there: set[Guess] = set()
        self._used = {shape.kind.place.path} if shape.kind else set()

    def _is_reachable(self, field: Field) -> bool:
        """Whether each object on the way to a field was one in every message, so that jq does not fail on the path."""
        parent = field.place.parent
        while parent and parent.parent:
            if parent.path not in self._shape.fields or len(self._shape.fields[parent.path].forms) > 1:
                return False
            parent = parent.parent
        return True

    def is_always_there(self, guess: Guess) -> bool:
        """Whether a guess gave a value for every message."""
        return guess in self._always_there

    def text(self, names: Sequence[str], *, of: Collection[str] = ()) -> Guess | None:
        """Find text whose key is one of `names`, the first being best. The key may begin with a noun in `of`."""
        found = [
            field
            for field in self._outside_lists
            if (words := _own_words(field, of)) and words[-1] in names
            if len(words) == 1 or words[0] in ("state", "status", "error", "exit")
            if field.place.path not in self._used and not _OWNER_WORDS & set(field.place.context[:-1])
        ]
        if "name" in names:
            # It may serve as an id, which has a lower limit.
            found = self._ids(found)
        found.sort(key=lambda field: (field.place.depth, names.index(_own_words(field, of)[-1])))
        return self._as_text(found)

    def reference(self, nouns: Sequence[str], suffixes: Sequence[str] = (*ID_KEYS, "name")) -> Guess | None:
        """Find the id of a thing by its noun: `.job`, `.job_id` or `.job.id`. Earlier nouns and suffixes are best."""
        return self._as_text(self._references(self._fields, nouns, suffixes))

    def own_id(self, nouns: Sequence[str]) -> Guess | None:
        """Find the id of what the message is about. A bare id that never repeats may be the message's own."""
        bare = [
            field
            for field in self._ids(self._outside_lists)
            if _own_words(field, ()) in [(key,) for key in ID_KEYS] and not _OWNER_WORDS & set(field.place.context)
        ]
        bare.sort(key=lambda field: (not field.repeats, -len(field.values)))
        named = self._references(self._outside_lists, nouns, ID_KEYS)
        return self._as_text([*named, *bare, *self._references(self._outside_lists, nouns, ["name"])])

    def _references(self, fields: Iterable[Field], nouns: Sequence[str], suffixes: Sequence[str]) -> list[Field]:
        endings: list[tuple[str, ...]] = []
        for noun in nouns:
            endings += [(noun, suffix) for suffix in suffixes]
            endings.append((noun,))
        ranked = []
        for field in self._ids(fields):
            words, parent = _own_words(field, ()), field.place.parent
            if parent and len(words) == 1 and words[0] in suffixes:
                words = (*parent.words, *words)
            # A noun alone must be the whole key: `max_job` is no job.
            if words[-2:] in endings and "parent" not in words:
                ranked.append(((field.place.depth, endings.index(words[-2:]), len(words)), field))
        return [field for _, field in sorted(ranked, key=itemgetter(0))]

    def _ids(self, fields: Iterable[Field]) -> list[Field]:
        return [field for field in fields if field.forms <= _NUMBERS | _TEXTS and field.place.path not in self._used]

    def _as_text(self, found: Sequence[Field]) -> Guess | None:
        if not found:
            return None
        in_most_messages = (field for field in found if 2 * field.count >= self._shape.count)
        field = next(in_most_messages, found[0])
        self._used.add(path := field.place.path)
        guess = Guess(path if field.forms == {"text"} else f"({path} | text)")
        if field.count == self._shape.count and "empty" not in field.forms:
            self._always_there.add(guess)
        return guess

    def time(self, span: str | None = None) -> Guess | None:
        """Find the time of the message itself, or one of `SPAN_WORDS`."""
        wanted = set(SPAN_WORDS[span]) if span else _TIME_KEYS
        unwanted = _OTHER_TIMES.union(*(words for name, words in SPAN_WORDS.items() if name != span))
        for field in self._outside_lists:
            words, path = set(field.place.words), field.place.path
            if words & wanted and not words & unwanted and len(field.forms) == 1:
                (form,) = field.forms
                if form == "time":
                    return Guess(path)
                if form == "time without a zone":
                    return Guess(self._convert(field, '+ "Z"'), "it has no zone; this takes it as UTC")
                if form in EPOCH_UNITS:
                    return Guess(self._in_seconds(field, EPOCH_UNITS[form]), f"looks like {form}")
        return None

    def duration(self) -> Guess | None:
        """Find how long something took, in seconds."""
        for field in self._outside_lists:
            words = field.place.words
            is_duration = _DURATION_WORDS & set(words) or words[-2:] == ("run", "time")
            if is_duration and field.forms <= {"amount", "epoch seconds", "epoch milliseconds"}:
                unit = _DURATION_UNITS.get(words[-1])
                return Guess(self._in_seconds(field, unit or 1), "" if unit else "no unit is named; seconds?")
        return None

    def _in_seconds(self, field: Field, unit: int) -> str:
        return field.place.path if unit == 1 else self._convert(field, f"/ {unit}")

    def _convert(self, field: Field, operation: str) -> str:
        path = field.place.path
        if field.count == self._shape.count:
            return f"({path} {operation})"
        return f"({path} | if . then . {operation} end)"

    def amount(self, *names: str) -> Guess | None:
        """Find a number whose key is one of `names`."""
        found = (
            each for each in self._outside_lists if each.forms == {"amount"} and "_".join(each.place.words) in names
        )
        return next((Guess(field.place.path) for field in found), None)

    def state(self, meanings: Mapping[str, str]) -> StateGuess | None:
        """Find the field whose values have the most different meanings in a table of states."""
        kind = self._shape.kind
        states = []
        for field in self._fields:
            place, words = field.place, list(field.values)
            if _HEALTH_WORDS & set(place.context) and "true" in meanings:
                if place.words and place.words[-1] in (*_HEALTH_WORDS, "status"):
                    states.append((0, place.path, StateGuess(place.path, words)))
            elif place.is_in_list:
                continue
            elif kind and kind.is_prefix and place == kind.place:
                code = f"{place.path} | ltrimstr({jq_text.quote(kind.text)})"
                states.append((1, place.path, StateGuess(code, [word.removeprefix(kind.text) for word in words])))
            elif set(place.words) & set(STATE_KEYS) and place.words[-1] in (*STATE_KEYS, "type"):
                states.append((0, place.path, StateGuess(place.path, words)))
            elif is_kind_key(place) or (place.words and place.words[-1] in (*ACTION_KEYS, "level")):
                states.append((1, place.path, StateGuess(place.path, words)))

        def fit(state: StateGuess) -> tuple[bool, int]:
            # A field that tells of a start is the life cycle. One with only `success` may be an action's outcome.
            known = state.meanings(meanings)
            return not known.isdisjoint(("running", "start")), len(known)

        states = [(rank, path, state) for rank, path, state in states if rank == 0 or state.meanings(meanings)]
        if not states:
            return None
        _, path, state = max(states, key=lambda found: (fit(found[2]), -found[0]))
        self._used.add(path)
        return state

    def conditions(self) -> str | None:
        """Find a list of conditions as Kubernetes has them, and return its path."""
        lists = (
            each.place for each in self._shape.fields.values() if each.forms == {"list"} and self._is_reachable(each)
        )
        return next((place.path for place in lists if place.name == "conditions"), None)

    def removal(self) -> Guess | None:
        """Find the test for a message that says that its thing is gone."""
        for field in self._outside_lists:
            if is_kind_key(field.place) and {"ADDED", "DELETED"} & set(field.values):
                return Guess(f'({field.place.path} == "DELETED")')
        return None

    def labels(self, limit: int = 4) -> Guess | None:
        """Return the fields that no guess has used, and that have few values, as labels."""
        found = {
            field.place.name: field.place.path
            for field in reversed(self._outside_lists)
            if field.forms == {"text"} and field.place.path not in self._used and not field.has_more_values
            if field.place.name and field.place.depth <= 3 and (field.repeats or field.count == 1)
            if not (is_kind_key(field.place) or set(field.place.words) & {*ID_KEYS, *STATE_KEYS, "version", "name"})
        }
        pairs = [f"{jq_text.key(name)}: {path}" for name, path in reversed(found.items())][:limit]
        return Guess("{\n" + "".join(f"  {pair},\n" for pair in pairs) + "}") if pairs else None


def _own_words(field: Field, nouns: Collection[str]) -> tuple[str, ...]:
    """Return a key's words, without a prefix that ends in a dot and without these nouns."""
    return tuple(word for word in words_of(field.place.name.rpartition(".")[2]) if word not in nouns)
