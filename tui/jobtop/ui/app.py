"""The application: wires the session, the screens and the terminal together."""

import logging
import os
import threading
import traceback
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from rich.console import RenderableType
from rich.text import Text
from textual import events
from textual._compositor import ChopsUpdate, LayoutUpdate
from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.filter import LineFilter
from textual.markup import escape
from textual.screen import Screen
from textual.theme import Theme
from textual.worker import WorkerError

from jobtop.config.keymap import ACTIONS
from jobtop.history.history import FleetHistory
from jobtop.history.playback import Playback
from jobtop.history.timespec import TimeSpec
from jobtop.query.terms import Query
from jobtop.session import Session
from jobtop.ui.bindings import DEFAULT_KEYS, bind, textual_action
from jobtop.ui.context import Preferences, UiContext
from jobtop.ui.dialogs.base import Dialog
from jobtop.ui.panes.base import Opened
from jobtop.ui.redraw import run_redraw_loop
from jobtop.ui.screens.dashboard import DashboardScreen
from jobtop.ui.screens.monitor import MonitorScreen
from jobtop.ui.startup import go_to_start_position
from jobtop.ui.terminal.ascii import AsciiFilter
from jobtop.ui.terminal.command_palette import PaletteScreen
from jobtop.ui.terminal.driver import PacedDriver
from jobtop.ui.terminal.input_queue import InputQueue, UserInput
from jobtop.ui.theme.loader import load_all_themes, load_theme
from jobtop.ui.theme.palette import Palette

if TYPE_CHECKING:
    from jobtop.recording.recorder import Recorder

FIRST_DATA_WAIT_S = 0.7
"""How long the first frame waits for data. One full frame is quicker on a slow link than an empty one and then that."""
_NOT_IN_PALETTE = ("up", "down", "left", "right", "page_up", "page_down", "palette")


