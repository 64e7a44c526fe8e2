"""`jobtop wait`: returns when some jobs have ended, or when a view has a row that matches a filter."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

import click

from jobtop.cli.context import CommandContext
from jobtop.cli.help import Command
from jobtop.cli.options import DURATION, SOURCE_NOTE, job_option, source_options, view_options
from jobtop.cli.output import print_message
from jobtop.cli.parameters import option
from jobtop.cli.table_choice import TableOptions, table_options
from jobtop.cli.wait_for_jobs import JobWaiter
from jobtop.cli.wait_for_rows import RowWaiter
from jobtop.loading.attacher import Attacher
from jobtop.session import Session


@click.command(cls=Command, epilog=SOURCE_NOTE)
@option("--timeout", "timeout_s", type=DURATION, help="Give up after this long, with status 124.")
@table_options(is_view_required=False, default_format="text")
@job_option
@view_options
@source_options
def command(timeout_s: float | None, filter_text: str, **options: Any) -> int:
    """Wait until some jobs have ended, or until a view has a row that matches.

    \b
    Examples:
      # Go on only if the job completes
      jobtop wait 4182 && make plots
      # Wait for two jobs, but not for ever
      jobtop wait k8s --job train,evaluate --timeout 2h
      # When does my job start?
      jobtop wait --view jobs --job 4182 --filter state:running
      # When are four A100s free on one node?
      jobtop wait --view capacity --filter 'gpu_type:a100 gpus_free_max>=4'

    It goes on waiting through an outage. With --view, it prints the rows that match.

    \b
    Exit status:
      0    All the jobs completed, or a row matched
      1    That cannot be known
      2    A mistake, such as a filter that does not apply to the view
      3    A job failed or was cancelled
      124  The timeout came first
    """
    table = TableOptions.pop_from(options)
    context = CommandContext(**options).with_bare_job_ids()
    jobs_to_attach = context.jobs_to_attach
    waiter: JobWaiter | RowWaiter
    if table.view_name is not None:
        waiter = RowWaiter(context, table, filter_text)
    elif filter_text or table != TableOptions():
        raise click.UsageError("--filter, and the options for a table, need --view")
    else:
        waiter = JobWaiter(context)
    return asyncio.run(_run(waiter.session, jobs_to_attach, waiter.wait(), timeout_s, waiter.status_at_timeout))


async def _run(
    session: Session,
    jobs_to_attach: Sequence[str],
    wait: Coroutine[Any, Any, int],
    timeout_s: float | None,
    status_at_timeout: Callable[[], int],
) -> int:
    async with session.running(), Attacher(session, jobs_to_attach, print_message).running():
        waiting = asyncio.create_task(wait)
        await asyncio.wait([waiting], timeout=timeout_s)
        if not waiting.done():
            waiting.cancel()
            return status_at_timeout()
    return waiting.result()
