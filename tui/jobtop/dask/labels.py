"""Makes labels of resources and of a task's annotations, without the values that may be secret or large."""

from collections.abc import Mapping
from functools import lru_cache
from itertools import islice
from typing import Any

from jobtop.dask.text import json_safe_text
from jobtop.protocol.events import MAX_LABEL_NAME_CHARS, Labels
from jobtop.protocol.labels import TRUNCATED
from jobtop.text.redaction import HIDDEN, is_secret_name, redact

MAX_ANNOTATIONS = 32
MAX_ANNOTATION_CHARS = 200
"""These bound the work for each task, and the memory of the exchanges that the scheduler keeps."""


def resource_labels(resources: Mapping[str, float]) -> Labels:
    """Return a label, such as `resources.GPU`, for each resource that a worker has or a task needs."""
    return {
        json_safe_text(f"resources.{name}", MAX_LABEL_NAME_CHARS): json_safe_text(amount, 40).removesuffix(".0")
        for name, amount in resources.items()
    }


def annotation_labels(annotations: dict[Any, Any]) -> Labels | None:
    """Return a label for each annotation and resource of a task, and for its span if that is a nested one."""
    labels: Labels = {}
    for name, value in islice(annotations.items(), MAX_ANNOTATIONS):
        if name == "span":
            if len(value["name"]) > 1:
                labels["span"] = json_safe_text("/".join(map(str, value["name"])), MAX_ANNOTATION_CHARS)
        elif name == "resources":
            labels |= resource_labels(value)
        elif type(name) is str:
            labels |= _scalar_label(name, value if _is_short_scalar(value) else HIDDEN)
    return (labels | TRUNCATED if len(annotations) > MAX_ANNOTATIONS else labels) or None


def _is_short_scalar(value: object) -> bool:
    """Whether a value is short text, a number or a bool. Any other's text could be slow to make, or say anything."""
    if type(value) is str:
        return len(value) <= MAX_ANNOTATION_CHARS
    return abs(value) < 2**128 if type(value) is int else type(value) in (float, bool)


@lru_cache(maxsize=1024, typed=True)
def _scalar_label(name: str, value: object) -> Labels:
    text = str(value).lower() if isinstance(value, bool) else json_safe_text(value)
    if is_secret_name(name) or redact(text, MAX_ANNOTATION_CHARS) != text:
        text = HIDDEN
    return {json_safe_text(name, MAX_LABEL_NAME_CHARS): text}
