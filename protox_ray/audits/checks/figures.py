"""A check as `result.json` has it: a list of `AgentCheck`, best first."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, Literal

import numpy as np
from pydantic import Field

from protox_ray.audits.checks.sequential import Status
from protox_ray.formats import Record
from protox_ray.requirements.rules import Kind


class Example(Record):
    """The first step that broke a rule, or the last of an episode that broke it as a whole.

    Attributes:
        episode: In a log, which has no seeds, the episode's own name.
        seat: In a game, whose step it is. Each seat counts its own.
        state: Flat, with None for what isn't finite. There is none where it is a picture.
        action: None in an episode's last state.
        values: The features that the rule reads, by name.
        replays: Whether its seed broke the rule again. None if that wasn't tried.
    """

    seed: int | None
    episode: int | str | None = None
    seat: str | None = None
    step: int
    state: list[float | None] | None
    action: Any
    action_name: str | None = None
    values: dict[str, float | str | None] = {}
    total: float | None = Field(None, alias="return")
    replays: bool | None = None


class RuleCheck(Record):
    """How one rule came out. One on a mean, or on a baseline, has no count of violations.

    Attributes:
        cut: Episodes that we cut before they told, or that a log lacks the numbers to judge. The
            bound takes them for violations.
        allowed: The share of episodes that may break it.
        event: The condition that breaks it in a step, as `audit --fail` takes it.
        lead_mean: For the baseline's, the agent's return less the baseline's.
        proof: For a tree, what was proved, or why nothing was.
        needs_proof: Whether it fails for want of a proof, however it did in play.
        counterexample: A flat state in which the tree breaks it. That may take a misreading of
            the state, or a mask, which are then given too.
    """

    rule: str
    kind: Kind | Literal["baseline"]
    status: Status
    episodes: int
    violations: int | None = None
    rate_upper95: float | None = None
    example: Example | None = None
    cut: int = 0
    allowed: float = 0.0
    event: str | None = None
    lead_mean: float | None = None
    lead_ci95: float | None = None
    proof: str | None = None
    needs_proof: bool = False
    counterexample: list[float] | None = None
    counterexample_read_as: list[float] | None = None
    counterexample_mask: list[bool] | None = None

    @property
    def passes(self) -> bool:
        return self.status in ("proved", "held") and not self.needs_proof


class AgentCheck(Record):
    """How one agent came out.

    Attributes:
        tied_with: The agents whose mean return can't be told from its own.
        sampled_episodes, distinct_episodes: Its first episodes, and how many of those differ.
        tree: If it is a tree, that in words.
    """

    agent: str
    passes: bool
    return_mean: float | None
    return_ci95: float | None
    requirements: list[RuleCheck]
    episodes: int
    tied_with: list[str] = []
    sampled_episodes: int = 0
    distinct_episodes: int = 0
    tree: list[str] = []


def ranked(
    checks: Sequence[AgentCheck], returns: Sequence[np.ndarray], paired: bool
) -> list[AgentCheck]:
    """Those that pass come first, and then the higher return does. Each learns of its ties."""
    ties: list[list[int]] = [[] for _ in checks]
    pairs = list(combinations(range(len(checks)), 2))
    for first, second in pairs:
        # Bonferroni's share, so that many pairs don't make a difference out of luck.
        if not _differ(returns[first], returns[second], paired, 0.05 / len(pairs)):
            ties[first].append(second)
            ties[second].append(first)
    order = sorted(
        range(len(checks)), key=lambda i: (not checks[i].passes, -(checks[i].return_mean or 0))
    )
    return [
        checks[i].model_copy(update={"tied_with": [checks[j].agent for j in order if j in ties[i]]})
        for i in order
    ]


def _differ(first: np.ndarray, second: np.ndarray, paired: bool, significance: float) -> bool:
    from scipy.stats import ttest_ind, ttest_rel

    if len(first) < 2:
        return False
    if np.ptp(leads := first - second) <= 1e-9 * abs(leads).max():  # a test needs some spread
        return bool(leads.any())
    test = ttest_rel(first, second) if paired else ttest_ind(first, second, equal_var=False)
    return bool(test.pvalue < significance)
