"""`jobtop serve`: runs a relay, which streams the sources to other dashboards."""

import asyncio
import secrets
import ssl
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import click

from jobtop.alerts.runner import AlertRunner, Firing
from jobtop.cli.context import CommandContext, NamedSources
from jobtop.cli.credentials import read_user_token
from jobtop.cli.help import Command
from jobtop.cli.options import SOURCE_NOTE, history_option, job_option, source_options
from jobtop.cli.output import print_message
from jobtop.cli.parameters import FILE, env_option, option
from jobtop.cli.recording import RecordingOptions, recording_options
from jobtop.cli.serve_stdio import serve_stdio
from jobtop.cli.signals import stop_on_signals
from jobtop.loading.attacher import Attacher
from jobtop.loading.loader import JobLoader
from jobtop.net.relay_tokens import publish_token
from jobtop.relay.ingest import EmptySource
from jobtop.relay.past import RelayPast
from jobtop.relay.server import IngestOptions, ListenAddress, serve_relay
from jobtop.session import Session
from jobtop.views.health import cut_recording_warnings


@click.command(cls=Command, epilog=SOURCE_NOTE)
@env_option(
    "--listen",
    "listen_text",
    default="127.0.0.1:8765",
    show_default=True,
    metavar="HOST:PORT|unix:PATH",
    help="Listen at this address. Port 0 picks a free one.",
)
@option("--no-auth", is_flag=True, help="Let in anyone who can reach the address.")
@option("--tls-cert", "cert_file", type=FILE, help="Serve wss:// with this certificate.")
@option("--tls-key", "key_file", type=FILE, help="Read the certificate's key from this file, if it is apart.")
@option("--ingest", "accepts_producers", is_flag=True, help="Also take what jobs report, on /ingest.")
@option(
    "--ingest-token-file",
    type=FILE,
    help="Read a token for producers alone from this file. Or set JOBTOP_INGEST_TOKEN or JOBTOP_INGEST_TOKEN_FILE.",
)
@option("--logs", "serves_logs", is_flag=True, help="Let viewers read the job logs that the sources name.")
@option("--stdio", "uses_stdio", is_flag=True, help="Serve one viewer on standard input and output, for ssh://.")
@history_option
@recording_options("--record")
@job_option
@source_options
def command(
    listen_text: str,
    no_auth: bool,
    cert_file: Path | None,
    key_file: Path | None,
    accepts_producers: bool,
    ingest_token_file: Path | None,
    serves_logs: bool,
    uses_stdio: bool,
    **options: Any,
) -> int:
    """Run a relay: read the sources once, and stream them to many dashboards.

    \b
    Examples:
      # Try it, and then open jobtop ws://127.0.0.1:8765
      jobtop serve local
      # Serve with no open port
      jobtop serve local --listen unix:/tmp/jobtop.sock
      # Add what jobs report with jobtop run, and let viewers read their logs
      jobtop serve slurm --ingest --logs
      # Poll once for the whole site, and keep a past to rewind into
      jobtop serve slurm:all --record site.jsonl.gz --max-total 2G

    Viewers need the token from --token-file or JOBTOP_TOKEN. Without either, a new one is made, which your own jobtop
    on this machine finds by itself. Producers need the same token, unless they are given one of their own.

    Viewers can rewind as far back as its history goes, or its recording. A relay that starts again goes on with the
    recording that it finds.

    It also serves /metrics for Prometheus, behind the viewers' token, and checks the config's alerts.
    """
    recording = RecordingOptions.pop_from(options)
    context = CommandContext(**options)
    if uses_stdio:
        if cert_file or accepts_producers or recording.record_file:
            raise click.UsageError("--stdio cannot be used with --tls-cert, --ingest or --record")
        return serve_stdio(context)
    try:
        listen = ListenAddress.parse(listen_text)
    except ValueError as error:
        raise click.UsageError(f"--listen: {error}") from None
    if (cert_file and listen.socket_path) or (key_file and not cert_file):
        raise click.UsageError("TLS needs --tls-cert, and HOST:PORT to listen on")
    tls = _tls_context(cert_file, key_file) if cert_file else None
    if ingest_token_file and not accepts_producers:
        raise click.UsageError("--ingest-token-file needs --ingest")
    is_only_ingest = accepts_producers and not context.sources
    sources: NamedSources = [(None, EmptySource())] if is_only_ingest else context.open_sources(prefers_own_tokens=True)
    session = Session(context.build_fleet(), sources, serves_logs=serves_logs, log=print_message)
    session.watch("--job", context.job_ids)
    history = context.build_history(session.fleet)
    session.add_event_listener(history.append)
    if not accepts_producers and not recording.record_file:
        context.use_index(session, history)
    past = RelayPast(session, history)
    token = None if no_auth else context.token or secrets.token_urlsafe()
    is_token_generated = not no_auth and not context.token
    ingest = None
    if accepts_producers:
        ingest = IngestOptions(read_user_token(ingest_token_file, "JOBTOP_INGEST_TOKEN") or token)
    loader, attacher = JobLoader(session, context.since), Attacher(session, context.jobs_to_attach, print_message)
    alerts = AlertRunner(session, context.config.alerts, _print_firing, print_message)
    return asyncio.run(
        _serve(session, loader, attacher, alerts, past, listen, token, is_token_generated, tls, ingest, recording)
    )


