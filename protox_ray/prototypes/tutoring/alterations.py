"""States changed in ways that play never shows, to ask the agent what it goes by.

In real play, the ball, the score and the scenery move together, so a model can take the agent's
actions for other reasons than the agent's. These changes part them.
"""

import math

import numpy as np

from protox_ray.envs.observations.parts import Parts, States

SWAPPED_SHARE, JOINED_SHARE = 0.3, 0.2
MOST_BOXES = 3
# A picture has about this many cells a side, and a box is from the one to the other of these wide.
CELLS, SMALLEST_BOX, LARGEST_BOX = 14, 4 / 3, 8 / 3
# A cell that shows only background counts as if it differed from it by this many grey levels.
EMPTY_CELL = 1.0


def altered(states: States, parts: Parts, background: States, rng: np.random.Generator) -> States:
    """Copies of states, each changed in one of three ways.

    Boxes of one picture are blanked, or it is joined to another state's, or some whole parts come
    from another state.
    """
    changed, cameras = States.joined([states]), len(parts.cameras)
    busyness = [
        _busyness(pictures[:, -camera.colours :], usual[:, -camera.colours :])
        for camera, pictures, usual in zip(
            parts.cameras, states.pictures, background.pictures, strict=True
        )
    ]
    readings = _readings(parts)
    for row in range(len(states)):
        if not parts.is_one_camera and rng.random() < SWAPPED_SHARE:
            _swap(changed[row : row + 1], states[rng.integers(len(states))], readings, rng)
            continue
        camera = rng.integers(cameras)
        picture = changed.pictures[camera][row]
        if rng.random() < JOINED_SHARE:
            _join(picture, states.pictures[camera][rng.integers(len(states))], rng)
        else:
            _blank(picture, busyness[camera][row], background.pictures[camera][0], rng)
    return changed


def _cell_side(pictures: np.ndarray) -> int:
    height, width = pictures.shape[-2:]
    return max(1, min(round(math.sqrt(height * width) / CELLS), (min(height, width) - 1) // 2))


def _busyness(frames: np.ndarray, background: np.ndarray) -> np.ndarray:
    """(batch, rows, columns): each whole cell's largest difference from the background."""
    side = _cell_side(frames)
    rows, columns = (length // side for length in frames.shape[-2:])
    apart = (np.maximum(frames, background) - np.minimum(frames, background)).max(axis=1)
    strips = apart[:, : rows * side, : columns * side].reshape(len(frames), rows, side, -1)
    return strips.max(axis=2).reshape(-1, rows, columns, side).max(axis=3) + EMPTY_CELL


def _blank(
    picture: np.ndarray, busyness: np.ndarray, background: np.ndarray, rng: np.random.Generator
) -> None:
    """Boxes fall mostly where there is something to hide."""
    weight, side = np.cumsum(busyness), _cell_side(picture)
    for cell in np.searchsorted(weight, weight[-1] * rng.random(rng.integers(MOST_BOXES) + 1)):
        corner = side * np.array(divmod(cell, busyness.shape[1]))
        centre = corner + rng.integers(-(side // 2), side + side // 2 + 1, 2)
        reach = max(1, rng.integers(round(SMALLEST_BOX * side), round(LARGEST_BOX * side) + 1) // 2)
        (top, left), (bottom, right) = np.maximum(centre - reach, 0), centre + reach
        picture[:, top:bottom, left:right] = background[:, top:bottom, left:right]


def _join(picture: np.ndarray, other: np.ndarray, rng: np.random.Generator) -> None:
    """All on one side of a horizontal or vertical line comes from the other picture."""
    axis, margin = rng.integers(1, 3), _cell_side(picture)
    cut = rng.integers(margin, max(margin + 1, picture.shape[axis] - margin))
    side = slice(cut) if rng.random() < 0.5 else slice(cut, None)
    part = np.s_[:, side] if axis == 1 else np.s_[:, :, side]
    picture[part] = other[part]


def _readings(parts: Parts) -> np.ndarray:
    """For each number, the place of the first with its path: a category's flags go together."""
    first: dict[object, int] = {}
    return np.array([first.setdefault(n.path, at) for at, n in enumerate(parts.numbers)], int)


def _swap(state: States, other: States, readings: np.ndarray, rng: np.random.Generator) -> None:
    """Each picture and each reading is as likely as not to come from the other state."""
    for picture, others in zip(state.pictures, other.pictures, strict=True):
        if rng.random() < 0.5:
            picture[:] = others
    taken = (rng.random(len(readings)) < 0.5)[readings]
    state.numbers[:, taken] = other.numbers[:, taken]
