"""Numbers in words, scales, fronts, timelines, the diagram's nodes and the colours."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_rgb

from protox_ray.prototypes.explain.evidence import reasoning
from protox_ray.report.common import timeline, wording
from protox_ray.report.common.palette import colour_of
from protox_ray.report.common.scores import Score, scoreboard
from protox_ray.report.common.sweeps import front
from protox_ray.report.tree import diagram as tree_diagram
from protox_ray.report.tree.diagram import LEFT_OUT, diagram, leaf_numbers
from protox_ray.report.tree.gait import cycle_of
from protox_ray.trees.model.rules import condition, outcome, rules
from tests.toys import named, random_tree


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (wording.amount(-101.654, 1.391), "−101.7 ± 1.4"),
        (wording.amount(2345.6, 160.2), "2,346 ± 160"),
        (wording.amount(0.01234, 0.0021), "0.0123 ± 0.0021"),
        (wording.amount(-0.01, 3.0), "0.0 ± 3.0"),
        (wording.amount(500.0, 0.0), "500 ± 0"),
        (wording.amount(134662), "134,662"),
        (wording.rough(1.981), "1.98"),
        (wording.rough(12345.0), "12,300"),
        (wording.share(0.9256, 0.0076), "92.6% ± 0.8"),
        (wording.share(0.9999), ">99.9%"),
        (wording.share(0.0001), "<0.1%"),
        (wording.share(1.0), "100%"),
        (wording.share(0.3, 1.7), "30.0% ± >100"),
        (wording.share(0.9991, 0.0003), "99.9% ± 0.03"),
        (wording.ratio(0.68, 0.031), "0.68 ± 0.03"),
        (wording.ratio(0.9962, 0.0021), "0.996 ± 0.002"),
        (wording.ratio(0.99999, 0.000004), "1.0000 ± 0.000004"),
        (wording.ratio(1.0, 0.0), "1.00 ± 0"),
        (wording.amount(93.5, 1e-14), "93.5 ± 0"),
    ],
)
def test_a_figure_has_the_digits_that_its_interval_earns(text, wanted):
    assert text.replace("\u00a0", " ") == wanted


def test_scores_share_a_scale_that_clips_intervals_and_marks_a_negative_r2_as_off_it():
    scores = [Score("tree", 0.75, 2.0), Score("unmeasured", None), Score("refined", -1.0)]
    rows = scoreboard("", "", scores, wording.ratio, (0, 1)).rows
    # 0 to 1 lies on 4% to 96%, so 0.75 is at 4 + 92 × 0.75.
    assert [(r.label, r.low, r.at, r.high, r.under) for r in rows] == [
        ("tree", 4, 73, 96, False),
        ("refined", 4, 4, 4, True),
    ]


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1))
def test_the_front_is_the_trials_that_none_beats(points):
    unbeaten = {
        (cost, gain)
        for cost, gain in points
        if not any(c <= cost and g >= gain and (c, g) != (cost, gain) for c, g in points)
    }
    assert list(map(tuple, front(np.array(points, float)))) == sorted(unbeaten)


def test_flip_points_are_marked_at_the_step_that_changes():
    lane = timeline.flip_lane(np.array([1, 1, 0, 2, 2, 1]))
    assert [(bar.start, bar.length) for bar in lane.bars] == [(2, 2), (5, 1)]
    assert lane.label == "Flip points (3)"


def test_on_a_timeline_each_action_has_a_height_of_its_own():
    assert len({bar.top for bar in timeline.action_lane("", np.arange(18), 18).bars}) == 18


def test_the_listed_terms_and_the_rest_add_up_to_the_evidence():
    weights = np.array([[1, 0, 0], [0, 1, 2], [2, 0, -1], [-10, 0, 5]], float)
    similarities = np.array([0.4, 0.8, 0.5, 0.1])  # evidence 0.4, 0.8, 1.6
    sums = reasoning(similarities, weights, [2, 1])
    # They add 0, 0.8, −0.5 and 0.5 to the chosen action's lead.
    assert [(term["index"], term["evidence"]) for term in sums["deciding"]] == [
        (1, [1.6, 0.8]),
        (3, [0.5, 0]),
        (0, [0, 0]),
    ]
    assert (sums["actions"], sums["rest"], sums["total"]) == ([2, 1], [-0.5, 0], [1.6, 0.8])


def test_a_line_breaks_before_a_sign_or_after_a_part_and_nowhere_else():
    assert wording.terms("-2·a b - 0.5·c + d > -1") == ["-2·a b", "- 0.5·c", "+ d", "> -1"]
    assert wording.terms("left hip -0.3, knee 1") == ["left hip -0.3,", "knee 1"]


def test_a_gaits_phase_keeps_up_with_a_pace_that_drifts():
    turns = np.cumsum(1 / np.linspace(28, 32, 900))
    angles, rng = 2 * np.pi * turns, np.random.default_rng(0)
    # The torso bobs twice to a stride, and the last feature is constant.
    states = np.column_stack([np.cos(2 * angles), np.cos(angles), np.sin(angles) ** 7, turns * 0])
    cycle = cycle_of(states + rng.normal(0, 0.05, states.shape) * [1, 1, 1, 0])
    assert (cycle.steps, cycle.clock) == (30, 1)
    assert abs((cycle.phase - turns + 0.5) % 1 - 0.5)[30:-30].max() < 0.02


def test_noise_a_drift_and_a_standstill_are_no_gait():
    noise = np.random.default_rng(0).normal(size=(500, 3))
    assert [cycle_of(s) for s in (noise, noise.cumsum(axis=0), 0 * noise, noise[:1])] == [None] * 4


def ragged_tree(seed, depth, features):
    """With visits that favour some branches."""
    rng = np.random.default_rng(seed)
    names = ["x" * rng.integers(1, 50) for _ in range(features)]
    tree = named(random_tree(rng, depth, features, outputs=2), names, ["thrust", "turn"])
    tree.shares[:] = tree.tree.visits(rng.normal(1, 1, (200, features))) / 200
    return tree


def test_rules_that_the_page_has_no_room_for_are_the_least_visited_and_say_so(monkeypatch):
    tree = ragged_tree(0, 6, 3)
    monkeypatch.setattr(tree_diagram, "RULE_CHARACTERS", 2000)
    texts = {node: " ".join(found["terms"]) for node, found in enumerate(diagram(tree, (-1, 1)))}
    missing = [node for node in tree.tree.splits if texts[node] == LEFT_OUT]
    shown = [node for node in tree.tree.splits if texts[node] == condition(tree, node)]
    assert len(missing) + len(shown) == 63
    assert tree.shares[missing].max() <= tree.shares[shown].min()


def test_leaves_are_numbered_in_the_order_of_the_written_rules():
    tree = ragged_tree(0, 3, 2)
    written = [line.partition("→ ")[2].rpartition(" (")[0] for line in rules(tree) if "→" in line]
    assert [outcome(tree, leaf) for leaf in leaf_numbers(tree)] == written


# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
DEFICIENCIES = {
    "protan": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deutan": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritan": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


@pytest.mark.parametrize("deficiency", DEFICIENCIES)
def test_eight_actions_colours_stay_apart_for_colour_blind_readers(deficiency):
    def closest(colours):
        linear = np.array([to_rgb(colour) for colour in colours]) ** 2.2
        seen = (linear @ np.transpose(DEFICIENCIES[deficiency])).clip(0, 1) ** (1 / 2.2)
        return min(np.linalg.norm(a - b) for a, b in combinations(seen, 2))

    assert closest(map(colour_of, range(8))) > 0.14
