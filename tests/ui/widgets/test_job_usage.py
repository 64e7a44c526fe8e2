from tests.events import T0, job, process, tick

GIB = 2**30


async def test_a_jobs_use_is_charted_against_what_it_asked_for_and_rewinds(dashboard, server):
    asked = job("1", 0, name="train", state="running", cpus=4, memory_request_bytes=8 * GIB, memory_limit_bytes=9 * GIB)
    polls = [
        process("1", "a", 0, cpu_percent=100, rss_bytes=6 * GIB),
        process("1", "a", 60, cpu_percent=300, rss_bytes=GIB),
    ]
    async with dashboard([asked, *polls, tick(120)], size=(100, 30)) as user:
        await user.sees("train")
        await user.press("enter")
        await user.sees("CPU 3 cores", "asked 4", "mean 2", "╌", "█", pane="cpu-chart")
        await user.sees("Memory 1.0G", "asked 8.0G", "limit 9.0G", "peak 6.0G", pane="memory-chart")
        server.send(process("1", "b", 125, run_started=T0 + 125), tick(150))
        await user.sees("CPU ≥3 cores", "dim: partial", pane="cpu-chart")
        await user.press("t", *"22:13:50", "enter")
        await user.sees("CPU 1 cores", "mean 1", but_not=["partial"], pane="cpu-chart")


async def test_a_job_without_figures_has_no_charts(dashboard):
    async with dashboard([job("1", 0, name="train", state="running"), process("1", "a")], size=(100, 30)) as user:
        await user.sees("train")
        await user.press("enter")
        await user.sees("1 process", but_not=["CPU", "Memory"])


async def test_a_long_label_does_not_shift_its_line(dashboard):
    polls = [process("1", "a", at_s, rss_bytes=23.5 * GIB) for at_s in (0, 100)]
    async with dashboard([job("1", 0, name="train", state="running"), *polls, tick(110)], size=(100, 30)) as user:
        await user.sees("train")
        await user.press("enter")
        await user.sees("│ 23.5G ", "█", but_not=["…"], pane="memory-chart")
        assert len({line.index("█") for line in user.pane("memory-chart").splitlines() if "█" in line}) == 1
