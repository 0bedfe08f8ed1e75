"""Which of a table's numbers are the features: those that the agent saw, or that a tree reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from protox_ray.data.limits import check_features
from protox_ray.data.matching import are_placeholders, positions_of
from protox_ray.data.roles import Role, column_key, names_a_state
from protox_ray.data.spec import DataSpec, Needs
from protox_ray.data.tables.columns import CHOOSE, Column, named
from protox_ray.errors import ProtoxError
from protox_ray.progress import log


@dataclass(frozen=True)
class Slot:
    """One number in each cell of a column. With no column it is 0, for a tree that ignores it.

    Attributes:
        value: For a tree's feature such as `weekday=Sat`, what the cell has where that is 1.
    """

    name: str
    column: Column | None
    index: int = 0
    value: str | None = None


def choose_features(
    columns: Sequence[Column], markers: Sequence[Column], spec: DataSpec, needs: Needs | None
) -> list[Slot]:
    """`columns` are all that have a name and aren't the action."""
    if spec.feature_columns:
        chosen = offered = _slots(named(columns, spec.feature_columns, spec.source))
    else:
        marking = {marker.position for marker in markers}
        chosen = _slots([c for c in _seen_by_agent(columns) if c.position not in marking])
        offered = _slots([column for column in columns if column.name != "episode"])
    by_header = not (spec.feature_columns or _are_among(spec.feature_names, offered))
    if spec.feature_names:
        chosen, offered = _renamed(chosen, offered, spec.feature_names, spec.source)
    if needs and needs.features:
        return _for_tree(chosen, offered, needs, spec.source)
    if not chosen:
        raise ProtoxError(f"{spec.source} has no feature columns beside its action. {CHOOSE}")
    check_features(len(chosen), spec.source, CHOOSE)
    if by_header:
        _report(columns, chosen, markers, spec.source)
    return chosen


def _slots(columns: Sequence[Column]) -> list[Slot]:
    return [
        Slot(f"{column.name}[{index}]" if column.width > 1 else column.name, column, index)
        for column in columns
        for index in range(column.width)
    ]


def _seen_by_agent(columns: Sequence[Column]) -> list[Column]:
    """A clock may have been seen, unless it is text or lies beside a whole observation."""
    has_state = any(column.width > 1 and names_a_state(column.header) for column in columns)
    return [
        column
        for column in columns
        if column.role in (Role.FEATURE, Role.DOUBTFUL, Role.ACTION)
        or (column.role is Role.CLOCK and column.head is not None and not has_state)
    ]


def _are_among(names: Sequence[str] | None, slots: Sequence[Slot]) -> bool:
    offered = {column_key(slot.name) for slot in slots}
    return bool(names) and offered.issuperset(map(column_key, names or ()))


def _renamed(
    chosen: list[Slot], offered: list[Slot], names: Sequence[str], source: str
) -> tuple[list[Slot], list[Slot]]:
    """Names that are headers pick their columns. Others replace the headers, in order."""
    renamed = offered if _are_among(names, offered) or len(names) != len(chosen) else chosen
    positions = positions_of(names, [slot.name for slot in renamed])
    if positions is None or len(set(map(column_key, names))) < len(names):
        raise ProtoxError(
            f"Give {len(chosen)} different feature names, not {list(names)}: {source} has "
            f"{', '.join(slot.name for slot in chosen)[:200]}. A name that is also a header "
            "must stay with its column."
        )
    pairs = [(renamed[position], name) for position, name in zip(positions, names, strict=True)]
    given = [replace(slot, name=name) for slot, name in pairs]
    if _are_among(names, offered):
        return given, [*given, *offered]
    if not are_placeholders([slot.name for slot in renamed]):
        changes = ", ".join(f"{slot.name} as {name}" for slot, name in pairs)
        log.warning("%s: the names go by order: %.300s.", source, changes)
    seen = {slot.column for slot in chosen}
    return [slot for slot in given if slot.column in seen], given


def _for_tree(chosen: list[Slot], offered: list[Slot], needs: Needs, source: str) -> list[Slot]:
    """By name, whatever the columns' roles. Failing that, `columns_for` will go by order."""
    by_name = {column_key(slot.name): slot for slot in reversed(offered)}
    by_name = _values_read(by_name, needs) | by_name
    shared = by_name.keys() & map(column_key, needs.features)
    if shared and by_name.keys() >= set(map(column_key, needs.used)):
        slots = (by_name.get(column_key(name), Slot(name, None)) for name in needs.features)
        return [replace(slot, name=name) for slot, name in zip(slots, needs.features, strict=True)]
    if not shared and len(chosen) != len(needs.features) == len(offered):
        chosen = offered  # the tree is of a time when every column was a feature
    if not chosen:
        raise ProtoxError(f"{source} lacks the tree's {', '.join(needs.features)[:200]}.")
    names = [slot.name for slot in chosen]
    if are_placeholders(needs.features) and not are_placeholders(names):
        log.warning(
            "The tree's features have no names, so those of %s go by order: %.200s.",
            *(source, ", ".join(names)),
        )
    return chosen


def _values_read(by_name: dict[str, Slot], needs: Needs) -> dict[str, Slot]:
    """A slot for each value of each category that the tree reads, and that is a column here."""
    read = {column_key(name.partition("=")[0]) for name in needs.used} & by_name.keys()
    parts = (name.partition("=") for name in needs.features)
    return {
        column_key(stem + sign + value): replace(by_name[column_key(stem)], value=value)
        for stem, sign, value in parts
        if value and column_key(stem) in read
    }


def _report(
    columns: Sequence[Column], chosen: Sequence[Slot], markers: Sequence[Column], source: str
) -> None:
    """Say what was left out, and what may have to be."""
    kept = {slot.column for slot in chosen}
    ids = {marker.position for marker in markers if marker.role is Role.EPISODE}
    left_out = [
        column.name
        for column in columns
        if column not in kept and column.position not in ids and column.role is not Role.MASK
    ]
    doubtful = [c.name for c in columns if c in kept and c.role is not Role.FEATURE]
    for marker in markers:
        if marker.role is Role.EPISODE and marker.name != "episode":
            log.info("%s: the episodes go by %s.", source, marker.name)
    if left_out:
        log.warning(
            "%s: left out %.300s, which an agent doesn't usually see when it acts. %s",
            *(source, ", ".join(left_out), CHOOSE),
        )
    if doubtful:
        log.warning(
            "%s: kept %.300s among the features, though the agent may not have seen that. %s",
            *(source, ", ".join(doubtful), CHOOSE),
        )
