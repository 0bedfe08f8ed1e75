"""Which seats of a game the agent takes, and who plays the rest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from protox_ray.envs.teams.libraries import Game
from protox_ray.errors import ProtoxError, suggest

# As `--others`, it stands for random play.
RANDOM = "random"


class UnlikeSeatsError(ProtoxError):
    """The agent's seats have different spaces."""


class OtherPlayer(Protocol):
    """A policy in a seat that isn't the agent's, with the `Interface` that it plays by."""

    @property
    def interface(self) -> Any: ...

    def start(self, seat: Any) -> Callable[[], np.ndarray]:
        """What gives its action, each time that this `Seat` of a new game is due."""


@dataclass(frozen=True)
class Seating:
    """Seats go by their names as text.

    Attributes:
        seats: The agent's. They have the same spaces.
        keys: What the game itself calls each seat.
        is_open: Whether the game declares no seats, so that more may come.
        others: Who plays the other seats, once they are loaded. One that nobody plays is random.
            Copies of this record share it.
        partners: Those of the other seats that count in the return, as the agent's own do.
    """

    seats: tuple[str, ...]
    keys: dict[str, Any]
    is_open: bool = False
    others: dict[str, OtherPlayer] = field(default_factory=dict, compare=False)
    partners: set[str] = field(default_factory=set, compare=False)


def chosen_seats(game: Game, given: Sequence[str] | None, name: str) -> tuple[str, ...]:
    """The seats that the user gave, or else all, in the game's order."""
    for seat in given or ():
        if seat not in game.keys:
            raise ProtoxError(f"{name} has no seat {seat!r}. {suggest(seat, game.keys)}")
    return tuple(seat for seat in game.keys if given is None or seat in given)


def alike_seats(game: Game, seats: Sequence[str]) -> list[tuple[str, ...]]:
    """The seats in groups that have the same spaces."""
    kinds: list[Any] = []
    groups: dict[int, list[str]] = {}
    for seat in seats:
        if (spaces := game.spaces_of(game.keys[seat])) not in kinds:
            kinds.append(spaces)
        groups.setdefault(kinds.index(spaces), []).append(seat)
    return list(map(tuple, groups.values()))


def take_seats(game: Game, given: Sequence[str] | None, name: str) -> None:
    """Give the game the spaces of the agent's seats, which must be alike."""
    first, *more = alike_seats(game, chosen_seats(game, given, name))
    if more:
        choices = " or ".join(f"--seats {','.join(group)}" for group in (first, *more))
        raise UnlikeSeatsError(
            f"These seats of {name} differ in their observations or actions, so no one tree or "
            f"rule can speak of them all. Take one kind at a time: {choices:.500}."
        )
    game.observation_space, game.action_space = game.spaces_of(game.keys[first[0]])
