"""From other tools' arrays of observations and actions to trajectories."""

import numpy as np

from protox_ray.data.limits import MAX_DISCRETE_ACTIONS
from protox_ray.data.spec import DataSpec
from protox_ray.data.states import PixelStates
from protox_ray.data.trajectories import Trajectories, check_finite
from protox_ray.envs.actions import Actions, Choice, Quantities
from protox_ray.envs.frames import to_bytes, to_frames
from protox_ray.envs.spaces import MAX_FEATURES, is_picture, plain_features
from protox_ray.errors import ProtoxError


def from_arrays(
    observations: np.ndarray, actions: np.ndarray, episode: np.ndarray | None, spec: DataSpec
) -> Trajectories:
    """Trajectories from arrays with a row for each step; `episode` must not decrease."""
    source = spec.source
    action, action_space = read_actions(actions, spec)
    known = episode is not None
    episode = np.zeros(len(action), np.int64) if episode is None else episode
    if observations.dtype.kind not in "biuf":
        raise ProtoxError(f"{source}: the observations are {observations.dtype}, not numbers.")
    if is_picture(observations.shape[1:]):
        pixels = read_pixels(observations, episode, source)
        return Trajectories(
            source, episode, action, action_space, pixels=pixels, has_episodes=known
        )
    numbers = observations.reshape(len(observations), -1)
    if not 0 < numbers.shape[1] <= MAX_FEATURES:
        raise ProtoxError(
            f"{source} has {numbers.shape[1]:,} numbers to an observation; the limit is "
            f"{MAX_FEATURES:,}. Pictures must keep their height and width."
        )
    features = plain_features([f"x[{index}]" for index in range(numbers.shape[1])])
    return Trajectories(
        source, episode, action, action_space, numbers, features, has_episodes=known
    )


def read_pixels(pictures: np.ndarray, episode: np.ndarray, source: str) -> PixelStates:
    shape = pictures.shape[1:]
    if len(shape) > 4 or (len(shape) == 4 and not {shape[1], shape[3]} & {1, 3}):
        raise ProtoxError(f"{source}: observations of shape {shape} aren't pictures or stacks.")
    check_finite(pictures, "observation", source)
    darkest, brightest = pictures.min(), pictures.max()
    if darkest < 0 or brightest > 255:
        raise ProtoxError(
            f"{source}: pixels run from {darkest} to {brightest}, and must lie in 0..1 or 0..255."
        )
    return PixelStates.build((to_frames(to_bytes(p, brightest)) for p in pictures), episode)


def read_actions(actions: np.ndarray, spec: DataSpec) -> tuple[np.ndarray, Actions]:
    """Actions as (steps,) integers or (steps, dimensions) floats, and the space that they imply."""
    source = spec.source
    if not len(actions):
        raise ProtoxError(f"{source} holds no steps.")
    if actions.dtype.kind not in "biuf":
        raise ProtoxError(f"{source}: the actions are {actions.dtype}, not numbers.")
    check_finite(actions, "action", source)
    values = actions.reshape(len(actions), -1)
    whole = bool((values % 1 == 0).all())
    if spec.actions == "continuous" or (spec.actions is None and not whole):
        return values.astype(np.float64), Quantities.unbounded(values.shape[1])
    if not whole:
        raise ProtoxError(f"{source}: the actions aren't whole numbers, so they can't be discrete.")
    remedy = "If they are quantities, pass --data-arg actions=continuous."
    if values.shape[1] > 1:
        raise ProtoxError(
            f"{source} has {values.shape[1]} whole numbers to an action. MultiDiscrete and one-hot "
            f"actions aren't supported: give one number a step. {remedy}"
        )
    action = values[:, 0].astype(np.int64)
    choices = np.unique(action)
    if len(choices) > MAX_DISCRETE_ACTIONS:
        raise ProtoxError(
            f"{source} has {len(choices):,} different actions; the limit is "
            f"{MAX_DISCRETE_ACTIONS}. {remedy}"
        )
    if choices[0] >= 0 and choices[-1] < MAX_DISCRETE_ACTIONS:
        choices = np.arange(choices[-1] + 1)  # so that an action is also its position in a list
    return action, Choice.among(choices.tolist())
