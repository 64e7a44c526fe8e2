"""The commands that a key copies."""

import subprocess

import pytest

from jobtop.views.syntax import commands_for
from tests.events import event, fold, job, process


def commands(system, *events, context=None):
    [cluster] = fold(event("source", system=system, context=context), *events).clusters.values()
    return commands_for(cluster, next(iter(cluster.jobs.processes), None) or next(iter(cluster.jobs.by_id.values())))


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([job("7_3", state="running")], ["scancel 7_3"]),
        ([job("7", state="pending", wait={"is_held": True})], ["scontrol release 7", "scancel 7"]),
        ([job("7+1", state="running"), process("7+1", "7+1.0@n01")], ["scancel 7+1.0"]),
        ([job("7", state="running"), process("7", "7.batch")], ["scancel 7"]),
        ([job("7", state="running"), process("7", "8.0")], ["scancel 7"]),
        ([job("7", state="completed")], []),
        ([job("--user=ann", state="running")], []),
        ([job("7; reboot", state="running")], []),
    ],
)
def test_slurm(events, expected):
    assert commands("slurm", *events) == expected


def test_kubernetes_names_its_context_namespace_and_kind():
    web = job("ml/web", name="web", queue="ml", detail="Deployment")
    assert commands("kubernetes", web, context="lab") == ["kubectl --context=lab --namespace=ml delete deployment web"]
    assert commands("kubernetes", web, process("ml/web", "web-0")) == ["kubectl --namespace=ml delete pod web-0"]
    assert commands("kubernetes", web | {"name": "--all"}) == []


def test_a_shell_reads_a_context_as_one_word_and_a_control_code_is_refused():
    context = 'a\'b $(echo x); `c` "d"'
    [command] = commands("slurm", job("7", state="running"), context=context)
    words = subprocess.run(["sh", "-c", f"printf '%s\\n' {command}"], capture_output=True, text=True).stdout
    assert words.splitlines() == ["scancel", f"--clusters={context}", "7"]
    assert commands("slurm", job("7", state="running"), context="a\x1b[201~\nb") == []


def test_an_unknown_system_has_none():
    assert commands("pbs", job("7", state="running")) == []
