"""jobtop as users install it. In the checkout, its files would be found even if the package left them out."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.events import DATA
from tests.servers import installed
from tests.terminal import Terminal

ROOT = Path(__file__).parents[1]
PRINT_SAMPLER = "from jobtop.sources.slurm.attach.program import program_line; print(program_line(0.1, 10).decode())"


def wheel():
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", ROOT], check=True)
    [built] = Path("dist").glob("*.whl")
    return built


def git_url():
    """Commit the working tree to a new repository, so that what git ignores is missing as it would be for a user."""
    git = [installed("git"), "--git-dir", Path("repository").absolute(), "-c", "user.name=t", "-c", "user.email=t@t"]
    subprocess.run([*git, "init", "--quiet", "--bare"], check=True)
    git += ["--work-tree", ROOT]
    subprocess.run([*git, "add", "pyproject.toml", "README.md", "tui", "themes"], cwd=ROOT, check=True)
    subprocess.run([*git, "commit", "--quiet", "--message", "Copy"], check=True)
    return f"git+{Path('repository').absolute().as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_it_installs_outside_the_checkout_and_runs_with_its_themes_maps_and_sampler(package):
    venv.create("env")
    # The dependencies are borrowed, to need no network. A path named this way does not bring the editable install.
    [packages] = Path("env").glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    pip = [sys.executable, "-m", "pip", "--python", "env/bin/python"]
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed", "--no-compile"]
    subprocess.run([*pip, "install", *offline, package()], check=True)

    where = subprocess.check_output(["env/bin/python", "-c", "import jobtop; print(jobtop.__file__)"], text=True)
    assert Path(where.strip()).is_relative_to(packages.resolve())
    themes = subprocess.check_output(["env/bin/jobtop", "themes"], text=True).split()
    assert themes == sorted(path.stem for path in (ROOT / "themes").glob("*.toml"))
    export = ["env/bin/jobtop", "export", DATA / "streams" / "prefect.jsonl", "--map", "prefect", "--view", "jobs"]
    assert "etl/functional-donkey" in subprocess.check_output(export, text=True)
    assert "end" in first_sample(subprocess.check_output(["env/bin/python", "-c", PRINT_SAMPLER]))
    with Terminal("env/bin/jobtop", "demo", "--theme", "light") as terminal:
        terminal.wait_for("index-corpus", "2 Activity")
        assert terminal.screen.buffer[0][0].bg == "fbfbf9"


def first_sample(program):
    """Run the sampler as a node does, on a Python with no packages, and return the types of its first messages."""
    command = [sys.executable, "-ISc", "import sys; exec(eval(sys.stdin.buffer.readline()))"]
    env = os.environ | {"SLURM_JOB_ID": "7"}
    types = []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env) as sampler:
        sampler.stdin.write(program)
        sampler.stdin.flush()
        for line in filter(bytes.strip, sampler.stdout):
            types.append(json.loads(line)["type"])
            if types[-1] == "end":
                break
    return types
