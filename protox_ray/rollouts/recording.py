"""Recording an agent's episodes as rows of our Parquet layout."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import Field

from protox_ray.agents.policy import Agent
from protox_ray.data.parquet import Header, to_table
from protox_ray.data.pictures import to_png
from protox_ray.data.splits import split_of
from protox_ray.envs.console import ram_of
from protox_ray.envs.interface import Interface
from protox_ray.errors import ProtoxError
from protox_ray.progress import Advance
from protox_ray.rollouts.game import Game
from protox_ray.rollouts.loop import Step, new_games, roll_out
from protox_ray.seeds import Split, episode_seeds
from protox_ray.settings import Settings
from protox_ray.workers import Map

STEPS_PER_PART = 8000


class RecordSettings(Settings):
    """How demonstrations are recorded.

    Attributes:
        steps: Whole episodes are recorded until there are this many steps, and three episodes.
        noise: The share of executed actions that are random. The label stays the agent's choice.
        frames: Whether to store a picture of each step. Unset, only if the agent sees pixels.
    """

    steps: int = Field(30_000, ge=1, le=10**9)
    noise: float = Field(0.0, ge=0, le=1)
    frames: bool | None = None

    def keeps_frames(self, interface: Interface) -> bool:
        if self.frames and not interface.has_frames:
            raise ProtoxError(
                f"{interface.spec.id} renders no pictures. Record it without --frames."
            )
        return bool(self.frames) or interface.features is None


@dataclass(frozen=True)
class NumberedEpisode:
    number: int
    split: Split
    seed: int

    def __str__(self) -> str:
        return f"the episode with seed {self.seed}"


@dataclass(frozen=True)
class _Schedule(Sequence[NumberedEpisode]):
    """As many episodes as could be needed, each worked out when it is asked for."""

    seed: int
    length: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, number: Any) -> Any:
        split = split_of(range(self.length)[number])
        return NumberedEpisode(number, split, episode_seeds(self.seed, split, 1, number)[0])


def record(
    agent: Agent, settings: RecordSettings, seed: int, workers: Map, advance: Advance
) -> Iterator[pa.Table]:
    """Yield whole episodes in order, a file's worth at a time, so that memory stays level."""
    schedule = _Schedule(seed, max(settings.steps, len(Split)))
    part: list[pa.Table] = []
    steps = 0
    for count, table in enumerate(workers(partial(record_episode, agent, settings), schedule), 1):
        part.append(table)
        steps += len(table)
        advance(len(table))
        enough = steps >= settings.steps and count >= len(Split)
        if enough or sum(map(len, part)) >= STEPS_PER_PART:
            yield pa.concat_tables(part)
            part = []
        if enough:
            return


def record_episode(agent: Agent, settings: RecordSettings, episode: NumberedEpisode) -> pa.Table:
    interface = agent.interface
    frames = settings.keeps_frames(interface)
    rows: dict[str, list[Any]] = defaultdict(list)
    with new_games(interface, [episode.seed], noise=settings.noise, render=frames) as groups:
        games = next(groups)
        shown = _pictures(games[0]) if frames else {}
        for game, step in roll_out(games, agent.policy):
            place = {"episode": episode.number, "step": game.steps - 1}
            row = place | {"split": np.int8(episode.split)} | _row(step, shown, interface)
            row |= {"terminated": bool(game.terminated), "truncated": bool(game.truncated)}
            for name, value in row.items():
                rows[name].append(value)
            shown = _pictures(game) if frames and not game.over else {}
    header = Header(
        env=interface.spec.id,
        features=interface.features,
        actions=interface.actions,
        preprocessing=interface.spec.preprocessing,
    )
    return to_table(rows, header)


def _pictures(game: Game) -> dict[str, bytes]:
    """What is stored of the screen and the console, before the next action changes them."""
    frame, rendered = game.pictures()
    cells = {"frame": frame.tobytes()}
    cells |= {} if rendered is None else {"colour": to_png(rendered)}
    return cells | ({} if (ram := ram_of(game.env)) is None else {"ram": ram.tobytes()})


def _row(step: Step, pictures: dict[str, bytes], interface: Interface) -> dict[str, Any]:
    row: dict[str, Any] = {"observation": step.observation} if interface.features else {}
    row |= pictures | ({} if step.mask is None else {"mask": step.mask})
    # A prototype model scores only the actions that its demonstrations showed.
    if pictures and step.scores is not None and len(step.scores) == len(interface.actions):
        row["scores"] = step.scores.astype(np.float32)
    executed = np.reshape(step.executed, step.label.shape).astype(step.label.dtype)
    return row | {"action": step.label, "executed_action": executed, "reward": step.reward}
