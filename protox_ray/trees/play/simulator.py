"""A tree and a task's dynamics, fused in one compiled loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
from numba import njit

from protox_ray.agents.policy import Policy
from protox_ray.envs.compiled.batched import MANY_SEEDS, CompiledBatch, source_stamp, start_states
from protox_ray.envs.compiled.dynamics import DYNAMICS
from protox_ray.envs.tasks.standard import TASKS
from protox_ray.progress import Advance, ignore
from protox_ray.rollouts.episodes import Trace, play_batch, returns_of
from protox_ray.rollouts.runner import StepBudget
from protox_ray.trees.model.leaves import LinearLeaves
from protox_ray.trees.model.tree import Tree, descend
from protox_ray.trees.play.control import control
from protox_ray.trees.play.search_runner import SearchRunner
from protox_ray.workers import Map, chunks

# Enough work to a task that sending it costs little beside doing it.
STEPS_PER_TASK = 250_000
# Episodes that are played at once: as many as stay in the processor's nearest cache.
LANES = 256

# Each episode's return, and its length.
Played = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Simulator(SearchRunner):
    """Plays the same episodes as the real environment, from the states that its resets give.

    A tree is fused with the dynamics, and another policy steps them in the one loop. What needs
    more than that, a memory, a labeller or whole `Episode`s, is left to the real environment.
    """

    _simulated: StepBudget = field(default_factory=StepBudget)
    _starts: dict[int, np.ndarray] = field(default_factory=dict)

    @property
    def steps(self) -> int:
        """Those that its trees have taken, which count against no limit."""
        return self._simulated.spent

    def simulates(self, policy: Policy | None) -> bool:
        return policy is not None and not policy.remembers and policy.plays_side_by_side

    def returns(
        self, policies: Sequence[Policy | None], seeds: Sequence[int], advance: Advance = ignore
    ) -> np.ndarray:
        if not all(map(self.simulates, policies)):
            return super().returns(policies, seeds, advance)
        advance(len(policies) * len(seeds))
        trees = [self.guarded(policy) for policy in policies if isinstance(policy, Tree)]
        if len(trees) < len(policies):
            played = (play_batch(CompiledBatch(self.interface, seeds), p) for p in policies)
            return np.array(list(map(returns_of, played)))
        env_id, horizon = self.interface.spec.id, self.interface.horizon
        groups = chunks(trees, max(1, STEPS_PER_TASK // (horizon * len(seeds))))
        workers: Map = self.map if len(groups) > 1 else map
        work = partial(_play_trees, env_id, horizon, self._start_states(seeds))
        results = [result for group in workers(work, groups) for result in group]
        self._simulated.spent += sum(int(lengths.sum()) for _, lengths in results)
        return np.array([returns for returns, _ in results])

    def returns_and_visits(
        self, policy: Policy, seeds: Sequence[int], labeller: Policy | None = None
    ) -> tuple[np.ndarray, Trace]:
        if labeller is not None or not isinstance(policy, Tree):
            return super().returns_and_visits(policy, seeds, labeller)
        tree, horizon, starts = (
            self.guarded(policy),
            self.interface.horizon,
            self._start_states(seeds),
        )
        trace = np.empty((len(seeds), horizon, tree.weights.shape[1]), np.float32)
        returns, lengths = _play(self.interface.spec.id, horizon, starts, tree, trace)
        return returns, Trace(trace[np.arange(horizon) < lengths[:, None]])

    def _start_states(self, seeds: Sequence[int]) -> np.ndarray:
        if len(seeds) >= MANY_SEEDS:  # quicker to draw again than to look up
            return start_states(self.interface.spec, seeds)
        if new := [seed for seed in seeds if seed not in self._starts]:
            self._starts.update(zip(new, start_states(self.interface.spec, new), strict=True))
        return np.concatenate([self._starts[seed] for seed in seeds]).reshape(-1, 4)


def _play_trees(
    env_id: str, horizon: int, starts: np.ndarray, trees: Sequence[Tree]
) -> list[Played]:
    no_trace, blocks = (
        np.empty((0, 0, 0), np.float32),
        np.split(starts, range(LANES, len(starts), LANES)),
    )
    played = [[_play(env_id, horizon, block, tree, no_trace) for block in blocks] for tree in trees]
    return [
        (np.concatenate(r), np.concatenate(n)) for r, n in (zip(*p, strict=True) for p in played)
    ]


def _play(env_id: str, horizon: int, starts: np.ndarray, tree: Tree, trace: np.ndarray) -> Played:
    count = len(starts)
    returns, lengths = np.zeros(count), np.full(count, horizon)
    observations = np.empty((count, tree.weights.shape[1]), np.float32)  # as Gymnasium rounds them
    lanes = np.arange(count), tuple(starts.T.copy()), observations, *np.empty((3, count))
    arrays = tree.weights, tree.thresholds, tree.children, tree.values
    kind = tree.kind
    bounds = np.ravel(kind.bounds if isinstance(kind, LinearLeaves) else ())
    play = _fuse(env_id, isinstance(kind, LinearLeaves))
    play(*arrays, bounds, *lanes, horizon, returns, lengths, trace)
    return returns, lengths


@cache
def _fuse(env_id: str, linear: bool) -> Callable[..., None]:
    (step, observe, _), width = DYNAMICS[env_id], len(TASKS[env_id].features)
    stamp = source_stamp(step, descend.py_func, control.py_func)

    # The kernel allocates nothing, so it can do without counting references at every step.
    @njit(cache=True, error_model="numpy", _nrt=False)
    def play(
        weights: np.ndarray,
        thresholds: np.ndarray,
        children: np.ndarray,
        values: np.ndarray,
        bounds: np.ndarray,
        episodes: np.ndarray,
        states: tuple[np.ndarray, ...],
        observations: np.ndarray,
        actions: np.ndarray,
        rewards: np.ndarray,
        ended: np.ndarray,
        horizon: int,
        returns: np.ndarray,
        lengths: np.ndarray,
        trace: np.ndarray,
    ) -> None:
        """Fill `returns`, cut `lengths` where episodes end early, and fill `trace` if it has room.

        Each episode runs in a lane of the arrays from `episodes` to `ended`. All observe, then all
        decide, then all step, so that the processor can work on several at once.
        """
        (a, b, c, d), lanes, _ = states, len(episodes), stamp
        for time in range(horizon):
            for i in range(lanes):
                observe((a[i], b[i], c[i], d[i]), observations[i])
            for i in range(lanes):
                leaf = descend(weights, thresholds, children, observations[i], 0, width)
                if linear:
                    total = control(values, leaf, 0, observations[i], width)
                    actions[i] = min(max(total, bounds[0]), bounds[1])
                else:
                    actions[i] = values[leaf, 0]
            for i in range(lanes):
                state, rewards[i], ended[i] = step((a[i], b[i], c[i], d[i]), actions[i])
                a[i], b[i], c[i], d[i] = state
            for i in range(lanes - 1, -1, -1):
                returns[episodes[i]] += rewards[i]
                for feature in range(trace.shape[2]):
                    trace[episodes[i], time, feature] = observations[i, feature]
                if ended[i]:  # the last lane's episode moves into this one
                    lengths[episodes[i]], lanes = time + 1, lanes - 1
                    episodes[i] = episodes[lanes]
                    a[i], b[i], c[i], d[i] = a[lanes], b[lanes], c[lanes], d[lanes]
            if not lanes:
                return

    return play
