"""The GPUs and Time tabs of a job's screen, and the key that attaches."""

import pytest

from tests.events import T0, event, job, process, synced


def cluster(**fields):
    return [
        event("source", 600, name="lab", **fields),
        job("42", name="train", user="ann", state="running", started=T0, nodes=["g01"], gpus=2),
        job("43", name="plain", user="bo", state="running", started=T0),
        process("43", "batch", role="step", cpu_percent=5),
        process(
            "42",
            "p0",
            node="g01",
            gpu_percent=85,
            time_spent={"on_cpu_percent": 61, "disk_wait_percent": 39},
            gpu_devices=[
                {"id": "GPU-a", "index": 0, "model": "\x1b[31m[b]A100", "busy_percent": 88},
                {"id": "GPU-b", "index": 1, "model": "H100", "busy_percent": 0, "idle_s": 540},
            ],
        ),
    ]


@pytest.mark.parametrize("size", [(160, 45), (80, 24)])
async def test_a_headline_about_gpus_leads_to_them_and_the_same_number_to_the_time(dashboard, size):
    async with dashboard(cluster(), size=size) as user:
        await user.sees("1 of its 2 GPUs has been idle for 9m", "1 GPU idle")
        await user.press("f", "enter")
        await user.sees("3 GPUs · Phases · Time", "88.0%", "IDLE FOR", "[b]A100", but_not=["\x1b"])
        assert size[0] < 160 or "gpu use 44.0%" in user.text
        await user.press("3", "3")
        await user.sees("DISK WAIT", "39.0%")


async def test_a_job_with_no_such_figures_has_no_such_tabs(dashboard):
    async with dashboard(cluster(), query="43") as user:
        await user.sees("plain")
        await user.press("enter")
        await user.sees("3 Phases", but_not=["GPU", "Time", "attach"])


@pytest.mark.parametrize(
    ("fields", "message"),
    [({}, "lab cannot attach to jobs"), ({"accepts": ["attach"], "only_user": "bo"}, "Only your own jobs")],
)
async def test_the_key_says_why_it_will_not_attach(dashboard, fields, message):
    async with dashboard(cluster(**fields), query="42") as user:
        await user.sees("train")
        await user.press("A")
        await user.sees(message, but_not=["sampler"])
        await user.press("enter", "A")
        await user.sees("› job 42", message, but_not=["sampler"])


async def test_the_key_works_on_a_jobs_row(dashboard):
    async with dashboard(cluster(accepts=["attach"]), query="43") as user:
        await user.sees("plain")
        await user.press("A")
        await user.sees("Attach to job 43")
        await user.press("escape", "1", "A")
        await user.sees("Put the cursor on a running job first")


async def test_attaching_to_one_job_at_the_start_opens_it_and_a_refusal_still_shows(dashboard):
    async with dashboard(synced(*cluster(accepts=["attach"])), jobs_to_attach=["42"]) as user:
        await user.sees("› job 42", "p0", "cannot attach to job 42: ")
        await user.press("escape")
        await user.sees("plain", but_not=["› job 42"])


async def test_a_server_that_cannot_attach_costs_one_line(dashboard):
    async with dashboard(cluster(accepts=["attach"]), query="42") as user:
        await user.sees("train")
        await user.press("enter", "A")
        await user.sees("Attach to job 42", "on its 1 node")
        await user.press("enter")
        await user.sees("cannot attach to job 42: ", "p0")


async def test_the_footer_offers_to_detach_while_attached(dashboard, server):
    async with dashboard(cluster(accepts=["attach"]), query="42") as user:
        await user.sees("train")
        await user.press("enter")
        await user.sees("A attach")
        server.send(event("source", 601, attached=["42"]))
        await user.sees("A detach", but_not=["A attach"])


async def test_on_a_short_screen_an_attached_job_s_processes_get_the_room_of_the_charts_and_the_log(dashboard):
    ranks = [process("43", f"0:{rank}", parent="0", cpu_percent=9, rss_bytes=9) for rank in range(8)]
    events = [*cluster(attached=["43"]), job("43", log_files=["/none"]), *ranks]
    async with dashboard(events, size=(80, 24), query="43") as user:
        await user.sees("plain")
        await user.press("enter")
        await user.sees("0:0", "0:7", "─ 4 Log", but_not=["╭ CPU"])
