"""Which pixels of a state something rests on, found by covering them a patch at a time."""

import math
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from protox_ray.envs.observations.parts import States

# A square picture is this many strides across, and a patch is two: 12 pixels of Atari's 84.
# The others are tried in turn where no patch has any effect, as when a thing is larger than one.
STRIDES = (14, 7, 4)
# Then this many patches of half the size, where the map is strongest, tell neighbours apart.
FINE_PATCHES = 16
BATCH = 64

Patch = tuple[slice, slice]
# Takes a whole state followed by changed ones, and gives what each change did: (states,).
Effects = Callable[[States], np.ndarray]


def patches(shape: Sequence[int], strides: int = STRIDES[0]) -> list[Patch]:
    """Squares that overlap by half, and cover a picture."""
    stride = max(1, round(math.sqrt(math.prod(shape)) / strides))
    starts = (range(0, max(side - stride, 1), stride) for side in shape)
    return [np.s_[y : y + 2 * stride, x : x + 2 * stride] for y, x in product(*starts)]


def busyness(state: States, background: States) -> list[np.ndarray]:
    """For each camera, (height, width): how far each pixel is from the background's."""
    pairs = zip(state.pictures, background.pictures, strict=True)
    return [abs(seen[0] - ground[0].astype(np.float32)).mean(axis=0) for seen, ground in pairs]


def occlusion_maps(effects_of: Effects, state: States, background: States) -> list[np.ndarray]:
    """For each camera, (height, width): each pixel's part in the effect of covering patches.

    This is occlusion (Zeiler and Fergus, 2014), with the `background` for a cover. A patch's effect
    is shared among its pixels by how much the cover changes them, so a small thing stands out.
    """
    busy = busyness(state, background)

    def map_of(camera: int, covered: Sequence[Patch]) -> np.ndarray:
        apart = busy[camera]
        changing = [patch for patch in covered if apart[patch].any()]
        total, covers = np.zeros((2, *apart.shape))
        for start in range(0, len(changing), BATCH - 1):
            batch = changing[start : start + BATCH - 1]
            effects = effects_of(_covered(state, background, camera, batch))[1:]
            for patch, effect in zip(batch, effects, strict=True):
                total[patch] += effect / apart[patch].sum()
                covers[patch] += 1
        return apart * total / np.maximum(covers, 1)

    def refined(camera: int, strides: int) -> np.ndarray:
        coarse = map_of(camera, patches(busy[camera].shape, strides))
        fine = [patch for patch in patches(coarse.shape, 2 * strides) if coarse[patch].any()]
        fine.sort(key=lambda patch: -coarse[patch].sum())
        return (coarse + map_of(camera, fine[:FINE_PATCHES])) / 2

    for strides in STRIDES:
        maps = [refined(camera, strides) for camera in range(len(busy))]
        if any(found.any() for found in maps):
            break
    return maps


def _covered(state: States, background: States, camera: int, batch: Sequence[Patch]) -> States:
    """The state as it is, and then with each of these patches of one camera covered."""
    copies = state[np.zeros(1 + len(batch), int)]
    for picture, (rows, columns) in zip(copies.pictures[camera][1:], batch, strict=True):
        picture[:, rows, columns] = background.pictures[camera][0, :, rows, columns]
    return copies
