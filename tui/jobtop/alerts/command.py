"""Runs an alert's command."""

import os
import tempfile

from jobtop.config.alerts import AlertRule
from jobtop.sources.command import OutputTooLarge, run_command
from jobtop.text.units import format_size

_MAX_OUTPUT_BYTES = 2**20
_SECRET_VARIABLES = ("JOBTOP_TOKEN", "JOBTOP_INGEST_TOKEN", "JOBTOP_PASSWORD")


async def run_alert_command(rule: AlertRule, line: str) -> str | None:
    """Run the rule's command with a line as its input, away from the terminal. Return why it failed, if it did."""
    program = rule.command[0]
    env = {name: value for name, value in os.environ.items() if name not in _SECRET_VARIABLES}
    try:
        with tempfile.TemporaryFile() as stdin:
            os.pwrite(stdin.fileno(), f"{line}\n".encode(), 0)
            output = await run_command(
                rule.command,
                env=env,
                timeout_s=rule.timeout_s,
                max_output_bytes=_MAX_OUTPUT_BYTES,
                detached=True,
                stdin=stdin,
            )
    except TimeoutError:
        return f"{program} timed out after {rule.timeout_s:g}s, and was killed"
    except OutputTooLarge:
        return f"{program} failed: it printed more than {format_size(_MAX_OUTPUT_BYTES)}"
    except OSError as error:
        return f"{program} failed to start: {error.strerror}"
    if output.status == 0:
        return None
    how = f"exit {output.status}" if output.status > 0 else f"signal {-output.status}"
    last_line = output.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
    return f"{program} failed with {how}" + (f": {last_line}" if last_line else "")
