"""Rejected events and ignored fields, in the header and the sources dialog."""

from tests.events import exchange, job, node, tick


async def test_ignored_fields_are_listed(dashboard):
    async with dashboard([exchange(0, status="error", elapsed_ms=15000)]) as user:
        await user.press("i")
        await user.sees("exchange.elapsed_ms", "did you mean elapsed_s?", "did you mean life?")


async def test_the_rejected_count_goes_back_in_time_with_the_rest(dashboard, server):
    async with dashboard([node("a", "busy", 0), tick(5), node("b", "hot"), tick(20), job(None), tick(25)]) as user:
        await user.sees("2 rejected")
        await user.press("[")
        await user.sees("AGO", "1 rejected")
        await user.press("[", "[")
        await user.sees("25s AGO", but_not=["rejected"])
