"""What failures share, and where two policies differ. Later states are had by playing again."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle

import numpy as np
from pydantic import BaseModel

from protox_ray.audits.failures.counting import MAX_NUMBERS, FailureCounter, most_starts
from protox_ray.audits.failures.findings import LEAST_EPISODES, Finding, Topic, find
from protox_ray.audits.failures.replays import Player, as_seen_by
from protox_ray.audits.failures.tally import Failures, Tally
from protox_ray.audits.outcomes import Outcome, Played
from protox_ray.envs.actions import Actions, Choice
from protox_ray.envs.batches.starting import open_batches
from protox_ray.envs.interface import Interface
from protox_ray.rollouts.runner import EPISODES_PER_TASK
from protox_ray.rollouts.views import Viewer
from protox_ray.text import one_line
from protox_ray.trees.search.teacher import merged
from protox_ray.workers import chunks

# How many steps before a failure its states are looked at.
LEADS = (1, 10)
# Each kind of episode that is played again gets this share of the count's steps, or else this
# many episodes, but never more than this share of the steps that are left.
SHARE_OF_STEPS, LEAST_REPLAYED, SHARE_OF_REST = 0.1, 60, 0.2
# The commonest pairs of different actions get a rule each.
PAIRS = 3


class Description(BaseModel):
    """Patterns, and how often the other policy takes the audited one's action in its states."""

    findings: list[Finding] = []
    agreement: float | None = None
    agreement_ci95: float | None = None
    same_actions: list[list[str]] = []


