"""One episode with pictures of it, for a page to play."""

import os
import sys
from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from PIL import Image

from protox_ray.agents.policy import Agent
from protox_ray.data.recording.pictures import data_uri
from protox_ray.envs.batches.batch import EnvBatch
from protox_ray.envs.closing import closing
from protox_ray.envs.interface import Interface
from protox_ray.envs.make import make_native
from protox_ray.envs.observations.flattening import made_finite
from protox_ray.errors import ProtoxError
from protox_ray.progress import log
from protox_ray.rollouts.episodes import Columns, Trace, batches_for, seats_of
from protox_ray.rollouts.loop import roll_out

MAX_SIDE = 360
OPENGL_SECONDS = 300


class Take(NamedTuple):
    """Picture `i` is the state in which step `i` is taken.

    In a game it follows one `seat`: the steps are that seat's, each with the game's rewards until
    its next, and `actions` has those of all the agent's seats.

    Attributes:
        trace: Labelled by the agent. Its states have no columns if they are pictures.
        frames: Pairs of a step and its picture, as a data URI.
        fault: Why the pictures stopped, if they did.
    """

    trace: Trace
    frames: list[tuple[int, str]]
    actions: np.ndarray
    seat: str | None
    fault: str | None = None


def film(
    agent: Agent,
    seed: int,
    shown: Container[int],
    most_steps: int | None = None,
    seat: str | None = None,
) -> Take:
    """Play an episode, with a picture at each step that is `shown` and at its end.

    Args:
        seat: In a game, the one to follow, if not the first to have a turn.
    """
    record = partial(_record, agent, seed, shown, most_steps, seat)
    take = _filmed_apart(record) if _uses_opengl(agent.interface) else record(True)
    if take.fault:
        log.warning("The page has no pictures of this episode. %s", take.fault)
    return take


def _record(
    agent: Agent,
    seed: int,
    shown: Container[int],
    most_steps: int | None,
    seat: str | None,
    pictures: bool,
) -> Take:
    interface, columns = agent.interface, Columns()
    camera = _FilmCamera(working=pictures and interface.has_frames)
    with batches_for(interface, [seed], [agent.policy], render=camera.working) as batches:
        batch = next(batches)
        seat, taken = seat or _acting(batch), 0
        camera.shoot(batch, taken, wanted=0 in shown and _acting(batch) == seat)
        for step in roll_out(batch, agent.policy):
            states = step.seen.states if interface.features else np.empty((1, 0))
            labelled = step.labels, step.scores
            columns.add(step, states, step.seen.masks, *labelled, step.rewards, seats_of(step))
            taken += step.seen.seat == seat
            is_shown = taken in shown and _acting(batch) == seat
            camera.shoot(batch, taken, wanted=is_shown or step.ended[0])
            if taken == most_steps:
                break
    ((states, masks, actions, scores, rewards, seats),) = columns.by_episode()
    trace = Trace(made_finite(states), masks, actions, scores, rewards)
    if seat is not None:
        own = np.flatnonzero(seats == seat)
        trace = replace(trace[own], rewards=np.add.reduceat(rewards, [0, *own[1:]])[: len(own)])
    return Take(trace, camera.frames, actions, seat, camera.fault)


def _acting(batch: EnvBatch) -> str | None:
    return None if batch.acting is None else batch.acting.name


class _FilmCamera:
    """Many environments say that they render, and then can't without a display."""

    def __init__(self, working: bool) -> None:
        self.working = working
        self.frames: list[tuple[int, str]] = []
        self.fault: str | None = None

    def shoot(self, batch: EnvBatch, step: int, wanted: bool) -> None:
        if not (self.working and wanted and batch.can_be_pictured(0)):
            return
        try:
            picture = Image.fromarray(batch.picture(0))
        except ProtoxError as error:
            self.working, self.fault = False, str(error)
            return
        picture.thumbnail((MAX_SIDE, MAX_SIDE), Image.Resampling.BOX)
        self.frames.append((step, data_uri(np.asarray(picture))))


def _uses_opengl(interface: Interface) -> bool:
    """Whether it is a MuJoCo task whose pictures aren't what its policy sees anyway."""
    if not (interface.has_frames and interface.original.features and "mujoco" in sys.modules):
        return False
    with closing(make_native(interface.spec)) as env:
        return hasattr(env.unwrapped, "mujoco_renderer")


def _filmed_apart(record: Callable[[bool], Take]) -> Take:
    """In a process of its own: a graphics driver that crashes must not cost the whole run."""
    from joblib.externals.loky import ProcessPoolExecutor

    for backend in _opengl_backends():
        process = ProcessPoolExecutor(1, initializer=_silence, env={"MUJOCO_GL": backend})
        try:
            with suppress(Exception):
                if not (take := process.submit(record, True).result(OPENGL_SECONDS)).fault:
                    return take
        finally:
            process.shutdown(kill_workers=True)
    fault = "MuJoCo found no OpenGL. Without a display, it needs EGL or OSMesa to be installed."
    return record(False)._replace(fault=fault)


def _opengl_backends() -> list[str]:
    if chosen := os.environ.get("MUJOCO_GL"):
        return [chosen]
    headless = sys.platform == "linux" and not os.environ.get("DISPLAY")
    return ["egl", "osmesa"] if headless else ["glfw"]


def _silence() -> None:
    """Drivers write their complaints straight to standard error."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
