"""Playing until every rule is decided for every policy, or the steps have run out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import ceil, isfinite
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from protox_ray.agents.policy import Agent, Policy
from protox_ray.audits.census import Census, CensusTaker
from protox_ray.audits.checks import sequential
from protox_ray.audits.checks.figures import AgentCheck, Example, RuleCheck, ranked
from protox_ray.audits.checks.proving import misreading, proofs_of, tree_in_words, with_proof
from protox_ray.audits.checks.settings import CheckSettings
from protox_ray.audits.events import Event
from protox_ray.audits.outcomes import Observer, Outcome, Played
from protox_ray.envs.observations.categories import named_values
from protox_ray.errors import ProtoxError
from protox_ray.intervals import ci95, lead_ci95, upper_bound95
from protox_ray.progress import bar, log
from protox_ray.requirements import Names, Rule, read_rule
from protox_ray.trees.model.tree import Tree
from protox_ray.workers import Map

# The episodes before the first look at the rules: for counts, for a mean, and for a ranking.
FOR_COUNTS, FOR_MEANS, FOR_RANKS = 20, 100, 200
# Each later look comes after this many times the episodes of the one before.
GROWTH = 1.25
# Unless the user sets a limit, each policy has these steps, and no more episodes than this or
# than would show so many violations at the rarest rate that a rule allows.
STEPS_PER_POLICY, MOST_EPISODES, VIOLATIONS_SHOWN = 2_000_000, 20_000, 20
SAMPLE = 500


class Entrant(NamedTuple):
    """An agent, with the rules in the words of the environment as it sees it.

    Attributes:
        policy: The agent's, with any errors in what it reads.
    """

    name: str
    agent: Agent
    rules: tuple[Rule, ...]
    policy: Policy

    @classmethod
    def of(cls, name: str, agent: Agent, settings: CheckSettings) -> "Entrant":
        if settings.prove and not isinstance(agent.policy, Tree):
            raise ProtoxError(
                f"--prove is for trees, and {name} isn't one. Leave it out, or make a tree that "
                "keeps the rules with `protox tree --require`."
            )
        names = Names.of(agent.interface)
        rules = tuple(read_rule(text, names) for text in settings.require)
        return cls(name, agent, rules, misreading(agent, settings.error))

    @property
    def observer(self) -> Observer:
        events = [Event(rule.event, if_nan=rule.kind != "eventually") for rule in self.rules]
        return Observer(self.agent.interface, events)


class RuleCount(BaseModel):
    violations: int = 0
    cut: int = 0
    example: Example | None = None


class PolicyCount(BaseModel):
    """`checksums` are those of its first episodes."""

    rules: list[RuleCount]
    returns: list[float] = []
    cut: int = 0
    checksums: set[int] = set()


class CheckProgress(BaseModel):
    """All that a check has found so far. `look` is after how many episodes it next looks."""

    census: Census = Census()
    policies: list[PolicyCount] = []
    look: int = 0

    @property
    def episodes(self) -> int:
        return len(self.policies[0].returns) if self.policies else 0


@dataclass
class Checker:
    """Checks `entrants`, or goes on doing so. Episode `i` resets with `seed + i`.

    Attributes:
        baseline: Plays the same seeds, and is held to no rule.
        keep: Is handed the progress whenever that is fit to be stored.
    """

    entrants: Sequence[Entrant]
    baseline: Entrant | None
    settings: CheckSettings
    seed: int
    workers: Map
    progress: CheckProgress
    keep: Callable[[CheckProgress], None]
    taker: CensusTaker = field(init=False)

    @property
    def _players(self) -> list[Entrant]:
        return [*self.entrants, *filter(None, [self.baseline])]

    def finish(self, is_sure: bool = True) -> list[AgentCheck]:
        """`is_sure` says whether the progress is known to be of these very agents."""
        self._proofs = [proofs_of(e.agent, e.rules, self.settings.error) for e in self.entrants]
        self._begin()
        if self.progress.episodes and not self.taker.can_resume(is_sure):
            self.progress = CheckProgress()
            self._begin()
        progress = self.progress
        if self.taker.limit:
            log.info("The check takes at most %s steps.", f"{self.taker.limit:,}")
        with bar("Checking", self.taker.limit or progress.look) as advance:
            while self._play_until(progress.look, advance) and not self._is_over():
                progress.look = self.taker.to_whole_batches(self.seed, self._next_look())
        checks = list(map(self._check_of, range(len(self.entrants))))
        returns = [np.array(policy.returns) for policy in progress.policies]
        return ranked(checks, returns, self.taker.follows_seed)

    def _begin(self) -> None:
        progress, settings, players = self.progress, self.settings, self._players
        limit = settings.max_env_steps
        if limit is None and settings.episodes is None:
            limit = STEPS_PER_POLICY * len(players)
        policies, observers = [p.policy for p in players], [p.observer for p in players]
        self.taker = CensusTaker(policies, observers, self.workers, progress.census, limit)
        if not progress.policies:
            progress.policies = [PolicyCount(rules=[RuleCount() for _ in p.rules]) for p in players]
            means = self.baseline or any(rule.kind == "mean" for rule in players[0].rules)
            first = FOR_RANKS if len(self.entrants) > 1 else FOR_MEANS if means else FOR_COUNTS
            progress.look = settings.episodes or self.taker.to_whole_batches(self.seed, first)

    def _play_until(self, episodes: int, advance: Callable[[float], None]) -> bool:
        """Says whether the steps lasted."""
        progress = self.progress
        seeds, steps = (
            range(self.seed + progress.episodes, self.seed + episodes),
            progress.census.steps,
        )
        for rows in self.taker.rounds(seeds, progress.episodes):
            for row in rows:
                for index, played in enumerate(row):
                    self._count(self._players[index], progress.policies[index], played)
            advance(progress.census.steps - steps if self.taker.limit else len(rows))
            steps = progress.census.steps
            self.keep(progress)
        return progress.episodes == episodes

    def _is_over(self) -> bool:
        if self.settings.episodes:
            return True
        rules = [
            r for index in range(len(self.entrants)) for r in self._check_of(index).requirements
        ]
        rarest = min((rule.allowed for rule in rules if rule.allowed), default=1)
        most = max(MOST_EPISODES, VIOLATIONS_SHOWN / rarest)
        is_spent = self.settings.max_env_steps is None and self.progress.episodes >= most
        return is_spent or all(rule.status != "undecided" for rule in rules)

    def _next_look(self) -> int:
        played = self.progress.episodes
        look = max(played + FOR_COUNTS, 10 * ceil(GROWTH * played / 10))
        return min([look, *(n for n in (sequential.CLEAN_EPISODES, MOST_EPISODES) if n > played)])

    def _count(self, entrant: Entrant, policy: PolicyCount, played: Played) -> None:
        outcome = played.outcome
        policy.returns.append(outcome.total)
        policy.cut += outcome.ending == "cut"
        if len(policy.returns) <= SAMPLE:
            policy.checksums.add(outcome.checksum)
        for index, (rule, count) in enumerate(zip(entrant.rules, policy.rules, strict=True)):
            count.cut += outcome.ending == "cut" and outcome.events[index] is None
            if _breaks(rule, index, outcome):
                count.violations += 1
                count.example = count.example or self._example(entrant, index, played)

    def _example(self, entrant: Entrant, index: int, played: Played) -> Example:
        """It is played again alone, as a user would: a batch alters a network's last digits."""
        taker, (_, agent, rules, _), steps = self.taker, entrant, played.outcome.steps
        if agent.is_stochastic or not taker.follows_seed:
            return _example_in(entrant, index, played, replays=False)
        if taker.limit and taker.census.steps + 2 * steps > taker.limit:
            return _example_in(entrant, index, played, replays=None)
        observer = entrant.observer.cutting_at(2 * steps)
        (again,) = observer.play(entrant.policy, [played.outcome.seed], taker.workers)
        taker.census.steps += again.outcome.steps
        replays = _breaks(rules[index], index, again.outcome)
        return _example_in(entrant, index, again if replays else played, replays)

    def _check_of(self, index: int) -> AgentCheck:
        entrant, policy = self.entrants[index], self.progress.policies[index]
        returns = np.array(policy.returns)
        fixed = len(returns) == self.settings.episodes
        rules = [
            rule_check(rule, count, returns, cut=policy.cut, fixed=fixed)
            for rule, count in zip(entrant.rules, policy.rules, strict=True)
        ]
        for place, proof in enumerate(self._proofs[index]):
            rules[place] = with_proof(rules[place], proof, required=self.settings.prove)
        if self.baseline:
            rules.append(self._baseline_check(self.baseline.name, policy))
        if self.settings.episodes not in (None, len(returns)):
            # The user's count wasn't reached, and a second way to pass would add to the error.
            rules = [
                r.model_copy(update={"status": "undecided"}) if r.status == "held" else r
                for r in rules
            ]
        return AgentCheck(
            agent=entrant.name,
            passes=all(rule.passes for rule in rules),
            return_mean=returns.mean() if len(returns) else None,
            return_ci95=ci95(returns),
            requirements=rules,
            episodes=len(returns),
            sampled_episodes=min(len(returns), SAMPLE),
            distinct_episodes=len(policy.checksums),
            tree=tree_in_words(entrant.agent),
        )

    def _baseline_check(self, name: str, policy: PolicyCount) -> RuleCheck:
        baseline, status = self.progress.policies[-1], "undecided"
        ours, theirs = np.array(policy.returns), np.array(baseline.returns)
        if len(ours) and not (policy.cut or baseline.cut):
            status = sequential.baseline_status(ours, theirs)
        return RuleCheck(
            rule=f"return no worse than {name}",
            kind="baseline",
            status=status,
            episodes=len(ours),
            cut=max(policy.cut, baseline.cut),
            lead_mean=(ours - theirs).mean() if len(ours) else None,
            lead_ci95=lead_ci95(ours, theirs, paired=self.taker.follows_seed),
        )


