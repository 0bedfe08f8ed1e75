"""Where not to trust a tree."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from protox_ray.intervals import upper_bound95
from protox_ray.report.common.verdict import (
    LOW_FIDELITY,
    NOTABLE_DROP,
    is_above,
    of_a_shortfall,
    of_a_weak_agent,
    of_few_episodes,
    of_one_episode,
)
from protox_ray.report.common.wording import (
    NAME_LENGTH,
    amount,
    count,
    one_in,
    ratio,
    rough,
    share,
    shortened,
)
from protox_ray.text import in_prose
from protox_ray.trees.measure.records import (
    AgentFigures,
    Dependence,
    DistilledResult,
    PlayedSearch,
    PlayedTree,
    Repeats,
    Tail,
    TreeFigures,
    TreeResult,
)

# A leaf is worth a caution when it holds this much more of the disagreement than of the states.
NOTABLE_EXCESS = 0.05
# Under these, an interval says little: episodes played, and those of demonstrations.
FEW_PLAYED, FEW_DEMONSTRATED = 30, 10
# An action under this share of the steps is rare. It is hardly tested in under `FEW_PLAYED` steps.
RARE_ACTION = 0.01
# A verdict is a close call unless it holds with its 95% interval this much wider, at about 99.9%.
WIDER = 1.7
# A feature matters to a policy from this part of its dependence, and hardly does under this.
MATTERS, HARDLY_MATTERS = 0.15, 0.02
NAMED = 3


@dataclass(frozen=True)
class WeakLeaf:
    """A leaf at which the tree and the agent differ.

    Attributes:
        path: The splits on the way there, and whether each one's rule holds.
        share: Of the agent's test states, those that reach it.
        gap: How often the two differ there, or by how much on average.
        disagreement: Its part of the disagreement over all leaves.
    """

    number: int
    outcome: str
    path: list[tuple[int, bool]]
    share: float
    gap: float
    disagreement: float


def tree_cautions(result: TreeResult, discrete: bool, leaves: Sequence[WeakLeaf]) -> Iterator[str]:
    """The gravest first."""
    tree = result.tree
    if isinstance(result, DistilledResult):
        yield from _of_the_run(result.agent, result.search)
        yield from _of_the_episodes(tree, result.agent.repeats)
        if isinstance(tree, PlayedTree):
            yield from of_failures(tree)
            yield from _of_the_verdict(tree, result, discrete)
    else:
        yield (
            "It was fitted to demonstrations alone. Small errors add up in play, so check its "
            "return with protox evaluate before you rely on it."
        )
        yield from _of_the_episodes(tree, None)
    yield from _of_actions(tree)
    yield from _of_fidelity(tree, discrete)
    yield from _of_features(tree.dependence or ())
    yield from _of_the_weakest_leaf(tree, discrete, leaves)


def _of_the_run(agent: AgentFigures, search: PlayedSearch) -> Iterator[str]:
    if search.stopped == "interrupted":
        yield "The run was interrupted, and this is the best tree so far. Run it again to finish."
    elif search.stopped:
        yield "The search ran out of steps. A higher --max-env-steps may find a better tree."
    yield from of_a_weak_agent(agent, search.random_return)
    if agent.samples:
        yield (
            "The agent samples its actions. No tree can follow that: fidelity is too low, and the "
            "tree may earn more only because it takes no random steps."
        )


def _of_the_verdict(tree: PlayedTree, result: DistilledResult, discrete: bool) -> Iterator[str]:
    if tree.saves_a_premium:
        yield of_a_premium("It")
    elif tree.verdict == "falls short":
        yield of_a_shortfall(tree, result.agent, "rules", "test_episodes")
        if not discrete and tree.leaf_kind != "linear":
            yield (
                "Each leaf gives a constant action, which follows smooth control poorly. With "
                "--leaves linear, each leaf is a small linear controller instead."
            )
    else:
        yield from _of_a_match(tree, result.agent, result.search)


def _of_the_episodes(tree: TreeFigures, repeats: Repeats | None) -> Iterator[str]:
    if repeats and repeats.distinct == 1 < repeats.episodes:
        yield of_one_episode(
            repeats.episodes, ", and the tree was trained on it" * repeats.trained_on
        )
        return
    if repeats and 2 * repeats.distinct <= repeats.episodes:
        yield (
            f"The {repeats.episodes:,} test episodes repeat only {repeats.distinct:,} "
            f"different ones, and the tree was trained on {repeats.trained_on:,} of those. The "
            "figures say little about starts that it hasn't met."
        )
    if isinstance(tree, PlayedTree):
        yield from of_few_episodes(tree.episodes, FEW_PLAYED)
    elif episodes := tree.fidelity_episodes or (1 if tree.fidelity_ci95 is None else None):
        yield from of_few_episodes(episodes, FEW_DEMONSTRATED)


def _fails_more(tail: Tail) -> bool:
    return tail.failures > tail.episodes * upper_bound95(tail.agent_failures, tail.episodes)


def of_failures(tree: PlayedTree, name: str = "It") -> Iterator[str]:
    """Failures that are the tree's own, from the stress test if that found any.

    Where both often end near the task's threshold, each fails now and then where the other doesn't.
    That is no cause for a caution, unless the tree falls far below, or fails clearly more often.
    """
    tail, stress = tree.tail, tree.stress
    if stress and (again := stress.confirmed).own_failures and again.own_loss:
        found = (
            f"{name} fails from {stress.failures:,} of {stress.starts:,} starts "
            f"({one_in(stress.failures / stress.starts)}). The agent succeeds from "
            f"{again.own_failures} of the worst {again.episodes}"
        )
        worst = again.worst_own[0]
    elif tail and tail.own_failures and (tail.own_loss or _fails_more(tail)):
        found = (
            f"{name} fails in {tail.own_failures:,} of "
            f"{count(tail.episodes, 'test episode')} where the agent succeeds"
        )
        worst = tail.worst_own[0]
    else:
        return
    yield (
        f"{found}: with seed {worst.seed}, the tree earns {rough(worst.tree_return)} and the "
        f"agent {rough(worst.agent_return)}."
    )


def of_a_premium(name: str) -> str:
    return (
        f"{name} earns steadily more than the agent, but drops one of the agent's actions. That "
        "action may insure against a disaster too rare to have shown, so we don't say that the "
        "tree matches. If you know that the action is needless, go by the returns."
    )


def _of_a_match(tree: PlayedTree, agent: AgentFigures, search: PlayedSearch) -> Iterator[str]:
    """What could overturn "matches" or "surpasses"."""
    if tree.unseen_risk is None:
        return
    lead, interval = tree.return_mean - agent.return_mean, tree.lead_ci95 or 0.0
    bar = 0.0 if tree.verdict == "surpasses" else -search.epsilon
    earlier, earlier_interval = search.select_lead, search.select_lead_ci95 or 0.0
    if earlier is not None and earlier < bar and lead - earlier > max(interval, earlier_interval):
        yield (
            f"The selection episodes contradict the test: there it trailed the agent by "
            f"{amount(-earlier, search.select_lead_ci95)}. The test may have been lucky."
        )
    if tree.unseen_risk and lead - interval - tree.unseen_risk < bar:
        yield (
            "This task has disasters, and one too rare to have shown in the test could cost "
            f"{rough(tree.unseen_risk)} of mean return, enough to change the verdict."
        )
    elif lead - WIDER * interval < bar:
        yield "The verdict is a close call, which other test episodes could change."


def _of_actions(tree: TreeFigures) -> Iterator[str]:
    shares = {row.action: row.share for row in tree.by_action if row.share}
    kept = {
        row.action: row.fidelity or 0.0 for row in tree.by_action if row.share and row.model_share
    }
    if dropped := [action for action in shares if action not in kept]:
        yield (
            f"It never chooses {_listed(dropped, 'or')}, which the agent does in "
            f"{share(sum(shares[action] for action in dropped))} of its steps. A rare action can "
            "be the one that prevents a failure."
        )
    steps = {action: shares[action] * tree.fidelity_steps for action in kept}
    if rare := [a for a in kept if shares[a] < RARE_ACTION and 0 < steps[a] < FEW_PLAYED]:
        yield (
            f"The test says little about {_listed(rare, 'and')}, which the agent chose in only "
            f"{count(round(sum(steps[action] for action in rare)), 'step')}. "
            "The tree may miss some of the states that call for a rare action."
        )
    worst = min(kept, key=kept.__getitem__, default=None)
    if worst is not None and kept[worst] < min(LOW_FIDELITY, tree.fidelity - NOTABLE_DROP):
        yield (
            f"When the agent chooses {_listed([worst], '')} ({share(shares[worst])} of steps), it "
            f"agrees only {share(kept[worst])} of the time."
        )


def _of_fidelity(tree: TreeFigures, discrete: bool) -> Iterator[str]:
    if not is_above(tree.fidelity, tree.fidelity_ci95, tree.constant_fidelity):
        yield "Its fidelity doesn't clearly beat that of a constant action."
    elif tree.fidelity < LOW_FIDELITY:
        yield "Its fidelity is low: read the rules as a sketch of the agent, and not as a copy."
    if isinstance(tree, PlayedTree) and tree.fidelity_own < tree.fidelity - NOTABLE_DROP:
        own = (share if discrete else ratio)(tree.fidelity_own, tree.fidelity_own_ci95)
        yield f"In the states that it reaches by its own play, its fidelity falls to {own}."


def _of_features(rows: Sequence[Dependence]) -> Iterator[str]:
    if missed := [r.feature for r in rows if r.agent >= MATTERS and r.tree < HARDLY_MATTERS]:
        yield (
            f"The agent depends on {_listed(missed, 'and')}, and the tree hardly does or not at "
            "all. It may reach the same actions for other reasons."
        )
    if extra := [r.feature for r in rows if r.tree >= MATTERS and r.agent < HARDLY_MATTERS]:
        yield (
            f"The tree depends on {_listed(extra, 'and')}, and the agent hardly does or not at "
            "all. Those rules may rest on a coincidence."
        )


def _of_the_weakest_leaf(
    tree: TreeFigures, discrete: bool, leaves: Sequence[WeakLeaf]
) -> Iterator[str]:
    if discrete:  # most of very little disagreement is no cause for distrust
        leaves = [leaf for leaf in leaves if 1 - leaf.gap < tree.fidelity - NOTABLE_DROP]
    weakest = max(leaves, key=lambda leaf: leaf.disagreement - leaf.share, default=None)
    if weakest and weakest.disagreement - weakest.share > NOTABLE_EXCESS:
        differs = (
            f"the agent does something else {share(weakest.gap)} of the time"
            if discrete
            else f"the agent's action is {rough(weakest.gap)} away on average"
        )
        does = f" ({weakest.outcome})" * (len(weakest.outcome) <= NAME_LENGTH)
        yield (
            f"Leaf {weakest.number}{does} has "
            f"{share(weakest.share)} of the agent's states but {share(weakest.disagreement)} "
            f"of the disagreement: there {differs}."
        )


def _listed(names: list[str], conjunction: str) -> str:
    quoted = [f"“{shortened(name, NAME_LENGTH)}”" for name in names[:NAMED]]
    quoted += [count(len(names) - NAMED, "other")] if len(names) > NAMED else []
    return in_prose(quoted, conjunction)
