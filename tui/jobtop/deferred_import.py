"""Puts off the import of a module that a library imports for a feature which jobtop does not use."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType


class _DeferredModule(ModuleType):
    """A stand-in that imports the real module when it is asked for a name that it lacks."""

    def __getattr__(self, name: str) -> object:
        # The import system probes for such names as `__path__`.
        if name.startswith("__"):
            raise AttributeError(name)
        self.unregister()
        return getattr(import_module(self.__name__), name)

    def unregister(self) -> None:
        """Let the next import of the module load the real one."""
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


@contextmanager
def defer_import(name: str, **known: object) -> Iterator[None]:
    """Within the block, importing a module loads it only once a name other than those in `known` is used."""
    if name in sys.modules:
        yield
        return
    stand_in = sys.modules[name] = _DeferredModule(name)
    vars(stand_in).update(known)
    package, _, own_name = name.rpartition(".")
    if package in sys.modules:
        setattr(sys.modules[package], own_name, stand_in)
    try:
        yield
    finally:
        stand_in.unregister()
