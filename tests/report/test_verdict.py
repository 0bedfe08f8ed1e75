"""The verdict says what the figures support, and no more."""

import pytest

from protox_ray.formats import Returns
from protox_ray.prototypes.measure.records import PrototypeFigures
from protox_ray.report.prototypes.verdict import prototype_verdict
from protox_ray.report.tree.cautions import WeakLeaf
from protox_ray.report.tree.verdict import refined_sentence, tree_verdict
from protox_ray.trees.measure.records import (
    tree_result,
)
from tests.report.reading import words

AGENT = {"return_mean": -100.0, "return_ci95": 1.5, "episodes": 200}
TREE = {
    "return_mean": -100.5,
    "return_ci95": 1.2,
    "episodes": 200,
    "lead_ci95": 0.6,
    "verdict": "matches",
    "matches_agent": True,
    "depth": 3,
    "leaves": 6,
    "parameters": 20,
    "rules": [],
    "fidelity": 0.92,
    "fidelity_ci95": 0.01,
    "fidelity_own": 0.9,
    "constant_fidelity": 0.6,
}
MAPS = {"states": 200, "model": 0.4, "agent": 0.5, "busiest": 0.2, "random": 0.1}
MAPS |= {f"{kind}_ci95": None for kind in ("model", "agent", "busiest", "random")}
QUARTER = {"distance": 1.0, "fidelity": 0.86, "fidelity_ci95": 0.05}
SEARCH = {"by_depth": [], "epsilon": 2.0, "random_return": -200.0, "agent_select_return": -100.0}
SEARCH |= {"env_steps": 1000, "stopped": None}
MODEL = {name: None for name, field in PrototypeFigures.model_fields.items() if field.is_required()}
MODEL |= {
    "test_steps": 1000,
    "flip_points": 100,
    "count": 16,
    "fidelity": 0.9,
    "fidelity_ci95": 0.02,
    "fidelity_flip": 0.88,
    "fidelity_flip_ci95": 0.03,
    "fidelity_novel": 0.87,
    "fidelity_novel_ci95": 0.04,
    "novel_share": 0.5,
    "lookup_fidelity": 0.6,
    "neighbour_fidelity": 0.65,
    "neighbour_fidelity_ci95": 0.01,
    "constant_fidelity": 0.4,
    "resemblance": 0.8,
    "medoid_resemblance": 0.78,
    "isometry_error": 0.1,
    "test_episodes": 20,
    "maps": MAPS,
    "by_distance": [QUARTER],
    "by_action": [{"action": "left", "share": 1.0, "fidelity": 0.9, "fidelity_ci95": 0.02}],
}


def of_tree(search=(), weak=(), agent=(), **changes):
    result = {
        "agent": AGENT | dict(agent),
        "tree": TREE | changes,
        "search": SEARCH | dict(search),
    }
    return tree_verdict(tree_result(result), True, weak, ["reward"])


def of_prototypes(**changes):
    return prototype_verdict(PrototypeFigures(**MODEL | changes), Returns(**AGENT))


def test_a_good_tree_gets_its_figures_with_intervals_and_baselines_and_no_caution():
    verdict = of_tree()
    assert words(verdict.sentence) == (
        "A tree of 6 leaves plays as well as the agent (return −100.5 ± 1.2 against −100.0 ± "
        "1.5; random −200), and takes the agent's action 92.0% ± 1.0 of the time (a constant "
        "action scores 60.0%)."
    )
    assert verdict.cautions == []


@pytest.mark.parametrize(
    ("changes", "claim"),
    [
        ({"verdict": "surpasses", "return_mean": -98.0}, "plays better than"),
        ({"verdict": "falls short", "return_mean": -110.0, "lead_ci95": 4.0}, "plays worse than"),
        # The agent leads random play by 100, so "a little" ends at a loss of 5, interval included.
        ({"verdict": "falls short", "return_mean": -104.0}, "plays a little worse than"),
        ({"verdict": "falls short", "return_mean": -104.5}, "plays worse than"),
        (
            {"verdict": "falls short", "return_mean": -102.0, "lead_ci95": 4.0},
            "may play worse than",
        ),
    ],
)
def test_a_loss_is_claimed_only_when_its_whole_interval_is_one(changes, claim):
    assert f"leaves {claim} the agent" in of_tree(**changes).sentence