def rule_check(
    rule: Rule, count: RuleCount, returns: np.ndarray, *, cut: int = 0, fixed: bool
) -> RuleCheck:
    """A rule on the episodes with these `returns`, of which we `cut` so many.

    Args:
        fixed: Whether their number was set beforehand.
    """
    episodes = len(returns)
    if rule.kind == "mean":
        # The return of an episode that we cut is unknown, and so is any mean that holds it.
        is_known = episodes and not cut and np.isfinite(returns).all()
        status = _mean_status(rule, returns) if is_known else "undecided"
        return RuleCheck(rule=rule.text, kind="mean", status=status, episodes=episodes, cut=cut)
    allowed = round(1 - (rule.share or 1), 12)
    status = sequential.rate_status(count.violations, episodes, allowed, cut=count.cut, fixed=fixed)
    return RuleCheck(
        rule=rule.text,
        kind=rule.kind,
        status=status,
        episodes=episodes,
        violations=count.violations,
        rate_upper95=upper_bound95(count.violations + count.cut, episodes),
        example=count.example,
        cut=count.cut,
        allowed=allowed,
        event=None if rule.kind == "eventually" else rule.event.text,
    )


def _mean_status(rule: Rule, returns: np.ndarray) -> sequential.Status:
    bound = rule.mean_bound
    assert isinstance(bound.right, float)
    sign = 1 if bound.order in (">", ">=") else -1
    return sequential.mean_status(sign * returns, sign * bound.right, strict="=" not in bound.order)


def _breaks(rule: Rule, index: int, outcome: Outcome) -> bool:
    happened = outcome.events[index] is not None
    if rule.kind == "eventually":
        return not happened and outcome.ending != "cut"
    return happened and rule.kind != "mean"


def _example_in(entrant: Entrant, index: int, played: Played, replays: bool | None) -> Example:
    step, state, action, seat = played.moments[index]
    numbers = None if state is None else [x if isfinite(x) else None for x in state.tolist()]
    readings, features = entrant.rules[index].condition.readings, entrant.agent.interface.features
    read = {r.key: r.name for r in readings if r.source == "states" and isinstance(r.key, int)}
    taken = None if action is None else action.tolist()
    return Example(
        seed=played.outcome.seed,
        seat=seat,
        step=step,
        state=numbers,
        action=taken,
        action_name=None if taken is None else entrant.agent.interface.actions.describe(taken),
        values=named_values(read, numbers, features) if numbers and features else {},
        total=played.outcome.total,
        replays=replays,
    )
