"""What is stored of a batch's episodes, gathered as they are played."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from protox_ray.data.recording.frames import FrameWriter
from protox_ray.data.recording.parquet import Header, to_table
from protox_ray.data.recording.pictures import to_palette_pngs, to_png
from protox_ray.envs.atari.games import is_plain_game
from protox_ray.envs.batches.batch import EnvBatch
from protox_ray.envs.console import AtariScreen, ram_of
from protox_ray.envs.observations.parts import Parts, States
from protox_ray.rollouts.episodes import Columns, seats_of
from protox_ray.rollouts.loop import Step
from protox_ray.rollouts.seats import SeatSteps
from protox_ray.seeds import DataSplit

# The network empties the processor's cache at each step, so compressing is quicker in runs.
SCREENS_AT_ONCE = 16


class _Camera:
    """Stores what a game shows, and its console's memory, before the next action changes them."""

    def __init__(self, batch: EnvBatch, row: int, parts: Parts) -> None:
        self._env, self._read = batch.env(row), batch.reader(row, parts)
        self._writers = [FrameWriter(*camera) for camera in enumerate(parts.cameras)]
        self._cells: dict[str, list[Any]] = defaultdict(list)

    def take(self, batch: EnvBatch, row: int) -> None:
        rendered = batch.rendered(row)
        self._keep(self._read(rendered))
        if rendered is not None:
            self._cells["colour"].append(to_png(rendered))
        if (ram := ram_of(self._env)) is not None:
            self._cells["ram"].append(ram.tobytes())

    def _keep(self, state: States) -> None:
        for writer, (planes,) in zip(self._writers, state.pictures, strict=True):
            writer.add(planes)
        if state.numbers.size:
            self._cells["observation"].append(state.numbers[0])

    def columns(self) -> dict[str, list[Any]]:
        frames = {name: cells for w in self._writers for name, cells in w.columns.items()}
        return frames | dict(sorted(self._cells.items()))


class _AtariCamera(_Camera):
    """The same pixels for a tenth of the work, where none of the user's wrappers can alter them."""

    def __init__(self, batch: EnvBatch, row: int, parts: Parts) -> None:
        super().__init__(batch, row, parts)
        self._console = self._env.get_wrapper_attr("ale")
        self._in_grey_frames = self._env.has_wrapper_attr("atari_screen")
        self._screen: AtariScreen = (
            self._env.get_wrapper_attr("atari_screen")
            if self._in_grey_frames
            else AtariScreen(self._console)
        )
        self._waiting: list[np.ndarray] = []

    def take(self, batch: EnvBatch, row: int) -> None:
        if self._in_grey_frames and not batch.interface.spec.preprocessing.frames:
            self._writers[0].add(batch.observation(row))
        else:
            self._keep(self._read())
        if not self._in_grey_frames:
            self._screen.read()
        self._cells["ram"].append(self._console.getRAM().tobytes())
        if len(self._waiting) == SCREENS_AT_ONCE:
            self._compress()
        self._waiting.append(self._screen.numbers.copy())

    def _compress(self) -> None:
        self._cells["colour"] += to_palette_pngs(self._waiting, self._screen.palette)
        self._waiting = []

    def columns(self) -> dict[str, list[Any]]:
        self._compress()
        return super().columns()


class Tape:
    """Follows a batch from its start. Give it each step as soon as that is taken."""

    def __init__(self, batch: EnvBatch, with_pictures: bool) -> None:
        self._batch, self._columns = batch, Columns()
        self._inputs = batch.interface.inputs
        self._seats, self._seat_rewards = SeatSteps(), dict[int, float]()
        self._cameras: list[_Camera] = []
        self._parts = batch.parts() if with_pictures else None
        if self._parts:
            is_plain = is_plain_game(batch.interface.spec)
            for row in range(len(batch)):
                quick = is_plain and batch.env(row).render_mode == "rgb_array"
                self._cameras.append((_AtariCamera if quick else _Camera)(batch, row, self._parts))
                self._cameras[row].take(batch, row)

    def add(self, step: Step) -> None:
        interface, scores = self._batch.interface, step.scores
        # A prototype model scores only the actions that its demonstrations showed.
        scored = self._cameras and scores is not None and scores.shape[1] == len(interface.actions)
        self._columns.add(
            step,
            step.seen.states[:, : len(self._inputs)] if self._inputs else None,
            step.seen.masks,
            scores if scored else None,
            *(step.labels, step.actions, step.rewards, step.terminated),
            step.truncated | (step.ended & ~step.terminated),
            seats_of(step),
        )
        if step.seen.seat is not None:
            completed = self._seats.completed_by(step)
            self._seat_rewards |= {place: own.rewards[0] for place, own in completed}
        for row in np.flatnonzero(~step.ended).tolist() if self._cameras else ():
            self._cameras[step.episodes[row]].take(self._batch, row)

    def tables(self, names: Sequence[tuple[int, DataSplit]]) -> list[pa.Table]:
        """The rows of each episode, under its number and split, once the batch is over."""
        interface = self._batch.interface
        header = Header(
            env=interface.spec.id,
            features=self._inputs or (self._parts and self._parts.numbers) or None,
            parts=self._parts,
            actions=interface.actions,
            preprocessing=interface.spec.preprocessing,
        )
        tables = []
        for place, episode in enumerate(self._columns.by_episode()):
            states, masks, scores, labels, actions, rewards, terminated, truncated, seats = episode
            number, split = names[place]
            columns = {
                "episode": np.full(len(labels), number),
                "step": np.arange(len(labels)),
                "split": np.full(len(labels), split, np.int8),
                "observation": states,
                **(self._cameras[place].columns() if self._cameras else {}),
                "mask": masks,
                "scores": None if scores is None else scores.astype(np.float32),
                "action": labels,
                "executed_action": actions,
                "reward": rewards,
                "terminated": terminated,
                "truncated": truncated,
            }
            if seats is not None:
                own = [self._seat_rewards.get(step, 0.0) for step in range(len(seats))]
                columns |= {"seat": seats, "seat_reward": own}
            tables.append(to_table({k: c for k, c in columns.items() if c is not None}, header))
        return tables
