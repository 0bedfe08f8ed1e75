"""Searching size after size for a linear tree that matches the agent."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from protox_ray.envs.actions import Quantities
from protox_ray.progress import Advance, bar, log
from protox_ray.rollouts.episodes import Trace
from protox_ray.seeds import Purpose, Split, episode_seeds, generator
from protox_ray.trees.learn.linear.learner import Learner, Shape
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.search.exploration import EXPLORATION_EPISODES_START, Exploration, Round
from protox_ray.trees.search.imitation import Depth, Imitation
from protox_ray.trees.search.ladder import Ladder
from protox_ray.trees.search.lessons import Lessons
from protox_ray.trees.search.race import HALVING, Scored, is_hopeless, race
from protox_ray.trees.search.samplers import SAMPLERS, labelled, labeller_for
from protox_ray.trees.search.selection import Selection
from protox_ray.trees.search.workload import Workload
from protox_ray.trees.settings import TreeSettings

# The agent is also asked about each state with noise added, of this share of each number's spread.
# Its own episodes keep to one gait, and don't show how it comes back to that.
JITTER = 0.15
# A single map soon has all that it can learn, so it gets this share of the fits.
ONE_MAP_SHARE = 0.4
# A search's tree first plays this share of the final episodes, and no more if it is then hopeless.
FIRST_LOOK, LEAST_LOOK = 0.2, 8


@dataclass(frozen=True)
class Sizes(Imitation):
    """Each of its `depths` is a size, and they come in the order in which they were tried.

    Attributes:
        smallest: Whether the smallest tree that matches is wanted, or the one that earns most.
    """

    smallest: bool = True

    @property
    def chosen(self) -> Depth:
        matching = [size for size in self.depths if size.matches]
        if self.smallest and matching:
            return min(matching, key=lambda size: size.best.tree.parameters)
        return max(matching or self.depths, key=lambda size: size.best.mean)


def imitate_by_size(
    exploration: Exploration, selection: Selection, workload: Workload, samples: Samples
) -> Iterator[Sizes]:
    """Yield after each round, so that a caller who stops early still has the best so far."""
    settings, actions = exploration.settings, exploration.agent.interface.actions
    assert isinstance(actions, Quantities)
    ladder = Ladder(len(exploration.vocabulary.columns), len(actions), settings)
    jittered, smallest = _jitterer(exploration, samples), settings.max_parameters is None
    first = jittered(samples)
    tried: dict[int, Depth] = {}
    while size := ladder.next({size: found.matches for size, found in tried.items()}):
        shapes = ladder.shapes(size, settings.attempts or workload.attempts)
        total = sum(fits(settings, shape.leaves) for shape in shapes)
        with bar(f"Searching with {size:,} parameters", total) as advance:
            for attempt, shape in enumerate(shapes):
                search = _search(exploration, actions, shape, first, jittered, attempt, advance)
                rounds = []
                for latest in search:
                    rounds.append(latest)
                    yield Sizes(latest, tuple(tried.values()), smallest=smallest)
                found = _judged(rounds, exploration, selection)
                if size not in tried or _rank(found) > _rank(tried[size]):
                    tried[size] = found
                yield (sizes := Sizes(latest, tuple(tried.values()), smallest=smallest))
                if found.matches:
                    break
    if smallest and not sizes.chosen.matches and len(tried) > 1:
        log.warning(
            "No size up to %d parameters matches the agent, so the best, %d, is kept.",
            max(tried),
            sizes.chosen.best.tree.parameters,
        )


def _rank(found: Depth) -> tuple[bool, float]:
    return found.matches, found.best.mean


def fits(settings: TreeSettings, leaves: int) -> int:
    """A sampler that doesn't explore gets its candidates from further fits to the same samples."""
    count = settings.rounds + 1 if SAMPLERS[settings.sampler].explores else settings.candidates
    return count if leaves > 1 else ceil(ONE_MAP_SHARE * count)


