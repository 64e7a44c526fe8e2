"""The dashboard: the only package that imports Textual. `app` is its top, and `terminal` its bottom."""

from jobtop.deferred_import import defer_import

_PALETTE_NAMES = ("CommandListItem", "CommandPalette", "DiscoveryHit", "Hit", "Hits", "Provider", "SimpleProvider")

# Textual's app would import the command palette, and a dozen widgets with it. It needs these names only for
# searches that jobtop never calls. Our own palette imports the real ones when it is opened.
with defer_import("textual.command", **dict.fromkeys(_PALETTE_NAMES, object)):
    import textual.app  # noqa: F401