def _tls_context(cert_file: Path, key_file: Path | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(cert_file, key_file)
    except OSError as error:
        raise click.UsageError(f"cannot use {cert_file}: expected a PEM certificate and its key ({error})") from None
    return context


async def _serve(
    session: Session,
    loader: JobLoader,
    attacher: Attacher,
    alerts: AlertRunner,
    past: RelayPast,
    listen: ListenAddress,
    token: str | None,
    is_token_generated: bool,
    tls: ssl.SSLContext | None,
    ingest: IngestOptions | None,
    recording: RecordingOptions,
) -> int:
    """Serve until a signal comes, and return 0; or return 1 if there is nothing to serve, and never will be."""
    async with AsyncExitStack() as stack:
        try:
            serving = serve_relay(session, listen, token, tls, ingest, alerts.limits, past)
            listening = await stack.enter_async_context(serving)
            # Only once the address is ours, or this would replace the token of a relay that is already there.
            token_paths = []
            if token and is_token_generated:
                token_paths = [publish_token(token, endpoint) for endpoint in listening.endpoints]
        except OSError as error:
            place = error.filename or listen
            raise click.ClickException(
                f"cannot serve: {place}: {error.strerror or error}; try another --listen"
            ) from None
        for path in token_paths:
            stack.callback(path.unlink, missing_ok=True)
        past.recorder = recorder = recording.create_recorder(session, is_private=token is not None, may_continue=True)
        printed: set[str] = set()

        def print_new_warnings() -> None:
            kept = "; what was written is kept" if recorder and recorder.has_kept_data else ""
            failure = recorder and recorder.failure and recorder.failure + kept
            for warning in [*cut_recording_warnings(session.fleet), failure]:
                if warning and warning not in printed:
                    printed.add(warning)
                    print_message(warning)

        # Last of all, since closing the recording may fail too.
        stack.callback(print_new_warnings)
        if recorder:
            await stack.enter_async_context(recorder.running())
        stack.enter_context(session.on_tick(print_new_warnings))
        watcher = asyncio.create_task(session.until(lambda: _has_nothing_to_serve(session), None))
        stop_on_signals(watcher)
        await stack.enter_async_context(session.running())
        await stack.enter_async_context(loader.running())
        await stack.enter_async_context(attacher.running())
        await stack.enter_async_context(alerts.running())
        print_message(f"serving on {listening.url}{_token_note(token, token_paths)}")
        if listening.is_exposed and tls is None:
            print_message("other machines can reach this, unencrypted; give --tls-cert, or use an SSH tunnel")
        if session.serves_logs and token is None and not listen.socket_path:
            print_message("with --logs and --no-auth, anyone who can reach this address can read the jobs' logs")
        await asyncio.wait([watcher])
        if watcher.cancelled():
            return 0
        print_new_warnings()
        print_message("nothing to serve: no source holds a valid event")
        return 1


def _print_firing(firing: Firing) -> None:
    for text in filter(None, [*firing.rows, firing.held_back_note]):
        print_message(f"alert {firing.name}: {text}")


def _token_note(token: str | None, token_paths: list[Path]) -> str:
    if token_paths:
        return f" (token in {token_paths[0]})"
    return "" if token else " (no token)"


def _has_nothing_to_serve(session: Session) -> bool:
    """Whether every source has ended without one valid event."""
    return all(reader.stream.has_ended and not reader.stream.accepted for reader in session.readers)
