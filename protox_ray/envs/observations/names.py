"""A user's names for features: a flat list, or names by key, row and column."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from protox_ray.envs.observations.spaces import Feature, Keys, name_of, renamed
from protox_ray.errors import ProtoxError, suggest

AXES = ("rows", "columns", "channels")


def named_by_key(features: Sequence[Feature], names: Mapping[Any, Any]) -> tuple[Feature, ...]:
    """`features` under names that say which part each is for. The other parts keep theirs.

    A part takes one of:
        a name, which replaces its key;
        a list, with a name for each of its numbers, or for each value of a Discrete;
        a mapping, from its own keys or indices to any of these, or from `AXES` to lists.
    """
    new = list(_names(features, (), names))
    if twice := next((name for name in new if new.count(name) > 1), None):
        raise ProtoxError(f"feature_names gives two features the name {twice!r}.")
    return renamed(features, new)


def with_names(features: Sequence[Feature], names: Any) -> tuple[Feature, ...]:
    """`features` under names that are given by key, or in order, or not at all."""
    return named_by_key(features, names) if isinstance(names, dict) else renamed(features, names)


def names_by_key(features: Sequence[Feature]) -> dict[Any, Any]:
    """The names of `features`, as `named_by_key` takes them."""
    names: dict[Any, Any] = {}
    for feature in features:
        part, (*keys, last) = names, feature.path
        for key in keys:
            part = part.setdefault(key, {})
        if _marks(feature):
            part.setdefault(last, []).append(_value(feature).removeprefix("="))
        else:
            part[last] = feature.name
    return names


def meanings(plain: Sequence[Feature], named: Sequence[Feature]) -> str:
    """What each name stands for, as `cost is price, apples is stock[0]`."""
    pairs = zip(named, plain, strict=True)
    return ", ".join(f"{new.name} is {old.name}" for new, old in pairs if new.name != old.name)


def _names(part: Sequence[Feature], keys: Keys, given: Any) -> Iterator[str]:
    """The names of the features in `part`, which are those that `keys` lead to."""
    depth = len(keys)
    if given is None:
        yield from (feature.name for feature in part)
    elif not isinstance(given, Mapping | list | tuple):
        single = len({feature.path for feature in part}) == 1
        for feature in part:
            rest = "" if single else name_of(("", *feature.path[depth:]))
            yield _text(given, keys) + rest + _value(feature)
    elif len(part[0].path) == depth:
        stem = part[0].name.removesuffix(_value(part[0]))
        yield from (f"{stem}={value}" for value in _texts(given, len(part), keys, "values"))
    elif isinstance(given, Mapping) and _names_axes(part, depth, given):
        yield from _names_on_axes(part, keys, given)
    else:
        inner = {key: list(group) for key, group in groupby(part, lambda f: f.path[depth])}
        for key, name in zip(inner, _for_each(list(inner), keys, given), strict=True):
            yield from _names(inner[key], (*keys, key), name)


def _for_each(inner: list[int | str], keys: Keys, given: Any) -> Sequence[Any]:
    """What is given for each of a part's keys or indices, in their order."""
    known = [str(key) for key in inner]
    if isinstance(given, Mapping):
        by_text = {str(key): name for key, name in given.items()}
        choices = known if isinstance(inner[0], str) else [*AXES, *known[:10]]
        for unknown in by_text.keys() - known:
            raise ProtoxError(f"{_where(keys)} has no {unknown!r}. {suggest(unknown, choices)}")
        return [by_text.get(key) for key in known]
    if isinstance(inner[0], str):
        raise ProtoxError(f"{_where(keys)} has the keys {', '.join(known)}. Give names by key.")
    if len(given) != len(inner):
        raise ProtoxError(f"{_where(keys)} needs {len(inner)} names, not {list(given)}.")
    return given


def _names_axes(part: Sequence[Feature], depth: int, given: Mapping[Any, Any]) -> bool:
    shapes = {tuple(map(type, feature.path[depth:])) for feature in part}
    return len(shapes) == 1 and str not in shapes.pop() and bool(given.keys() & AXES)


def _names_on_axes(part: Sequence[Feature], keys: Keys, given: Mapping[str, Any]) -> Iterator[str]:
    """`ego.speed` for the row `ego` and the column `speed`. An axis without names keeps numbers."""
    sizes = [last + 1 for last in map(int, part[-1].path[len(keys) :])]
    axes = AXES[: len(sizes)]
    for unknown in given.keys() - axes:
        raise ProtoxError(f"{_where(keys)} has {' and '.join(axes)}, and no {unknown!r}.")
    labels: list[Sequence[int | str]] = [
        _texts(given[axis], size, keys, axis) if axis in given else range(size)
        for axis, size in zip(axes, sizes, strict=False)
    ]
    for feature in part:
        index = feature.path[len(keys) :]
        place = (labels[axis][int(i)] if axis < len(labels) else i for axis, i in enumerate(index))
        yield name_of((*keys, *place)) + _value(feature)


def _value(feature: Feature) -> str:
    """The ending, such as `=2` or `=wall`, of a feature that marks one value of a choice."""
    return feature.name.removeprefix(feature.name.rpartition("=")[0]) if _marks(feature) else ""


def _marks(feature: Feature) -> bool:
    """A flag has no such ending, even if its key has an equals sign."""
    return feature.equals is not None and not feature.whole


def _texts(given: Any, count: int, keys: Keys, what: str) -> list[str]:
    if not isinstance(given, list | tuple) or len(given) != count:
        raise ProtoxError(f"{_where(keys)} has {count} {what}: list as many names, not {given!r}.")
    return [_text(name, keys) for name in given]


def _text(name: Any, keys: Keys) -> str:
    if isinstance(name, bool) or not isinstance(name, str | int) or name == "":
        raise ProtoxError(f"{_where(keys)} can't be named {name!r}. Write a name in quotes.")
    return str(name)


def _where(keys: Keys) -> str:
    return f"In feature_names, {f'the part {name_of(keys)!r}' if keys else 'the observation'}"
