"""Which of a table's numbers are the features: those that the agent saw, or that a tree reads."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from protox_ray.data.limits import check_features
from protox_ray.data.matching import are_numbered, positions_of
from protox_ray.data.roles import Role, column_key, names_a_goal, names_a_state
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
) -> tuple[list[Slot], tuple[str, ...]]:
    """The features, and any cautions. `columns` are all that have a name and aren't the action."""
    if isinstance(spec.feature_names, dict):
        raise ProtoxError(f"{spec.source} is a table, so list its feature_names in order.")
    if spec.feature_columns:
        chosen = offered = slots_of(named(columns, spec.feature_columns, spec.source))
    else:
        marking = {marker.position for marker in markers}
        chosen = slots_of([c for c in _seen_by_agent(columns) if c.position not in marking])
        offered = slots_of([column for column in columns if column.name != "episode"])
    picked = spec.feature_columns or _are_among(spec.feature_names, offered)
    if spec.feature_names:
        chosen, offered = _renamed(chosen, offered, spec.feature_names, spec.source)
    if needs and needs.features:
        return _for_tree(chosen, offered, needs, spec.source)
    if not chosen:
        raise ProtoxError(f"{spec.source} has no feature columns beside its action. {CHOOSE}")
    check_features(len(chosen), spec.source, CHOOSE)
    return chosen, () if picked else _left_out(columns, chosen, markers, spec.source)


def slots_of(columns: Sequence[Column]) -> list[Slot]:
    return [
        Slot(f"{column.name}[{index}]" if column.width > 1 else column.name, column, index)
        for column in columns
        for index in range(column.width)
    ]


def _seen_by_agent(columns: Sequence[Column]) -> list[Column]:
    """Where columns say that they are the observation, the others aren't, unless they are goals."""
    features = [column for column in columns if column.role is Role.FEATURE]
    if not any(map(_is_observation, features)):
        return features
    return [c for c in features if names_a_state(c.header) or names_a_goal(c.header)]


def _is_observation(column: Column) -> bool:
    is_vector = column.width > 1 and names_a_state(column.header)
    return is_vector or re.fullmatch(r"(obs|observations?)(\..+)?", column.name) is not None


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
    changes = ", ".join(f"{slot.name} as {name}" for slot, name in pairs)
    log.info("%s: reading %.300s.", source, changes)
    seen = {slot.column for slot in chosen}
    return [slot for slot in given if slot.column in seen], given


def _for_tree(
    chosen: list[Slot], offered: list[Slot], needs: Needs, source: str
) -> tuple[list[Slot], tuple[str, ...]]:
    """By name, whatever the columns' roles. Failing that, `columns_for` decides on their order."""
    by_name = {column_key(slot.name): slot for slot in reversed(offered)}
    by_name = _values_read(by_name, needs) | by_name
    shared = by_name.keys() & map(column_key, needs.features)
    if shared and by_name.keys() >= set(map(column_key, needs.used)):
        slots = (by_name.get(column_key(name), Slot(name, None)) for name in needs.features)
        return [replace(s, name=name) for s, name in zip(slots, needs.features, strict=True)], ()
    if not chosen:
        raise ProtoxError(f"{source} lacks the tree's {', '.join(needs.features)[:200]}.")
    names = [slot.name for slot in chosen]
    caution = f"The tree's features have no names, so it reads {', '.join(names)[:200]} in order."
    return chosen, (caution,) if are_numbered(needs.features) and not are_numbered(names) else ()


def _values_read(by_name: dict[str, Slot], needs: Needs) -> dict[str, Slot]:
    """A slot for each value of each category that the tree reads, and that is a column here."""
    read = {column_key(name.partition("=")[0]) for name in needs.used} & by_name.keys()
    parts = (name.partition("=") for name in needs.features)
    return {
        column_key(stem + sign + value): replace(by_name[column_key(stem)], value=value)
        for stem, sign, value in parts
        if value and column_key(stem) in read
    }


def _left_out(
    columns: Sequence[Column], chosen: Sequence[Slot], markers: Sequence[Column], source: str
) -> tuple[str, ...]:
    """Log the columns that are surely no features, and give a caution for those that may be."""
    used = {slot.column.position for slot in chosen if slot.column}
    used |= {marker.position for marker in markers if marker.role is Role.EPISODE}
    others = [c for c in columns if c.position not in used and c.role is not Role.MASK]
    unsure = {Role.FEATURE, Role.DOUBTFUL, Role.TEXT, Role.ACTION}
    unsure |= set() if any(map(_is_observation, columns)) else {Role.CLOCK}
    if sure := [column.name for column in others if column.role not in unsure]:
        log.info("%s: left out %.300s, which an agent doesn't act on.", source, ", ".join(sure))
    if doubted := ", ".join(column.name for column in others if column.role in unsure):
        return (f"The agent may have seen {doubted[:300]}, which we left out. {CHOOSE}",)
    return ()
