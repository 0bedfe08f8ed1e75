"""What failures share, and where two policies differ. The episodes are played again by seed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from pydantic import BaseModel

from protox_ray.agents.policy import Agent
from protox_ray.audits.criterion import Criterion
from protox_ray.audits.failures.counting import Census
from protox_ray.audits.failures.findings import LEAST_EPISODES, Finding, Topic, find
from protox_ray.audits.failures.replays import as_seen_by
from protox_ray.audits.failures.tally import KEPT_SEEDS, Failures, Tally
from protox_ray.audits.outcomes import Observer, Played
from protox_ray.envs.actions import Actions, Choice
from protox_ray.envs.batches.starting import open_batches
from protox_ray.envs.interface import Interface
from protox_ray.rollouts.runner import EPISODES_PER_TASK
from protox_ray.rollouts.views import Viewer
from protox_ray.trees.model.rules import one_line
from protox_ray.trees.search.teacher import merged
from protox_ray.workers import Map, chunks

# How many steps before a failure its states are looked at.
LEADS = (1, 10)
# The ordinary episodes that are played again get this share of an audit's steps, and so do
# the failures. Each is kept within these numbers.
SHARE_OF_STEPS = 0.1
LEAST_TRACED, MOST_TRACED = 60, 1000
# The commonest pairs of different actions get a rule each.
PAIRS = 3
# Rules are fitted to at most so many numbers.
MAX_NUMBERS = 4_000_000
RESETS_PER_TASK = 500


class Description(BaseModel):
    """Rules, and how often the other policy takes the audited one's action in that one's states."""

    findings: list[Finding] = []
    agreement: float | None = None
    agreement_ci95: float | None = None
    same_actions: list[list[str]] = []


@dataclass(frozen=True)
class Describer:
    agents: Sequence[Agent]
    census: Census
    tally: Tally
    seed: int
    workers: Map

    @property
    def interface(self) -> Interface:
        return self.agents[0].interface

    def describe(self) -> Description:
        records, paired = self.tally.records, len(self.agents) > 1
        failures = records[0].failures
        explicable = self._can_explain(failures)
        ordinary = (
            self._traces(range(self.seed, self.seed + self._traced)) if paired or explicable else []
        )
        findings = [self._starts("start", 0, failures)] if failures.count else []
        if explicable:
            later = [seed for seed in failures.seeds if seed >= self.seed + self._traced]
            traces = [*ordinary, *self._traces(later[: self._traced])]
            findings += _before_failures(self.interface, self.tally.criterion, traces)
        if not paired:
            return Description(findings=findings)
        if 0 < records[0].own.count < failures.count:
            findings.append(self._starts("only_agent", 0, records[0].own))
        if records[1].own.count:
            findings.append(self._starts("only_against", 1, records[1].own))
        differences = _differences(self.agents, [t for t in ordinary if len(t.labels)])
        return differences.model_copy(update={"findings": findings + differences.findings})

    @property
    def _traced(self) -> int:
        affordable = SHARE_OF_STEPS * self.census.effort.steps / self.census.length
        least = min(LEAST_TRACED, self.census.effort.least)
        return min(int(np.clip(round(affordable, -1), least, MOST_TRACED)), self.tally.episodes)

    def _can_explain(self, failures: Failures) -> bool:
        fewer = min(failures.count, self.tally.episodes - failures.count)
        return self.interface.features is not None and fewer >= LEAST_EPISODES

    def _traces(self, seeds: Sequence[int]) -> list[Played]:
        work = partial(_trace, self.agents, self.tally.criterion.key)
        size = EPISODES_PER_TASK if self.interface.features else 1
        return [trace for traces in self.workers(work, chunks(seeds, size)) for trace in traces]

    def _starts(self, topic: Topic, policy: int, failures: Failures) -> Finding:
        """All the failing starts that were kept, against the first of the others."""
        interface = self.agents[policy].interface
        if interface.features is None:
            return Finding(topic=topic, reason="pictures")
        most = min(KEPT_SEEDS, MAX_NUMBERS // len(interface.features) // 2)
        first = range(self.seed, self.seed + min(most, self.tally.episodes))
        seeds = sorted({*first, *failures.seeds[:most]})
        starts = self.workers(partial(_reset, interface), chunks(seeds, RESETS_PER_TASK))
        marked = np.isin(seeds, failures.seeds)
        return _find(topic, interface, np.concatenate(list(starts)), marked, np.array(seeds))


def _reset(interface: Interface, seeds: Sequence[int]) -> np.ndarray:
    with open_batches(interface, seeds) as batches:
        return np.concatenate([Viewer(batch).look().states for batch in batches])


def _trace(agents: Sequence[Agent], key: str | None, seeds: Sequence[int]) -> list[Played]:
    """The audited policy's episodes, with the other's labels; none where it can't follow them."""
    first, last = agents[0], agents[-1]
    observer = Observer(first.interface, key)
    if first.interface.spec == last.interface.spec:
        return observer.traces(first.policy, seeds, last.policy)
    return [
        trace._replace(labels=trace.labels[:0] if seen is None else seen.labels)
        for trace in observer.traces(first.policy, seeds)
        for seen in [as_seen_by(last, key, trace)]
    ]


def _before_failures(
    interface: Interface, criterion: Criterion, traces: Sequence[Played]
) -> Iterator[Finding]:
    """Each failure's state, against those of good episodes at the same step.

    Matching by step keeps out rules that only tell the time. A good episode that was over by then
    gives its state as long before its own end.
    """
    failing = [trace for trace in traces if criterion.fails(trace.outcome)]
    good = [trace for trace in traces if not criterion.fails(trace.outcome)]
    for lead in LEADS:
        cases = [(t, t.outcome.moment - lead) for t in failing if t.outcome.moment > lead]
        if not cases:
            continue
        controls = [
            (trace, max(min(cases[index % len(cases)][1], trace.outcome.steps - lead), 0))
            for index, trace in enumerate(good)
        ]
        states = np.array([t.states[step] for t, step in cases + controls if t.states is not None])
        rows = np.arange(len(states))
        finding = _find("before", interface, states, rows < len(cases), rows)
        yield finding.model_copy(update={"lead": lead})


def _differences(agents: Sequence[Agent], traces: Sequence[Played]) -> Description:
    if not traces:
        return Description()
    interface, actions = agents[0].interface, agents[0].interface.actions
    # A tree isn't wrong for taking an action that it was taught is the same as the agent's.
    same = agents[-1].same_actions or agents[0].same_actions
    taken, labels = (
        merged(np.concatenate([trace[column] for trace in traces]), None, actions, same)
        for column in (1, 2)
    )
    episodes = np.repeat(np.arange(len(traces)), [len(trace.actions) for trace in traces])
    states = np.concatenate([t.actions if t.states is None else t.states for t in traces])
    kept = slice(None, None, -(-states.size // MAX_NUMBERS))
    findings = [
        _find("disagreement", interface, states[kept], marked[kept], episodes[kept]).model_copy(
            update={"actions": pair}
        )
        for pair, marked in _disagreements(actions, taken, labels)
    ]
    return Description(
        findings=findings if interface.features else findings[:1],
        same_actions=[list(map(actions.describe, group)) for group in same],
        agreement=actions.fidelity(labels, taken),
        agreement_ci95=actions.fidelity_ci95(labels, taken, episodes),
    )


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
