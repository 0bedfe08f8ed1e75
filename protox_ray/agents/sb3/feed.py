"""From our states to what an SB3 network saw at home, checked against what its zip says."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from protox_ray.agents.native import as_learnt, native_batch, refuse_shifted, same_choices
from protox_ray.agents.normalization import Scalers, Statistics, by_key
from protox_ray.agents.sb3.file import SavedModel
from protox_ray.agents.sb3.spaces import is_image
from protox_ray.agents.sb3.statistics import is_inside, met_vecnormalize
from protox_ray.envs.interface import Interface, inspect_env
from protox_ray.envs.observations.spaces import Coded, is_picture
from protox_ray.envs.observations.stacking import stack_axis
from protox_ray.envs.spec import EnvSpec
from protox_ray.errors import ProtoxError

# Versions of a task differ a little in their bounds. Other units differ by more than this factor.
OTHER_UNITS = 3

_COUNTS = {spaces.Discrete: "n", spaces.MultiDiscrete: "nvec", spaces.MultiBinary: "shape"}


@dataclass(frozen=True)
class Preprocessor:
    """Turns a batch of our states into the observations that SB3's `predict` took.

    Attributes:
        shown: The environment's observations, as `as_learnt` gives them.
        restacked: For the parts whose `stack` frames were joined along another axis at home, ours
            and that one, in a batch.
    """

    shown: Space
    scalers: Scalers
    stack: int
    restacked: dict[str | None, tuple[int, int]]

    def __call__(self, states: np.ndarray) -> Any:
        batch = native_batch(self.shown, states)
        if not (self.scalers or self.restacked):
            return batch
        parts = by_key(batch)
        for key, (ours, theirs) in self.restacked.items():
            parts[key] = np.concatenate(np.split(parts[key], self.stack, ours), theirs)
        for key, scale in self.scalers.items():
            parts[key] = scale(parts[key])
        return parts if isinstance(batch, dict) else parts[None]


def set_up(
    saved: SavedModel, env: EnvSpec, statistics: Statistics | None
) -> tuple[Interface, Preprocessor, list[str]]:
    """The environment as the agent needs it, its feed, and any signs of a missing wrapper.

    It is refused if the two can't fit.
    """
    for space in (saved.observation_space, saved.action_space):
        refuse_shifted(space, saved.name)
    scalers, stack = statistics.scalers if statistics else {}, env.preprocessing.stack
    frames = _one_frame(env)
    padding = _padding(frames, scalers)
    interface = inspect_env(env.replace(preprocessing=env.preprocessing.replace(padding=padding)))
    shown = as_learnt(interface.observation_space, saved.observation_space)
    ours, theirs = by_key(shown), by_key(saved.observation_space)
    for key, part in by_key(interface.observation_space).items():
        if isinstance(part, Coded) and _fits(part.box, theirs.get(key)):
            ours[key] = part.box  # the codes were declared after it had learnt
    shapes, restacked = {}, {}  # as the library got each part, before it turned pictures
    for key, part in ours.items():
        if _fits(part, theirs.get(key)):
            shapes[key] = part.shape
        elif key in frames and key in theirs:
            axes, shape = _stacked_otherwise(frames[key].shape, stack)
            if _fits(spaces.Box(0, 1, shape), theirs[key]):
                restacked[key], shapes[key] = axes, shape
    if not shapes.keys() == ours.keys() == theirs.keys():
        raise _misfit(saved, interface, "observations", saved.observation_space, shown)
    _check_actions(saved, interface)
    if padding:
        scalers = {key: scaler.tiled(shapes[key]) for key, scaler in scalers.items()}
    for key, scaler in scalers.items():
        if shapes.get(key) != scaler.mean.shape:
            raise ProtoxError(
                f"{statistics and statistics.path} holds statistics of shape {scaler.mean.shape}, "
                "which don't fit the agent's observations. Pass the right file with --vecnormalize."
            )
    unscaled = {k: p for k, p in ours.items() if isinstance(p, spaces.Box) and k not in scalers}
    signs = {_sign_of_a_wrapper(saved, key, part, stack) for key, part in unscaled.items()}
    return interface, Preprocessor(shown, scalers, stack, restacked), sorted(filter(None, signs))


def _one_frame(env: EnvSpec) -> dict[Any, Any]:
    """The spaces of the parts that are stacked, before they are."""
    if env.preprocessing.stack == 1:
        return {}
    single = env.replace(preprocessing=env.preprocessing.replace(stack=1))
    return by_key(inspect_env(single).observation_space)


def _padding(frames: dict[Any, Any], scalers: Scalers) -> list[float] | None:
    """The zoo scales, then pads its stack with zeros: in raw units, with the mean."""
    first = [key in frames and frames[key].shape == s.mean.shape for key, s in scalers.items()]
    if not (first and all(first)):
        return None
    means = [scalers[k].mean if k in scalers else np.zeros(f.shape) for k, f in frames.items()]
    return np.concatenate(means, axis=None).tolist()


def _fits(ours: Space, theirs: Space | None) -> bool:
    if isinstance(ours, spaces.Box) and isinstance(theirs, spaces.Box):
        turned = ours.shape[-1:] + ours.shape[:-1]
        return theirs.shape == ours.shape or (is_image(theirs) and theirs.shape == turned)
    for kind, counts in _COUNTS.items():  # whatever the type of whole number that holds them
        if isinstance(ours, kind) and isinstance(theirs, kind):
            return np.array_equal(
                np.ravel(getattr(ours, counts)), np.ravel(getattr(theirs, counts))
            )
    return False


def _stacked_otherwise(frame: tuple[int, ...], stack: int) -> tuple[tuple[int, int], Any]:
    """Our axis in a batch and the other one that `VecFrameStack` offers, and the shape of that."""
    if stack_axis(frame) == 0:
        return (1, -1), (*frame[:-1], frame[-1] * stack)
    return (-1, 1), (frame[0] * stack, *frame[1:])


def _check_actions(saved: SavedModel, interface: Interface) -> None:
    ours, theirs = interface.action_space, saved.action_space
    if isinstance(ours, spaces.Box) and isinstance(theirs, spaces.Box):
        bounds = [ours.low, ours.high], [theirs.low, theirs.high]
        same = ours.shape == theirs.shape and np.allclose(*bounds)
    else:
        same = same_choices(theirs, interface.actions)
    if not same:
        raise _misfit(saved, interface, "actions", theirs, ours)


def _misfit(
    saved: SavedModel, interface: Interface, what: str, theirs: Space, ours: Space
) -> ProtoxError:
    advice = "Check --env, its arguments and its wrappers."
    times, rest = divmod(spaces.flatdim(theirs), spaces.flatdim(ours))
    times *= interface.spec.preprocessing.stack
    if what == "observations" and times > interface.spec.preprocessing.stack and not rest:
        advice += f" If it had VecFrameStack, pass --agent-arg frame_stack={times}."
    elif what == "observations" and interface.spec.preprocessing.stack > 1:
        advice += f" We stack {interface.spec.preprocessing.stack} frames: check that too."
    named = [
        f"Box({space.shape})" if isinstance(space, spaces.Box) and what != "actions" else space
        for space in (theirs, ours)
    ]
    return ProtoxError(
        f"{saved.name} doesn't fit {interface.spec.id}: its {what} are {named[0]}, and the "
        f"environment's are {named[1]}. {advice}"
    )


def _sign_of_a_wrapper(saved: SavedModel, key: str | None, ours: spaces.Box, stack: int) -> str:
    """What shows that a wrapper changed the numbers at home and is missing here, if anything."""
    theirs = by_key(saved.observation_space)[key]
    other_units = _other_units(ours, theirs)
    if is_picture(ours.shape) or is_image(theirs):
        if other_units or (ours.dtype == np.uint8) != (theirs.dtype == np.uint8):
            raise ProtoxError(
                f"{saved.name} learnt from pictures of {theirs.dtype}, and the environment shows "
                f"{ours.dtype}; their ranges are {_range(theirs)} and {_range(ours)}. Pass the "
                "wrapper that converted them with --wrapper, or the statistics with --vecnormalize."
            )
        return ""
    if ours.shape != theirs.shape:
        return ""
    same_bounds = np.allclose([ours.low, ours.high], [theirs.low, theirs.high])
    seen = {} if same_bounds or met_vecnormalize(saved) else saved.observations("_last_obs")
    if other_units or (stack == 1 and key in seen and not is_inside(ours, seen[key])):
        return f"{saved.name} learnt from numbers in another range than the environment shows."
    if stack == 1 or not same_bounds:
        return ""
    # VecFrameStack lists each bound `stack` times running, where any other stack has our order.
    if np.allclose(np.repeat(ours.high[..., : ours.shape[-1] // stack], stack, -1), ours.high):
        return ""
    return (
        f"{saved.name} had its frames stacked by something other than VecFrameStack, which may "
        "fill an episode's first stack otherwise than frame_stack does."
    )


def _other_units(ours: spaces.Box, theirs: spaces.Box) -> bool:
    """Whether the finite ranges differ in their widths, in whatever order they are listed."""
    first, second = (np.sort(s.high.astype(float) / 2 - s.low / 2, None) for s in (ours, theirs))
    if not ((first < 1e30) == (second < 1e30)).all():
        return False
    narrow, wide = np.minimum(first, second), np.maximum(first, second)
    return bool(((wide < 1e30) & (wide / OTHER_UNITS > narrow)).any())


def _range(space: spaces.Box) -> str:
    return f"{space.low.min():g}..{space.high.max():g}"
