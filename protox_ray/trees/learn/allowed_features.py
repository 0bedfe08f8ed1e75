"""What a tree's splits may read: numbers, alone or in sums, and categories, one at a time."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np

from protox_ray.envs.masks import MASK_KEYS
from protox_ray.envs.observations.categories import categories_of
from protox_ray.envs.observations.flattening import made_finite
from protox_ray.envs.observations.nearest import NearestFeature, nearest_in
from protox_ray.envs.observations.spaces import Feature, name_of
from protox_ray.errors import ProtoxError, suggest
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.settings import TreeSettings

# The column of a number, or the columns of a category.
Group = tuple[int, ...]


@dataclass(frozen=True)
class AllowedFeatures:
    """Columns of a state.

    Attributes:
        categories: For each, the columns that mark its values.
        max_terms: The most numbers in one sum, if there is a limit.
        made: Those of the numbers that are worked out from other columns.
    """

    numbers: tuple[int, ...]
    categories: tuple[Group, ...] = ()
    max_terms: int | None = None
    made: tuple[int, ...] = ()

    @classmethod
    def of(cls, features: Sequence[Feature], settings: TreeSettings) -> Self:
        """All but what is ignored, and but a mask, which the leaves obey by ranking actions.

        Nor does a rule read the rows of a list, where it has features that ignore their order.
        """
        listed = {place for feature in nearest_in(features) for place in feature.row.places}
        masks = {i for i, f in enumerate(features) if f.path and f.path[0] in MASK_KEYS}
        categories = categories_of(features)
        groups = (tuple(c for c in kind.labels if c is not None) for kind in categories.values())
        numbers = tuple(column for column in range(len(features)) if column not in categories)
        whole = cls(numbers, tuple(dict.fromkeys(groups)), settings.max_terms)
        made = tuple(i for i, f in enumerate(features) if isinstance(f, NearestFeature))
        allowed = replace(whole, made=made).without(
            masks | listed | _columns_named(features, settings.ignore)
        )
        if settings.ignore and not allowed.columns:
            raise ProtoxError("--ignore leaves no feature for a rule to read.")
        return allowed if allowed.columns else whole

    @cached_property
    def columns(self) -> list[int]:
        return sorted(chain(self.numbers, *self.categories))

    @property
    def groups(self) -> list[Group]:
        """Those that an agent is shown, and so can be asked about."""
        return [*((c,) for c in self.numbers if c not in self.made), *self.categories]

    def without(self, columns: Collection[int]) -> Self:
        groups = (tuple(c for c in group if c not in columns) for group in self.categories)
        numbers = tuple(column for column in self.numbers if column not in columns)
        return replace(self, numbers=numbers, categories=tuple(filter(None, groups)))

    def packed(self) -> Self:
        """The same, for states that have only these `columns`."""
        place = {column: index for index, column in enumerate(self.columns)}
        numbers, *groups = (
            tuple(map(place.__getitem__, g)) for g in (self.numbers, *self.categories)
        )
        return replace(self, numbers=numbers, categories=tuple(groups))

    def read(self, samples: Samples) -> Samples:
        """The samples with only these `columns`, as a learner can fit them."""
        whole = len(self.columns) == samples.states.shape[1]
        states = samples.states if whole else samples.states[:, self.columns]
        return replace(samples, states=made_finite(states))

    def unpack(self, tree: Tree, width: int) -> Tree:
        """A tree that was fitted to what `read` gives, for whole states."""
        return tree.on_columns(self.columns, width)

    def terms(self, weights: np.ndarray) -> np.ndarray:
        """How many terms each split has. A category is one, however many values are listed."""
        return np.maximum(np.count_nonzero(weights[..., list(self.numbers)], axis=-1), 1)


def _columns_named(features: Sequence[Feature], names: Sequence[str]) -> set[int]:
    """A name stands for all the columns of a feature, a category or a part, earlier steps' too."""
    known: dict[str, set[int]] = {}
    categories = categories_of(features)
    for column, feature in enumerate(features if names else ()):
        present = re.sub(r"\[t-\d+\]", "", feature.name)
        category = [categories[column].name] if column in categories else []
        for name in (feature.name, present, *category, *_parts_holding(feature)):
            known.setdefault(name, set()).add(column)
    for name in names:
        if name not in known:
            raise ProtoxError(f"--ignore: there is no feature {name!r}. {suggest(name, known)}")
    return {column for name in names for column in known[name]}


def _parts_holding(feature: Feature) -> Iterator[str]:
    """`car` and `car.wheels` for `car.wheels[0]`, by the user's names and by the keys."""
    name, path = feature.name, feature.path
    yield from (name[:end] for end in range(1, len(name)) if name[end] in ".[")
    yield from (name_of(path[:end]) for end in range(1, len(path) + 1))