@pytest.mark.parametrize(
    ("changes", "caution"),
    [
        ({"search": {"stopped": "out of steps"}}, "ran out of steps"),
        ({"search": {"random_return": -101.0}}, "doesn't clearly beat random play"),
        ({"constant_fidelity": 0.915}, "doesn't clearly beat that of a constant"),
        ({"fidelity": 0.7}, "fidelity is low"),
        ({"verdict": "falls short", "return_mean": -104.0}, "doesn't match the agent's return"),
        ({"verdict": "falls short", "return_mean": -78.0, "lead_ci95": 670.0}, "can't tell"),
        ({"fidelity_own": 0.8}, "fidelity falls to 80.0%"),
        ({"episodes": 3}, "only 3 episodes"),
    ],
)
def test_each_weakness_of_a_tree_brings_its_own_caution(changes, caution):
    (found,) = of_tree(**changes).cautions
    assert caution in found


CLEAN = {"episodes": 200, "failures": 0, "own_failures": 0, "agent_failures": 0, "own_loss": 0}
CLEAN |= {"failure_rate_upper95": 0.015, "worst": [], "worst_own": []}
HANG = {"seed": 7, "return": -1490.0, "agent_return": -360.0}
CHECKED = {"unseen_risk": 0.0, "tail": CLEAN, "stress": None}
SELECTED = {"epsilon": 2.0, "select_lead": -0.4, "select_lead_ci95": 0.6}
BRAKE = {"action": "brake", "share": 0.001, "model_share": 0.0, "fidelity": 0.0}


@pytest.mark.parametrize(
    ("changes", "caution"),
    [
        ({"by_action": [BRAKE]}, "never chooses “brake”, which the agent does in 0.1% of"),
        ({"by_action": [BRAKE | {"model_share": 0.01, "fidelity": 0.4}]}, "agrees only 40.0%"),
        (
            {"tail": CLEAN | {"own_failures": 2, "own_loss": 11, "worst_own": [HANG]}},
            "fails in 2 of 200 test episodes where the agent succeeds: with seed 7",
        ),
        (
            {
                "stress": {
                    "starts": 100_000,
                    "failures": 200,
                    "failure_rate_upper95": 0.1,
                    "own_loss": 0,
                }
                | {
                    "confirmed": CLEAN
                    | {"episodes": 40, "own_failures": 39, "own_loss": 900, "worst_own": [HANG]}
                }
            },
            "fails from 200 of 100,000 starts (1 in 500)",
        ),
        ({"unseen_risk": 1.0}, "too rare to have shown"),
        ({"lead_ci95": 1.0}, "close call"),
        ({"search": SELECTED | {"select_lead": -5.0}}, "selection episodes contradict"),
        ({"agent": {"samples": True}}, "samples its actions"),
        (
            {"agent": {"repeats": {"episodes": 200, "distinct": 1, "trained_on": 1}}},
            "trained on it",
        ),
        ({"agent": {"repeats": {"episodes": 200, "distinct": 9, "trained_on": 8}}}, "only 9 diff"),
        (
            {"dependence": [{"feature": "a", "agent": 0.5, "tree": 0.0, "reads": False}]},
            "agent depends on “a”",
        ),
        (
            {"dependence": [{"feature": "b", "agent": 0.0, "tree": 0.5, "reads": True}]},
            "tree depends on “b”",
        ),
    ],
)
def test_each_way_in_which_a_match_can_mislead_brings_its_own_caution(changes, caution):
    assert of_tree(**{"search": SELECTED} | CHECKED).cautions == []
    (found,) = of_tree(**{"search": SELECTED} | CHECKED | changes).cautions
    assert caution in words(found)


def test_the_leaf_to_distrust_is_one_that_errs_unduly_and_not_just_the_busiest():
    busy = WeakLeaf(1, "push", [], share=0.9, gap=0.0625, disagreement=0.6)
    wrong = WeakLeaf(3, "coast", [], share=0.1, gap=0.375, disagreement=0.4)
    assert of_tree(weak=[busy, wrong]).cautions == [
        "Leaf 3 (coast) has 10.0% of the agent's states but 40.0% of the disagreement: there the "
        "agent does something else 37.5% of the time."
    ]
    assert (
        of_tree(weak=[WeakLeaf(1, "push", [], share=0.5, gap=0.12, disagreement=0.75)]).cautions
        == []
    )


