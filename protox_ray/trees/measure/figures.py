"""What is measured of a tree: the figures of `result.json`, and the data behind the report."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from protox_ray.agents.policy import Agent
from protox_ray.envs.interface import Interface
from protox_ray.envs.observations.flattening import made_finite
from protox_ray.envs.observations.spaces import Feature
from protox_ray.envs.spec import Preprocessing
from protox_ray.intervals import ci95, lead_ci95, summarise_returns
from protox_ray.rollouts.episodes import Episode, returns_of, trace_of
from protox_ray.rollouts.verdict import saves_a_premium, unseen_risk, verdict_of
from protox_ray.seeds import Purpose, generator
from protox_ray.trees.distil import Distilled
from protox_ray.trees.export.python import to_python
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.measure.dependence import dependence
from protox_ray.trees.measure.profiles import leaf_profiles
from protox_ray.trees.measure.records import (
    AgentFigures,
    DistilledResult,
    PlayedSearch,
    PlayedTree,
    Repeats,
    Size,
    SizeSearchFigures,
    TreeResult,
    UnplayedTree,
)
from protox_ray.trees.measure.surfaces import decision_surfaces
from protox_ray.trees.measure.tail import tail_of
from protox_ray.trees.model.digits import rounded
from protox_ray.trees.model.named import NamedTree
from protox_ray.trees.model.rules import leaf_lines, rules
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.search.reference import Reference, course_of
from protox_ray.trees.search.samplers import labelled
from protox_ray.trees.search.sizes import SizeSearch, SizeTrial
from protox_ray.trees.search.teacher import Groups, Teacher, own_policy

BRIEF, REPLAY_STEPS = 10, 1000
REPLAY_NUMBERS = 100_000

_UNPLAYED = dict.fromkeys(
    (
        *("return_mean", "return_ci95", "episodes", "matches_agent", "verdict", "lead_ci95"),
        *("fidelity_own", "fidelity_own_ci95", "unseen_risk", "stress_loss", "tail", "stress"),
        "terminated_share",
    )
)


@dataclass(frozen=True)
class Measured:
    """Trees as users will load them, under `tree` and `refined`, and what they achieve.

    Attributes:
        drawn: What the report is drawn from.
    """

    trees: dict[str, NamedTree]
    result: TreeResult
    drawn: dict[str, Any]

    @property
    def figures(self) -> dict[str, Any]:
        """Sections of `result.json`."""
        return self.result.measured()

    def files(self) -> dict[str, bytes]:
        return {
            ("" if name == "tree" else f"{name}/") + file: content
            for name, named in self.trees.items()
            for file, content in (named.files() | {"policy.py": to_python(named).encode()}).items()
        }


def name_tree(
    tree: Tree,
    features: tuple[Feature, ...],
    preprocessing: Preprocessing,
    visited: np.ndarray,
    same_actions: Groups = (),
) -> NamedTree:
    """The tree with its shares of `visited`, exactly as it will come back from its file."""
    shares = tree.visits(visited) / len(visited)
    spreads = tuple(rounded(spread, 3) for spread in made_finite(visited).std(axis=0, dtype=float))
    named = NamedTree(tree, features, shares, preprocessing, same_actions, spreads)
    return NamedTree.loads(named.dumps(), "the tree")


def measure_fidelity(
    trees: dict[str, NamedTree],
    test: Samples,
    episode: np.ndarray,
    search: SizeSearchFigures,
    seats: np.ndarray | None = None,
) -> Measured:
    """Against the agent's `test` states, each of which belongs to an `episode`.

    Args:
        seats: In a game, whose each is. The replay follows the first to have a turn.
    """
    figures, disagreement = {}, {}
    for name, named in trees.items():
        actions, tree, acted = named.actions, named.tree, named.act(test.states, test.masks)
        figures[name] = UnplayedTree(
            **_UNPLAYED,
            **size_of(tree),
            **({"leaf_kind": "linear"} if tree.kind.reads_state else {}),
            fidelity=actions.fidelity(acted, test.actions),
            fidelity_ci95=actions.fidelity_ci95(acted, test.actions, episode),
            constant_fidelity=actions.constant_fidelity(test.actions),
            fidelity_steps=len(episode),
            fidelity_episodes=len(np.unique(episode)),
            by_action=actions.agreement_by_action(acted, test.actions),
            rules=rules(named),
            leaf_lines=leaf_lines(named),
            **_what_it_reads(named),
        )
        gaps, leaves = actions.gaps(acted, test.actions), tree.leaves_of(test.states)
        disagreement[name] = {
            str(leaf): {"share": float(np.mean(here)), "gap": float(gaps[here].mean())}
            for leaf in np.unique(leaves)
            for here in [leaves == leaf]
        }
    steps = min(REPLAY_STEPS, REPLAY_NUMBERS // test.states.shape[1])
    rows = np.flatnonzero(episode == replayed(episode))
    rows = rows if seats is None else rows[seats[rows] == seats[rows[0]]]
    replay = replay_of(test[rows[:steps]]) | ({} if seats is None else {"seat": seats[rows[0]]})
    profiles = {name: leaf_profiles(named, test.states) for name, named in trees.items()}
    return Measured(
        trees,
        TreeResult(**figures, search=search),
        {"disagreement": disagreement, "profiles": profiles, "replay": replay},
    )


def replayed(episode: np.ndarray) -> int:
    """Of each step's episode, the one to replay: the first, or if that is brief the longest."""
    numbers, steps = np.unique(episode, return_counts=True)
    return int(episode[0] if (episode == episode[0]).sum() >= BRIEF else numbers[steps.argmax()])


