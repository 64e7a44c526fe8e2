"""What jobtop says of itself: on standard error, and in `--log-file`."""

import logging

import click

from jobtop.views.text import visible

# Only our own logger. At the debug level those of websockets and httpx write out tokens.
log = logging.getLogger("jobtop")
log.addHandler(logging.NullHandler())


def say(message: object) -> None:
    """Print one line on standard error."""
    log.info("%s", message)
    click.echo(f"jobtop: {visible(str(message))}", err=True)
