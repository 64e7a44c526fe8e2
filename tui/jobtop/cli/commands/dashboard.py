"""`jobtop` with no command: the dashboard. It imports Textual only once the filter and sources are known to be good."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import click

from jobtop.cli.context import CommandContext, check_source
from jobtop.cli.options import at_option, history_option, screen_options, source_options, view_options
from jobtop.cli.output import print_message
from jobtop.cli.recording import RecordingOptions, recording_options
from jobtop.history.timespec import TimeSpec
from jobtop.session import Session


@click.command()
@view_options
@screen_options
@at_option
@history_option
@recording_options("--record")
@source_options
@click.version_option(package_name="jobtop", prog_name="jobtop")
def command(
    filter_text: str,
    theme_name: str | None,
    is_ascii: bool,
    at: TimeSpec | None,
    **options: Any,
) -> int:
    """top for a compute cluster. Press ? inside for the keys.

    \b
    A SOURCE is one of these, or NAME=SOURCE, or a name from the config:
      slurm, slurm:all            your jobs, or everyone's
      k8s, k8s:CONTEXT/NAMESPACE  Kubernetes, through your kubeconfig
      dask+ws://HOST:PORT         a Dask scheduler with jobtop's plugin
      proactive+https://USER@HOST:PORT, ducc+http://HOST:PORT
      ws://HOST:PORT, wss://..., ws+unix://PATH
                                  a stream of events, such as a relay's
      local                       this machine's processes
      demo                        a simulated cluster
      PATH                        a recording, events, DUCC logs or a profile
    With none: the config's, else slurm if squeue is on the PATH, else local.

    \b
    jobtop demo
    jobtop slurm --job 4182
    jobtop night.jsonl.gz --at 03:15

    \b
    Other commands, each with its own --help:
      jobtop export              print or save one view
      jobtop record              save the stream, to replay later
      jobtop run                 run a command as a job, and report on it
      jobtop serve               stream sources to other dashboards
      jobtop config              show each setting, and where it came from
      jobtop themes              list the themes
      jobtop schema              print the JSON Schema of the events
      jobtop completion          print a script for the shell's Tab key
    """
    recording = RecordingOptions.pop_from(options)
    context = CommandContext(**options)
    query = context.build_query(filter_text)
    sources = context.open_sources()
    preferences = context.build_preferences(theme_name, is_ascii=is_ascii)
    # A check may wait for another program, such as a login, and the screen's code loads meanwhile.
    with ThreadPoolExecutor(1) as checker:
        checks = checker.map(check_source, [source for _, source in sources])

        from jobtop.ui.app import JobtopApp
        from jobtop.ui.terminal.lifecycle import run_in_terminal

        list(checks)  # Waits for them, and raises the first failure.
    if not (sys.stdin.isatty() and sys.stdout.isatty() and sys.stderr.isatty()) or os.environ.get("TERM") == "dumb":
        raise click.UsageError("the dashboard needs a terminal (ssh -t); without one, use jobtop export --view jobs")

    session = Session(context.build_fleet(), sources)
    session.watch("--job", context.jobs)
    recorder = recording.create_recorder(session)
    history = context.build_history(session.fleet)
    status = run_in_terminal(JobtopApp(session, query, preferences, history=history, at=at, recorder=recorder))
    if recorder and recorder.failure:
        print_message(recorder.failure)
    return status
