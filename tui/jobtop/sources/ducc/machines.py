"""Turns DUCC's machines into nodes.

From DUCC 2.1 only the table, `aaData-machines`, says what is allocated. The free memory in the list, `machines`, is the
kernel's, which is below the total even on an idle machine. Before 2.1 the list counts shares, and is the one to read.
"""

import re
from collections.abc import Mapping
from typing import Any

from jobtop.model.framing import RawEvent
from jobtop.sources.base import SourceError
from jobtop.sources.ducc.cells import GIB, number_of, text_of, tooltip_of
from jobtop.sources.ducc.pages import check_has_data

_COLUMNS_2_1 = (
    "status",
    "ip",
    "name",
    "pool",
    "usable",
    "free",
    "load",
    "swap",
    "swap_free",
    "cgroups",
    "aliens",
    "age",
)
_COLUMNS_3_0 = ("status", "online", "quiesced", *_COLUMNS_2_1[1:])
_COLUMNS_BY_COUNT = {len(columns): columns for columns in (_COLUMNS_2_1, _COLUMNS_3_0)}
_TOTAL = re.compile(r"total=([0-9]+)")


def counts_shares(table: list[list[Any]]) -> bool:
    """Whether the table is of a release before 2.1, where a column of buttons comes first."""
    return bool(table) and table[0][1:2] == ["Total"]


def nodes_in_table(table: list[list[Any]]) -> list[RawEvent]:
    # The first row holds the totals, or says why there are no machines.
    check_has_data(table[:1])
    return [_node_of_row(row) for row in table[1:]]


def _node_of_row(row: list[Any]) -> RawEvent:
    if len(row) not in _COLUMNS_BY_COUNT:
        raise SourceError("expected 12 or 14 cells for each machine; this version of DUCC is not known")
    cells = dict(zip(_COLUMNS_BY_COUNT[len(row)], row, strict=True))
    status, is_quiesced = text_of(cells["status"]), text_of(cells.get("quiesced")) == "true"
    usable, free = number_of(cells["usable"], GIB), text_of(cells["free"])
    allocated = None
    if status == "up" and usable is not None and (amount := number_of(free.removeprefix("-"), GIB)) is not None:
        # Free memory is negative on a machine that holds more than it can use.
        allocated = usable + amount if free.startswith("-") else max(0, usable - amount)
    notes = [
        tooltip_of(cells["status"]) if status != "up" else "",
        "quiesced" if is_quiesced else "",
        *_warnings(number_of(cells["aliens"]), number_of(cells["swap"])),
    ]
    total = _TOTAL.search(tooltip_of(cells["usable"]))
    return {
        **_node(text_of(cells["name"]) or text_of(cells["ip"]), status, allocated, notes),
        "locked": is_quiesced,
        "memory_bytes": number_of(total[1], GIB) if total else None,
        "memory_used_bytes": allocated,
    }


def node_of_facts(facts: Mapping[str, Any]) -> RawEvent:
    """Translate one machine of the list, as releases before 2.1 give it."""
    name, aliens = text_of(facts.get("name")) or text_of(facts.get("ip")), facts.get("aliens")
    swap_gb = number_of(facts.get("swapInuse", facts.get("swap")))
    notes = _warnings(len(aliens) if isinstance(aliens, list) else None, swap_gb)
    return {
        **_node(name, text_of(facts.get("status")), number_of(facts.get("sharesInuse")), notes),
        "memory_bytes": number_of(facts.get("memoryTotal", facts.get("memory")), GIB) or None,
    }


def _warnings(stray_processes: float | None, swap_gb: float | None) -> list[str]:
    return [
        f"stray processes: {stray_processes}" if stray_processes else "",
        f"{swap_gb}G of swap in use" if swap_gb else "",
    ]


def _node(name: str, status: str, allocated: float | None, notes: list[str]) -> RawEvent:
    if status == "defined":
        notes = ["configured, but not reporting"]
    if status != "up":
        state = "down"
    elif allocated is None:
        state = "configuring"
    else:
        state = "busy" if allocated else "free"
    reason = "; ".join(filter(None, notes))
    return {"type": "node", "id": name, "state": state, "detail": status or None, "reason": reason or None}
