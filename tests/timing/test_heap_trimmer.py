import platform

import psutil
import pytest

from jobtop.timing import heap_trimmer


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other C libraries are not trimmed")
def test_holes_in_the_heap_go_back_to_the_system(monkeypatch):
    monkeypatch.setattr(heap_trimmer, "TRIM_INTERVAL_S", 0)
    blocks = [b"x" * (50_000 + number) for number in range(1000)]
    blocks = blocks[9::10]
    before_bytes = psutil.Process().memory_info().rss
    heap_trimmer.HeapTrimmer().trim_if_due()
    assert psutil.Process().memory_info().rss < before_bytes - 20e6
