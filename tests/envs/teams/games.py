"""One small game in each library's form, and the loops that their manuals give."""

from collections import Counter

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

SEATS = ("early", "steady", "late")
SHOWN, MOVES = spaces.Box(-9, 9, (3,), np.float64), spaces.Discrete(3)


class Shifts(ParallelEnv):
    """`early` leaves after two rounds, `late` joins at the fourth on odd seeds, and it ends at six.

    Each is shown the round, its seat's number and a draw. It earns its action times that number,
    and one action is forbidden, in turn.
    """

    metadata = {"name": "shifts"}
    render_mode = None
    possible_agents = list(SEATS)

    def observation_space(self, seat):
        return SHOWN

    def action_space(self, seat):
        return MOVES

    def reset(self, seed=None, options=None):
        self.rng, self.round, self.joins = np.random.default_rng(seed), 0, seed % 2
        self.agents = list(SEATS[:2])
        return self._shown()

    def _shown(self):
        shown = {
            s: np.array([self.round, SEATS.index(s) + 1, self.rng.normal()]) for s in self.agents
        }
        return shown, {s: {"action_mask": np.arange(3) != self.round % 3} for s in self.agents}

    def step(self, actions):
        assert list(actions) == self.agents
        assert self.round % 3 not in actions.values()
        rewards = {seat: action * (SEATS.index(seat) + 1) for seat, action in actions.items()}
        self.round += 1
        self.agents += ["late"] * (self.round == 3 and self.joins)
        shown, infos = self._shown()
        terminated = {seat: seat == "early" and self.round == 2 for seat in self.agents}
        truncated = dict.fromkeys(self.agents, self.round == 6)
        self.agents = [seat for seat in self.agents if not (terminated[seat] or truncated[seat])]
        return shown, dict.fromkeys(shown, 0) | rewards, terminated, truncated, infos


class Gifts(AECEnv):
    """In turn, a seat gives its action to each of the others. After seven turns it is over.

    So what a seat earns comes between its turns, and after its last. With `quits`, the first seat
    ends every third game at once.
    """

    metadata = {"name": "gifts"}
    render_mode = None
    possible_agents = ["a", "b", "c"]

    def __init__(self, quits=False):
        self.quits = quits

    def observation_space(self, seat):
        return SHOWN

    def action_space(self, seat):
        return MOVES

    def observe(self, seat):
        return np.array([self.turn, "abc".index(seat) + 1, self.draws[self.turn]])

    def reset(self, seed=None, options=None):
        self.draws, self.turn = np.random.default_rng(seed).normal(size=8), 0
        self.last_turn = 1 if self.quits and seed % 3 == 1 else 7
        self.agents, self.agent_selection = list(self.possible_agents), "a"
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in range(2))
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in range(2))
        self.infos = {seat: {} for seat in self.agents}

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            self._was_dead_step(action)
            return
        self._cumulative_rewards[mover] = 0
        self.rewards = {seat: action * (seat != mover) for seat in self.agents}
        self._accumulate_rewards()
        self.turn += 1
        self.agent_selection = "abc"[self.turn % 3]
        self.terminations = dict.fromkeys(self.agents, self.turn == self.last_turn)


def in_rllib(kind):
    """RLlib's own wrapper makes a `MultiAgentEnv` of either."""
    from ray.rllib.env.wrappers.pettingzoo_env import PettingZooEnv

    return PettingZooEnv(kind())


def act(seen):
    """One of the two actions that this round of `Shifts` allows."""
    return int(seen[0] + 1 + (seen[2] > 0)) % 3


def lazy(seen):
    return int(seen[0] + 1) % 3


def plain_returns(env, seed, players):
    """Each seat's return, by PettingZoo's usual loops."""
    totals = Counter()
    if isinstance(env, AECEnv):
        env.reset(seed=seed)
        for seat in env.agent_iter():
            seen, reward, terminated, truncated, _ = env.last()
            totals[seat] += reward
            env.step(None if terminated or truncated else players(seat)(seen))
        return totals
    seen = env.reset(seed=seed)[0]
    while env.agents:
        seen, rewards, *_ = env.step({seat: players(seat)(seen[seat]) for seat in env.agents})
        totals.update(rewards)
    return totals


def mean_returns(env, seeds, players, seats=None):
    games = [plain_returns(env, seed, players) for seed in seeds]
    return [np.mean([r for seat, r in game.items() if seat in (seats or game)]) for game in games]
