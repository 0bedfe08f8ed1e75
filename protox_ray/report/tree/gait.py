"""Which leaf acts in which phase of a movement that repeats, such as a walker's gait."""

from typing import NamedTuple

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import PercentFormatter

from protox_ray.report.common.charts import LABEL_LENGTH, Chart
from protox_ray.report.common.palette import ACCENT, WASH
from protox_ray.report.common.wording import count, shortened
from protox_ray.report.tree.diagram import leaf_numbers
from protox_ray.trees.model.named import NamedTree

# A gait repeats this often in the episode, takes at least this many steps, and each cycle
# correlates at least this well with the last.
LEAST_CYCLES, SHORTEST_CYCLE, LEAST_LIKENESS = 4, 4, 0.35
PHASES, MOST_LEAVES = 20, 40


class Cycle(NamedTuple):
    """`phase` runs from 0 to 1 at each step, and is 0 where the feature `clock` peaks."""

    steps: int
    clock: int
    phase: np.ndarray


def cycle_of(states: np.ndarray) -> Cycle | None:
    """The cycle that an episode's states (steps, features) go through, if they have one."""
    from scipy.ndimage import gaussian_filter1d  # these take a second, which most pages can save
    from scipy.signal import correlate, find_peaks

    spread = states.std(axis=0)
    if not spread.any():
        return None
    scaled = (states - states.mean(axis=0)) / np.where(spread > 0, spread, np.inf)
    likeness = sum(correlate(column, column)[len(column) - 1 :] for column in scaled.T)
    likeness = np.asarray(likeness)[: len(states) // LEAST_CYCLES + 1] / np.square(scaled).sum()
    lags, peaks = find_peaks(likeness, height=LEAST_LIKENESS, prominence=LEAST_LIKENESS)
    if not len(lags):
        return None
    # Two cycles may fit a whole number of steps better than one does.
    steps = int(lags[peaks["peak_heights"] >= 0.7 * peaks["peak_heights"].max()][0])
    if steps < SHORTEST_CYCLE:
        return None
    # Complex demodulation: each feature's wave of that length, followed as its pace drifts.
    turns = np.exp(2j * np.pi * np.arange(len(states)) / steps)
    waves = gaussian_filter1d(scaled / turns[:, None], sigma=0.5 * steps, axis=0)
    clock = int(abs(waves).mean(axis=0).argmax())
    return Cycle(steps, clock, np.angle(waves[:, clock] * turns) / (2 * np.pi) % 1)


def shares_by_phase(phase: np.ndarray, leaves: np.ndarray) -> dict[int, np.ndarray]:
    """Each leaf's share of the steps in each phase, with the leaves in the order of their turn."""
    slots = (phase * PHASES).astype(int) % PHASES
    totals = np.maximum(np.bincount(slots, minlength=PHASES), 1)
    met, visits = np.unique(leaves, return_counts=True)
    busiest = met[np.argsort(-visits, kind="stable")[:MOST_LEAVES]].tolist()

    def turn(leaf: int) -> float:
        return float(np.angle(np.exp(2j * np.pi * phase[leaves == leaf]).sum()) % (2 * np.pi))

    return {
        leaf: np.bincount(slots[leaves == leaf], minlength=PHASES) / totals
        for leaf in sorted(busiest, key=turn)
    }


def gait_chart(named: NamedTree, states: np.ndarray) -> Chart | None:
    """None unless the actions are continuous, the states repeat, and the leaves take turns."""
    leaves, numbers = named.tree.leaves_of(states), leaf_numbers(named)
    met = len(set(leaves.tolist()))
    if named.actions.discrete or met < 2 or (cycle := cycle_of(states)) is None:
        return None
    shares = shares_by_phase(cycle.phase, leaves)
    clock = shortened(named.features[cycle.clock].name, LABEL_LENGTH)
    caption = f"A cycle takes about {cycle.steps} steps, and starts where {clock} peaks."
    if unmet := len(numbers) - met:
        caption += f" The episode never reaches {count(unmet, 'other leaf', 'other leaves')}."
    if met > len(shares):
        caption += f" The {met - len(shares)} that it reaches least are left out."
    chart = Chart("Leaves over the gait", caption)
    with chart.drawing("phase of the cycle", "leaf", (4.6, 2.0 + 0.15 * len(shares))) as axes:
        image = axes.imshow(
            list(shares.values()),
            LinearSegmentedColormap.from_list("share", (WASH, ACCENT)),
            vmin=0,
            vmax=1,
            extent=(0, 1, len(shares) - 0.5, -0.5),
            aspect="auto",
            interpolation="none",
        )
        axes.set_yticks(range(len(shares)), [str(numbers[leaf]) for leaf in shares])
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        label = "share of the steps in that phase"
        axes.figure.colorbar(image, label=label, format=PercentFormatter(1), aspect=35)
    return chart
