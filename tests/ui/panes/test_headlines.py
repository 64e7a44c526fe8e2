from tests.events import T0, job, node, tick, values
from tests.ui.scenes import batch_cluster, batch_cluster_in_trouble


async def test_a_headline_comes_with_its_trouble_is_marked_as_past_and_goes(dashboard, server):
    async with dashboard(batch_cluster(), size=(80, 24)) as user:
        await user.sees("tokenize", but_not=["f findings"])
        server.send(node("n04", "down", 110, reason="fan"))
        await user.sees("✕ 22 evaluate  n04 is down: fan", pane="headlines")
        server.send(job("22", 111, state="pending", started=None, nodes=[]), node("n04", "free", 120), tick(180))
        await user.sees("n04 was down: fan", "ago", but_not=["✕"], pane="headlines")
        server.send(tick(86_400))
        await user.sees("tokenize", but_not=["was down"])


async def test_three_show_and_the_cursor_reaches_the_rest(dashboard):
    events = [*batch_cluster_in_trouble(), job("21", 150, state="failed", cause="TIMEOUT")]
    async with dashboard(events, size=(80, 24)) as user:
        await user.sees("ECC errors", "+1 more", but_not=["9 of 12"], pane="headlines")
        await user.press("f", "G")
        await user.sees("9 of 12", but_not=["ECC errors", "more"], pane="headlines")
        await user.press("z")
        await user.sees("9 of 12", "ECC errors", "TIMEOUT", "out of memory", but_not=["more", "3 Jobs"])


async def test_a_filter_on_jobs_narrows_them_but_not_by_state(dashboard):
    async with dashboard(batch_cluster_in_trouble(), size=(80, 24), query="name:lr-sweep is:failed") as user:
        await user.sees("9 of 12", but_not=["ECC errors", "out of memory"], pane="headlines")


async def test_enter_goes_to_the_failed_process(dashboard):
    async with dashboard(batch_cluster_in_trouble(), size=(80, 24), query="25") as user:
        await user.sees("25 tokenize  failed: out of memory", but_not=["ECC"], pane="headlines")
        await user.press("f", "enter")
        await user.sees("› job 25", "137")


async def test_one_outage_takes_one_line_however_many_jobs_it_hit(dashboard):
    hit = [job(name, 0, state="running", nodes=["n1"]) for name in "abcde"]
    events = [*hit, job("oom", state="failed", cause="OOMKilled"), node("n1", "lost", 5, reason="NotReady")]
    async with dashboard(events, size=(80, 24)) as user:
        line = "5 jobs  n1 is lost: NotReady; it was running a, b, c and 2 more"
        await user.sees(line, "OOMKilled", but_not=["+"], pane="headlines")
        assert values(user.app.context.fleet, "findings", "job", "kind:node_down") == list("abcde")
        await user.press("/", *"job:b", "enter")
        await user.sees("b  n1 is lost: NotReady", but_not=["jobs"], pane="headlines")


async def test_on_an_arrays_screen_a_tasks_finding_names_the_task(dashboard):
    tasks = [job(f"7_{n}", parent="7", state="running", started=T0, time_limit_s=60) for n in (1, 2)]
    async with dashboard([job("7", 0, state="running"), *tasks, tick(70)]) as user:
        await user.sees("past its time limit")
        await user.press("g", "enter")
        await user.sees("task 7_1: past its time limit of 1m", "task 7_2: past its time limit", pane="findings")