def _search(
    exploration: Exploration,
    actions: Quantities,
    shape: Shape,
    samples: Samples,
    jittered: Callable[[Samples], Samples],
    attempt: int,
    advance: Advance,
) -> Iterator[Round]:
    """DAgger (Ross et al., 2011): fit, play, label what the tree met, and fit the same tree again.

    A round's tree is scored by the few episodes in which it explored.
    """
    settings, agent = exploration.settings, exploration.agent.policy
    rng = generator(exploration.seed, Purpose.FIT, shape.parameters, attempt)
    learner = Learner(samples, actions, exploration.vocabulary, shape, rng)
    explores, played = SAMPLERS[settings.sampler].explores, EXPLORATION_EPISODES_START
    wanted = settings.round_samples if explores else 1
    best: Scored | None = None
    for index in range(fits(settings, shape.leaves)):
        winner, met = _outing(learner.fit(samples), exploration, wanted, played)
        if explores:
            samples += jittered(labelled(agent, met.draw(wanted, rng)))
        played += len(winner.returns)
        best = winner if best is None or winner.mean >= best.mean else best
        advance(1)
        yield Round(index, winner, best, samples)


def _outing(tree: Tree, exploration: Exploration, steps: int, first: int) -> tuple[Scored, Trace]:
    """Training episodes from the `first` on, until they hold this many `steps`."""
    labeller, returns, count, have = labeller_for(exploration.agent.policy), np.empty(0), 1, 0
    met: list[Trace] = []
    while have < steps:
        seeds = episode_seeds(exploration.seed, Split.TRAIN, count, first + len(returns))
        earned, trace = exploration.evaluator.returns_and_visits(tree, seeds, labeller)
        met, returns, have = [*met, trace], np.append(returns, earned), have + len(trace)
        count = min(ceil((steps - have) * len(returns) / have), 10 * len(returns))
    return Scored(tree, returns), Trace.joined(met)


def _judged(rounds: list[Round], exploration: Exploration, selection: Selection) -> Depth:
    """The best rounds' trees race, and the winner plays the final selection episodes."""
    settings, reference = exploration.settings, selection.reference
    scored = [r.winner for r in reversed(rounds) if r.winner]  # on a tie, the later one wins
    field = sorted(scored, key=lambda winner: -winner.mean)[: settings.candidates]
    seeds = episode_seeds(exploration.seed, Split.SELECT, settings.select_episodes)
    winner = race([each.tree for each in field], exploration.evaluator, seeds, eliminations=HALVING)
    assert winner is not None
    look = max(LEAST_LOOK, round(FIRST_LOOK * len(reference.final_returns)))
    best = replace(selection, seeds=selection.seeds[:look]).best_of([winner.tree])
    lead = best.returns - reference.final_returns[:look] + reference.epsilon
    hopeless = is_hopeless(lead)
    best = best if hopeless else selection.completed(best)
    matches, samples = not hopeless and selection.matches(best), rounds[-1].samples
    curve = [each.mean for each in reversed(scored)]
    return Depth(best.tree.depth, best, matches, curve, samples, [best], Lessons(samples))


def _jitterer(exploration: Exploration, first: Samples) -> Callable[[Samples], Samples]:
    """Adds a noisy twin of each sample, if the agent can be asked about made-up states."""
    agent, rng = exploration.agent, generator(exploration.seed, Purpose.SAMPLES, 0, 0)
    numbers = [not f.whole and f.equals is None for f in agent.interface.features or ()]
    varied = [len(np.unique(column)) > 2 for column in first.states.T]  # not a flag
    spread = JITTER * first.states.std(axis=0) * numbers * varied
    explores = SAMPLERS[exploration.settings.sampler].explores

    def jittered(samples: Samples) -> Samples:
        if not explores or not agent.is_askable:
            return samples
        noisy = samples.states + spread * rng.standard_normal(samples.states.shape)
        states = np.clip(noisy, *agent.interface.bounds()).astype(samples.states.dtype)
        try:
            return samples + labelled(agent.policy, Trace(states))
        except Exception as error:  # a table or a hand-written rule may know real states only
            log.debug("The agent can't be asked about made-up states: %r", error)
            return samples

    return jittered
