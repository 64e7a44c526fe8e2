"""Finds the names of Textual that a module relies on, by reading the module's source.

A name counts if it is private, if it belongs to a class of a private module, or if it is a method that we override.
"""

import ast
import sys
import typing
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from types import UnionType

import textual

import jobtop

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
FOUND_BY_PREFIX = ("on_", "action_", "watch_", "key_", "validate_", "compute_", "__")
"""Methods that Textual or Python calls although no base class has them."""


@dataclass(frozen=True)
class Use:
    """One use of a name. `owners` are the modules or classes of Textual to find it in; none if they are unknown."""

    kind: typing.Literal["import", "attribute", "override", "shadow"]
    name: str
    owners: tuple
    line: int
    is_private: bool = True

    @property
    def exists(self):
        return any(hasattr(owner, self.name) or self.name in members(owner) for owner in self.owners)


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def is_in_private_module(module_name):
    return any(map(is_private, module_name.split(".")))


def is_textual(module_name):
    return module_name.partition(".")[0] == "textual"


@cache
def syntax_tree(path):
    return ast.parse(Path(path).read_text(encoding="utf-8"))


def is_name(node, name):
    return isinstance(node, ast.Name) and node.id == name


def is_super(node):
    return isinstance(node, ast.Call) and is_name(node.func, "super")


def definitions(class_node):
    """Return the line of each method and class attribute, and of each attribute that is set on `self`."""
    lines = {}
    for node in ast.walk(class_node):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and is_name(node.value, "self"):
            lines[node.attr] = node.lineno
    for node in class_node.body:
        if isinstance(node, FUNCTIONS):
            lines[node.name] = node.lineno
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            lines |= {target.id: node.lineno for target in targets if isinstance(target, ast.Name)}
    return lines


def class_nodes(tree):
    return [node for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]


@cache
def members(owner):
    """Return the names that one class defines itself, with its instances' attributes."""
    path = getattr(sys.modules[owner.__module__], "__file__", None) if isinstance(owner, type) else None
    nodes = class_nodes(syntax_tree(path)) if path and path.endswith(".py") else []
    return {name for node in nodes if node.name == owner.__name__ for name in definitions(node)}


@cache
def textual_source():
    """Return Textual's source as one text, to distinguish its private names from those of other libraries."""
    return "\n".join(path.read_text(encoding="utf-8") for path in Path(textual.__file__).parent.rglob("*.py"))


@cache
def names_called_in_ui():
    trees = map(syntax_tree, (Path(jobtop.__file__).parent / "ui").rglob("*.py"))
    return {node.attr for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Attribute)}


def textual_bases(cls):
    return tuple(base for base in cls.__mro__ if is_textual(base.__module__))


def find_uses(module):
    """Return each use that the module makes of Textual's private API, and each override in its subclasses."""
    tree = syntax_tree(module.__file__)
    uses = list(_imports(tree))
    for node in tree.body:
        cls = getattr(module, node.name) if isinstance(node, ast.ClassDef) else None
        if cls and textual_bases(cls):
            uses += _overrides(node, cls)
        for scope in node.body if cls else [node]:
            uses += _attributes(scope, module, cls, node)
    return uses


def _imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and is_textual(node.module or ""):
            for alias in node.names:
                if is_in_private_module(node.module) or is_private(alias.name):
                    yield Use("import", alias.name, (import_module(node.module),), node.lineno)
        elif isinstance(node, ast.Import):
            for alias in node.names:
                if is_textual(alias.name) and is_in_private_module(alias.name):
                    package, _, name = alias.name.rpartition(".")
                    yield Use("import", name, (import_module(package),), node.lineno)


