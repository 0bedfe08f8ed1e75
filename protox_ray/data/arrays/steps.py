"""From other tools' arrays, with a row for each step, to trajectories."""

from dataclasses import replace

import numpy as np

from protox_ray.data.actions import read_actions, read_mask
from protox_ray.data.arrays.channels import as_stacks
from protox_ray.data.episodes import Episodes
from protox_ray.data.limits import check_features
from protox_ray.data.spec import DataSpec, Needs
from protox_ray.data.splits import IN_BLOCKS
from protox_ray.data.states import PixelStates, StoredStates
from protox_ray.data.trajectories import Trajectories, check_finite
from protox_ray.envs.actions import Actions, DiscreteActions
from protox_ray.envs.observations.frames import to_bytes, to_frames
from protox_ray.envs.observations.parts import ATARI
from protox_ray.envs.observations.spaces import is_picture, plain_features
from protox_ray.errors import ProtoxError


def from_arrays(
    observations: np.ndarray,
    actions: np.ndarray | None,
    mask: np.ndarray | None,
    episodes: Episodes,
    spec: DataSpec,
    needs: Needs | None,
    stated: Actions | None = None,
) -> Trajectories:
    """The arrays are in the order of `episodes`. Only data for a model may lack `actions`.

    Args:
        stated: What the actions are, where the file says so.
    """
    source, steps = spec.source, len(episodes.number)
    if not steps:
        raise ProtoxError(f"{source} holds no steps.")
    mask = None if mask is None else mask.reshape(steps, -1)
    if actions is None:
        assert needs is not None
        action, kind = np.empty((steps, 0)), needs.actions
    elif stated is not None:
        action, kind = _as_stated(actions, stated, spec), stated
    else:
        mask_size = 0 if mask is None else mask.shape[1]
        action, kind = read_actions(actions, spec, needs.actions if needs else None, mask_size)
    cautions = episodes.cautions
    if mask is not None:  # a finished model is bound by it, whatever the agent did
        taken, bound = (np.empty(0), needs.actions) if needs else (action, kind)
        mask, of_mask = read_mask(mask, taken, bound, source)
        cautions += of_mask
    if not (needs or episodes.known):
        cautions += (IN_BLOCKS,)
    data = Trajectories(
        source,
        episodes.number,
        action,
        kind,
        mask=mask,
        row=episodes.rows,
        has_episodes=episodes.known,
        cautions=cautions,
    )
    if observations.dtype.kind not in "biuf":
        raise ProtoxError(f"{source}: the observations are {observations.dtype}, not numbers.")
    if is_picture(observations.shape[1:]):
        return replace(
            data, stored=StoredStates.of(ATARI, [_read_pixels(observations, episodes.number, spec)])
        )
    numbers = observations.reshape(steps, -1)
    check_features(numbers.shape[1], source, "Pictures must keep their height and width.")
    features = plain_features([f"x[{index}]" for index in range(numbers.shape[1])])
    return replace(data, observation=numbers, features=features)


def _as_stated(actions: np.ndarray, stated: Actions, spec: DataSpec) -> np.ndarray:
    action, _ = read_actions(actions, spec.replace(actions=None), stated)
    action = action.reshape(len(action), *stated.shape)
    if isinstance(stated, DiscreteActions) and (
        stated.targets(action).sum() != len(action) * len(stated.parts)
    ):
        raise ProtoxError(f"{spec.source} holds actions outside its own action space.")
    return action


def _read_pixels(pictures: np.ndarray, episode: np.ndarray, spec: DataSpec) -> PixelStates:
    check_finite(pictures, "observation", spec.source)
    stacks = as_stacks(pictures, spec)
    darkest, brightest = stacks.min(), stacks.max()
    if darkest < 0 or brightest > 255:
        raise ProtoxError(
            f"{spec.source}: pixels run from {darkest} to {brightest}, and must lie in 0..1 or "
            "0..255."
        )
    return PixelStates.build((to_frames(to_bytes(stack, brightest)) for stack in stacks), episode)
