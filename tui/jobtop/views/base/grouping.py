"""Filter, then group: a view whose rows summarize the matching rows of another.

`grouped_view` makes one from the columns to group by and the figures to show. A view with more members than can be held
at once, as latency has, gives its own `Grouping`, and folds each member into its group in `Groups` as it is read.
"""

from collections import namedtuple
from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import Any, Generic, TypeVar

from msgspec import Struct

from jobtop.query.terms import EXACTLY, Term, exactly
from jobtop.text.sorting import natural_key
from jobtop.timing.steps import STEP_ROWS, Steps
from jobtop.views.base.columns import NAMES, NODE_NAMES, TEXT, Column, Unit
from jobtop.views.base.view import FieldSlices, Grouping, Selection, View

G = TypeVar("G")
GroupKey = tuple[Any, ...]
"""A group's value of each column that it is grouped by."""
MAX_GROUPS = 2000
OTHER_NAMES = "(other names)"


class Groups(dict[GroupKey, G], Generic[G]):
    """Groups by key, each made on first use.

    Past `MAX_GROUPS`, new keys that differ only in their last value share one overflow group, named `OTHER_NAMES`.
    """

    def __init__(self, new_group: Callable[[], G]) -> None:
        self._new_group = new_group
        self.overflow: dict[GroupKey, G] = {}
        """The overflow groups, by the key without its last value."""

    def __missing__(self, key: GroupKey) -> G:
        if len(self) < MAX_GROUPS:
            return self.setdefault(key, self._new_group())
        group = self.overflow.get(key[:-1])
        if group is None:
            group = self.overflow[key[:-1]] = self.setdefault((*key[:-1], OTHER_NAMES), self._new_group())
        return group

    def listed_beside(self, key: GroupKey) -> tuple[Any, ...] | None:
        """For an overflow group, return the last values that have groups of their own. For any other, None."""
        if key[-1] != OTHER_NAMES or key[:-1] not in self.overflow:
            return None
        return tuple(other[-1] for other in self if other[:-1] == key[:-1] and other != key)


def group_terms(by: Sequence[str], key: GroupKey, listed: Sequence[Any] | None) -> list[Term]:
    """Return the terms that select one group's members. `listed` is what `Groups.listed_beside` gave for it."""
    terms = [
        Term(field, ("*",), is_negated=True) if value is None else exactly(field, str(value))
        for field, value in zip(by, key, strict=True)
    ]
    if listed is not None:
        terms[-1] = Term(by[-1], tuple(str(value) for value in listed if value is not None), EXACTLY, is_negated=True)
        if None in listed:
            terms.append(Term(by[-1], ("*",)))
    return terms


class Group(Struct, frozen=True):
    """What a figure is computed from."""

    key: GroupKey
    members: Sequence[Any]
    """A named tuple for each, with the fields that `grouped_view` was given."""
    selection: Selection


class Figure(Struct, frozen=True):
    """A column of a grouped view, computed once for each group."""

    id: str
    title: str
    unit: Unit
    compute: Callable[[Group], Any]
    priority: int = 1


class GroupRow(Struct, frozen=True):
    """A row of a view that `grouped_view` made."""

    key: GroupKey
    values: dict[str, Any]
    """By column id."""
    listed: tuple[Any, ...] | None
    """What `Groups.listed_beside` gave for it."""


def grouped_view(
    name: str, members: View[Any], *, by: Sequence[str], figures: Sequence[Figure], fields: Sequence[str] = ()
) -> View[GroupRow]:
    """Make a view with a row for each combination of the `by` text columns among the matching rows of `members`.

    A member whose value is a list, such as a node's groups, is in the group of each item. `fields` are the other
    columns of a member that the figures read. `dataclasses.replace` sets the view's other options.
    """
    for column_id in by:
        if not members.column(column_id).unit.is_text:
            raise TypeError(f"the view {name} can group only by text columns, and {column_id} is not one")
    fields = fields or by[:1]  # A `Grouping` reads at least two.
    make_member = namedtuple("Member", fields)._make  # type: ignore[attr-defined]

    def aggregate(slices: FieldSlices, selection: Selection) -> Steps[list[GroupRow]]:
        groups: Groups[list[Any]] = Groups(list)
        for some in slices:
            for values in some:
                member = make_member(values[len(by) :])
                for key in _keys_of(values[: len(by)]):
                    group_members = groups[key]
                    # Several of a member's keys may lead to the one overflow group.
                    if not group_members or group_members[-1] is not member:
                        group_members.append(member)
            yield
        rows, members_read = [], 0
        for key, group_members in groups.items():
            row = GroupRow(key, dict(zip(by, key, strict=True)), groups.listed_beside(key))
            for figure in figures:
                row.values[figure.id] = figure.compute(Group(key, group_members, selection))
                members_read += len(group_members)
                if members_read >= STEP_ROWS:
                    members_read = 0
                    yield
            rows.append(row)
        return rows

    columns = [_key_column(members.column(column_id)) for column_id in by]
    columns += [_value_column(figure.id, figure.title, figure.unit, figure.priority) for figure in figures]
    return View(
        name,
        columns,
        key=lambda row: row.key,
        grouping=Grouping(
            members,
            fields=(*by, *fields),
            aggregate=aggregate,
            member_terms=lambda row: group_terms(by, row.key, row.listed),
            label=lambda row: f"no {by[-1]}" if row.key[-1] is None else str(row.key[-1]),
        ),
        order=lambda row: "\0".join(natural_key("" if value is None else str(value)) for value in row.key),
        noun=("group", "groups"),
    )


def _keys_of(values: tuple[Any, ...]) -> Iterable[GroupKey]:
    if tuple not in map(type, values):
        return (values,)
    return product(*((value or (None,)) if isinstance(value, tuple) else (value,) for value in values))


def _key_column(column: Column[Any]) -> Column[GroupRow]:
    unit = TEXT if column.unit in (NAMES, NODE_NAMES) else column.unit
    # Tables leave out the source while there is only one.
    return _value_column(column.id, column.title, unit, column.priority if column.id == "source" else 1)


def _value_column(column_id: str, title: str, unit: Unit, priority: int) -> Column[GroupRow]:
    return Column(column_id, title, unit, lambda row: row.values[column_id], priority)
