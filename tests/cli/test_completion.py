"""What the Tab key offers, and that each shell inserts it."""

import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from jobtop.cli import completers
from jobtop.cli.commands.completion import command
from jobtop.cli.completion import print_completions
from jobtop.sources import registry
from tests.servers import installed
from tests.terminal import JOBTOP, Terminal

FILES = "<files>"


@pytest.fixture(autouse=True)
def config(config_folder):
    (config_folder / "config.toml").write_text('[sources]\nsite = "demo"')
    return config_folder / "config.toml"


@pytest.fixture
def offered(monkeypatch, capsys):
    """Give a function that returns the words offered after `jobtop TYPED`. Opening a source would fail it."""
    monkeypatch.setattr(registry, "find_loader", lambda scheme: pytest.fail(f"{scheme} was opened"))

    def complete(typed):
        monkeypatch.setenv("COMP_LINE", f"jobtop {typed}")
        print_completions("line")
        printed = capsys.readouterr()
        assert printed.err == ""
        rows = [line.split("\t") for line in printed.out.splitlines()[1:]]
        return [FILES if kind == "files" else text for kind, text, *_ in rows]

    return complete


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("s", ["slurm", "slurm:all", "ssh://", "site", "schema", "serve", FILES]),
        ("demo s", ["slurm", "slurm:all", "ssh://", "site", FILES]),
        ("--ascii se", [FILES]),
        ("slurm:", ["slurm:all"]),
        ("k8s:", []),
        ("dask", ["dask+ws://", "dask+wss://", FILES]),
        ("a=si", ["a=site", FILES]),
        ("map si", ["site", FILES]),
        ("map site ", []),
        ("why --job ", []),
        ("why 7 k", ["k8s", FILES]),
        ("completion z", ["zsh"]),
        ("serve --no", ["--no-auth"]),
        ("--he", ["--header", "--help"]),
        ("--theme l", ["light"]),
        ("map site --map p", ["prefect", FILES]),
        ("--config=", [FILES]),
        ("export --view p", ["processes", "phases", "pods"]),
        ("export --view=j", ["--view=jobs"]),
        ("export --view jobs --columns id,na", ["id,name"]),
        ("export --view states --columns state,", ["state,count", "state,peak"]),
        ("export --view activity --step 5m --columns ti", ["time"]),
        ("export --view processes --sort -rss_m", ["-rss_max_bytes"]),
        ("export --view nonsense --sort ", []),
        ("--by acc", ["account"]),
        ("--filter 'user:ann -is:fa", ["user:ann -is:failed"]),
        ("--filter state:down,lo", ["state:down,lost"]),
        ("export --view jobs --filter accou", ["account:"]),
        ("export --view nodes --filter accou", []),
        ("--slow nonsense --keep 0 --log-file log dem", ["demo", FILES]),
        ("run --t", ["--to", "--token-file"]),
        ("run -- make --t", [FILES]),
        ("run make --t", [FILES]),
    ],
)
def test_what_is_offered(offered, typed, words):
    assert offered(typed) == words
    assert not Path("log").exists()


def test_a_plugin_is_offered_with_and_without_an_address(offered, monkeypatch):
    metadata = Path("plugin/spool-1.dist-info")
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: spool\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[jobtop.sources]\nspool = never_imported:Spool\n")
    monkeypatch.syspath_prepend(metadata.parent.absolute())
    assert offered("spo") == ["spool", "spool:", FILES]


def test_each_built_in_kind_of_source_has_the_start_of_its_address():
    assert {kind for kind in completers.source_kinds().names if "+" not in kind} == set(completers._ADDRESS_STARTS)


def test_the_names_come_from_the_config_on_the_command_line(offered, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    Path("other.toml").write_text('[sources]\nsister = "demo"')
    assert offered("--config ~/other.toml si") == ["sister", FILES]


def test_a_broken_config_or_theme_costs_only_its_own_words(offered, config):
    config.write_text("[sources")
    (config.parent / "themes" / "lime.toml").write_text("primary = 1")
    assert offered("wait s") == ["slurm", "slurm:all", "ssh://", FILES]
    assert offered("--theme li") == ["light"]


@pytest.mark.parametrize(("typed", "answer"), [("si", "plain,site\n"), ("ni", "file,ni\n")])
def test_a_script_that_an_earlier_release_printed_is_still_answered(monkeypatch, capsys, typed, answer):
    monkeypatch.setenv("COMP_WORDS", f"jobtop export {typed}")
    monkeypatch.setenv("COMP_CWORD", "2")
    print_completions("bash_complete")
    assert capsys.readouterr().out == answer


SHELLS = {
    "bash": (["--rcfile", "startup"], "PS1='> '; HISTFILE=; source ./script"),
    "zsh": (["--no-globalrcs"], "PS1='> '; autoload compinit; compinit -D -u; source ./script"),
    "fish": (
        ["--private", "--no-config", "--init-command", "source ./startup"],
        "function fish_prompt; printf '> '; end; set fish_autosuggestion_enabled 0; source ./script",
    ),
}
PRESSES = {
    # The # is typed after the Tab, to show whether that added a space.
    "exp\t--view=sta\t#": "export --view=states #",
    "slurm:\ta=ss\t#": "slurm:all a=ssh://#",
    "--filter 'user:ann is:fa\t#": "--filter 'user:ann is:failed' #",
    "export --view jobs --columns id,na\t#": "export --view jobs --columns id,name#",
    "a=nig\tmo\t~/sim\t#": "a=nights/monday.jsonl ~/sim.jsonl #",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_in_a_real_shell(shell):
    arguments, startup = SHELLS[shell]
    Path("script").write_text(CliRunner().invoke(command, [shell]).stdout)
    Path(".zshrc" if shell == "zsh" else "startup").write_text(startup)
    Path("nights").mkdir()
    Path("nights/monday.jsonl").touch()
    Path("sim.jsonl").touch()
    folder = str(Path.cwd())
    env = {"PATH": f"{Path(JOBTOP).parent}:{os.environ['PATH']}", "HOME": folder, "ZDOTDIR": folder}
    # Without this folder, fish starts to make completions from every manual page.
    Path("data/fish/generated_completions").mkdir(parents=True)
    with Terminal(installed(shell), *arguments, env=env | {"XDG_DATA_HOME": f"{folder}/data"}) as terminal:
        terminal.wait_for("> ")
        for keys, line in PRESSES.items():
            terminal.type(f"jobtop {keys}")
            # fish adds a space after every whole word.
            terminal.wait_for(f"> jobtop {line.replace('name#', 'name #') if shell == 'fish' else line}")
            terminal.type("\x15")  # Ctrl-U
        terminal.type("jobtop si\t\t" if shell == "bash" else "jobtop si\t")
        terminal.wait_for("site", "sim.jsonl")
