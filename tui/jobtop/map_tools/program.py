"""Writes what `jobtop map` prints when it has no map: a starting program, with the shapes as its opening comments.

All of it is one jq program, so that redirecting the output saves a map that works.
"""

from collections.abc import Iterator, Mapping
from textwrap import indent

from jobtop.map_tools import jq_text
from jobtop.map_tools.examples import cut
from jobtop.map_tools.fields import Field
from jobtop.map_tools.guesses import STATE_TABLES, Draft, Guesser
from jobtop.map_tools.jq_text import comment, paragraph
from jobtop.map_tools.shapes import MAX_SHAPES, Shape, Survey, is_kind_key
from jobtop.map_tools.words import ACTION_KEYS, CONNECTION_KINDS, ENVELOPES, ID_KEYS, STATE_KEYS, words_of
from jobtop.text.plurals import pluralize

_USUAL_WORDS = 5
"""How many words for each state a table has from the start, since a short sample seldom shows every state."""
_MAX_DISTINGUISHING_FIELDS = 4
_INTRODUCTION = (
    "A starting map. Every field below is a GUESS, from the names and values above: check each one.",
    "jq runs this on each message. It may give no event (empty), one, or several (A, B).",
)
_NEXT_STEPS = """\
# What else an event may have (jobtop schema lists it all):
#   node      id, state (free, busy, down, lost...), reason, cpus, cpus_used, gpus, gpus_used, labels
#   job       id, state (pending, running, completed, failed...), started, ended, name, user, nodes, work_done, labels
#   process   job, id, name, node, state, exit, run_started, run_ended, cpu_percent, rss_bytes, labels
#   exchange  name, job, node, elapsed_s, details, labels. With an id, life "start" opens it, "end" or "error" closes it
# Any may have ts, in epoch seconds or ISO 8601. labels: {team: .team} gives the column label.team."""
_HELPERS = {
    "| text)": (
        "# A value as text, or null if it is missing or empty. A large integer keeps every digit.\n"
        'def text: if . == null or . == "" then null else tostring end;'
    ),
    "| item(": (
        "# The first item of a list that passes a test, or null.\n"
        "def item(test): first(.[]? | objects | select(test)) // null;"
    ),
}
"""By the text that shows that a program uses each."""


def describe_shapes(survey: Survey) -> Iterator[str]:
    """Yield the comment lines that show each shape, with its count, its distinguishing values and an example."""
    yield comment(f"{pluralize(survey.message_count, 'message')}, with {pluralize(len(survey.shapes), 'shape')}.")
    if survey.batch_keys:
        paths = ", ".join(f".{key}[]" for key in survey.batch_keys)
        yield comment(f"Each item of a list ({paths}) is counted below as a message of its own.")
    for number, shape in enumerate(survey.shapes, 1):
        yield "#"
        yield from paragraph(f"Shape {number}, {pluralize(shape.count, 'message')}: {_title(shape)}", hanging=4)
        for field in _distinguishing_fields(shape):
            values = ", ".join(f"{cut(value, 60)} ({count:,})" for value, count in field.values.most_common())
            more = ", …" if field.has_more_values else ""
            yield from paragraph(f"{field.place.path}: {values}{more}", indent=2, hanging=4)
        yield from paragraph(f"Example: {shape.example}", indent=2, hanging=4)
    if survey.other_count:
        yield "#"
        yield comment(f"{survey.other_count:,} more had shapes beyond the first {MAX_SHAPES}.")
    if survey.unreadable_count:
        count = pluralize(survey.unreadable_count, "message")
        yield "#"
        yield from paragraph(f"{count} could not be read. The first is {survey.first_unreadable}", hanging=2)


def _title(shape: Shape) -> str:
    if shape.kind:
        verb = "begins with" if shape.kind.is_prefix else "is"
        return f"{shape.kind.place.path} {verb} {jq_text.quote(shape.kind.text)}"
    if shape.json_type == "object":
        return f"objects with {', '.join(shape.keys) or 'no keys'}"
    return f"{shape.json_type}s"


