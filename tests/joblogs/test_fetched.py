"""Logs that a source fetches, of which it gets only the last lines."""

import asyncio

import pytest
from msgspec.structs import replace

from jobtop.errors import SourceError
from jobtop.joblogs import fetched
from jobtop.joblogs.fetched import FetchedLogs, LogText
from jobtop.joblogs.place import expand_rows
from jobtop.protocol.requests import ReadLog

MAIN = ReadLog(job="1", process="pod", log="main", rows=3)


class Container:
    """Gives its last ten lines, to one reader."""

    def __init__(self, line_count, interval_s=0.01):
        self.line_count, self.fetch_count, self.failure = line_count, 0, None
        self.logs = FetchedLogs(self.fetch, interval_s)
        self.page, self.rows = None, []

    async def fetch(self, request):
        self.fetch_count += 1
        if self.failure:
            raise SourceError(self.failure)
        lines = [f"{request.log} {number}\n" for number in range(1, self.line_count + 1)]
        return LogText("".join(lines[-10:]).encode(), is_partial=len(lines) > 10)

    async def read(self, **fields):
        self.page = await self.logs.read_log(replace(MAIN, position=self.page.position if self.page else "", **fields))
        self.rows = expand_rows(self.page, self.rows)
        return [int(row.removeprefix("main ")) for row in self.rows]


async def test_it_is_followed_scrolled_and_searched_and_says_when_it_is_partial():
    container = Container(5)
    assert await container.read() == [3, 4, 5]
    assert await container.read(move=-1) == [2, 3, 4]
    container.line_count = 8
    assert await container.read(wait_s=30) == [2, 3, 4]
    assert await container.read(search="N 7") == [6, 7, 8]
    assert not container.page.is_partial
    await container.read(move=1)
    container.line_count = 30
    assert await container.read(wait_s=30) == [28, 29, 30]
    assert container.page.is_partial


async def test_a_reader_who_has_scrolled_keeps_lines_that_the_source_no_longer_gives():
    container = Container(20)
    await container.read()
    assert await container.read(move=-100) == [11, 12, 13]
    for container.line_count in range(21, 25 + fetched.MAX_TEXTS):
        while f"main {container.line_count}" not in (await container.logs.read_log(MAIN)).rows:
            await asyncio.sleep(0.005)
        assert await container.read(wait_s=0.001) == [11, 12, 13]
    assert await container.read(move=100) == [18, 19, 20]
    assert (await container.read(wait_s=30))[-1] == container.line_count


@pytest.mark.parametrize("failure", [None, "forbidden"])
async def test_many_requests_within_the_interval_share_one_fetch_or_its_failure(failure):
    container = Container(5, interval_s=1000)
    container.failure = failure
    for _ in range(2):
        answers = await asyncio.gather(*(container.logs.read_log(MAIN) for _ in range(5)), return_exceptions=True)
        assert all(str(answer) == failure if failure else answer.rows for answer in answers)
    assert container.fetch_count == 1


async def test_only_the_last_whole_lines_within_the_bound_are_kept(monkeypatch):
    monkeypatch.setattr(fetched, "MAX_TEXT_BYTES", 17)
    container = Container(5)
    assert await container.read() == [4, 5]
    assert container.page.is_partial
