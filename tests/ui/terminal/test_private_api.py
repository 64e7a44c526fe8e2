"""Textual's private API: each name that we rely on exists, and only `ui/terminal/` uses any."""

import sys
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import pytest
from textual.app import App

import jobtop
from tests.ui.terminal import private_api
from tests.ui.terminal.private_api import find_uses

PACKAGE = Path(jobtop.__file__).parent
TERMINAL = PACKAGE / "ui" / "terminal"
SOURCE_FILES = sorted(PACKAGE.rglob("*.py"))


def load(path):
    return import_module(".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"))


def uses_in(paths):
    return [(f"{path.relative_to(PACKAGE)}:{use.line}", use) for path in paths for use in find_uses(load(path))]


def terminal_uses():
    return uses_in(sorted(TERMINAL.rglob("*.py")))


def missing(uses):
    return [f"{place} {use.kind} {use.name}" for place, use in uses if use.owners and not use.exists]


def test_each_name_that_we_rely_on_or_override_exists_in_textual():
    uses = terminal_uses()
    assert {use.kind for _, use in uses} >= {"import", "attribute", "override"}
    assert missing(uses) == []


def test_each_use_is_written_so_that_it_can_be_checked():
    uses = terminal_uses()
    untyped = [f"{place} {use.name}" for place, use in uses if not use.owners]
    assert untyped == [], "put the object in an annotated variable or parameter first"
    shadows = [f"{place} {use.name}" for place, use in uses if use.kind == "shadow"]
    assert shadows == [], "choose a name that Textual does not have; or, to override it, call super() in it"


def test_no_module_outside_the_terminal_folder_uses_a_private_name():
    others = [path for path in SOURCE_FILES if TERMINAL not in path.parents]
    paths = [path for path in others if PACKAGE / "ui" in path.parents or "textual" in path.read_text(encoding="utf-8")]
    found = [
        f"{place} {use.kind} {use.name}"
        for place, use in uses_in(paths)
        if use.is_private and (use.exists or not use.owners)
    ]
    assert found == []


def test_a_method_that_textual_has_dropped_is_reported(monkeypatch):
    members = private_api.members
    monkeypatch.setattr(private_api, "members", lambda owner: members(owner) - {"_fatal_error"})
    monkeypatch.delattr(App, "_fatal_error")
    assert [text.partition(" ")[2] for text in missing(terminal_uses())] == ["override _fatal_error"]


@pytest.mark.parametrize(
    ("code", "kind", "name", "exists"),
    [
        ("from textual._compositor import ChopsUpdate", "import", "ChopsUpdate", True),
        ("import textual._compositor", "import", "_compositor", True),
        ("def f():\n from textual.keys import _renamed", "import", "_renamed", False),
        ("class A(App):\n def _renamed(self): pass", "override", "_renamed", False),
        ("class A(App):\n def renamed(self): pass", "override", "renamed", False),
        ("class A(App):\n def renamed(self): super().renamed()", "override", "renamed", False),
        ("class A(App):\n def on_load(self): return self._batch_count", "attribute", "_batch_count", True),
        ("class A(App):\n def on_load(self): return self._renamed", "attribute", "_renamed", False),
        ("class A(App):\n def on_load(self): self._closed = True", "shadow", "_closed", True),
        ("def f(app: App[None] | None): return app._renamed", "attribute", "_renamed", False),
        ("def f(app: App): return getattr(app, '_driver')", "attribute", "_driver", True),
        ("def f(widget): return widget.app._driver", "attribute", "_driver", False),
    ],
)
def test_each_kind_of_use_is_found(tmp_path, monkeypatch, code, kind, name, exists):
    (path := tmp_path / "sample.py").write_text(f"from textual.app import App\n{code}\n")
    module = module_from_spec(spec_from_file_location("sample", path))
    monkeypatch.setitem(sys.modules, "sample", module)
    module.__spec__.loader.exec_module(module)
    assert [(use.kind, use.name, use.exists) for use in find_uses(module)] == [(kind, name, exists)]
