"""The application, which connects the session to the screens."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.theme import Theme
from textual.worker import WorkerError

from jobtop.config.keymap import ACTIONS
from jobtop.history.history import FleetHistory
from jobtop.history.playback import Playback
from jobtop.history.timespec import TimeSpec
from jobtop.loading.attacher import Attacher
from jobtop.loading.loader import JobLoader
from jobtop.protocol.events import SCOPES
from jobtop.query.terms import Query
from jobtop.session import Session
from jobtop.ui.bindings import DEFAULT_KEYS, bind
from jobtop.ui.context import Preferences, UiContext
from jobtop.ui.destinations import Navigate
from jobtop.ui.notifier import Notifier
from jobtop.ui.redraw import run_redraw_loop
from jobtop.ui.screens.dashboard import DashboardScreen
from jobtop.ui.screens.monitor import MonitorScreen
from jobtop.ui.startup import (
    apply_grouping,
    follow_relay_pasts,
    go_to_start_position,
    open_attached_job,
    reparse_filter,
    warn_of_missing_history,
)
from jobtop.ui.terminal.app import TerminalApp, is_terminal_idle
from jobtop.ui.terminal.input_queue import UserInput
from jobtop.ui.theme.loader import load_all_themes, load_theme
from jobtop.ui.theme.palette import Palette
from jobtop.ui.widgets.footer import Footer

if TYPE_CHECKING:
    from jobtop.config.alerts import AlertRule
    from jobtop.recording.recorder import Recorder

FIRST_DATA_WAIT_S = 0.7
"""How long the first drawing waits for data. On a slow link, an empty screen first would delay the full one."""
_BUSY_TERMINAL_RETRY_S = 0.02


class JobtopApp(TerminalApp, inherit_bindings=False):
    """The dashboard. It runs the session, the history's playback and the redraws, and owns the themes."""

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
        loader: JobLoader | None = None,
        jobs_to_attach: Sequence[str] = (),
        alerts: "Sequence[AlertRule]" = (),
        usage_by: str | None = None,
    ) -> None:
        has_colour = "NO_COLOR" not in os.environ
        self._theme = preferences.theme if has_colour else load_theme("ansi")
        super().__init__(has_colour=has_colour, is_ascii=preferences.is_ascii)
        self.session = session
        history = history or FleetHistory(session.fleet)
        session.add_event_listener(history.append)
        self.context = UiContext(session, preferences, Playback(history), recorder)
        self._at = at
        self._alerts = alerts
        self._usage_by = usage_by
        self._jobs_to_attach = jobs_to_attach
        self._attacher = Attacher(session, jobs_to_attach, self._warn)
        self._loader = loader or JobLoader(session, since=None)
        self.animation_level = "none"
        self._query = query
        self.context.palette = Palette(self.theme_variables)
        self.set_reactive(JobtopApp.theme, self._theme.name)

    @property
    def current_theme(self) -> Theme:
        """The theme in use. Textual's constructor already gets it here, which saves building the styles twice."""
        return self._theme

    @property
    def available_themes(self) -> dict[str, Theme]:
        return {self._theme.name: self._theme}

    async def on_load(self) -> None:
        self._session_worker = self.run_worker(self._run_session())
        await self.session.until(self.session.has_result_from_all, FIRST_DATA_WAIT_S)

    async def on_unmount(self) -> None:
        """Close the sources and the recording now, because Textual next blocks until its output is written."""
        if not self._session_worker.is_cancelled:
            self._session_worker.cancel()
        with suppress(WorkerError):
            await self._session_worker.wait()

    async def _run_session(self) -> None:
        if self.context.recorder is None:
            await self.session.run()
            return
        self.safe_to_kill.clear()
        try:
            async with self.context.recorder.running():
                await self.session.run()
        finally:
            self.safe_to_kill.set()

    def get_default_screen(self) -> DashboardScreen:
        return DashboardScreen(self.context, self._query)

    def on_mount(self) -> None:
        keys = self.context.preferences.keys
        if changed := {name: ",".join(keys[name]) for name in keys if keys[name] != DEFAULT_KEYS[name]}:
            self.set_keymap(changed)
        self.run_worker(run_redraw_loop(self.session, self._redraw))
        self.run_worker(self._redraw_while_loading())
        self.run_worker(self.context.playback.run(self._show_playback_position, self._warn))
        assert isinstance(self.screen, MonitorScreen)
        if self._query.text:
            self.run_worker(reparse_filter(self.screen))
        self.run_worker(go_to_start_position(self.screen, self._at, self.input_queue))
        # After the first frame, which it must not hold up.
        self.call_after_refresh(self.run_worker, partial(self._loader.run, with_error_lines=True))
        self.run_worker(warn_of_missing_history(self.screen, self._loader))
        self.run_worker(follow_relay_pasts(self.screen))
        self.run_worker(self._attacher.run())
        if len(self._jobs_to_attach) == 1 and not (self._at or self._usage_by):
            self.run_worker(open_attached_job(self.screen, self._jobs_to_attach[0], self.input_queue))
        self.run_worker(Notifier(self.context, self._find_footer, self.send_notice).run(self._alerts))
        if self._usage_by:
            self.run_worker(apply_grouping(self.screen, self._usage_by))

    async def _redraw_while_loading(self) -> None:
        """Show each scope's first rows, and the end of its first sync, without waiting for a timed redraw."""
        clusters = self.session.fleet.clusters.values()

        def progress() -> int:
            return sum(len(cluster.synced) + sum(map(cluster.has_data, SCOPES)) for cluster in clusters)

        def is_loading() -> bool:
            return any(cluster.syncing - cluster.synced for cluster in clusters)

        def has_progressed() -> bool:
            return progress() != shown or not is_loading()

        while is_loading():
            shown = progress()
            await self.session.until(has_progressed, None)
            while not self._redraw(has_changed=True):
                await asyncio.sleep(_BUSY_TERMINAL_RETRY_S)

    def _find_footer(self) -> Footer | None:
        """Return that of the top screen of panes, which may be under a dialog. There is none while the app exits."""
        return next((each.footer for each in reversed(self.screen_stack) if isinstance(each, MonitorScreen)), None)

    def _warn(self, message: str) -> None:
        if footer := self._find_footer():
            footer.show_message(message, "warning")

    def _show_playback_position(self) -> None:
        if self.context.playback.is_playing:
            self._redraw(has_changed=True)
        elif isinstance(self.screen, MonitorScreen):
            self.screen.update_from_model()

    def _redraw(self, has_changed: bool) -> bool:
        """Bring the top screen up to date. Return False, and do nothing, if the terminal is still busy."""
        if not is_terminal_idle(self):
            return False
        if isinstance(self.screen, MonitorScreen):
            if has_changed:
                self.screen.update_from_model()
            else:
                self.screen.update_for_clock()
        else:
            from jobtop.ui.dialogs.base import Dialog

            if isinstance(self.screen, Dialog):
                self.screen.page.redraw()
        return True

    def action_command_palette(self) -> None:
        from jobtop.ui.screens.commands import Command, commands_of, search
        from jobtop.ui.terminal.command_palette import CommandPaletteScreen

        if not isinstance(self.screen, MonitorScreen):
            return
        # The palette runs the keys of what has the focus.
        self.screen.filtering.close_bar()
        commands = commands_of(self.screen)
        for theme in load_all_themes()[0]:
            run = partial(self._use_theme, theme)
            commands.append(Command(f"Theme: {theme.name}", "Until jobtop ends", run, keywords="colors colours"))
        self.push_screen(
            CommandPaletteScreen(lambda text: [(each.title, each.help, each.run) for each in search(commands, text)])
        )

    def queue_input(self, event: UserInput) -> None:
        is_mouse = isinstance(event, events.MouseEvent)
        if not is_mouse and self.screen_stack and isinstance(self.screen, MonitorScreen):
            self.screen.footer.clear_message()
        super().queue_input(event)

    def report_dropped_input(self) -> None:
        if isinstance(self.screen, MonitorScreen):
            self.screen.footer.show_message("Too many keys came at once, so the last of them were ignored", "warning")

    def on_navigate(self, message: Navigate) -> None:
        from jobtop.ui.navigation import navigate

        if isinstance(self.screen, MonitorScreen):
            navigate(self.screen, message.destination)

    def get_css_variables(self) -> dict[str, str]:
        variables = super().get_css_variables()
        # Textual calls this at each change of theme, and first from its constructor, before there is a context.
        if hasattr(self, "context"):
            self.context.palette = Palette(variables)
        return variables

    def _use_theme(self, theme: Theme) -> None:
        self._theme = theme
        self.theme = theme.name
