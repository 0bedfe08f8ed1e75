"""Decision surfaces: the actions of an agent and a tree over a plane of two features."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Colormap, LinearSegmentedColormap, ListedColormap, to_hex, to_rgb
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import distance_transform_edt

from protox_ray.envs.actions import Actions, Choice
from protox_ray.report.common.charts import LABEL_LENGTH, ON_IT, Chart, label_points, legend
from protox_ray.report.common.palette import (
    CONTINUOUS,
    INK,
    PAPER,
    WARNING,
    colour_of,
)
from protox_ray.report.common.scores import Figures
from protox_ray.report.common.wording import shortened

_TITLES = {"agent": "Agent", "tree": "Tree", "refined": "Refined tree"}


def surface(surfaces: Figures, name: str, actions: Actions, span: tuple[float, float]) -> Chart:
    """The action of the policy `name` over the plane. `span` is a continuous action's scale."""
    chart = Chart(_TITLES[name], f"The {_TITLES[name].lower()}'s action at each point.")
    grid = np.array(surfaces["actions"][name])
    with chart.drawing(*_axis_names(surfaces)) as axes:
        if isinstance(actions, Choice):
            tints = [_tint(colour_of(index)) for index in range(len(actions))]
            chosen = actions.index(grid)
            scale = (-0.5, len(actions) - 0.5)
            image = _paint(axes, surfaces, chosen, ListedColormap(tints), scale)
            taken = np.unique(actions.index(np.array(list(surfaces["actions"].values()))))
            patches = [Patch(color=tints[index]) for index in taken]
            legend(axes, patches, [actions.names[index] for index in taken])
            label_points(axes, _regions(image, chosen, actions.names), ON_IT)
        else:
            colours = LinearSegmentedColormap.from_list("action", CONTINUOUS)
            _colour_bar(axes, _paint(axes, surfaces, grid, colours, span), actions.names[0])
    return chart


def difference(surfaces: Figures, name: str, actions: Actions, span: tuple[float, float]) -> Chart:
    chart = Chart("Where they differ", "A difference matters only where the agent goes: the dots.")
    gaps = abs(np.array(surfaces["actions"][name]) - np.array(surfaces["actions"]["agent"]))
    strongest = _tint(WARNING, 0.55) if actions.discrete else WARNING
    colours = LinearSegmentedColormap.from_list("gap", (CONTINUOUS[1], strongest))
    with chart.drawing(*_axis_names(surfaces)) as axes:
        if actions.discrete:
            _paint(axes, surfaces, gaps > 0, colours, (0, 1))
            handles = [Patch(color=strongest), Line2D([], [], color=INK, marker=".", linestyle="")]
            legend(axes, handles, ["different actions", "the agent's states"])
        else:
            image = _paint(axes, surfaces, gaps, colours, (0, span[1] - span[0]))
            _colour_bar(axes, image, f"gap in {actions.names[0]}")
    return chart


def _axis_names(surfaces: Figures) -> tuple[str, str]:
    x, y = (shortened(name, LABEL_LENGTH) for name in surfaces["axes"])
    return x, y


def _paint(
    axes: Axes, surfaces: Figures, grid: np.ndarray, colours: Colormap, span: tuple[float, float]
) -> AxesImage:
    """`grid` with the agent's states over it. Its cells are centred on the points sampled."""
    ends = []
    for (low, high), points in zip(surfaces["spans"], grid.shape[::-1], strict=True):
        half = (high - low) / (points - 1) / 2 or 0.5
        ends += [low - half, high + half]
    image = axes.imshow(
        grid,
        colours,
        vmin=span[0],
        vmax=span[1],
        extent=(ends[0], ends[1], ends[2], ends[3]),
        origin="lower",
        aspect="auto",
        interpolation="none",
    )
    x, y = np.transpose(surfaces["visited"])
    axes.plot(x, y, "o", color=INK, markersize=2.4, markeredgecolor=PAPER, markeredgewidth=0.3)
    axes.locator_params(nbins=5)
    return image


def _tint(colour: str, white: float = 0.4) -> str:
    """A colour with enough white in it for dots and names to be read on it."""
    red, green, blue = white + (1 - white) * np.array(to_rgb(colour))
    return to_hex((red, green, blue))


def _regions(
    image: AxesImage, chosen: np.ndarray, names: tuple[str, ...]
) -> Iterator[tuple[str, tuple[float, float]]]:
    """Each action's name, at the point with most room for it: colour isn't the only cue."""
    left, right, bottom, top = image.get_extent()
    for action in np.unique(chosen):
        name = shortened(names[action], 16)
        text_shape = (1, 2 / max(len(name), 2))  # a name needs more room across than down
        room = distance_transform_edt(np.pad(chosen == action, 1), text_shape)[1:-1, 1:-1]
        if room.max() >= 2:
            y, x = (np.array(np.unravel_index(room.argmax(), room.shape)) + 0.5) / room.shape
            yield name, (left + x * (right - left), bottom + y * (top - bottom))


def _colour_bar(axes: Axes, image: AxesImage, name: str) -> None:
    label = shortened(name, LABEL_LENGTH)
    axes.figure.colorbar(
        image, location="bottom", label=label, aspect=35, pad=0.02, ticks=MaxNLocator(4)
    )
