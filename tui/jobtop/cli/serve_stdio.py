"""`jobtop serve --stdio`: the host's end of an `ssh://` source."""

import asyncio
import os

import click

from jobtop.cli.context import CommandContext, check_source
from jobtop.cli.signals import stop_on_signals
from jobtop.config.settings import parse_timezone
from jobtop.config.toml import ConfigError
from jobtop.net.stdio import Open
from jobtop.protocol.events import replace
from jobtop.relay.stdio import StdioViewer
from jobtop.session import Session


def serve_stdio(context: CommandContext) -> int:
    """Serve what the viewer at the other end of standard input and output asks for."""
    viewer = StdioViewer()
    if (wanted := viewer.greet()) is None:
        raise click.ClickException("--stdio is for jobtop's own use; run jobtop ssh://HOST on the other machine")
    try:
        session = _open_session(context, wanted)
    except (click.ClickException, ConfigError, ValueError) as error:
        viewer.refuse(error.format_message() if isinstance(error, click.ClickException) else str(error))
        return 1

    async def serve() -> None:
        serving = asyncio.create_task(viewer.serve(session))
        stop_on_signals(serving)
        await asyncio.wait([serving])
        if failure := "stopped by a signal" if serving.cancelled() else serving.result():
            raise click.ClickException(failure)

    asyncio.run(serve())
    return 0


def _open_session(context: CommandContext, wanted: Open) -> Session:
    """Return a session of the checked sources that an ssh:// viewer asks for. It is this user, so it may read logs."""
    context = replace(
        context,
        sources=[_find_path(wanted.source)] if wanted.source else context.sources,
        interval_s=wanted.interval_s or context.interval_s,
        timezone=parse_timezone(wanted.timezone) if wanted.timezone else context.timezone,
    )
    sources = context.open_sources(follows_files=wanted.follows_files, reopens_after_close=wanted.reopens_after_close)
    for _, source in sources:
        check_source(source)
    return Session(
        context.build_fleet(),
        sources,
        reopens_after_close=wanted.reopens_after_close,
        serves_logs=True,
        is_shared=False,
    )


def _find_path(source: str) -> str:
    """Expand `~`, as no shell has. A path that is not under this folder may be meant from the root, as in a URL."""
    source = os.path.expanduser(source)  # noqa: PTH111 (an address need not be a path)
    is_from_root = "/" in source and not os.path.exists(source) and os.path.exists(f"/{source}")  # noqa: PTH110
    return f"/{source}" if is_from_root else source