def _distinguishing_fields(shape: Shape) -> list[Field]:
    """Return the fields that tell a shape's messages apart: kinds and states, then other text with few values."""

    def has_kind_or_state_name(field: Field) -> bool:
        last = field.place.words[-1:]
        return is_kind_key(field.place) or any(word in (*STATE_KEYS, *ACTION_KEYS, "level", "reason") for word in last)

    found = [
        field
        for field in shape.fields.values()
        if field.forms <= {"text", "boolean"} and set(field.values) - ENVELOPES and not field.place.is_in_list
        if not {*ID_KEYS, "name"} & set(field.place.words[-1:]) or is_kind_key(field.place)
        if (has_kind_or_state_name(field) and field.place.depth <= 3)
        or (not field.has_more_values and 1 < len(field.values) <= field.count / 3)
        if not (shape.kind and field.place == shape.kind.place and not shape.kind.is_prefix)
    ]
    found.sort(key=lambda field: (len(field.values) == 1, not has_kind_or_state_name(field), field.place.depth))
    return found[:_MAX_DISTINGUISHING_FIELDS]


def starting_program(survey: Survey) -> str:
    """Return a jq program that gives valid events for the messages seen."""
    if all(shape.is_native for shape in survey.shapes) and set(survey.batch_keys) <= {""}:
        return "# These are jobtop's own events already, so they need no map.\n."
    guesser = Guesser(survey.shapes)
    is_only_connection = all(map(_is_about_connection, survey.shapes))
    branches = []
    for number, shape in sorted(enumerate(survey.shapes, 1), key=lambda numbered: numbered[1].precedence):
        if shape.is_native:
            what, code = "one of jobtop's own events", "."
        elif not (drafts := guesser.heartbeat_events(shape)) and _is_about_connection(shape) and not is_only_connection:
            what, code = "guessed to say nothing worth showing", "empty"
        else:
            drafts = drafts or guesser.events(shape)
            what = "guessed to be " + " and ".join(
                f"{'an' if each.type == 'exchange' else 'a'} {each.type}" for each in drafts
            )
            code = ",\n".join(map(_event_code, drafts))
        branches.append(f"{shape.condition} then\n" + indent(f"# Shape {number}: {what}.\n{code}", "  "))
    unpacking = survey.unpacking and f"# Take each item of a list as a message of its own.\n{survey.unpacking}\n| "
    body = "\n".join(
        [
            f"{unpacking}if " + "\nelif ".join(branches),
            "else",
            "  # Any other shape. Once you know what else comes, put empty here.",
            '  {type: "exchange", name: "other", details: tojson}',
            "end",
            "# A null would clear a field. Without it, the field keeps what an earlier event said.",
            "| del(.[] | nulls)",
        ]
    )
    tables = [_state_table(name, seen) for name, seen in guesser.state_words.items()]
    helpers = [code for use, code in _HELPERS.items() if use in body]
    return "\n\n".join(["\n".join(map(comment, _INTRODUCTION)), *helpers, *tables, body, _NEXT_STEPS])


def _is_about_connection(shape: Shape) -> bool:
    return shape.kind is not None and not CONNECTION_KINDS.isdisjoint(words_of(shape.kind.text)[-2:])


def _event_code(draft: Draft) -> str:
    lines = [f'type: "{draft.type}",']
    lines += [
        f"{name}: {guess.code}," + (f"  {comment(guess.note)}" if guess.note else "")
        for name, guess in draft.fields.items()
        if guess
    ]
    code = "{\n" + indent("\n".join(lines), "  ") + "\n}"
    tests = " and ".join(f".{name}" for name in draft.required)
    steps = [step for step in (tests and f"select({tests})", draft.last_step) if step]
    return f"({' | '.join([code, *steps])})" if steps else code


def _state_table(name: str, seen: Mapping[str, None]) -> str:
    """Return a jq function that looks up a state, with a line for each meaning."""
    meanings = STATE_TABLES[name]
    lines = []
    wanted = {*seen, "true", "false"} if {"true", "false"} & set(seen) else set(seen)
    for meaning in dict.fromkeys(meanings.values()):
        words = [word for word in meanings if meanings[word] == meaning]
        words = [word for index, word in enumerate(words) if index < _USUAL_WORDS or word in wanted]
        lines.append(" ".join(f'{jq_text.key(word)}: "{meaning}",' for word in words))
    lines += [f"{jq_text.key(word)}: null,  # seen, but not guessed" for word in seen if word not in meanings]
    table = indent("\n".join(lines), "  ")
    heading = (
        f"# The stream's words, in lower case, and the {name.replace('_', ' ')} that each means. Others give null."
    )
    return f"{heading}\ndef {name}: {{\n{table}\n}}[tostring | ascii_downcase];"
