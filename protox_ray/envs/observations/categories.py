"""Features that mark the values of a category, in words: `weekday in {Sat, Sun}` or `promo`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from protox_ray.envs.observations.spaces import Feature, name_of

_YES = ("1", "yes", "true")


@dataclass(frozen=True)
class Category:
    """A part of the observation that has one of several values.

    Attributes:
        labels: The name of each value, by the column of the feature that marks it with 1.
            A flag has one column only, and its other value is None.
    """

    name: str
    labels: dict[int | None, str]

    def test(self, weights: np.ndarray, threshold: float) -> str:
        """`weights·state > threshold`, where only this category has weights.

        One feature at most is 1, so the sum is exactly that feature's weight.
        """
        sums = {column: 0 if column is None else weights[column] for column in self.labels}
        return self.among({column for column, total in sums.items() if total > threshold})

    def among(self, columns: set[int | None]) -> str:
        """That the value is one of these, said by them or by the others, whichever are fewer."""
        inside = [label for column, label in self.labels.items() if column in columns]
        outside = [label for column, label in self.labels.items() if column not in columns]
        if not (inside and outside):
            return "always" if inside else "never"
        if len(self.labels) == 2 and (self._affirms(inside[0]) or self._affirms(outside[0])):
            return self.name if self._affirms(inside[0]) else f"not {self.name}"
        negated = len(outside) < len(inside) or None in columns
        listed, word = (outside, "not ") if negated else (inside, "")
        if len(listed) == 1:
            return f"{self.name} is {word}{listed[0]}"
        return f"{self.name} {word}in {{{', '.join(listed)}}}"

    def _affirms(self, label: str) -> bool:
        # The 1 of gears 1 and 2 is no yes.
        others = {other.lower() for other in self.labels.values() if other != label}
        return label == self.name or (label.lower() in _YES and others <= {"0", "no", "false", ""})


def categories_of(features: Sequence[Feature]) -> dict[int, Category]:
    """For each column that marks a value, its category."""
    parts: dict[tuple[int | str, ...], dict[int, str]] = {}
    for column, feature in enumerate(features):
        is_flag = feature.whole and (feature.low, feature.high) == (0, 1)
        if feature.equals is not None or is_flag:
            parts.setdefault(feature.path, {})[column] = feature.name
    found: dict[int, Category] = {}
    for path, names in parts.items():
        found |= dict.fromkeys(names, _category(names, name_of(path)))
    return found


def named_values(
    names: dict[int, str], state: Sequence[float | None], features: Sequence[Feature]
) -> dict[str, float | str | None]:
    """The features in the named columns. For one that marks a value, its category's word."""
    categories, values = categories_of(features), dict[str, float | str | None]()
    for column, name in names.items():
        if (category := categories.get(column)) and None not in category.labels:
            words = [word for mark, word in category.labels.items() if state[mark or 0]]
            values[category.name] = next(iter(words), None)
        else:
            values[name] = state[column]
    return values


def _category(names: dict[int, str], part: str) -> Category:
    """From names such as `weekday=Sat`, or a user's own, such as `Sat`, in the part `weekday`."""
    first = next(iter(names.values()))
    stem = first.partition("=")[0]
    labels: dict[int | None, str] = dict(names.items())
    if all(name.startswith(f"{stem}=") for name in names.values()):
        part, labels = stem, {column: name[len(stem) + 1 :] for column, name in names.items()}
    elif len(names) == 1:
        part = first
    return Category(part, labels if len(names) > 1 else labels | {None: ""})
