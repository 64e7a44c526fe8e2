import pytest

from jobtop.timing.steps import run_steps
from jobtop.views.base.sorting import Sort, order_in_steps
from jobtop.views.catalog import VIEWS
from tests.events import fold, job, rows, small_cluster, values


@pytest.mark.parametrize(("is_reversed", "pids"), [(False, [100, 101, 102, 200]), (True, [101, 100, 102, 200])])
def test_unknown_values_sort_last_either_way(is_reversed, pids):
    sort = Sort(VIEWS["processes"].column("rss_bytes"), is_reversed)
    assert [row["pid"] for row in rows(fold(*small_cluster()), "processes", sort=sort)] == pids


def test_every_column_of_every_view_sorts_and_shows():
    fleet = fold(*small_cluster())
    for name, view in VIEWS.items():
        for column in view.columns:
            assert sorted(map(repr, rows(fleet, name, sort=Sort(column, True)))) == sorted(map(repr, rows(fleet, name)))


def test_a_table_longer_than_one_step_sorts_naturally():
    fleet = fold(*(job(f"j{n * 7919 % 3000}") for n in range(3000)))
    assert values(fleet, "jobs", "id") == [f"j{n}" for n in range(3000)]


@pytest.mark.parametrize("period", [700, 2500, 9000])
def test_a_views_own_order_is_stable_however_its_rows_come(period):
    def key(number):
        return f"{number % period // 3:05}"

    assert run_steps(order_in_steps(range(5000), key)) == sorted(range(5000), key=key)
