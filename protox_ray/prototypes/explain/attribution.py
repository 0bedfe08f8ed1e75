"""How much each part of an observation counts for an action: maps of pictures, and shares."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from protox_ray.agents.policy import Decision, Policy
from protox_ray.envs.actions import Actions, Choices
from protox_ray.envs.observations.categories import categories_of
from protox_ray.envs.observations.parts import Parts, States
from protox_ray.prototypes.explain.maps import occlusion_maps, patches


@dataclass(frozen=True)
class Attribution:
    """Asks a policy, a model or its agent alike, about changed copies of one state.

    Attributes:
        background: One state, which covers a patch of a picture.
        donors: Real states, which lend their value of a whole part.
    """

    parts: Parts
    actions: Actions
    background: States
    donors: States

    @cached_property
    def numbers(self) -> dict[str, list[int]]:
        """Each number's column, by name. A category has one for each value, and counts as one."""
        categories, columns = categories_of(self.parts.numbers), dict[str, list[int]]()
        for column, feature in enumerate(self.parts.numbers):
            columns.setdefault(categories.get(column, feature).name, []).append(column)
        return columns

    @property
    def names(self) -> list[str]:
        """The cameras, and then the numbers."""
        return [*(camera.name for camera in self.parts.cameras), *self.numbers]

    @property
    def passes(self) -> int:
        """About how many states a policy is asked about, for the maps and shares of one."""
        covers = sum(len(patches(camera.shape[1:])) for camera in self.parts.cameras)
        return covers + (len(self.names) > 1) * len(self.names) * len(self.donors)

    def values(self, state: States) -> list[float | str | None]:
        """For each of the `names`: nothing for a camera, a number, or a category's value."""
        (row,), categories = state.numbers, categories_of(self.parts.numbers)
        return [None] * len(self.parts.cameras) + [
            categories[columns[0]].labels[columns[row[columns].argmax()]]
            if len(columns) > 1
            else _as_json(float(row[columns[0]]))
            for columns in self.numbers.values()
        ]

    def maps(self, policy: Policy, state: States) -> list[np.ndarray]:
        """For each camera, (height, width): how much covering each pixel weakens the action."""
        return occlusion_maps(
            lambda states: _weakening(policy.decide(states), self.actions), state, self.background
        )

    def shares(self, policy: Policy, state: States) -> np.ndarray:
        """For each of the `names`, its share of the changes of action that the `donors` bring.

        This is permutation importance (Breiman, 2001) in one state. The shares add up to 1, or are
        all 0 where no one part can change the action. A lone camera has it all.
        """
        if len(self.names) == 1:
            return np.ones(1)
        cameras, taken, changes = len(self.parts.cameras), policy.decide(state).actions, []
        for part in (*range(cameras), *self.numbers.values()):
            copies = state[np.zeros(len(self.donors), int)]
            if isinstance(part, int):
                copies.pictures[part][:] = self.donors.pictures[part]
            else:
                copies.numbers[:, part] = self.donors.numbers[:, part]
            changes.append(self.actions.gaps(policy.decide(copies).actions, taken).mean())
        return np.array(changes) / (sum(changes) or 1)

    def explain(self, policy: Policy, state: States, prefix: str = "") -> dict[str, Any]:
        """As JSON. Pixels whose covering would only strengthen the action are given as 0."""
        maps, cameras = self.maps(policy, state), self.names[: len(self.parts.cameras)]
        shares = self.shares(policy, state).round(4).tolist()
        listed = [found.clip(min=0).round(9).tolist() for found in maps]
        found = {
            "importance": dict(zip(cameras, listed, strict=True)) if listed[1:] else listed[0],
            "looks_at": _peak(maps, cameras),
            "camera_importance": dict(zip(cameras, shares, strict=False)),
            "feature_importance": dict(zip(self.numbers, shares[len(cameras) :], strict=True)),
        }
        return {prefix + key: value for key, value in found.items()}


def _as_json(number: float) -> float | str:
    """A sensor may read infinity, which JSON has no number for."""
    return number if np.isfinite(number) else str(number)


def _weakening(decision: Decision, actions: Actions) -> np.ndarray:
    """The fall in the first action's lead; without scores, how far the action itself moves."""
    if decision.scores is None:
        return actions.gaps(decision.actions, decision.actions[:1])
    ruled_out = np.isinf(decision.scores)
    scores = np.where(ruled_out, decision.scores[~ruled_out].min(), decision.scores)
    parts = (
        [own for _, own in actions.by_part(scores)] if isinstance(actions, Choices) else [scores]
    )
    lead = sum((_lead(own) for own in parts if own.shape[1] > 1), np.zeros(len(scores)))
    return lead[0] - lead


def _lead(scores: np.ndarray) -> np.ndarray:
    """In each row, that of the first row's choice over the best of the others."""
    chosen = scores[0].argmax()
    return scores[:, chosen] - np.delete(scores, chosen, axis=1).max(axis=1)


def _peak(maps: Sequence[np.ndarray], cameras: Sequence[str]) -> dict[str, Any] | None:
    """The strongest pixel, from the top left. Its camera is named where there are several."""
    camera = int(np.argmax([found.max() for found in maps]))
    if maps[camera].max() <= 0:
        return None
    y, x = divmod(int(maps[camera].argmax()), maps[camera].shape[1])
    return {"x": x, "y": y} | ({"camera": cameras[camera]} if len(maps) > 1 else {})
