"""The dashboard: the only package that imports Textual. `app` is its top, and `terminal` its bottom."""

from jobtop.deferred_import import defer_import

_PALETTE_NAMES = ("CommandListItem", "CommandPalette", "DiscoveryHit", "Hit", "Hits", "Provider", "SimpleProvider")

# Textual imports these names for features that jobtop never uses: keylines, a table of a theme's colours, tooltips,
# toasts, and its own searches. They would bring two dozen widgets. Our palette imports the real names when it opens.
with (
    defer_import("textual.canvas", Canvas=object, Rectangle=object),
    defer_import("rich.table", Table=object),
    defer_import("textual.widgets._tooltip", Tooltip=object),
    defer_import("textual.widgets._toast", ToastRack=object),
    defer_import("textual.command", **dict.fromkeys(_PALETTE_NAMES, object)),
):
    import textual.app  # noqa: F401
