"""The installed kinds of source, which the `jobtop.sources` entry points list."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from jobtop.deferred_import import defer_import

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

ENTRY_POINT_GROUP = "jobtop.sources"
COMMON_KINDS = {
    "k8s": "jobtop.sources.k8s.source:KubernetesSource",
    "slurm": "jobtop.sources.slurm.source:SlurmSource",
    **dict.fromkeys(("ws", "wss", "ws+unix"), "jobtop.sources.websocket:WebSocketSource"),
}
"""Some of jobtop's own entry points. Searching every installed package for them would delay the first frame."""


def source_kinds() -> "EntryPoints":
    """Return the installed kinds of source, by address scheme, without importing any."""
    from importlib.metadata import entry_points

    return entry_points(group=ENTRY_POINT_GROUP)


def find_loader(scheme: str) -> Callable[[], Any] | None:
    """Return a function that imports and returns the class of source for a scheme, if one is installed."""
    if scheme in COMMON_KINDS:
        return partial(_load_common_kind, scheme)
    kinds = source_kinds()
    return kinds[scheme].load if scheme in kinds.names else None


def _load_common_kind(scheme: str) -> Any:
    module, _, name = COMMON_KINDS[scheme].partition(":")
    # websockets needs these only to find a proxy and to name an unreleased version.
    with defer_import("urllib.request"), defer_import("importlib.metadata"):
        return getattr(import_module(module), name)
