"""The objects of an Atari game, read from its RAM. A new game is one row of `GAMES`.

The bytes are those of AtariARI (Anand et al., 2019) and OCAtari (Delfosse et al., 2023).
"""

from typing import NamedTuple

import numpy as np

OBJECTS = "objects"
RAM_BYTES = 128


class Reading(NamedTuple):
    """A byte of RAM, less another byte if `less` is set, or less its own value a step ago."""

    byte: int
    less: int | None = None
    change: bool = False


class Objects(NamedTuple):
    """A game's features by name, and the groups of its actions that count as one."""

    readings: dict[str, Reading]
    same_actions: tuple[tuple[str, ...], ...] = ()

    def weights(self) -> np.ndarray:
        """(features, 2 × 128): from the RAM, joined with that of a step ago, to the features."""
        weights = np.zeros((len(self.readings), 2 * RAM_BYTES))
        for row, (byte, less, change) in zip(weights, self.readings.values(), strict=True):
            row[byte] = 1
            if less is not None:
                row[less] = -1
            if change:
                row[RAM_BYTES + byte] = -1
        return weights


def _by_lane(name: str, first: int, less: int | None = None) -> dict[str, Reading]:
    return {f"{name}[{lane}]": Reading(first + lane, less) for lane in range(4)}


GAMES = {
    "Pong": Objects(
        {
            "ball_x": Reading(49),
            "ball_y": Reading(54),
            "paddle_y": Reading(51),
            "enemy_y": Reading(50),
            "ball_below_paddle": Reading(54, less=51),
            "ball_dx": Reading(49, change=True),
            "ball_dy": Reading(54, change=True),
            "paddle_dy": Reading(51, change=True),
        },
        same_actions=(("NOOP", "FIRE"), ("RIGHT", "RIGHTFIRE"), ("LEFT", "LEFTFIRE")),
    ),
    "Seaquest": Objects(
        {
            "player_x": Reading(70),
            "player_y": Reading(97),
            "facing": Reading(86),
            "oxygen": Reading(102),
            "divers_held": Reading(62),
            "missile_x": Reading(103),
            **_by_lane("enemy_x", 30),
            **_by_lane("enemy_lane", 36),
            **_by_lane("enemy_right_of_player", 30, less=70),
            **_by_lane("diver_or_missile_x", 71),
        }
    ),
}
