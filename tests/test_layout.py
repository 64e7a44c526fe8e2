"""The rules of the source tree that neither ruff nor import-linter can check."""

import ast
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "tui" / "jobtop"
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text()
    )
    for path in PACKAGE.rglob("*.py")
}
FOLDERS_OF_OTHER_TESTS = {"benchmarks", "data", "releases"}


def test_every_module_has_a_docstring():
    assert sorted(name for name, tree in MODULES.items() if not ast.get_docstring(tree)) == []


def test_every_class_and_function_that_another_module_imports_has_a_docstring():
    imported = {
        f"{node.module}.{alias.name}"
        for tree in MODULES.values()
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
    }
    # Of a function's overloads, the last is the implementation.
    docstrings = {
        f"{name}.{node.name}": ast.get_docstring(node)
        for name, tree in MODULES.items()
        for node in tree.body
        if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef)
    }
    undocumented = {name for name, docstring in docstrings.items() if not docstring}
    assert imported
    assert sorted(imported & undocumented) == []


def test_every_folder_of_tests_mirrors_a_package():
    folders = {path.parent.relative_to(ROOT / "tests") for path in (ROOT / "tests").glob("*/**/test_*.py")}
    mirrors = [folder for folder in folders if folder.parts[0] not in FOLDERS_OF_OTHER_TESTS]
    assert mirrors
    assert [folder for folder in mirrors if not (PACKAGE / folder).is_dir()] == []
