"""The base of the action groups."""

from jobtop.ui.screens.base import PaneScreen

_PREFIX = "action_"


class ActionGroup:
    """Related actions of one screen, with any state that only they need.

    As in a Textual widget, the method `action_NAME` implements the action NAME. Its keys are in `config.keymap`.
    """

    def __init__(self, screen: PaneScreen) -> None:
        self.screen = screen
        self.context = screen.context

    @classmethod
    def action_names(cls) -> list[str]:
        """Return the actions that the group implements, in the order of their methods."""
        return [name.removeprefix(_PREFIX) for name in vars(cls) if name.startswith(_PREFIX)]
