"""The options of the commands that read sources, show views or look back in time."""

import re
import time
from collections.abc import Callable
from contextlib import suppress

import click

from jobtop.cli.completers import complete_filter, complete_job_field, complete_source, complete_theme
from jobtop.cli.message_options import message_options
from jobtop.cli.parameters import FILE, F, ParsedType, ca_file_option, env_option, log_file_option, option, option_group
from jobtop.config.settings import MAX_KEEP, parse_interval, parse_timezone
from jobtop.history.timespec import parse_since, parse_time_spec
from jobtop.text.units import parse_duration, parse_size

SOURCE_NOTE = "jobtop --help says what a SOURCE may be, and which is the default."


def _without_now(text: str) -> str:
    """Turn Slurm's `now-7days` into `-7days`."""
    return re.sub(r"(?i)^\s*now(?=-)", "", text)


def _parse_keep(text: str) -> int:
    with suppress(ValueError):
        if 1 <= int(text) <= MAX_KEEP:
            return int(text)
    raise ValueError(f"expected a number of exchanges, from 1 to {MAX_KEEP:,}; to go back in time, see --since")


DURATION = ParsedType("duration", parse_duration)
SIZE = ParsedType("size", lambda text: int(parse_size(text)))
TIME = ParsedType("time", lambda text: parse_time_spec(_without_now(text)))


def for_option(default_text: str) -> Callable[[F], F]:
    """Return `--for`, whose default differs from command to command."""
    return option(
        "--for", "for_s", type=DURATION, default_text=default_text, help="Listen this long, such as 30s or 8h."
    )


job_option = option(
    "-j",
    "--job",
    "jobs",
    multiple=True,
    metavar="ID",
    heading="What to show",
    help="Look at only these jobs, of any age: 17 or 17,18. A relay or a recording still has every job.",
)
at_option = option(
    "--at",
    type=TIME,
    heading="What to show",
    help="Show things as they were then: 14:05, -10m, ISO 8601 or epoch seconds.",
)
by_option = option(
    "--by",
    metavar="FIELD",
    shell_complete=complete_job_field,
    heading="What to show",
    default_text="user",
    help="Group the usage view by this column or label of the jobs, such as account or label.team.",
)
history_option = env_option(
    "--history",
    "history_bytes",
    type=SIZE,
    heading="Reading sources",
    default_text="26M, or 400M for files",
    help="Use this much memory for going back in time.",
)
token_file_option = option(
    "--token-file",
    type=FILE,
    heading="Connecting",
    help="Read the Bearer token from this file. Or set JOBTOP_TOKEN or JOBTOP_TOKEN_FILE.",
)
config_option = env_option(
    "--config", "config_file", type=FILE, heading="General", help="Read this file in place of your config.toml."
)

source_options = option_group(
    click.argument("sources", nargs=-1, metavar="[SOURCE]...", shell_complete=complete_source),
    option(
        "--attach",
        "attaches",
        is_flag=True,
        heading="What to show",
        help="Add a step to the Slurm jobs that you name, if they are yours, to sample their processes and GPUs.",
    ),
    env_option(
        "--since",
        type=ParsedType("time", lambda text: parse_since(_without_now(text), time.time())),
        heading="What to show",
        default_text="on the dashboard, yours of 24h",
        help="Add the jobs that ended since then: 24h, 7d, 2w, 14:05 or ISO 8601.",
    ),
    env_option(
        "--slow",
        "slow_s",
        type=DURATION,
        heading="Reading sources",
        default_text="its own threshold, or 10s",
        help="Call an exchange, such as a request or a task, slow if it takes longer than this.",
    ),
    env_option(
        "--keep",
        type=ParsedType("rows", _parse_keep),
        heading="Reading sources",
        default_text="250000",
        help="Keep this many exchanges in the log.",
    ),
    env_option(
        "--interval",
        "interval_s",
        type=ParsedType("duration", parse_interval),
        heading="Reading sources",
        default_text="each source's own",
        help="Poll this often, such as 5s.",
    ),
    env_option(
        "--timezone",
        type=ParsedType("zone", parse_timezone),
        heading="Reading sources",
        default_text="local",
        help="Read the times in DUCC's files and pages in this zone.",
    ),
    message_options,
    token_file_option,
    option(
        "--password-file",
        type=FILE,
        heading="Connecting",
        help="Read the ProActive password from this file. Or set JOBTOP_PASSWORD or JOBTOP_PASSWORD_FILE.",
    ),
    ca_file_option,
    config_option,
    log_file_option,
)
"""For the commands that read sources. Their values make a `CommandContext`."""

view_options = option_group(
    option(
        "--filter",
        "filter_text",
        default="",
        metavar="QUERY",
        shell_complete=complete_filter,
        heading="What to show",
        help="Show only the rows that match, such as 'user:ann state:failed' or 'rss>4G'.",
    ),
    option(
        "--baseline",
        "baseline_file",
        type=FILE,
        heading="What to show",
        help="Compare phases and latency with this recording or profile of an earlier run.",
    ),
)
"""For the commands that show views."""

screen_options = option_group(
    env_option(
        "--theme",
        "theme_name",
        metavar="NAME",
        shell_complete=complete_theme,
        heading="Screen",
        help="Use these colours. jobtop themes lists the names.",
    ),
    env_option("--ascii", "is_ascii", is_flag=True, heading="Screen", help="Draw with ASCII only."),
)
"""For the dashboard's appearance."""
