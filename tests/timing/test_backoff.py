import random
import subprocess
import sys

from jobtop.timing.backoff import LONGEST_RETRY_S, Backoff

NO_JITTER = (1, 1)


def test_delays_double_up_to_the_cap_and_start_again_after_a_reset():
    backoff = Backoff(5, 30, jitter=NO_JITTER)
    assert [backoff.next_delay_s() for _ in range(5)] == [5, 10, 20, 30, 30]
    assert backoff.failures == 5
    backoff.reset()
    assert (backoff.failures, backoff.next_delay_s()) == (0, 5)


def test_a_long_outage_stays_under_the_cap_with_jitter():
    backoff = Backoff()
    late_delays = [backoff.next_delay_s() for _ in range(5000)][10:]
    assert LONGEST_RETRY_S / 2 <= min(late_delays) < max(late_delays) <= LONGEST_RETRY_S


def test_jitter_leaves_the_programs_random_sequence_alone():
    state = random.getstate()
    Backoff().next_delay_s()
    assert random.getstate() == state


def test_only_a_connection_that_lasted_gets_the_shortest_delay():
    backoff = Backoff(jitter=NO_JITTER)
    delays = [backoff.reconnect_delay_s(lasted_s) for lasted_s in (0, 1, 0, 60, 60, 0, 0)]
    assert delays == [0.5, 1, 2, 0.25, 0.25, 0.5, 1]


def test_the_backoff_and_the_throttle_load_no_asyncio():
    program = "import sys, jobtop.timing.backoff, jobtop.timing.throttle; sys.exit('asyncio' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
