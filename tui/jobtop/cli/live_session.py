"""What `wait` and `export --follow` share: a session that goes on through outages, and how often to look at it."""

from jobtop.cli.context import CommandContext, check_source
from jobtop.cli.output import print_message
from jobtop.session import Session
from jobtop.sources.open_file import PipeSource
from jobtop.timing.throttle import Throttle

POLL_S = 0.1
WAIT_THROTTLE = Throttle(10, longest_s=30, shortest_s=POLL_S)


def open_live_session(context: CommandContext) -> Session:
    """Return a session that connects again after a failure, and ends with a normal close or the end of a file."""
    sources = context.open_sources(reads_stdin=True, follows_files=True, reopens_after_close=False)
    for _, source in sources:
        if isinstance(source, PipeSource):
            source.follow()
        if len(sources) == 1 and not source.connects_in_check:
            check_source(source)
    return Session(context.build_fleet(), sources, reopens_after_close=False, log=print_message)
