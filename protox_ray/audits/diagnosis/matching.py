"""Which of here's features and actions is which of home's, and with which sign.

A world is a graph. Its nodes are its features and actions, and its edges say how strongly they
move one another, in no units. Two graphs are matched by graduated assignment (Gold and Rangarajan,
1996), which lets the nodes that are unlike any other settle first, and then tells apart those that
are alike, such as a robot's legs, by their edges to the settled ones.
"""

from collections.abc import Iterator

import numpy as np
from scipy.optimize import linear_sum_assignment

from protox_ray.audits.diagnosis.faults import Alignment
from protox_ray.audits.diagnosis.responses import Responses, WorldComparison

NEVER = 1e3
# What it costs a node to move, and to turn its sign, and how many times that it costs a feature. A
# symmetric body has several good matches, and each row favours another.
COSTS = (
    (0.0, NEVER, 1),
    (0.3, NEVER, 1),
    (NEVER, 0.02, 1),
    (NEVER, 0.3, 1),
    (0.02, 0.1, 1),
    (0.3, 0.3, 1),
    (0.02, 0.02, 100),
)
COLDNESS = np.geomspace(0.3, 20, 30)
# An edge this weak is sampling noise.
NOISE = 0.02
SINKHORN_ROUNDS = 10


def matches(
    comparison: WorldComparison, may_be: np.ndarray, may_turn: np.ndarray
) -> Iterator[Alignment]:
    """A match for each of the `COSTS`.

    Args:
        may_be: (nodes, nodes), whether home's node may be at that place here.
        may_turn: (nodes,), whether its sign may differ.
    """
    home, here, count = comparison.home, comparison.here, comparison.home.features
    edges = list(zip(_edges(home), _edges(here), strict=True))
    kept, turned = (unlikeness(comparison, sign) + NEVER * ~may_be for sign in (1, -1))
    for moving, turning, for_features in COSTS:
        factors = np.where(np.arange(len(kept)) < count, for_features, 1)
        moved = moving * factors[:, None] * (1 - np.eye(len(kept)))
        costs = (
            np.array([kept, turned + np.where(may_turn, turning * factors, NEVER)[:, None]]) + moved
        )
        places, signs = _annealed(edges, costs)
        yield Alignment(
            places[:count], signs[:count], np.zeros(count), places[count:] - count, signs[count:]
        )


def _edges(world: Responses) -> list[np.ndarray]:
    """What moves what, and what moves together for other reasons. A root lets weak edges count."""
    inputs, across, changes = world.blocks
    coefficients = world.coefficients(0.03)
    residuals = changes - coefficients @ across.T
    layers = []
    for block in (coefficients, residuals):
        layer = np.zeros_like(inputs)
        layer[: len(block), : block.shape[1]] = block
        np.fill_diagonal(layer, 0)
        layers.append(np.sign(layer) * np.sqrt((abs(layer) - NOISE).clip(0, 1)))
    return layers


def unlikeness(comparison: WorldComparison, sign: int = 1) -> np.ndarray:
    """(nodes, nodes), by what each is like alone. No trait counts much, as units may differ."""
    home, here, count = comparison.home, comparison.here, comparison.home.features
    costs = np.zeros((len(home.inputs.mean),) * 2)
    traits = zip(_traits(home, sign), _traits(here, 1), strict=True)
    costs[:count, :count] = sum(np.tanh(abs(ours[:, None] - theirs)) for ours, theirs in traits)
    return costs / 2


def _traits(world: Responses, sign: int) -> list[np.ndarray]:
    states = world.states
    return [
        np.log(states.deviation + 1e-12),
        np.arcsinh(sign * states.mean / states.unit) / 2,
        np.log(world.changes.deviation / states.unit + 1e-3),
        2 * world.unexplained,
    ]


def _annealed(
    edges: list[tuple[np.ndarray, np.ndarray]], costs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each node's place and sign. `costs` is (2, nodes, nodes): with the sign kept, and turned."""
    match = np.zeros(costs.shape[1:])
    for coldness in COLDNESS.repeat(2):
        support = sum(ours @ match @ theirs.T + ours.T @ match @ theirs for ours, theirs in edges)
        gains = np.array([support, -support]) - costs
        shares = np.exp((coldness * (gains - gains.max(axis=(0, 2), keepdims=True))).clip(-200))
        either, columns = shares.sum(axis=0), np.ones(len(match))
        for _ in range(SINKHORN_ROUNDS):
            rows = 1 / (either @ columns)
            columns = 1 / (rows @ either)
        # Half a step, since two nodes that both follow the other would never meet.
        match = (match + (shares[0] - shares[1]) * np.outer(rows, columns)) / 2
    nodes, places = linear_sum_assignment(gains.max(axis=0), maximize=True)
    return places, 1.0 - 2 * gains.argmax(axis=0)[nodes, places]