def replay_of(episode: Samples) -> dict[str, Any]:
    most = np.finfo(np.float32).max  # JSON has no infinity
    replay = {
        "states": episode.states.clip(-most, most).tolist(),
        "agent": episode.actions.tolist(),
    }
    return replay | ({} if episode.masks is None else {"masks": episode.masks.tolist()})


def _what_it_reads(named: NamedTree) -> dict[str, Any]:
    """Nothing, for a tree that sees what its agent sees and tells all its actions apart."""
    same = [list(map(named.actions.describe, group)) for group in named.same_actions]
    view, history = named.preprocessing.view, named.preprocessing.history
    reads = {"view": view, "history": history, "same_actions": same}
    return {"reads": reads} if any(reads.values()) else {}


def measure(distilled: Distilled, agent: Agent) -> Measured:
    """Against the agent's test episodes, in fidelity and in return."""
    agent = distilled.teacher or agent
    interface, reference = agent.interface, distilled.reference
    assert interface.features is not None
    # One episode that is played many times is still one, and has no interval.
    everyone = (reference.test, *distilled.tests.values())
    kept = None if any(len(set(map(course_of, episodes))) > 1 for episodes in everyone) else 1
    agent_played, played = reference.test[:kept], {n: e[:kept] for n, e in distilled.tests.items()}
    met = trace_of(agent_played)
    test = labelled(agent.policy, met)
    own = {name: labelled(agent.policy, trace_of(episodes)) for name, episodes in played.items()}
    same = agent.policy.same_actions if isinstance(agent.policy, Teacher) else ()
    shown = interface.features, interface.spec.preprocessing
    trees = {
        name: name_tree(tree, *shown, own.get(name, test).states, same)
        for name, tree in distilled.trees.items()
    }
    search = _search_figures(distilled)
    measured = measure_fidelity(trees, test, episode_of_each_step(agent_played), search, met.seats)
    figures = {name: getattr(measured.result, name) for name in trees}
    for name, episodes in played.items():
        drops = any(row.share and not row.model_share for row in figures[name].by_action)
        in_play = _in_play(
            episodes,
            agent_played,
            reference,
            distilled.stress.get(name),
            drops,
            interface,
        )
        in_play |= _own_fidelity(trees[name], own[name], episodes)
        figures[name] = PlayedTree(**figures[name].measured() | in_play)
    rng = generator(reference.test[0].seed, Purpose.DEPENDENCE)
    features = dependence(agent, distilled.trees["tree"], test, rng)
    figures["tree"] = figures["tree"].replace(dependence=features)
    of_the_agent = _agent_figures(agent, agent_played, reference)
    drawn = measured.drawn | {
        "curves": curves_of(distilled),
        "surfaces": decision_surfaces(agent, distilled.trees, test),
    }
    return Measured(trees, DistilledResult(agent=of_the_agent, **figures, search=search), drawn)


def curves_of(distilled: Distilled) -> dict[int, list[float]]:
    """The return after each round, by the depth or the number of parameters."""
    if (search := distilled.search) is None:
        return {}
    unit = search.learner.unit
    return dict(sorted((_size(search, trial)[unit], list(trial.curve)) for trial in search.trials))


