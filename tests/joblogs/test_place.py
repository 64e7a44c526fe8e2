"""Moving through wrapped rows, with a server that knows nothing of wrapping."""

import asyncio

from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from jobtop.joblogs import pages
from jobtop.joblogs.file import JobLogFile
from jobtop.joblogs.place import move_by_lines, read_from
from jobtop.protocol.requests import ReadLog


def lines_of(rows):
    return [word for row in rows for word in row.split()]


@given(st.lists(st.integers(1, 9), max_size=14), st.integers(1, 6), st.lists(st.integers(-12, 12).filter(bool)))
def test_each_move_shows_the_lines_that_it_would_in_the_whole_log_wrapped(heights, height, moves):
    rows = [" ".join(f"{row}.{line}" for line in range(count)) for row, count in enumerate(heights)]
    data, lines = "".join(f"{row}\n" for row in rows).encode(), lines_of(rows)
    log = JobLogFile(lambda length, offset: data[offset : offset + length], len(data), (1,))
    plain = ReadLog(job="1", log="out", rows=height)

    async def ask(request):
        return pages.page_of(log, request)

    async def check():
        place = await read_from(ask, None, plain)
        top = last_top = max(0, len(lines) - height)
        for move in moves:
            place = await move_by_lines(ask, place, replace(plain, move=move), lambda row: len(row.split()))
            top, shown = max(0, min(top + move, last_top)), lines_of(place.rows)
            assert shown[place.top_line(len(shown), height) :][:height] == lines[top : top + height]
            assert place.page.is_following == ((move > 0 and top == last_top) or not rows)

    asyncio.run(check())
