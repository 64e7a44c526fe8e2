"""Packs `jobtop.sampling` into one line of Python, which a node can run with nothing installed."""

import ast
from functools import cache
from importlib.resources import files

_PACKAGE = "jobtop.sampling"
_TEMPLATE = """\
import sys
from importlib.machinery import ModuleSpec

SOURCES = {sources!a}

class Importer:
    def find_spec(self, name, path=None, target=None):
        return ModuleSpec(name, self, is_package=True) if name in SOURCES else None

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        exec(compile(SOURCES[module.__name__], module.__name__, "exec"), vars(module))

sys.meta_path.insert(0, Importer())
from jobtop.sampling.node_sampler import main
main({interval_s!r}, {max_processes!r})
"""


def program_line(interval_s: float, max_processes: int) -> bytes:
    """Return the sampler as a string literal and a newline."""
    program = _TEMPLATE.format(sources=module_sources(), interval_s=interval_s, max_processes=max_processes)
    return ascii(program).encode() + b"\n"


@cache
def module_sources() -> dict[str, str]:
    """Return the source of each module that the sampler may import, by its name."""
    sources = {"jobtop": "", _PACKAGE: ""}
    for file in files(_PACKAGE).iterdir():
        if file.name.endswith(".py") and not file.name.startswith("_"):
            sources[f"{_PACKAGE}.{file.name.removesuffix('.py')}"] = _stripped(file.read_text("utf-8"))
    return sources


def _stripped(source: str) -> str:
    """Return a module without its annotations, which an old Python would fail on, and with empty docstrings."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        match node:
            case ast.arg():
                node.annotation = None
            case ast.FunctionDef():
                node.returns = None
            case ast.AnnAssign():
                # A NamedTuple's fields must keep one.
                node.annotation = ast.Name("object")
            case ast.Expr(value=ast.Constant(value=str())):
                node.value = ast.Constant("")
    return ast.unparse(tree)
