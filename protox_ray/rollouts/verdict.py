"""Whether a tree or a prototype model plays as well as its agent, from their returns."""

from typing import Literal

import numpy as np

from protox_ray.formats import Returns
from protox_ray.intervals import lead_ci95, upper_bound95

Verdict = Literal["surpasses", "matches", "falls short"]

# A match may cost this share of the agent's lead over random play, unless the user sets ε.
EPSILON_SHARE = 0.02
# A return is an outlier when it is under the agent's lower quartile by both of these.
OUTLIER_SPREADS = 3  # interquartile ranges: Tukey's fence for what is far out
OUTLIER_LEAD = 0.25  # of the agent's lead over random play
# Tukey's fence again, counted from the median in median absolute deviations.
DISASTER_SPREADS = 2 * OUTLIER_SPREADS + 1
# A lead is steady when the tree is ahead in this many episodes for each in which it is behind.
STEADY = 10
# After so many starts without a disaster, what the agent paid for is taken to be needless.
ENOUGH_STARTS = 100_000


class JudgedReturns(Returns):
    """A model's returns, set against its agent's. `lead_ci95` is the interval of the difference."""

    verdict: Verdict
    matches_agent: bool
    lead_ci95: float | None
    unseen_risk: float | None = None

    def loss_to(self, agent: Returns) -> float:
        return agent.return_mean - self.return_mean


def default_epsilon(agent_returns: np.ndarray, random_returns: np.ndarray) -> float:
    return EPSILON_SHARE * max(float(agent_returns.mean() - random_returns.mean()), 0.0)


def verdict_of(
    returns: np.ndarray,
    agent_returns: np.ndarray,
    epsilon: float,
    risk: float = 0.0,
    *,
    paired: bool = True,
) -> Verdict:
    """Judge by the 95% interval of the difference: above `risk`, above −ε, or neither."""
    lowest = (returns - agent_returns).mean() - (
        lead_ci95(returns, agent_returns, paired=paired) or 0
    )
    return "surpasses" if lowest > risk else "matches" if lowest >= -epsilon else "falls short"


def saves_a_premium(returns: np.ndarray, agent_returns: np.ndarray, starts: int) -> bool:
    """For a tree that drops one of the agent's actions: whether it may be going uninsured.

    An action that steadily costs the agent a little, and prevents nothing that we saw, is either
    waste or insurance against something rarer than our test. Returns can't tell the two apart.
    Without this, five of six trees on the verdict study's rarer disaster are said to surpass an
    agent that they trail.
    """
    steady = (returns > agent_returns).sum() >= STEADY * (returns < agent_returns).sum()
    ahead = verdict_of(returns, agent_returns, epsilon=0.0) == "surpasses"
    return bool(steady and ahead and starts < ENOUGH_STARTS)


def outlier_mark(agent_returns: np.ndarray, random_return: float) -> float:
    """The return under which an episode is far below what the agent usually earns."""
    lower, middle, upper = np.quantile(agent_returns, [0.25, 0.5, 0.75])
    lead = abs(middle - random_return)
    return float(lower - max(OUTLIER_SPREADS * (upper - lower), OUTLIER_LEAD * lead))


def unseen_risk(
    random_returns: np.ndarray, agent_returns: np.ndarray, worst: float, episodes: int
) -> float:
    """What a disaster too rare to have shown in `episodes` could take from the mean return.

    An interval knows nothing of what was never seen. The task's disaster is how far the `worst`
    episode of any policy fell under ordinary random play, if that is beyond the usual spread of
    returns. On most tasks it isn't, and the interval allows for it already.
    """
    fall = float(np.median(random_returns)) - min(worst, float(random_returns.min()))
    # Unlike quartiles, this stays small while up to half of the episodes are disasters.
    spread = max(np.median(abs(r - np.median(r))) for r in (random_returns, agent_returns))
    return fall * upper_bound95(0, episodes) if fall > DISASTER_SPREADS * spread else 0.0
