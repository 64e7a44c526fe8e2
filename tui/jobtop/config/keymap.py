"""The keymap: each action, with its default keys.

The bindings, the footer's hints, the help, the command palette and the config's `[keys]` all come from here.
"""

from msgspec import Struct


class Action(Struct, frozen=True):
    """Something that a key does. Its name in `ACTIONS` is public: the config remaps it by that."""

    keys: str
    """Comma-separated, as Textual names them."""
    hint: str
    """A word or two for the footer."""
    help: str
    """A sentence for the help and the command palette."""
    keywords: str = ""
    """Other words that should find it in the command palette, with spaces between."""
    is_later_addition: bool = False
    """Whether it came after the first release. It then gives up a default key that the config uses for another."""


ACTIONS: dict[str, Action] = {
    "filter": Action("slash", "filter", "Filter as you type", keywords="search find grep"),
    "open": Action("enter", "open", "Open the row under the cursor"),
    "back": Action("escape", "back", "Go back: leave the zoom, clear the filter, leave the screen", keywords="escape"),
    "pane_1": Action("1", "pane", "Focus pane 1"),
    "pane_2": Action("2", "pane", "Focus pane 2"),
    "pane_3": Action("3", "pane", "Focus pane 3"),
    "pane_4": Action("4", "pane", "Focus pane 4"),
    "next_pane": Action("tab", "pane", "Focus the next pane"),
    "previous_pane": Action("shift+tab", "pane", "Focus the previous pane"),
    "findings": Action("f", "findings", "Focus the findings", keywords="why problem trouble", is_later_addition=True),
    "zoom": Action("z", "zoom", "Zoom the pane to the whole screen, and back", keywords="maximize fullscreen"),
    "pause": Action(
        "space",
        "pause",
        "Pause while events go on arriving; from the past, return to the present",
        keywords="freeze resume live now",
    ),
    "step_back": Action("left_square_bracket", "rewind", "Go back 10 seconds", keywords="rewind past history"),
    "step_forward": Action("right_square_bracket", "forward", "Go forward 10 seconds"),
    "leap_back": Action("left_curly_bracket", "rewind", "Go back a minute", keywords="rewind past history"),
    "leap_forward": Action("right_curly_bracket", "forward", "Go forward a minute"),
    "go_to_time": Action(
        "t", "time", "Go to a time; so does a click on the chart", keywords="rewind past history jump ago yesterday"
    ),
    "go_to_change": Action("T", "go there", "Go to the time of the change under the cursor", is_later_addition=True),
    "longer_span": Action(
        "o", "zoom out", "Zoom Activity out, to hours and days", keywords="chart graph", is_later_addition=True
    ),
    "shorter_span": Action("O", "zoom in", "Zoom Activity in", keywords="chart graph", is_later_addition=True),
    "play": Action("p", "play", "Play the history, or stop", keywords="replay"),
    "faster": Action("plus,equals_sign", "faster", "Play faster, up to 100x"),
    "slower": Action("minus", "slower", "Play slower"),
    "up": Action("up,k", "up", "Move up"),
    "down": Action("down,j", "down", "Move down"),
    "left": Action("left", "left", "Scroll columns left"),
    "right": Action("right", "right", "Scroll columns right"),
    "page_up": Action("pageup", "page up", "Move up a page"),
    "page_down": Action("pagedown", "page down", "Move down a page"),
    "top": Action("g,home", "top", "Go to the first row"),
    "bottom": Action("G,end", "follow", "Go to the last row; in a log, follow it again"),
    "sort": Action("s", "sort", "Choose the sort column", keywords="order"),
    "reverse": Action("S", "reverse", "Reverse the sort"),
    "only_trouble": Action(
        "exclamation_mark", "trouble", "Show only slow and failed exchanges, or all again", keywords="error"
    ),
    "next_trouble": Action("n", "next slow", "Go to the next slow or failed exchange, or mark in Activity"),
    "previous_trouble": Action("N", "previous slow", "Go to the previous slow or failed exchange, or mark in Activity"),
    "export": Action(
        "e",
        "export",
        "Export the pane as filtered and sorted, or the history as an incident file",
        keywords="save csv json markdown screenshot svg share",
    ),
    "copy": Action("y", "copy", "Copy the row, through the terminal", keywords="clipboard"),
    "copy_range": Action(
        "Y", "copy range", "Copy the listed or highlighted nodes as a range", keywords="clipboard hostlist nodelist"
    ),
    "copy_command": Action(
        "c",
        "command",
        "Copy the command that would release, cancel or delete the row",
        keywords="kill scancel scontrol kubectl hold",
        is_later_addition=True,
    ),
    "details": Action(
        "d", "details", "Show every field of the row, and a job's script", keywords="describe scontrol labels sbatch"
    ),
    "logs": Action("l", "logs", "Follow the log files of the job or process", keywords="output stdout stderr tail"),
    "attach": Action(
        "A",
        "attach",
        "Attach to your running job, to see every process; or detach",
        keywords="inside top ranks gpus",
        is_later_addition=True,
    ),
    "notify": Action(
        "m",
        "notify",
        "Ring and send a desktop notice when the job starts or ends; or stop",
        keywords="alert bell tell watch",
        is_later_addition=True,
    ),
    "group_by": Action(
        "u",
        "group by",
        "Show who uses the cluster, and choose what to group by",
        keywords="usage user account",
        is_later_addition=True,
    ),
    "wrap": Action("w", "wrap", "Wrap a log's long lines, or cut them again", is_later_addition=True),
    "by_name": Action("b", "by name", "Group the exchanges by name, with their latency", keywords="p95 percentile"),
    "refresh": Action("r", "refresh", "Poll now, if the last poll was not just now", keywords="reload update"),
    "sources": Action(
        "i",
        "sources",
        "Show each source's link, and the events that were rejected",
        keywords="connection status stale unreachable",
    ),
    "help": Action("question_mark", "help", "Show examples, the keys and the filter language", keywords="manual"),
    "palette": Action("ctrl+p", "palette", "Search all actions, views and filter terms in the command palette"),
    "repaint": Action("ctrl+l", "repaint", "Repaint the screen, if something else has written on it"),
    "quit": Action("q", "quit", "Quit", keywords="exit"),
}
