import asyncio

from jobtop.timing.ticker import Ticker


async def test_a_whole_interval_passes_before_each_tick_however_slow_the_body():
    now = asyncio.get_running_loop().time
    ticks, idle_since = 0, now()
    async for _ in Ticker(0.02):
        assert now() - idle_since >= 0.019
        ticks += 1
        if ticks == 3:
            break
        await asyncio.sleep(0.05)
        idle_since = now()
