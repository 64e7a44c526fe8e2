import pytest

from jobtop.protocol.events import EVENT_TYPES
from jobtop.views.catalog import VIEWS


@pytest.mark.parametrize(
    ("view", "kind"), [("nodes", "node"), ("jobs", "job"), ("processes", "process"), ("phases", "phase")]
)
def test_a_view_has_the_source_and_every_field_of_its_event(view, kind):
    fields = set(EVENT_TYPES[kind].__struct_fields__) - {
        "ts",
        "at",
        "origin",
        "removed",
        "seen_changed",
        "seen_finished",
        "seen_progress",
        "completing_since",
        "run_exchange",
        "reporter",
        "rss_includes_cache",
        "detected",
        "exceeded",
        "used",
        "wait",
        "gpu_devices",
        "gpu_idle_s",
        "time_spent",
        "gpus_by_type",
        "unlisted_tasks",
        "earlier_runs",
    }
    fields |= {"init_s", "run_s", "gc_percent"} if view == "processes" else set()
    if view == "jobs":
        fields |= {"cpu_efficiency_percent", "memory_efficiency_percent", "time_efficiency_percent", "gpu_percent"}
        fields |= {"cpu_time_s", "memory_peak_bytes", "gpu_memory_bytes"}
    assert {column.id for column in VIEWS[view].columns if not column.is_derived} == fields
