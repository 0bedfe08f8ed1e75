"""A tree's return and fidelity, beside the agent's and the baselines'."""

from dataclasses import replace

from protox_ray.report.common import wording
from protox_ray.report.common.scores import Score, Scoreboard, return_board, scoreboard
from protox_ray.trees.measure.records import (
    DistilledResult,
    PlayedTree,
    TreeResult,
)


def tree_boards(result: TreeResult, discrete: bool) -> list[Scoreboard]:
    tree, refined = result.tree, result.refined
    fidelity = scoreboard(
        "How often it agrees" if discrete else "How closely it follows",
        "Fidelity: the share of test states in which it takes the agent's action."
        if discrete
        else "Fidelity: R² against the agent's actions in test states. 1 is a perfect copy.",
        [
            Score.of("Tree, in the agent's states", tree, "fidelity"),
            Score.of("Tree, in its own states", tree, "fidelity_own"),
            Score.of("Refined, in the agent's states", refined, "fidelity"),
            Score.of("Refined, in its own states", refined, "fidelity_own"),
            Score.of("A constant action", tree, "constant_fidelity", baseline=True),
        ],
        wording.share if discrete else wording.ratio,
        (0, 1),
    )
    if not isinstance(result, DistilledResult):
        return [fidelity]
    players = {"Agent": result.agent, "Tree": tree, "Refined (a replacement)": refined}
    returns = return_board(players, result.search.random_return)
    if isinstance(tree, PlayedTree):
        lead = tree.return_mean - result.agent.return_mean
        paired = (
            f" {wording.paired('the tree', lead, tree.lead_ci95)}. A match allows a loss of "
            f"up to {wording.rough(result.search.epsilon)}, interval included."
        )
        returns = replace(returns, note=returns.note + paired)
    return [returns, fidelity]
