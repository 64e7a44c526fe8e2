"""Runs a command's coroutine."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

import click

T = TypeVar("T")


def run_command(work: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`, but an error for the user comes out as itself, and not in a running session's group."""
    try:
        return asyncio.run(work)
    except* click.ClickException as group:
        raise group.exceptions[0] from None
