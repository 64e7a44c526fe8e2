import asyncio

from jobtop.timing.ticker import Ticker


async def test_a_whole_interval_passes_before_each_tick_however_slow_the_body():
    now = asyncio.get_running_loop().time
    numbers, idle_since = [], now()
    async for number in Ticker(0.02):
        assert now() - idle_since >= 0.019
        numbers.append(number)
        if number == 2:
            break
        await asyncio.sleep(0.05)
        idle_since = now()
    assert numbers == [0, 1, 2]