class JobtopApp(App[None], inherit_bindings=False):
    TITLE = "jobtop"
    CSS_PATH = "app.tcss"
    ALLOW_SELECT = False
    BINDINGS: ClassVar[list[BindingType]] = [
        *bind("quit", "repaint"),
        Binding(ACTIONS["palette"].keys, "command_palette", id="palette", show=False),
        Binding("ctrl+z", "suspend_process", priority=True, show=False),
    ]

    def __init__(
        self,
        session: Session,
        query: Query,
        preferences: Preferences,
        history: FleetHistory | None = None,
        at: TimeSpec | None = None,
        recorder: "Recorder | None" = None,
    ) -> None:
        has_colour = "NO_COLOR" not in os.environ
        # Without native ANSI colours from the start, Textual turns NO_COLOR into shades of grey.
        super().__init__(ansi_color=None if has_colour else True)
        self.session = session
        history = history or FleetHistory(session.fleet)
        session.add_event_listener(history.append)
        self.context = UiContext(session, preferences, Playback(history), recorder)
        self._at = at
        self.input_queue = InputQueue(self, super().on_event, self._say_input_dropped)
        self.has_crashed = False
        self.recording_closed = threading.Event()
        """Set while no recording is open, so that another thread can tell when exiting loses nothing."""
        self.recording_closed.set()
        self.animation_level = "none"
        self._query = query
        self._ascii = [AsciiFilter()] if preferences.is_ascii else []
        theme = preferences.theme if has_colour else load_theme("ansi")
        self.register_theme(theme)
        self.theme = theme.name
        for name in set(self.available_themes) - {theme.name}:
            self.unregister_theme(name)

    async def on_load(self) -> None:
        self._session_worker = self.run_worker(self._run_session())
        await self.session.until(self.session.has_result_from_all, FIRST_DATA_WAIT_S)

    async def on_unmount(self) -> None:
        """Close the sources and the recording now, because Textual next blocks until the terminal takes its output."""
        if not self._session_worker.is_cancelled:
            self._session_worker.cancel()
        with suppress(WorkerError):
            await self._session_worker.wait()

    async def _run_session(self) -> None:
        if self.context.recorder is None:
            await self.session.run()
            return
        self.recording_closed.clear()
        try:
            async with self.context.recorder.running():
                await self.session.run()
        finally:
            self.recording_closed.set()

    def get_default_screen(self) -> DashboardScreen:
        return DashboardScreen(self.context, self._query)

    def on_mount(self) -> None:
        keys = self.context.preferences.keys
        if changed := {name: ",".join(keys[name]) for name in keys if keys[name] != DEFAULT_KEYS[name]}:
            self.set_keymap(changed)
        self.run_worker(self._handle_input_then_exit())
        self.run_worker(run_redraw_loop(self.session, self._draw_frame))
        self.run_worker(self.context.playback.run(self._show_arrival))
        assert isinstance(self.screen, MonitorScreen)
        self.run_worker(go_to_start_position(self.screen, self._at, self.input_queue))

    async def _handle_input_then_exit(self) -> None:
        await self.input_queue.run()
        self.exit()

    def request_exit(self) -> None:
        """Exit once the current key is handled. After `exit`, a key that opens a widget would make Textual raise."""
        self.input_queue.close()

    async def action_quit(self) -> None:
        self.request_exit()

    def _show_arrival(self) -> None:
        if self.context.playback.is_playing:
            self._draw_frame(has_news=True)
        elif isinstance(self.screen, MonitorScreen):
            self.screen.update_from_model()

    def _draw_frame(self, has_news: bool) -> bool:
        if isinstance(self._driver, PacedDriver) and not self._driver.is_idle:
            return False
        if isinstance(self.screen, MonitorScreen):
            (self.screen.update_from_model if has_news else self.screen.update_for_clock)()
        elif isinstance(self.screen, Dialog):
            self.screen.page.redraw()
        return True

    def _display(self, screen: Screen[Any], renderable: RenderableType | None) -> None:
        if not isinstance(self._driver, PacedDriver) or not isinstance(renderable, LayoutUpdate | ChopsUpdate):
            super()._display(screen, renderable)
        elif self._running and not self._closed and not self._batch_count:
            self._driver.show(renderable, screen.outer_size)

    def action_command_palette(self) -> None:
        if isinstance(self.screen, MonitorScreen):
            # The palette lists the keys of what has the focus.
            self.screen.close_filter_bar()
            self.push_screen(PaletteScreen())

    def action_repaint(self) -> None:
        if isinstance(self._driver, PacedDriver):
            self._driver.repaint()

    async def on_event(self, event: events.Event) -> None:
        if not isinstance(event, UserInput) or event.is_forwarded:
            await super().on_event(event)
        elif isinstance(event, events.Key) and event.key == "ctrl+c":
            # It does not wait its turn, however much was typed before it.
            self.request_exit()
        else:
            is_mouse = isinstance(event, events.MouseEvent)
            if not is_mouse and self.screen_stack and isinstance(self.screen, MonitorScreen):
                self.screen.footer.clear_message()
            self.input_queue.put(event)

    def on_resize(self, event: events.Resize) -> None:
        if isinstance(self._driver, PacedDriver):
            self._driver.note_resize(event.size)
        # Textual passes a resize on by a timer. A busy machine can make it skip that, and then ignore all later ones.
        self.call_later(self._check_resize)

    def _say_input_dropped(self) -> None:
        if isinstance(self.screen, MonitorScreen):
            self.screen.footer.show_message("Too many keys came at once, so the last of them were ignored", "warning")

    def on_opened(self, event: Opened) -> None:
        from jobtop.ui.navigation import screen_for

        if isinstance(self.screen, MonitorScreen):
            self.push_screen(screen_for(self.screen, event.view, event.row))

    @property
    def clipboard(self) -> str:
        """What Ctrl-V puts in a field. A copied row has tabs, which a field would send to the terminal as they are."""
        return " ".join(super().clipboard.split())

    def get_css_variables(self) -> dict[str, str]:
        variables = super().get_css_variables()
        if hasattr(self, "context"):
            self.context.palette = Palette(variables)
        return variables

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._ascii]

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for node, binding, *_ in {active.binding.id: active for active in screen.active_bindings.values()}.values():
            if binding.id and binding.id not in _NOT_IN_PALETTE:
                run = partial(self.run_action, textual_action(binding.id), node)
                yield SystemCommand(ACTIONS[binding.id].help, f"Key: {escape(self.context.key_label(binding.id))}", run)
        for theme in load_all_themes()[0]:
            yield SystemCommand(f"Theme: {escape(theme.name)}", "Until jobtop ends", partial(self._use_theme, theme))

    def _use_theme(self, theme: Theme) -> None:
        self.register_theme(theme)
        self.theme = theme.name

    def panic(self, *renderables: RenderableType) -> None:
        # Textual's return code does not tell: a `q` that is still on its way sets it back to 0.
        self.has_crashed = True
        super().panic(*renderables)

    def _fatal_error(self) -> None:
        # Textual's own report prints local variables, and one of them may be a token.
        error = getattr(self._exception, "error", self._exception)
        logging.getLogger(__name__).error("crashed", exc_info=error)
        self.panic(Text("".join(traceback.format_exception(error))))
