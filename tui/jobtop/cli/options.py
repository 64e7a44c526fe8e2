"""The options of the commands that read sources, show views or look back in time."""

import time

import click

from jobtop.cli.completers import complete_job_field, complete_source, complete_theme
from jobtop.cli.message_options import message_options
from jobtop.cli.parameters import FILE, ParsedType, env_option, log_file_option, option_group
from jobtop.config.settings import MAX_KEEP, parse_interval, parse_timezone
from jobtop.history.timespec import parse_since, parse_time_spec
from jobtop.text.units import parse_duration, parse_size

_JOB_HELP = "Find this job, of any age, and show only it; a relay or a recording still has every job. May be repeated."


DURATION = ParsedType("duration", parse_duration)
SIZE = ParsedType("size", lambda text: int(parse_size(text)))
TIME = ParsedType("time", parse_time_spec)


at_option = click.option("--at", type=TIME, help="As it was then: 14:05, -10m, ISO 8601 or epoch seconds.")
by_option = click.option(
    "--by",
    metavar="FIELD",
    shell_complete=complete_job_field,
    help="Group usage by this column or label of the jobs, such as account or label.team. [default: user]",
)
history_option = env_option(
    "--history", "history_bytes", type=SIZE, help="Memory for going back in time. [default: 26M, or 400M for files]"
)


source_options = option_group(
    click.argument("sources", nargs=-1, metavar="[SOURCE]...", shell_complete=complete_source),
    click.option("--job", "jobs", multiple=True, metavar="ID", help=_JOB_HELP),
    click.option(
        "--attach",
        "attaches",
        is_flag=True,
        help="Add a step to your own Slurm jobs that --job names, to sample their processes and GPUs.",
    ),
    env_option(
        "--since",
        type=ParsedType("time", lambda text: parse_since(text, time.time())),
        help="Also jobs that ended since then: 24h, 7d, 14:05 or ISO 8601. [default: on the dashboard, yours of 24h]",
    ),
    env_option("--slow", "slow_s", type=DURATION, help="Exchanges over this are slow. [default: their own, or 10s]"),
    env_option("--keep", type=click.IntRange(1, MAX_KEEP), metavar="ROWS", help="Exchanges to keep. [default: 250000]"),
    env_option("--interval", "interval_s", type=ParsedType("duration", parse_interval), help="Time between polls."),
    message_options,
    click.option("--token-file", type=FILE, help="Holds the Bearer token; or set JOBTOP_TOKEN."),
    click.option("--password-file", type=FILE, help="Holds the ProActive password; or set JOBTOP_PASSWORD."),
    env_option("--ca-file", type=FILE, help="A private CA to trust for wss:// and https://."),
    env_option(
        "--timezone",
        type=ParsedType("zone", parse_timezone),
        help="Of the times in DUCC's files and pages. [default: local]",
    ),
    env_option("--config", "config_file", type=FILE, help="Use this in place of config.toml."),
    log_file_option,
)
"""For the commands that read sources. Their values make a `CommandContext`."""

view_options = option_group(
    click.option("--filter", "filter_text", default="", metavar="QUERY", help="Such as 'user:ann is:slow'."),
    click.option("--baseline", "baseline_file", type=FILE, help="Compare phases and latency with this run."),
)
"""For the commands that show views."""

screen_options = option_group(
    env_option("--theme", "theme_name", metavar="NAME", shell_complete=complete_theme, help="See jobtop themes."),
    env_option("--ascii", "is_ascii", is_flag=True, help="Draw with ASCII only."),
)
"""For the dashboard's appearance."""
