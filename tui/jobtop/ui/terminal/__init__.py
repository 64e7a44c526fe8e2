"""The terminal: its input, its output and its modes. All use of Textual's private API is here.

It imports nothing else of `ui`. A test checks that each private name exists in Textual, and for that an object whose
private attribute is used must be `self`, or an annotated parameter or variable.
"""

from textual._types import IgnoreReturnCallbackType

from jobtop.deferred_import import defer_import

# For this one alias, Textual's command palette would import a directory tree and other widgets that are never shown.
with defer_import("textual.types", IgnoreReturnCallbackType=IgnoreReturnCallbackType):
    import textual.command  # noqa: F401