@dataclass(frozen=True)
class Describer:
    """Describes a finished count, in a share of the `steps` that are left."""

    counter: FailureCounter
    players: Sequence[Player]
    tally: Tally
    steps: int

    @property
    def interface(self) -> Interface:
        return self.players[0].observer.interface

    def describe(self) -> Description:
        first, *others = self.tally.policies
        findings = []
        if first.failures.count:
            findings += [self._starts("start", 0, first.failures), *self._before(first.failures)]
        if not (others and self.counter.taker.follows_seed):
            return Description(findings=findings)
        if 0 < first.own.count < first.failures.count:
            findings.append(self._starts("only_agent", 0, first.own))
        if others[0].own.count:
            findings.append(self._starts("only_against", 1, others[0].own))
        differences = self._differences()
        return differences.model_copy(update={"findings": findings + differences.findings})

    def _starts(self, topic: Topic, policy: int, failures: Failures) -> Finding:
        """All the failing starts that were kept, against the first of the others."""
        counter, interface = self.counter, self.players[policy].observer.interface
        if interface.features is None:
            return Finding(topic=topic, reason="pictures")
        most, starts = most_starts(counter.agents[policy]), counter.starts
        first = range(counter.seed, counter.seed + min(most, self.tally.episodes))
        seeds = sorted({*first, *failures.seeds[:most]})
        # Those that were screened, or played before a stop, are had by resetting.
        missing = [seed for seed in seeds if (policy, seed) not in starts]
        tasks = chunks(missing if interface.follows_seed else [], self._task_size)
        for found in counter.taker.workers(partial(_reset, interface), tasks):
            starts |= {(policy, seed): state for seed, state in found.items()}
        seeds = [seed for seed in seeds if (policy, seed) in starts]
        states = np.array([starts[policy, seed] for seed in seeds])
        return _find(topic, interface, states, np.isin(seeds, failures.seeds), np.array(seeds))

    def _before(self, failures: Failures) -> Iterator[Finding]:
        """Each failure's state, against those of good episodes at the same step.

        Matching by step keeps out rules that only tell the time. A good episode that was over by
        then gives its state as long before its own end.
        """
        good = self._affordable([o for o in self._sample if not (o.failed or o.is_open)])
        failing = self._affordable(failures.first)
        can_replay = self.interface.features and self.interface.follows_seed
        if not can_replay or min(len(failing), len(good)) < LEAST_EPISODES:
            return
        wanted: dict[int, dict[Outcome, int]] = {}
        # Further back in a game, a step may be another seat's.
        for lead in LEADS[:1] if self.interface.is_team else LEADS:
            if cases := {o: o.moment - lead for o in failing if o.moment > lead}:
                matched = zip(good, cycle(cases.values()))
                wanted[lead] = cases | {o: max(min(step, o.steps - lead), 0) for o, step in matched}
        tasks = [
            (some, {steps[o] for steps in wanted.values() for o in some if o in steps})
            for outcomes in (failing, good)
            for some in chunks(outcomes if wanted else [], self._task_size)
        ]
        again = {p.outcome.seed: p for p in self._replayed(self.players[:1], tasks, traced=False)}
        for lead, steps in wanted.items():
            # An episode that went another way this time has nothing to say.
            rows = [
                (played.states[step], o.failed)
                for o, step in steps.items()
                if step in (played := again[o.seed]).states and played.outcome.events == o.events
            ]
            states, marked = np.array([r[0] for r in rows]), np.array([r[1] for r in rows], bool)
            if rows:
                finding = _find("before", self.interface, states, marked, np.arange(len(rows)))
                yield finding.model_copy(update={"lead": lead})

    def _differences(self) -> Description:
        agents, actions = self.counter.agents, self.interface.actions
        outcomes = self._affordable(self._sample, plays=1 if _see_alike(self.players) else 2)
        numbers = sum(o.steps for o in outcomes) * len(self.interface.features or [0])
        kept = range(0, self.interface.horizon, max(1, -(-numbers // MAX_NUMBERS)))
        tasks = [(some, kept) for some in chunks(outcomes, self._task_size)]
        traces = [t for t in self._replayed(self.players, tasks, traced=True) if len(t.labels)]
        if not traces:
            return Description()
        # A tree isn't wrong for taking an action that it was taught is the same as the agent's.
        same = agents[-1].same_actions or agents[0].same_actions
        taken, labels = (
            merged(np.concatenate(column), None, actions, same)
            for column in ([t.actions for t in traces], [t.labels for t in traces])
        )
        episodes = np.repeat(np.arange(len(traces)), [len(trace.actions) for trace in traces])
        rows = np.concatenate([np.arange(len(t.actions)) % kept.step == 0 for t in traces])
        states = np.array([state for trace in traces for state in trace.states.values()])
        findings = [
            _find("disagreement", self.interface, states, marked[rows], episodes[rows]).model_copy(
                update={"actions": pair}
            )
            for pair, marked in _disagreements(actions, taken, labels)
        ]
        return Description(
            findings=findings if self.interface.features else findings[:1],
            same_actions=[list(map(actions.describe, group)) for group in same],
            agreement=actions.fidelity(labels, taken),
            agreement_ci95=actions.fidelity_ci95(labels, taken, episodes),
        )

    @property
    def _sample(self) -> list[Outcome]:
        return [outcomes[0] for outcomes in self.counter.count.sample]

    @property
    def _task_size(self) -> int:
        return max(EPISODES_PER_TASK, self.interface.copies)

    def _affordable(self, outcomes: Sequence[Outcome], plays: int = 1) -> Sequence[Outcome]:
        """The first of these. Each may take as many steps as the longest of its task."""
        count = self.counter.count
        least = min(LEAST_REPLAYED, count.effort.least)
        wanted = outcomes[: max(least, int(SHARE_OF_STEPS * count.effort.steps / count.length))]
        tasks = chunks(wanted, self._task_size)
        costs = [plays * max(o.steps for o in task) for task in tasks for _ in task]
        return wanted[: int((np.cumsum(costs) <= SHARE_OF_REST * self.steps).sum())]

    def _replayed(
        self,
        players: Sequence[Player],
        tasks: Sequence[tuple[Sequence[Outcome], Container[int]]],
        traced: bool,
    ) -> Iterator[Played]:
        taker = self.counter.taker
        for again in taker.workers(partial(_replay, players, traced), tasks):
            plays = 1 if _see_alike(players) else 2
            taker.census.steps += plays * sum(played.outcome.steps for played in again)
            yield from again


def _reset(interface: Interface, seeds: Sequence[int]) -> dict[int, np.ndarray]:
    with open_batches(interface, seeds, width=interface.copies) as batches:
        starts = ((batch.seeds, Viewer(batch).look().states) for batch in filter(len, batches))
        return {seed: state for start in starts for seed, state in zip(*start, strict=True)}


def _see_alike(players: Sequence[Player]) -> bool:
    return players[0].observer.interface.spec == players[-1].observer.interface.spec


def _replay(
    players: Sequence[Player], traced: bool, task: tuple[Sequence[Outcome], Container[int]]
) -> list[Played]:
    """The first player's episodes, with the last one's labels; none where it can't follow them."""
    (policy, observer), other, (outcomes, kept) = players[0], players[-1], task
    observer = observer.cutting_at(max(outcome.steps for outcome in outcomes))
    play = partial(observer.play, policy, [o.seed for o in outcomes], kept=kept, traced=traced)
    if _see_alike(players):
        return play(labeller=other.policy)
    return [
        played._replace(labels=played.labels[:0] if seen is None else seen.labels)
        for played in play()
        for seen in [as_seen_by(other, played)]
    ]


def _disagreements(
    actions: Actions, taken: np.ndarray, labels: np.ndarray
) -> Iterator[tuple[tuple[str, str] | None, np.ndarray]]:
    """The steps of each kind of disagreement, with the names of its two actions if it has any."""
    apart = actions.differ(labels, taken)
    if isinstance(actions, Choice):
        pairs = Counter(zip(taken[apart].tolist(), labels[apart].tolist(), strict=True))
        for (ours, theirs), _ in pairs.most_common(PAIRS):
            names = actions.describe(ours), actions.describe(theirs)
            yield names, (taken == ours) & (labels == theirs)
    elif apart.any():
        yield None, apart


def _find(
    topic: Topic, interface: Interface, states: np.ndarray, marked: np.ndarray, episodes: np.ndarray
) -> Finding:
    if interface.features is None:
        return Finding(topic=topic, reason="pictures")
    return find(topic, *_readable(interface, states), marked, episodes)


def _readable(interface: Interface, states: np.ndarray) -> tuple[list[str], np.ndarray]:
    """Names and columns, with each angle that a stock task shows as cosine and sine put first."""
    names = [one_line(feature.name) for feature in interface.features or ()]
    pairs = interface.task.angles if interface.task and not interface.spec.feature_names else ()
    angles = [np.arctan2(states[:, sine], states[:, cosine]) for cosine, sine in pairs]
    called = [names[cosine].removeprefix("cos_") for cosine, _ in pairs]
    rest = [index for index in range(len(names)) if all(index not in pair for pair in pairs)]
    columns = np.column_stack([*angles, states[:, rest]]).astype(float)
    return [*called, *(names[index] for index in rest)], columns
