"""Turns DUCC's machines into nodes.

From DUCC 2.1 only the table, `aaData-machines`, says what is allocated. The free memory in the list, `machines`, is the
kernel's, which is below the total even on an idle machine. Before 2.1 the list counts shares, and is the one to read.
"""

import re
from collections.abc import Mapping
from typing import Any

from jobtop.errors import SourceError
from jobtop.protocol.events import Node, NodeState
from jobtop.sources.ducc.webserver.html_cells import GIB, cell_number, cell_text, cell_tooltip, check_has_data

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


def nodes_in_table(table: list[list[Any]]) -> list[Node]:
    """Return the nodes in the rows of `aaData-machines`, as releases from 2.1 on give them."""
    # The first row holds the totals, or says why there are no machines.
    check_has_data(table[:1])
    return [_node_from_row(row) for row in table[1:]]


def _node_from_row(row: list[Any]) -> Node:
    if len(row) not in _COLUMNS_BY_COUNT:
        raise SourceError("expected 12 or 14 cells for each machine; this version of DUCC is not known")
    cells = dict(zip(_COLUMNS_BY_COUNT[len(row)], row, strict=True))
    status, is_quiesced = cell_text(cells["status"]), cell_text(cells.get("quiesced")) == "true"
    usable, free = cell_number(cells["usable"], GIB), cell_text(cells["free"])
    allocated = None
    if status == "up" and usable is not None and (amount := cell_number(free.removeprefix("-"), GIB)) is not None:
        # Free memory is negative on a machine that holds more than it can use.
        allocated = usable + amount if free.startswith("-") else max(0, usable - amount)
    notes = [
        cell_tooltip(cells["status"]) if status != "up" else "",
        "quiesced" if is_quiesced else "",
        *_warnings(cell_number(cells["aliens"]), cell_number(cells["swap"])),
    ]
    total = _TOTAL.search(cell_tooltip(cells["usable"]))
    return Node(
        id=cell_text(cells["name"]) or cell_text(cells["ip"]),
        state=_node_state(status, allocated),
        detail=status or None,
        reason=_reason(status, notes),
        locked=is_quiesced,
        memory_bytes=cell_number(total[1], GIB) if total else None,
        memory_used_bytes=allocated,
    )


def node_from_list_entry(entry: Mapping[str, Any]) -> Node:
    """Translate one machine of the list, as releases before 2.1 give it."""
    status, aliens = cell_text(entry.get("status")), entry.get("aliens")
    swap_gb = cell_number(entry.get("swapInuse", entry.get("swap")))
    notes = _warnings(len(aliens) if isinstance(aliens, list) else None, swap_gb)
    return Node(
        id=cell_text(entry.get("name")) or cell_text(entry.get("ip")),
        state=_node_state(status, cell_number(entry.get("sharesInuse"))),
        detail=status or None,
        reason=_reason(status, notes),
        memory_bytes=cell_number(entry.get("memoryTotal", entry.get("memory")), GIB) or None,
    )


def _warnings(stray_processes: float | None, swap_gb: float | None) -> list[str]:
    return [
        f"stray processes: {stray_processes}" if stray_processes else "",
        f"{swap_gb}G of swap in use" if swap_gb else "",
    ]


def _node_state(status: str, allocated: float | None) -> NodeState:
    if status != "up":
        return "down"
    if allocated is None:
        return "configuring"
    return "busy" if allocated else "free"


def _reason(status: str, notes: list[str]) -> str | None:
    if status == "defined":
        return "configured, but not reporting"
    return "; ".join(filter(None, notes)) or None
