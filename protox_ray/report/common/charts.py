"""Matplotlib figures as SVG pictures, all in one style."""

import base64
import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from matplotlib import style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from protox_ray.report.common.palette import INK, MUTED, PAPER, RULE
from protox_ray.report.common.wording import shortened

LABEL_LENGTH = 32

# For text that is written over the data.
_ON_A_PLATE: dict[str, Any] = {
    "size": 8,
    "bbox": {"boxstyle": "round,pad=0.15", "color": PAPER, "alpha": 0.8, "linewidth": 0},
    "in_layout": False,
    "ha": "center",
    "va": "center",
    "textcoords": "offset points",
}
# Where a label may go, in points from what it names, the best place first.
ON_IT = ((0, 0),)
BESIDE_IT = ((10, 8), (-10, 8), (10, -8), (-10, -8), (0, 11), (0, -11), (13, 0), (-13, 0))

_STYLE = {
    "text.parse_math": False,  # a user's `$x$` is a name, not a formula
    "svg.fonttype": "none",  # the browser sets the text, in any script, and an editor can change it
    "svg.hashsalt": "protox-ray",
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 10,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": MUTED,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": RULE,
    "grid.linewidth": 0.5,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "legend.columnspacing": 1.0,
    "legend.handlelength": 1.4,
    "legend.handletextpad": 0.4,
    "errorbar.capsize": 2.5,
}


@dataclass
class Chart:
    """One plot. It is narrow enough for a phone, so a figure of several panels is several charts.

    Attributes:
        caption: What it shows, which is also what a screen reader says.
    """

    title: str
    caption: str
    uri: str = ""

    @contextmanager
    def drawing(self, x: str, y: str, size: tuple[float, float] = (4.0, 3.4)) -> Iterator[Axes]:
        """Axes with these labels. What the block draws on them becomes `uri`."""
        with style.context(["default", _STYLE]), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            figure = Figure(size, layout="constrained")
            canvas, axes = FigureCanvasSVG(figure), figure.add_subplot()
            axes.set(title=self.title, xlabel=x, ylabel=y)
            yield axes
            picture = io.BytesIO()
            canvas.print_svg(picture, metadata={"Date": None, "Creator": None})
        self.uri = "data:image/svg+xml;base64," + base64.b64encode(picture.getvalue()).decode()


def label_points(
    axes: Axes, labels: Iterable[tuple[str, Sequence[float]]], places: Sequence[tuple[int, int]]
) -> None:
    """Write each label at the first of its `places` that is free, or else not at all.

    The rest of the chart must have been drawn, since that decides where a point lies.
    """
    assert isinstance(axes.figure, Figure)
    axes.figure.draw_without_rendering()
    taken: list[Bbox] = []
    for text, (x, y) in labels:
        label = axes.annotate(text, (x, y), places[0], **_ON_A_PLATE)
        for place in places:
            label.set_position(place)
            box = label.get_window_extent().padded(1.5)
            inside = axes.bbox.x0 - 4 <= box.x0 and box.x1 <= axes.bbox.x1 + 4
            if inside and not box.count_overlaps(taken):
                taken.append(box)
                break
        else:
            label.remove()


def legend(axes: Axes, handles: Sequence[Artist] = (), labels: Sequence[str] = ()) -> None:
    """A legend under the plot, of these handles or else of all that has a label."""
    if not handles:
        handles, labels = axes.get_legend_handles_labels()
    labels = [shortened(label, LABEL_LENGTH) for label in labels]
    columns = max(1, 54 // (max(map(len, labels)) + 5))
    axes.figure.legend(handles, labels, loc="outside lower center", ncols=columns)
