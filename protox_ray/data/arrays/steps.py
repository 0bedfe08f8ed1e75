"""From other tools' arrays, with a row for each step, to trajectories."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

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
from protox_ray.envs.observations.frames import levels_between, on_our_scale
from protox_ray.envs.observations.parts import PICTURE, USUAL_STACK, Camera, Parts
from protox_ray.envs.observations.spaces import is_picture, plain_features
from protox_ray.errors import ProtoxError


def from_arrays(
    seen: Mapping[str, np.ndarray],
    actions: np.ndarray | None,
    mask: np.ndarray | None,
    episodes: Episodes,
    spec: DataSpec,
    needs: Needs | None,
    stated: Actions | None = None,
) -> Trajectories:
    """The arrays are in the order of `episodes`. Only data for a model may lack `actions`.

    Args:
        seen: The observations, part by part. Each camera is known by its name here.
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
    for part in seen.values():
        if part.dtype.kind not in "biuf":
            raise ProtoxError(f"{source}: the observations are {part.dtype}, not numbers.")
    pictures = {name: part for name, part in seen.items() if is_picture(part.shape[1:])}
    if blocks := [part.reshape(steps, -1) for name, part in seen.items() if name not in pictures]:
        numbers = blocks[0] if len(blocks) == 1 else np.hstack(blocks)
        check_features(numbers.shape[1], source, "Pictures must keep their height and width.")
        features = plain_features([f"x[{index}]" for index in range(numbers.shape[1])])
        if len(seen) == 1 and len(shape := next(iter(seen.values())).shape[1:]) == 2:
            # It may be a list of objects, so its features keep their rows and columns.
            paths = zip(features, np.ndindex(shape), strict=True)
            features = tuple(feature.replace(path=path) for feature, path in paths)
        data = replace(data, observation=numbers, features=features)
    if not pictures:
        return data
    names = pictures if len(seen) > 1 else [PICTURE]
    read = partial(_read_camera, episode=episodes.number, spec=spec, alone=len(seen) == 1)
    cameras, pixels = zip(*map(read, names, pictures.values()), strict=True)
    parts = Parts(cameras=cameras, numbers=data.features or ())
    return replace(data, stored=StoredStates.of(parts, pixels, data.observation))


def _as_stated(actions: np.ndarray, stated: Actions, spec: DataSpec) -> np.ndarray:
    action, _ = read_actions(actions, spec.replace(actions=None), stated)
    action = action.reshape(len(action), *stated.shape)
    if isinstance(stated, DiscreteActions) and (
        stated.targets(action).sum() != len(action) * len(stated.parts)
    ):
        raise ProtoxError(f"{spec.source} holds actions outside its own action space.")
    return action


def _read_camera(
    name: str, pictures: np.ndarray, episode: np.ndarray, spec: DataSpec, alone: bool
) -> tuple[Camera, PixelStates]:
    """Single frames are stacked where they are `alone`, since nothing else then shows motion."""
    check_finite(pictures, "observation", spec.source)
    stacks = np.moveaxis(as_stacks(pictures, spec), -1, 2)
    _, count, colours, height, width = stacks.shape
    darkest, brightest = float(stacks.min()), float(stacks.max())
    if darkest >= 0 and brightest <= 255:  # the file needn't show black or white
        darkest, brightest = 0, 1 if brightest <= 1 else 255
    is_own = count > 1 or not alone
    # Lone grey frames go to an agent as Atari's do, whichever way round the file has them.
    is_whole = stacks[0].size == pictures[0].size and (colours > 1 or not alone)
    camera = Camera(
        name=name,
        height=height,
        width=width,
        colours=colours,
        stack=count if is_own else USUAL_STACK,
        own_stack=is_own,
        levels=levels_between(darkest, brightest, pictures.dtype),
        layout=pictures.shape[1:] if is_whole else None,
    )
    camera = spec.as_asked(camera)
    steps = (on_our_scale(stack, camera.levels) for stack in stacks)
    return camera, PixelStates.of(camera, steps, episode)