def sizes_tried(
    search: SizeSearch | None, scores: Callable[[SizeTrial], dict[str, Any]]
) -> SizeSearchFigures:
    """`by_depth`, or else `by_size`: a row for each size, with its `scores`."""
    if search is None:
        return SizeSearchFigures(by_depth=[])
    unit, rows = search.learner.unit, (_size(search, t) | scores(t) for t in search.trials)
    sizes = [Size(**row) for row in sorted(rows, key=lambda row: row[unit])]
    if unit == "depth":
        return SizeSearchFigures(by_depth=sizes)
    return SizeSearchFigures(by_depth=[], by_size=sizes)


def _size(search: SizeSearch, trial: SizeTrial) -> dict[str, int]:
    return {"depth": trial.size} if search.learner.unit == "depth" else size_of(trial.best.tree)


def size_of(tree: Tree) -> dict[str, int]:
    return {"depth": tree.depth, "leaves": len(tree.leaves), "parameters": tree.parameters}


def _terminated(played: list[Episode]) -> float:
    """The share of episodes that the task ended. A walker's are those in which it fell."""
    return float(np.mean([episode.ending == "terminated" for episode in played]))


def _agent_figures(agent: Agent, played: list[Episode], reference: Reference) -> AgentFigures:
    courses = set(map(course_of, reference.test))
    return AgentFigures(
        **summarise_returns(returns_of(played)),
        terminated_share=_terminated(played),
        parameters=agent.parameters,
        samples=agent.is_stochastic,
        remembers=own_policy(agent.policy).remembers and not agent.policy.reads_seat,
        repeats=Repeats(
            episodes=len(reference.test),
            distinct=len(courses),
            trained_on=len(courses & reference.courses),
        ),
    )


def _own_fidelity(named: NamedTree, own: Samples, played: list[Episode]) -> dict[str, Any]:
    acted, episode = named.act(own.states, own.masks), episode_of_each_step(played)
    return {
        "fidelity_own": named.actions.fidelity(acted, own.actions),
        "fidelity_own_ci95": named.actions.fidelity_ci95(acted, own.actions, episode),
    }


def _in_play(
    played: list[Episode],
    agent_played: list[Episode],
    reference: Reference,
    stress: dict[str, Any] | None,
    drops_an_action: bool,
    interface: Interface,
) -> dict[str, Any]:
    returns, agent_returns = returns_of(played), returns_of(agent_played)
    paired = interface.follows_seed
    tail = tail_of(played, agent_played, interface, reference.outlier_mark)
    worst = min(returns.min(), agent_returns.min(), reference.final_returns.min())
    tried = max(len(reference.test), stress["starts"] if stress else 0)
    risk = unseen_risk(reference.random_returns, agent_returns, worst, tried)
    missed = max(0.0, stress["own_loss"] - tail["own_loss"]) if stress else 0.0
    verdict = verdict_of(returns - missed, agent_returns, reference.epsilon, risk, paired=paired)
    uninsured = drops_an_action and saves_a_premium(returns, agent_returns, tried)
    verdict = "falls short" if uninsured else verdict
    return summarise_returns(returns) | {
        "terminated_share": _terminated(played),
        "matches_agent": verdict != "falls short",
        "verdict": verdict,
        "lead_ci95": lead_ci95(returns, agent_returns, paired=paired),
        "unseen_risk": risk,
        "saves_a_premium": uninsured,
        "stress_loss": missed,
        "tail": tail,
        "stress": stress,
    }


def episode_of_each_step(episodes: Sequence[Episode]) -> np.ndarray:
    return np.repeat(np.arange(len(episodes)), [episode.steps for episode in episodes])


def _search_figures(distilled: Distilled) -> PlayedSearch:
    """How the depth or the size was chosen. These returns are on selection episodes."""
    reference, agent = distilled.reference, distilled.reference.final_returns
    lead = (
        None if distilled.select_returns is None else distilled.select_returns[: len(agent)] - agent
    )
    tried = sizes_tried(
        distilled.search,
        lambda trial: {
            "select_return": trial.best.mean,
            "select_return_ci95": ci95(trial.best.returns),
            "matches_agent": trial.matches,
        },
    )
    return PlayedSearch(
        failure_mark=reference.outlier_mark,
        select_lead=None if lead is None else float(lead.mean()),
        select_lead_ci95=None if lead is None else ci95(lead),
        epsilon=reference.epsilon,
        random_return=reference.random_return,
        agent_select_return=float(agent.mean()),
        agent_race_return=reference.race_return,
        **tried.measured(),
        **({"refinement": [point._asdict() for point in distilled.path]} if distilled.path else {}),
        env_steps=distilled.env_steps,
        stopped=distilled.stopped,
    )
