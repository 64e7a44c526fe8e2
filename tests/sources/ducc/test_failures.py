"""Which of DUCC's processes have failed."""

import pytest

from jobtop.sources.ducc.webserver.processes import process_event
from tests.events import T0
from tests.sources.ducc.fake_webserver import process_row


@pytest.mark.parametrize(
    ("state", "agent_reason", "scheduler_reason", "exit", "cause"),
    [
        ("Stopped", "", "", "ExitCode=0", None),
        ("Stopped", "Deallocated", "Forced", "SIGTERM(15)", None),
        ("Killed", "", "JobCanceled", "SIGKILL(9)", None),
        ("Stopped", "Croaked", "AutonomousStop", "ExitCode=0", "Croaked"),
        ("Killed", "ExceededShareSize", "Forced", "SIGKILL(9)", "ExceededShareSize"),
        ("InitializationTimeout", "", "", "", "InitializationTimeout"),
        ("Stopped", "Other", "", "ExitCode=3", "ExitCode=3"),
        ("Failed", "", "", "", "Failed"),
    ],
)
def test_a_process_fails_by_its_reasons_and_not_by_its_exit_alone(state, agent_reason, scheduler_reason, exit, cause):
    reasons = {"agent_state_reason": agent_reason, "scheduler_state_reason": scheduler_reason}
    process = process_event(process_row(5, agent_state=state, exit=exit, **reasons), "42", None, T0, None)
    assert (process.failed, process.cause) == (cause is not None, cause)