@pytest.mark.parametrize(
    ("changes", "advised"),
    [
        ({"verdict": "falls short"}, True),
        ({"verdict": "falls short", "leaf_kind": "linear"}, False),
        ({}, False),
    ],
)
def test_constant_leaves_that_fall_short_on_continuous_actions_point_to_linear_ones(
    changes, advised
):
    result = {"agent": AGENT, "tree": TREE | changes, "search": SEARCH}
    assert (
        "--leaves linear" in " ".join(tree_verdict(tree_result(result), False, [], []).cautions)
    ) == advised


def test_a_tree_that_does_worse_than_a_constant_is_not_said_to_follow_the_agent():
    refined = TREE | {"fidelity": -2.99, "fidelity_ci95": 0.1}
    result = {"agent": AGENT, "tree": TREE, "refined": refined, "search": SEARCH}
    assert "doesn't follow the agent's actions (R² is −2.99 ± 0.10;" in words(
        refined_sentence(tree_result(result), discrete=False)
    )


def test_good_prototypes_get_their_figures_and_no_caution():
    verdict = of_prototypes(**AGENT | {"return_mean": -101.0})
    assert words(verdict.sentence) == (
        "A model of 16 prototypes takes the agent's action 90.0% ± 2.0 of the time (the "
        "nearest training state scores 65.0%), and earns a return of −101.0 ± 1.5 (the agent "
        "earns −100.0 ± 1.5)."
    )
    assert verdict.cautions == []


RARE_MISS = [
    {"action": "never", "share": 0.0, "fidelity": None, "fidelity_ci95": None},
    {"action": "rare", "share": 0.01, "fidelity": 0.0, "fidelity_ci95": None},
    {"action": "jump", "share": 0.2, "fidelity": 0.6, "fidelity_ci95": None},
]


@pytest.mark.parametrize(
    ("changes", "caution"),
    [
        ({"constant_fidelity": 0.89}, "doesn't clearly beat"),
        ({"fidelity": 0.7}, "fidelity is low"),
        ({"neighbour_fidelity": 0.93}, "nearest training state agrees more often: 93.0% ± 1.0"),
        ({"novel_share": 0.0, "fidelity_novel": None}, "mostly measures memory"),
        (AGENT | {"return_mean": -150.0, "return_ci95": None}, "plays worse than the agent"),
        ({"fidelity_flip": 0.7}, "falls to 70.0% ± 3.0 at flip points."),
        ({"fidelity_novel": 0.7}, "falls to 70.0% ± 4.0 in novel states."),
        (
            {"by_distance": [QUARTER | {"fidelity": 0.5, "fidelity_ci95": None}]},
            "50.0% in the quarter",
        ),
        ({"by_action": RARE_MISS}, "chooses “jump” (20.0% of steps), it agrees only 60.0%"),
        ({"resemblance": 0.97}, "resemblance is 0.97, where medoids reach 0.78"),
        ({"isometry_error": 1.3}, "isometry error is 1.30"),
        ({"maps": None}, "maps are unchecked"),
        ({"maps": MAPS | {"model": 0.3}}, "in 30.0% of states, against 50.0%"),
        ({"maps": MAPS | {"busiest": 0.4, "agent_ci95": 0.05}}, "than marking the busiest"),
        ({"maps": MAPS | {"random": 0.5}}, "no better than random ones"),
        ({"test_episodes": 1}, "there are no intervals"),
        (AGENT | {"episodes": 4}, "played only 4 episodes"),
    ],
)
def test_each_weakness_of_prototypes_brings_its_own_caution(changes, caution):
    (found,) = of_prototypes(**changes).cautions
    assert caution in words(found)


def test_a_model_no_better_than_the_commonest_action_says_so_first():
    sentence = of_prototypes(fidelity=0.52, constant_fidelity=0.51).sentence
    assert sentence.startswith("The model isn't clearly better than always taking the agent's comm")
    assert "(that one action scores 51.0%)" in sentence
    assert of_prototypes().sentence.startswith("A model of 16 prototypes takes")
