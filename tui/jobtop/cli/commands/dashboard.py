"""`jobtop` with no command: the dashboard. It imports Textual only once the filter and sources are known to be good."""

import gc
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import click

from jobtop.cli.context import CommandContext, NamedSources, check_source
from jobtop.cli.help import Command
from jobtop.cli.options import (
    at_option,
    by_option,
    history_option,
    job_option,
    screen_options,
    source_options,
    view_options,
)
from jobtop.cli.output import print_message
from jobtop.cli.recording import RecordingOptions, recording_options
from jobtop.history.timespec import TimeSpec
from jobtop.loading.loader import DEFAULT_WINDOW_S, JobLoader
from jobtop.session import Session


@click.command(cls=Command)
@job_option
@view_options
@by_option
@screen_options
@at_option
@history_option
@recording_options("--record")
@source_options
@click.version_option(None, "-V", "--version", package_name="jobtop", prog_name="jobtop")
def command(
    filter_text: str,
    by: str | None,
    theme_name: str | None,
    is_ascii: bool,
    at: TimeSpec | None,
    **options: Any,
) -> int:
    """top for a compute cluster. Press ? inside for the keys.

    \b
    Examples:
      jobtop demo                          # Try it, with no cluster
      jobtop slurm                         # How are my jobs doing?
      jobtop 4182                          # What is wrong with this job?
      jobtop 4182 --attach                 # Is it using its CPUs and GPUs?
      jobtop slurm --since 7d              # How did this week's jobs go?
      jobtop slurm:all --by account        # Who is using the cluster?
      jobtop k8s --filter is:failed        # What has failed on Kubernetes?
      jobtop ssh://login1/slurm            # Watch from my laptop
      jobtop ws://host:4200 --map prefect  # What is Prefect running?
      jobtop night.jsonl.gz --at 03:15     # What happened in the night?

    \b
    Other commands, each with its own --help:
      jobtop why         Explain a job, waiting, running or finished
      jobtop wait        Wait for jobs to end, or for a row to match
      jobtop export      Print or save one view
      jobtop map         Write a map for your own stream of JSON
      jobtop record      Save the events, to replay later
      jobtop run         Run a command as a job, and report on it
      jobtop serve       Stream sources to other dashboards
      jobtop config      Show each setting, and where it came from
      jobtop themes      List the themes
      jobtop schema      Print the JSON Schema of an event
      jobtop completion  Print a script for the shell's Tab key

    \b
    Sources:
      slurm, slurm:all            Your Slurm jobs, or everyone's
      k8s, k8s:CONTEXT/NAMESPACE  Kubernetes, through your kubeconfig
      k8s:/NAMESPACE, 'k8s:/*'    Another namespace, or all of them
      dask+ws://HOST:PORT         A Dask scheduler with jobtop's plugin
      proactive+https://USER@HOST:PORT
                                  A ProActive scheduler
      ducc+http://HOST:PORT       DUCC's web server
      ws://HOST:PORT, wss://HOST:PORT, ws+unix://PATH
                                  A relay, or with --map any stream of JSON
      ssh://[USER@]HOST[:PORT][/SOURCE]
                                  jobtop on that host, through your ssh
      exec:COMMAND, -             A command's output, or standard input
      local                       This machine's processes
      demo                        A simulated cluster
      PATH                        A recording, events, DUCC's files or a profile
      NAME                        A source that the config names
      NAME=SOURCE                 Any of these, under a name of your own

    Several sources add up. With none, jobtop reads the config's default_sources; else slurm, if squeue is on the PATH;
    else local. A job's id among them, such as 4182 or 4190_7, means --job.
    """
    resources = click.get_current_context()
    # Until the app runs, nearly all that is made is code, which a collection would search in vain.
    gc.disable()
    resources.call_on_close(gc.enable)
    recording = RecordingOptions.pop_from(options)
    context = CommandContext(**options).with_bare_job_ids()
    query, jobs_to_attach = context.build_query(filter_text), context.jobs_to_attach
    sources = context.open_sources(reads_stdin=True, follows_files=True)
    if any(source.address == "stdin" for _, source in sources):
        _take_keys_from_terminal(sources, follows=at is None)
    has_terminal = all(each.isatty() for each in (sys.stdin, sys.stdout, sys.stderr)) and os.getenv("TERM") != "dumb"
    if has_terminal:
        for _, source in sources:
            resources.with_resource(source.head_start())
    preferences = context.build_preferences(theme_name, is_ascii=is_ascii)
    # A check may wait for another program, such as a login, and the screen's code loads meanwhile.
    with ThreadPoolExecutor(1) as checker:
        checks = checker.map(check_source, [source for _, source in sources])

        from jobtop.ui.app import JobtopApp
        from jobtop.ui.terminal.lifecycle import run_in_terminal

        list(checks)  # Waits for them, and raises the first failure.
    if not has_terminal:
        raise click.UsageError("the dashboard needs a terminal (ssh -t); without one, use jobtop export --view jobs")

    session = Session(context.build_fleet(), sources)
    session.watch("--job", context.job_ids)
    recorder = recording.create_recorder(session)
    history = context.build_history(session.fleet)
    if recorder is None:
        context.use_index(session, history)
    loader = JobLoader(session, context.since, default_window_s=DEFAULT_WINDOW_S)
    app = JobtopApp(
        session,
        query,
        preferences,
        history=history,
        at=at,
        recorder=recorder,
        loader=loader,
        jobs_to_attach=jobs_to_attach,
        alerts=context.config.alerts,
        usage_by=by,
    )
    status = run_in_terminal(app)
    if recorder and recorder.failure:
        print_message(recorder.failure)
    return status


def _take_keys_from_terminal(sources: NamedSources, *, follows: bool) -> None:
    """Leave what is piped in to the source that reads it, and make the terminal standard input."""
    from jobtop.sources.open_file import PipeSource

    for _, source in sources:
        if isinstance(source, PipeSource) and source.reads_stdin:
            if sys.stdin.isatty():
                raise click.UsageError("- reads a pipe, and none is given; try COMMAND | jobtop -")
            source.duplicate_stdin()
            if follows:
                source.follow()
            # Unlike /dev/tty, this needs no controlling terminal.
            os.dup2(sys.stdout.fileno(), sys.stdin.fileno())
