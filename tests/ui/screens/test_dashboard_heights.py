"""How the dashboard's panes share its lines."""

from itertools import product

from jobtop.ui.screens.dashboard_heights import SHRINK_AFTER_S, Heights, SteadyHeights, share_lines
from tests.events import exchange, link, node
from tests.ui.scenes import batch_cluster, batch_cluster_in_trouble


def test_every_line_is_used_and_jobs_that_need_them_get_the_most():
    for lines, overview, jobs, logs in product(range(11, 60), (1, 5, 7), (1, 5, 9, 60), (1, 4, 9, 60)):
        heights = share_lines(Heights(overview, jobs, logs), lines)
        assert sum(heights) == lines
        assert all(given >= min(3, wanted) for given, wanted in zip(heights, (overview, jobs, logs), strict=True))
        if jobs == 60:
            assert heights.jobs >= heights.logs
        if logs == 1:
            assert heights.logs == 1


def test_a_pane_grows_at_once_and_shrinks_only_after_a_while():
    steady = SteadyHeights()
    assert steady.follow(Heights(5, 9, 1), 0) == (5, 9, 1)
    assert steady.follow(Heights(5, 1, 6), 1) == (5, 9, 6)
    assert steady.follow(Heights(5, 9, 1), SHRINK_AFTER_S - 1) == (5, 9, 6)
    assert steady.follow(Heights(5, 1, 1), SHRINK_AFTER_S + 1) == (5, 9, 1)


async def test_headlines_and_changes_take_room_only_once_there_are_some(dashboard, server):
    healthy = batch_cluster()
    async with dashboard(healthy, size=(80, 24)) as user:
        await user.press("f")
        await user.sees("No findings", "tokenize")
        assert "1 Nodes" in user.lines[1]
        assert "Nothing has changed" in user.lines[-2]
        server.send(*batch_cluster_in_trouble()[len(healthy) :])
        await user.sees("ECC errors", "out of memory", "exit 1", pane="headlines")
        await user.sees("1 Nodes", "2 Activity", "3 Jobs", "4 Changes", "busy → down")
        await user.press("shift+tab", "shift+tab", "shift+tab", "y")
        assert user.copied.startswith("22 evaluate")
        # The keys go back to the jobs when the headlines that had them go.
        await user.press("/", *"21", "enter")
        await user.sees("s sort", but_not=["ECC errors", "f findings"])
        assert "1 Nodes" in user.lines[1]


async def test_an_empty_pane_opens_for_a_problem_that_its_title_would_cut(dashboard, server):
    async with dashboard([node("a", "busy", 0), exchange(name="Ping")], size=(80, 24)) as user:
        await user.sees("3 Jobs · Usage ─ No jobs reported")
        server.send(link("forbidden", scope=["jobs"], reason="the scheduler refused " * 4 + "so ask an admin"))
        await user.sees("so ask an admin", pane="jobs")
