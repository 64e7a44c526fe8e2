"""What jobtop says of itself: on standard error, and in `--log-file`."""

import logging
from contextlib import suppress

import click

from jobtop.views.text import visible

# Only our own logger. At the debug level those of websockets and httpx write out tokens.
log = logging.getLogger("jobtop")
log.addHandler(logging.NullHandler())


def say(message: object) -> None:
    """Print one line on standard error."""
    log.info("%s", message)
    write_error(f"jobtop: {visible(str(message))}\n")


def write_error(text: str) -> None:
    """Write to standard error. If that is full or has no reader, the work goes on and its status stands."""
    with suppress(OSError):
        click.echo(text, err=True, nl=False)
