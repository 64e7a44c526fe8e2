"""The questions that users come with. They head the help and the command palette."""

from typing import NamedTuple


class Question(NamedTuple):
    """A question in the user's words, the keys that answer it, and what choosing it in the palette does."""

    text: str
    answer: str
    """`{action}` stands for that action's key, and backticks mark what to type."""
    keywords: str
    """Other words that should find it in the palette, with spaces between."""
    view: str | None = None
    """The name of the view to open, under `filter`."""
    filter: str = ""
    action: str | None = None
    """The action to run, if there is no view."""


QUESTIONS = (
    Question(
        "What failed, and why?",
        "{filter} `is:failed`, then {open} on a job, or {logs} for its log. {findings} goes to the findings",
        "failure error crash killed oom timeout",
        view="jobs",
        filter="is:failed",
    ),
    Question(
        "Why does my job wait?",
        "{filter} `state:pending`. NOTE says why, and {open} says what you can do",
        "waiting pending queued stuck reason start",
        view="jobs",
        filter="state:pending",
    ),
    Question(
        "Why is my job slow?",
        "{open} on it, for its findings and processes. There, {attach} attaches to see inside it",
        "stuck hang idle straggler memory",
        view="findings",
    ),
    Question(
        "Was my job efficient?",
        "{filter} `is:finished`, then {open} for its efficiency",
        "seff efficiency waste request memory cpu",
        view="jobs",
        filter="is:finished",
    ),
    Question("What does my job print?", "{logs} follows its log", "output stdout stderr tail", action="logs"),
    Question(
        "Who uses the GPUs?",
        "{group_by}, then {open} for totals by user",
        "using usage gpus cpus account hours cluster",
        view="usage",
    ),
    Question(
        "What is free?",
        "{pane_1}, and again for the Free tab",
        "available idle capacity gpus cpus nodes sinfo",
        view="capacity",
    ),
    Question(
        "Which nodes are down?",
        "{filter} `state:down,lost`, and {copy_range} copies their names",
        "failed broken lost sinfo",
        view="nodes",
        filter="state:down,lost",
    ),
    Question(
        "What happened at 03:15?",
        "{go_to_time} `03:15`, then {step_back} and {step_forward} to step, and {pause} to return",
        "back in time rewind past history night yesterday",
        action="go_to_time",
    ),
    Question(
        "How do I save or share it?",
        "{export} saves the table, or the history",
        "export csv json incident file",
        action="export",
    ),
)
