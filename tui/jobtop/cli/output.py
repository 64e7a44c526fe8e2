"""jobtop's own messages, which go to standard error and to `--log-file`."""

import logging
from contextlib import suppress

import click

from jobtop.text.sanitize import sanitize

# Only our own logger. At the debug level those of websockets and httpx write out tokens.
logger = logging.getLogger("jobtop")
logger.addHandler(logging.NullHandler())


def print_message(message: object) -> None:
    """Print one line on standard error, with control codes made harmless, and log it."""
    logger.info("%s", message)
    # If standard error is full or has no reader, the work goes on and its status stands.
    with suppress(OSError):
        click.echo(f"jobtop: {sanitize(str(message))}", err=True)
