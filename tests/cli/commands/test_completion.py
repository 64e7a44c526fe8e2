"""Completion, in a real shell."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.servers import installed
from tests.terminal import JOBTOP


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("s", "slurm site schema serve"),
        ("demo s", "slurm site"),
        ("--theme l", "light"),
        ("export --view p", "processes phases"),
        ("export --view jobs --columns id,na", "id,name"),
        ("export --view processes --sort rss_m", "rss_max_bytes"),
        ("serve --no", "--no-auth"),
        ("ma", "map"),
        ("map si", "site"),
        ("map site --map p", "prefect pods.jq"),
    ],
)
def test_bash_completes(config_folder, typed, offered):
    (config_folder / "config.toml").write_text('[sources]\nsite = "demo"')
    Path("pods.jq").touch()
    script = f"""eval "$(jobtop completion bash)"; COMP_WORDS=(jobtop {typed}); COMP_CWORD={len(typed.split())}
        _jobtop_completion jobtop; echo "${{COMPREPLY[@]}}" """
    env = os.environ | {"PATH": f"{Path(JOBTOP).parent}:{os.environ['PATH']}"}
    assert subprocess.check_output([installed("bash"), "-c", script], env=env, text=True).strip() == offered
