"""What a rule may speak of: the user's own names, and those that every step has."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from gymnasium import spaces

from protox_ray.envs.actions import Actions, Choice, DiscreteActions
from protox_ray.envs.interface import Interface
from protox_ray.envs.observations.categories import categories_of
from protox_ray.envs.observations.nearest import inputs_in
from protox_ray.envs.observations.spaces import Feature, parts_of
from protox_ray.errors import ProtoxError
from protox_ray.requirements.formulas import Arithmetic, Reading, Source, Term
from protox_ray.requirements.syntax import Name

# What every step has, by its name in a rule and its field of `Steps`.
OUTCOMES: dict[str, Source] = {
    "step": "step",
    "reward": "reward",
    "terminated": "terminated",
    "truncated": "truncated",
    "return": "total",
}
LISTED = 20


class Meaning(NamedTuple):
    """What a name stands for.

    Attributes:
        values: For a choice, the number of each of its values, by its word.
        marks: For a category, the feature that is 1 at each of those numbers.
        any_word: Whether it may hold words that aren't known beforehand.
    """

    term: Term
    values: dict[str, float] | None = None
    marks: dict[float, Reading] | None = None
    any_word: bool = False


@dataclass(frozen=True)
class Names:
    """The names of an environment, of trajectories, or of a log's columns.

    Attributes:
        features: Those of `Steps.states`.
        float32: Which of them have that precision, by column.
        float32_actions: Whether the environment takes its actions in that precision.
        rounded_actions: Whether it takes quantities as whole numbers.
        original: With a view, the names of the observation itself, in `Steps.observations`.
        columns: Those of `Steps.columns`, each with whether it holds words.
        outcomes: Which of `OUTCOMES`, and `info`, the steps have.
    """

    features: Sequence[Feature] = ()
    actions: Actions | None = None
    float32: frozenset[int] = frozenset()
    float32_actions: bool = False
    rounded_actions: bool = False
    original: "Names | None" = None
    columns: dict[str, bool] = field(default_factory=dict)
    outcomes: tuple[str, ...] = (*OUTCOMES, "info")

    @classmethod
    def of(cls, interface: Interface) -> Self:
        features, seen = interface.features or (), interface.original
        parts = parts_of(seen.observation_space) if seen.features else ()
        narrow = [p.dtype == np.float32 for _, p in parts for _ in range(spaces.flatdim(p))]
        original = None
        if interface.spec.preprocessing.view:
            # A view's numbers have no declared type, and are made from the observation's.
            narrow, original = [any(narrow)], cls.of(seen)
        float32 = frozenset(c for c in range(len(inputs_in(features))) if narrow[c % len(narrow)])
        actions, taken = interface.actions, np.dtype(interface.action_space.dtype)
        rounded = not actions.discrete and taken.kind != "f"
        return cls(features, actions, float32, taken == np.float32, rounded, original)

    def find(self, name: Name) -> Meaning | None:
        """Where a feature is called like something else, backticks mean the feature."""
        if name.is_word:
            return None
        own, common = self._own.get(name.text), self._common.get(name.text)
        if own and common and not name.quote:
            other = "rename the feature" if name.text in (*OUTCOMES, "action") else None
            raise ProtoxError(
                f"A feature is called {name.text!r}, and so is something else. Put it between "
                f"backticks for the feature; for the other, {other or f'write action.{name.text}'}."
            )
        key = name.text.removeprefix("info.")
        if not (own or common) and key != name.text and "info" in self.outcomes:
            return Meaning(Reading(name.text, "info", key), any_word=True)
        return own or common

    def unknown(self, name: Name) -> ProtoxError:
        if name.is_word:
            return ProtoxError(f"The word {name.text!r} needs a choice to be compared with, by ==.")
        if name.text == "action" and self.actions:
            return ProtoxError(f"The action has parts: {listed(self.actions.names)}. Name one.")
        known = self._own | self._common
        for choice, meaning in known.items():
            if name.text in (meaning.values or ()):
                return ProtoxError(f"Write {spelt(choice)} == {spelt(name.text)}.")
        offered = [*known, *["info.KEY"] * ("info" in self.outcomes)]
        return ProtoxError(f"Nothing is called {name.text!r}. {nearest(name.text, offered)}")

    @cached_property
    def _own(self) -> dict[str, Meaning]:
        hidden = self.original._of_features("observations") if self.original else ()
        columns = {
            name: Meaning(Reading(name, "columns", name), any_word=words)
            for name, words in self.columns.items()
        }
        return dict(hidden) | dict(self._of_features("states")) | columns

    @cached_property
    def _common(self) -> dict[str, Meaning]:
        outcomes = (name for name in self.outcomes if name in OUTCOMES)
        return dict(self._of_actions()) | {n: Meaning(Reading(n, OUTCOMES[n])) for n in outcomes}

    def _of_features(self, source: Source) -> Iterator[tuple[str, Meaning]]:
        """A category's name stands for the number of its value, and each value's for 0 or 1."""
        readings = [
            Reading(feature.name, source, column, column in self.float32)
            for column, feature in enumerate(self.features)
        ]
        for category in {c.name: c for c in categories_of(self.features).values()}.values():
            labels = {c: label for c, label in category.labels.items() if c is not None}
            if len(labels) == len(category.labels):  # otherwise a flag, which is its own feature
                codes = _codes([self.features[column] for column in labels], [*labels.values()])
                marks = {code: readings[c] for code, c in zip(codes, labels, strict=True)}
                products = (Arithmetic(code, (("*", mark),)) for code, mark in marks.items())
                value = Arithmetic(0.0, tuple(("+", product) for product in products))
                words = dict(zip(labels.values(), codes, strict=True))
                yield category.name, Meaning(value, words, marks)
        yield from ((reading.name, Meaning(reading)) for reading in readings)

    def _of_actions(self) -> Iterator[tuple[str, Meaning]]:
        if self.actions is None:
            return
        parts = self.actions.parts if isinstance(self.actions, DiscreteActions) else None
        names = ("action",) if isinstance(self.actions, Choice) else self.actions.names
        for index, name in enumerate(names):
            meaning = Meaning(Reading(name, "actions", index, self.float32_actions))
            if parts:
                values = zip(parts[index].names, map(float, parts[index].values), strict=True)
                meaning = Meaning(meaning.term, dict(values))
            yield name, meaning
            if self.actions.shape:
                yield f"action[{index}]", meaning
            if not name.startswith("action"):
                yield f"action.{name}", meaning
            if len(names) == 1:
                yield "action", meaning


def _codes(features: Sequence[Feature], labels: Sequence[str]) -> list[float]:
    """Values that are called 10 and 20 are those numbers, whatever their codes in the space."""
    try:
        numbers = [float(label) for label in labels]
        if np.isfinite(numbers).all() and len(set(numbers)) == len(numbers):
            return numbers
    except ValueError:
        pass
    return [float(f.equals if isinstance(f.equals, int) else i) for i, f in enumerate(features)]


def nearest(word: str, known: Sequence[str]) -> str:
    """The sentence to follow an unknown `word`."""
    by_lower = {name.lower(): name for name in known}
    if close := get_close_matches(word.lower(), by_lower, n=3):
        return f"Did you mean {' or '.join(spelt(by_lower[name]) for name in close)}?"
    return f"Choose from: {listed(known)}."


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - LISTED:,} more" if len(names) > LISTED else ""
    return ", ".join(map(spelt, names[:LISTED])) + more


def spelt(name: str) -> str:
    """A name as a rule has to spell it."""
    plain = name.translate(str.maketrans("", "", ".[]")).replace("t-", "").isidentifier()
    return name if plain or name.isdigit() else f"`{name}`"