def _overrides(class_node, cls):
    """Recognize overrides by our source alone, so that one is still found after Textual has renamed it.

    An override either calls the same method of `super()`, or is never called by our code, so only Textual can call
    it. Any other private name that Textual has too is a shadow, which would go unnoticed after a rename.
    """
    bases = textual_bases(cls)
    attributes = [node for node in ast.walk(class_node) if isinstance(node, ast.Attribute)]
    extended = {node.attr for node in attributes if is_super(node.value)}
    used = {node.attr for node in attributes} | {node.id for node in ast.walk(class_node) if isinstance(node, ast.Name)}
    methods = {node.name for node in class_node.body if isinstance(node, FUNCTIONS)}
    for name, line in definitions(class_node).items():
        is_uncalled = name in methods and name not in used and not name.startswith(FOUND_BY_PREFIX)
        if (name in extended and not name.endswith("__")) or (is_uncalled and is_private(name)):
            yield Use("override", name, bases, line, is_private(name))
        elif is_uncalled and name not in names_called_in_ui():
            yield Use("override", name, bases, line, is_private=False)
        elif is_private(name) and (shadow := Use("shadow", name, bases, line)).exists:
            yield shadow


def _attributes(scope, module, cls, top_node):
    """Find the attributes that one function or statement reads or sets, also through `getattr` and the like."""
    own_names = {name for node in class_nodes(syntax_tree(module.__file__)) for name in definitions(node)}
    for receiver, name, line in _accesses(scope):
        if cls and (is_name(receiver, "self") or is_super(receiver)):
            is_ours = any(name in members(base) for base in cls.__mro__ if not is_textual(base.__module__))
            if is_private(name) and textual_bases(cls) and (is_super(receiver) or not is_ours):
                yield Use("attribute", name, textual_bases(cls), line)
        elif types := _declared_types(receiver, module, scope, top_node):
            for each in filter(textual_bases, types):
                is_ours = any(name in members(base) for base in each.__mro__ if not is_textual(base.__module__))
                if (is_private(name) and not is_ours) or (is_textual(each.__module__) and _is_private_class(each)):
                    yield Use("attribute", name, textual_bases(each), line)
        elif is_private(name) and name not in own_names and _may_be_textuals(receiver, name):
            yield Use("attribute", name, (), line)


def _is_private_class(cls):
    """Whether it is only to be had from a private module. Textual exports many classes from a public one as well."""
    package, _, _ = cls.__module__.rpartition(".")
    exported = getattr(sys.modules[package], "__all__", ())
    return is_in_private_module(cls.__module__) and cls.__qualname__.partition(".")[0] not in exported


def _may_be_textuals(receiver, name):
    is_named_tuple_method = name in ("_replace", "_asdict", "_fields", "_make")
    is_standard_module = isinstance(receiver, ast.Name) and receiver.id in sys.stdlib_module_names
    return not is_named_tuple_method and not is_standard_module and f".{name}" in textual_source()


def _accesses(scope):
    for node in ast.walk(scope):
        match node:
            case ast.Attribute(value=receiver, attr=name):
                yield receiver, name, node.lineno
            case ast.Call(func=ast.Name("getattr" | "setattr" | "hasattr"), args=[receiver, ast.Constant(name), *_]):
                yield receiver, name, node.lineno


def _declared_types(receiver, module, scope, top_node):
    """Return the classes that a parameter, a variable or `self.NAME` is annotated with."""
    text = ast.unparse(receiver)
    for node in ast.walk(top_node if text.startswith("self.") else scope):
        is_parameter = isinstance(node, ast.arg) and node.arg == text and node.annotation
        if is_parameter or (isinstance(node, ast.AnnAssign) and ast.unparse(node.target) == text):
            try:
                annotation = eval(ast.unparse(node.annotation), vars(module))
            except NameError:  # It is imported only for type checking.
                return []
            is_union = typing.get_origin(annotation) in (UnionType, typing.Union)
            types = [typing.get_origin(each) or each for each in (annotation.__args__ if is_union else [annotation])]
            return [each for each in types if isinstance(each, type) and each not in (typing.Any, object)]
    return []
