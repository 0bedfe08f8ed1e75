"""A tree's return and fidelity, beside the agent's and the baselines'."""

from protox_ray.report.common import wording
from protox_ray.report.common.scores import Score, Scoreboard, match_note, return_board, scoreboard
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
    search = result.search
    note = (
        match_note("the tree", tree, result.agent, search.epsilon)
        if isinstance(tree, PlayedTree)
        else ""
    )
    return [return_board(players, search.random_return, note), fidelity]
