"""What is stored of one episode, gathered as it is played."""

from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa

from protox_ray.data.recording.parquet import BYTE_COLUMNS, Header, to_table
from protox_ray.data.recording.pictures import to_palette_pngs, to_png
from protox_ray.envs.atari.games import is_plain_game
from protox_ray.envs.console import AtariScreen, ram_of
from protox_ray.envs.interface import Interface
from protox_ray.envs.observations.frames import current_frame
from protox_ray.rollouts.game import Game
from protox_ray.rollouts.loop import Step
from protox_ray.seeds import Split

# The network empties the processor's cache at each step, so compressing is quicker in runs.
SCREENS_AT_ONCE = 16

_NOTHING = np.empty(0)


class _Camera:
    """Stores what a game shows, and its console's memory, before the next action changes them."""

    def __init__(self, game: Game) -> None:
        self._game = game
        self._cells: dict[str, list[bytes]] = defaultdict(list)

    def take(self) -> None:
        frame, rendered = self._game.pictures()
        self._cells["frame"].append(frame.tobytes())
        if rendered is not None:
            self._cells["colour"].append(to_png(rendered))
        if (ram := ram_of(self._game.env)) is not None:
            self._cells["ram"].append(ram.tobytes())

    def columns(self) -> dict[str, list[bytes]]:
        return self._cells


class _AtariCamera(_Camera):
    """The same pixels for a tenth of the work, where none of the user's wrappers can alter them."""

    def __init__(self, game: Game) -> None:
        super().__init__(game)
        self._console = game.env.get_wrapper_attr("ale")
        self._in_grey_frames = game.env.has_wrapper_attr("atari_screen")
        self._screen: AtariScreen = (
            game.env.get_wrapper_attr("atari_screen")
            if self._in_grey_frames
            else AtariScreen(self._console)
        )
        self._waiting: list[np.ndarray] = []

    def take(self) -> None:
        if self._in_grey_frames:
            frame = self._game.observation[-1]
        else:
            frame = current_frame(self._game.env, self._game.observation)
            self._screen.read()
        self._cells["frame"].append(frame.tobytes())
        self._cells["ram"].append(self._console.getRAM().tobytes())
        if len(self._waiting) == SCREENS_AT_ONCE:
            self._compress()
        self._waiting.append(self._screen.numbers.copy())

    def _compress(self) -> None:
        self._cells["colour"] += to_palette_pngs(self._waiting, self._screen.palette)
        self._waiting = []

    def columns(self) -> dict[str, list[bytes]]:
        self._compress()
        return {name: self._cells[name] for name in BYTE_COLUMNS}


class Tape:
    """Follows a game from its start. Give it each step as soon as that is taken."""

    def __init__(self, game: Game, interface: Interface, with_pictures: bool) -> None:
        self._game, self._interface = game, interface
        self._steps: list[Step] = []
        self._camera: _Camera | None = None
        if with_pictures:
            quick = is_plain_game(interface.spec) and game.env.render_mode == "rgb_array"
            self._camera = _AtariCamera(game) if quick else _Camera(game)
            self._camera.take()

    def add(self, step: Step) -> None:
        if not self._interface.features:  # the camera has the newest frame; let the stack go
            step = Step(_NOTHING, _NOTHING, *step[2:])
        self._steps.append(step)
        if self._camera and not self._game.over:
            self._camera.take()

    def table(self, number: int, split: Split) -> pa.Table:
        """The rows of a game that is over."""
        game, interface, steps = self._game, self._interface, self._steps
        places, first = np.arange(len(steps)), steps[0]
        columns: dict[str, Any] = {
            "episode": np.full(len(steps), number),
            "step": places,
            "split": np.full(len(steps), split, np.int8),
        }
        if interface.features:
            columns["observation"] = [step.observation for step in steps]
        if self._camera:
            columns |= self._camera.columns()
        if first.mask is not None:
            columns["mask"] = [step.mask for step in steps]
        # A prototype model scores only the actions that its demonstrations showed.
        scored = first.scores is not None and len(first.scores) == len(interface.actions)
        if scored and self._camera:
            columns["scores"] = np.array([step.scores for step in steps], np.float32)
        labels = np.array([step.label for step in steps])
        executed = np.array([step.executed for step in steps], labels.dtype)
        columns |= {
            "action": labels,
            "executed_action": executed.reshape(labels.shape),
            "reward": [step.reward for step in steps],
            "terminated": (places == places[-1]) & bool(game.terminated),
            "truncated": (places == places[-1]) & bool(game.truncated),
        }
        header = Header(
            env=interface.spec.id,
            features=interface.features,
            actions=interface.actions,
            preprocessing=interface.spec.preprocessing,
        )
        return to_table(columns, header)
