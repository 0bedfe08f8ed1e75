"""The objects of an Atari game, read from its RAM. A new game is one row of `GAMES`.

The bytes are those of AtariARI (Anand et al., 2019) and OCAtari (Delfosse et al., 2023).
"""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

from protox_ray.envs.atari.games import game_of
from protox_ray.errors import ProtoxError

RAM_BYTES = 128


class RamReading(NamedTuple):
    """A feature that is one byte of RAM.

    Attributes:
        less: Another byte, which is taken from it.
        change: Whether its own value a step ago is taken from it.
        needs: A byte that is 0 while the object is off the screen. So is the feature then.
    """

    byte: int
    less: int | None = None
    change: bool = False
    needs: int | None = None

    def of(self, ram: Sequence[int], before: Sequence[int]) -> int:
        byte, less, change, needs = self
        if needs is not None and not (ram[needs] and (before[needs] or not change)):
            return 0
        return ram[byte] - (before[byte] if change else 0 if less is None else ram[less])


class Objects(NamedTuple):
    """A game's features by name, and the groups of its actions that count as one."""

    readings: dict[str, RamReading]
    same_actions: tuple[tuple[str, ...], ...] = ()


def _by_lane(name: str, first: int, less: int | None = None) -> dict[str, RamReading]:
    return {f"{name}[{lane}]": RamReading(first + lane, less) for lane in range(4)}


GAMES = {
    "Pong": Objects(
        {
            "ball_x": RamReading(49),
            "ball_y": RamReading(54),
            "paddle_y": RamReading(51),
            "enemy_y": RamReading(50),
            "ball_below_paddle": RamReading(54, less=51, needs=54),
            "ball_dx": RamReading(49, change=True, needs=54),
            "ball_dy": RamReading(54, change=True, needs=54),
            "paddle_dy": RamReading(51, change=True),
        },
        same_actions=(("NOOP", "FIRE"), ("RIGHT", "RIGHTFIRE"), ("LEFT", "LEFTFIRE")),
    ),
    "Seaquest": Objects(
        {
            "player_x": RamReading(70),
            "player_y": RamReading(97),
            "facing": RamReading(86),
            "oxygen": RamReading(102),
            "divers_held": RamReading(62),
            "missile_x": RamReading(103),
            **_by_lane("enemy_x", 30),
            **_by_lane("enemy_lane", 36),
            **_by_lane("enemy_right_of_player", 30, less=70),
            **_by_lane("diver_or_missile_x", 71),
        }
    ),
}


class RamView:
    """A view that is ours, and so is no code to trust. It needs no pictures to be drawn.

    Attributes:
        argument, argument_note: What an exported tree calls its input, and what it says of that.
        caution: What such a tree doesn't tell of its agent, given how often the two agree.
    """

    argument = "ram"
    argument_note = "`ram` is the console's 128 bytes, as `env.unwrapped.ale.getRAM()` gives them."
    caution = (
        "It reads the view “objects”, from the game's RAM, and not the pictures that the agent "
        "sees. Imitation from objects is poor: it agrees in {} of states. Take it as a way to play "
        "the game, and not as the agent's reasons."
    )

    def of_game(self, env_id: str) -> Objects:
        if (game := game_of(env_id)) not in GAMES:
            raise ProtoxError(
                f"--view objects knows the Atari games {' and '.join(GAMES)}, and not {env_id}. "
                "Write a view of your own, and give --view module:name."
            )
        return GAMES[game]

    def readings(self, names: Collection[str]) -> dict[str, RamReading]:
        """Those of the game that has these features. If none has, it raises ValueError."""
        for game in GAMES.values():
            if game.readings.keys() >= {*names}:
                return game.readings
        raise ValueError("Its features aren't the objects of a game that we know")

    def reader(self, env_id: str, env: Any) -> Callable[[], list[int]]:
        """Gives the features of each state of the episode that `env` has just begun."""
        readings, console = self.of_game(env_id).readings.values(), env.get_wrapper_attr("ale")
        ram = console.getRAM().tobytes()

        def read() -> list[int]:
            nonlocal ram
            before, ram = ram, console.getRAM().tobytes()
            return [reading.of(ram, before) for reading in readings]

        return read


# By the name that `--view` takes.
BUILT_IN_VIEWS: dict[str | None, RamView] = {"objects": RamView()}
