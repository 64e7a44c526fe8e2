"""Labels on screen."""

from pathlib import Path

from tests.events import job, process, synced
from tests.servers import eventually

JOBS = synced(
    job("1", name="first", state="running", labels={"Tenant": "globex", "n" * 200: "[bold]far\x1b[31m"}),
    job("2", name="second", state="running", labels={"Tenant": "acme"}),
    process("1", "p", labels={"uid": "x" * 100}),
)


async def test_a_rows_details_and_its_job_screen_show_its_labels(dashboard):
    async with dashboard(JOBS, size=(80, 24)) as user:
        await user.press("d")
        await user.sees("label.Tenant", "[bold]far", but_not=["\x1b"])
        assert "globex" in user.line_with("label.Tenant")
        await user.press("escape", "enter")
        await user.sees("labels Tenant=globex", "labels uid=xxx")


async def test_a_configured_label_is_shown_filtered_and_exported(dashboard, config_folder):
    (config_folder / "config.toml").write_text('[columns]\njobs = ["name", "label.Tenant", "label.App"]')
    async with dashboard(JOBS) as user:
        await user.sees("TENANT", "globex", "acme")
        await user.press("/", *"label.tenant:acme", "enter")
        await user.sees("second", but_not=["first"])
        await user.press("e", "ctrl+u", *"out.md", "enter")
        await eventually(Path("out.md").exists, lambda: user.text)
        assert "| acme | – |" in Path("out.md").read_text()


async def test_sorting_by_a_label_shows_its_column(dashboard):
    async with dashboard([job("1", labels={"Tenant": "globex"}), job("2", labels={"Tenant": "acme"})]) as user:
        await user.press("s", "end")
        await user.sees("label.Tenant")
        await user.press("enter")
        await user.sees("TENANT▴")
        assert user.text.index("acme") < user.text.index("globex")


async def test_a_label_in_wide_characters_has_its_whole_heading(dashboard, config_folder):
    (config_folder / "config.toml").write_text('[columns]\njobs = ["id", "label.訓練"]', encoding="utf-8")
    async with dashboard([job("1", labels={"訓練": "a"})]) as user:
        await user.sees("訓練")
