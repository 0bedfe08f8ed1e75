"""What counts as a failure."""

import math
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np

from protox_ray.audits.outcomes import Outcome
from protox_ray.rollouts.episodes import Ending
from protox_ray.trees.model.digits import number

# Tukey's "far out": this many spreads under the lower quartile.
FAR_OUT = 3
# However alike the returns are, an outlier falls short by at least this share of the usual one.
LEAST_SHORTFALL = 0.05

_LOW_RETURN = re.compile(r"return\s*<\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)")


class Criterion(NamedTuple):
    """A rule of `--fail`.

    Attributes:
        limit: A return under this fails.
        key: An episode fails at the first step whose info has a true value under this key.
    """

    kind: Literal["return", "terminated", "truncated", "info"]
    limit: float = 0.0
    key: str | None = None

    @staticmethod
    def parse(text: str) -> "Criterion":
        text = text.strip()
        for ending in get_args(Ending):
            if text == ending:
                return Criterion(ending)
        if (low := _LOW_RETURN.fullmatch(text.replace("−", "-"))) and math.isfinite(float(low[1])):
            return Criterion("return", limit=float(low[1]))
        if flag := re.fullmatch(r"info:\s*([^<>=]+)", text):
            return Criterion("info", key=flag[1])
        raise ValueError(
            "write 'return<X' (in quotes, in a shell), terminated, truncated or info:KEY"
        )

    def __str__(self) -> str:
        spelt = {"return": f"return<{number(self.limit)}", "info": f"info:{self.key}"}
        return spelt.get(self.kind, self.kind)

    def fails(self, outcome: Outcome) -> bool:
        if self.kind == "return":
            return outcome.total < self.limit
        if self.kind == "info":
            return outcome.flagged is not None
        return outcome.ending == self.kind

    def saves(self, failure: Outcome, changed: Outcome) -> bool:
        """Whether `changed` mends `failure`. Crashing early is no cure for running out of time."""
        return not self.fails(changed) and (
            self.kind != "truncated" or changed.total > failure.total
        )


def outliers(returns: Sequence[float]) -> Criterion:
    """The returns that lie far under most of these."""
    ranked = np.sort(returns)
    lower, median, upper, best = np.quantile(ranked, [0.25, 0.5, 0.75, 0.9]).tolist()
    least = LEAST_SHORTFALL * abs(median)
    # One cluster of returns may hold both quartiles, so the better half's spread counts too.
    edge, margin = lower, max(FAR_OUT * max(upper - lower, best - median), least)
    # Failures that fill a quarter stretch the spread. A wide gap above them still shows them.
    gaps = np.diff(ranked)[: (len(ranked) - 1) // 2]
    if len(gaps):
        gap, above = float(gaps.max()), float(ranked[gaps.argmax() + 1])
        if gap > max(FAR_OUT * (best - above), least) and above - gap / 2 > edge - margin:
            edge, margin = above, gap / 2
    limit = round(edge - margin, 1 - math.floor(math.log10(margin))) if margin else edge
    return Criterion("return", limit=limit)
