"""The checkout's fallback for themes would hide a packaging mistake from every other test."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from tests.events import DATA
from tests.terminal import Terminal

ROOT = Path(__file__).parents[1]


def test_the_wheel_installs_outside_the_checkout_and_runs_with_its_themes_and_maps():
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", ROOT], check=True)
    [wheel] = Path("dist").glob("*.whl")
    venv.create("env")
    pip = [sys.executable, "-m", "pip", "--python", "env/bin/python"]
    subprocess.run([*pip, "install", "--no-deps", "--no-index", wheel], check=True)
    # The dependencies are borrowed, to need no network. A path named this way does not bring the editable install.
    [packages] = Path("env").glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    where = subprocess.check_output(["env/bin/python", "-c", "import jobtop; print(jobtop.__file__)"], text=True)
    assert Path(where.strip()).is_relative_to(packages.resolve())
    themes = subprocess.check_output(["env/bin/jobtop", "themes"], text=True).split()
    assert themes == sorted(path.stem for path in (ROOT / "themes").glob("*.toml"))
    export = ["env/bin/jobtop", "export", DATA / "streams" / "prefect.jsonl", "--map", "prefect", "--view", "jobs"]
    assert "etl/functional-donkey" in subprocess.check_output(export, text=True)
    with Terminal("env/bin/jobtop", "demo", "--theme", "light") as terminal:
        terminal.wait_for("index-corpus", "2 Activity")
        assert terminal.screen.buffer[0][0].bg == "fbfbf9"
