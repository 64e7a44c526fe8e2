"""The user's keys, columns, themes and ASCII mode."""

import pytest
from textual.color import Color

from jobtop.ui.theme.loader import load_theme
from jobtop.ui.theme.palette import ROLE_DEFAULTS, Palette
from tests.servers import eventually


async def test_keys_and_columns_come_from_the_config(dashboard, config_folder):
    (config_folder / "config.toml").write_text(
        '[keys]\nzoom = "s"\nsort = ["z", "F2"]\nquit = "ctrl+x"\nfilter = ":"\n'
        '[columns]\njobs = ["user", "parent", "id"]'
    )
    async with dashboard() as user:
        await user.sees("s zoom", "z sort", ": filter")
        assert user.line_with("USER").split()[1:-1] == ["USER", "PARENT", "ID"]
        await user.press("q", "s")
        await user.sees("3 Jobs", but_not=["1 Nodes"])
        await user.press("f2")
        await user.sees("Sort jobs by")
        await user.press("escape", ":")
        await user.sees("any word")


@pytest.mark.parametrize(
    "text", ['primary = "red"', "dark = false", "ansi = true", '[variables]\nmuted = "Bold RGB(1, 2, 3)"']
)
async def test_a_partial_theme_of_the_users_own_works(dashboard, config_folder, text):
    (config_folder / "themes" / "mine.toml").write_text(text)
    async with dashboard(theme="mine") as user:
        await user.sees("SLOW")
        style = user.app.context.palette.style
        assert [role for role in ROLE_DEFAULTS.keys() - {"cursor"} if style(f"cursor {role}") == style(role)] == []


async def test_the_palette_switches_themes(dashboard):
    def background():
        return next(iter(user.app.screen._compositor.render_strips()[20])).style.bgcolor

    async with dashboard() as user:
        for name, expected in (("light", "#fbfbf9"), ("ansi", "default"), ("dark", "#11151c")):
            await user.press("ctrl+p", *f"Theme: {name}")
            await user.sees("Until jobtop ends", but_not=["Key:", "colorblind"])
            await user.press("enter")
            await eventually(lambda expected=expected: background().name == expected, lambda: background())


async def test_ascii_mode_draws_nothing_else(dashboard):
    async with dashboard(is_ascii=True) as user:
        for keys, heading in (
            (["4"], "Exchanges"),
            (["3", "enter"], "Processes"),
            (["?"], "Keys"),
            (["escape", "e"], "Export processes"),
            (["escape", "ctrl+p"], "Keys:"),
        ):
            await user.press(*keys)
            await user.sees(heading)
            assert user.text.isascii()


def contrast(*colours):
    def luminance(colour):
        linear = [
            c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4
            for c in Color.from_rich_color(colour).normalized
        ]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]

    darker, lighter = sorted(map(luminance, colours))
    return (lighter + 0.05) / (darker + 0.05)


@pytest.mark.parametrize(("name", "least"), [("dark", 4.5), ("light", 4.5), ("colorblind", 4.5), ("high-contrast", 7)])
def test_text_meets_wcag_contrast(name, least):
    theme = load_theme(name)
    palette = Palette(theme.to_color_system().generate() | theme.variables)
    for role in ("text", "muted", "primary", "accent", "success", "exchange-slow", "exchange-error", "cursor text"):
        style = palette.style(role)
        assert contrast(style.color, style.bgcolor) >= least, role
