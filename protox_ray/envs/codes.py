"""Whole numbers that stand for kinds of things, as those of a grid's cells do.

A tree would take such codes for amounts, and ask whether a cell is more than a wall.
"""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from protox_ray.envs.observations.spaces import Coded
from protox_ray.errors import ProtoxError, suggest


class Codes(gymnasium.ObservationWrapper):
    """Declares an array of whole numbers to hold codes. The observations stay as they are.

    Args:
        values: The names of the codes 0, 1, 2 and so on. Or one such list for each place along
            the array's last axis, as for the object, the colour and the state of a cell.
        part: The array's key, where the observation is a Dict.
    """

    def __init__(self, env: gymnasium.Env, values: Sequence[Any], part: str | None = None) -> None:
        super().__init__(env)
        whole, self._part = env.observation_space, part
        parts: dict[Any, Any] = dict(whole) if isinstance(whole, spaces.Dict) else {None: whole}
        if part not in parts:
            hint = suggest(str(part), [key for key in parts if key]) if None not in parts else ""
            raise ProtoxError(f"Codes: the observation has no part {part!r}. {hint}".strip())
        box = parts[part]
        if not (isinstance(box, spaces.Box) and box.shape and box.low.dtype.kind in "iu"):
            raise ProtoxError(f"Codes are for a Box of whole numbers, not for {box}.")
        self._coded = parts[part] = Coded(box, _names_by_place(values, box.shape[-1]))
        self.observation_space = self._coded if part is None else spaces.Dict(list(parts.items()))

    def observation(self, observation: Any) -> Any:
        codes = np.asarray(observation if self._part is None else observation[self._part])
        if (unnamed := (codes < 0) | (codes >= self._coded.nvec)).any():
            place = np.argwhere(unnamed)[0].tolist()
            raise ValueError(f"Codes has no name for the {codes[unnamed][0]} at {place}")
        return observation


def _names_by_place(values: Sequence[Any], places: int) -> list[list[str]]:
    listed = values if isinstance(values, list | tuple) else []
    nested = [isinstance(names, list | tuple) for names in listed]
    by_place = listed if any(nested) else [listed] * places
    if len(set(nested)) != 1 or len(by_place) != places:
        raise ProtoxError(
            f"Codes takes a list of names as its values, or {places} such lists, one for each "
            f"place along the last axis; not {values!r:.80}."
        )
    for names in by_place:
        are_text = all(isinstance(n, str | int) and not isinstance(n, bool) for n in names)
        if not are_text or len(set(map(str, names))) < max(len(names), 2):
            raise ProtoxError(f"Codes needs two different names or more, in quotes, not {names}.")
    return [list(map(str, names)) for names in by_place]
