"""Speed against the plain way, as ratios within one run on one core. Run it on an idle machine.

The plain way is a Python loop over Gymnasium that calls the tree once a step and plays every
candidate in full. It gets the quickest tree that Python can call: the exported `policy.py`.
"""

import json
import time
from dataclasses import dataclass, field
from functools import partial

import gymnasium
import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from benchmarks.subjects import AGENTS, RESULTS, load_agent
from protox_ray.envs.interface import Interface
from protox_ray.envs.spec import Preprocessing
from protox_ray.rollouts.episodes import Trace, trace_of
from protox_ray.rollouts.runner import Runner, StepBudget
from protox_ray.seeds import DataSplit, episode_seeds
from protox_ray.trees.distil import evaluator_for
from protox_ray.trees.export import to_python
from protox_ray.trees.learn.learner import Attempt
from protox_ray.trees.model.named import NamedTree
from protox_ray.trees.play.fastest import fastest
from protox_ray.trees.play.simulator import Simulator
from protox_ray.trees.search.dagger import Dagger
from protox_ray.trees.search.planning import planned
from protox_ray.trees.search.reference import training_episodes
from protox_ray.trees.search.samplers import labelled
from protox_ray.trees.search.sizes import last_of
from protox_ray.trees.search.workload import COMPILED, REAL
from protox_ray.trees.settings import TreeSettings
from protox_ray.workers import one_thread

STORED = RESULTS / "tree_speed.json"
IN_FULL = ((1.0, 0.0),)
SEARCHES = {
    "Acrobot-v1": 1,
    "CartPole-v1": 1,
    "MountainCarContinuous-v0": 1,
    "Pendulum-v1": 6,
    "LunarLander-v3": 3,
}


@dataclass
class PlainLoop:
    interface: Interface
    steps: int = 0
    budget: StepBudget = field(default_factory=StepBudget)

    def _play(self, tree, seeds, seen=None):
        interface = self.interface
        shares = np.zeros(len(tree))
        module = {}
        exec(
            to_python(NamedTree(tree, interface.features, shares, Preprocessing())),
            module,
        )
        env, act = gymnasium.make(interface.spec.id), module["act"]
        for seed in seeds:
            observation, _ = env.reset(seed=seed)
            total, over = 0.0, False
            while not over:
                if seen is not None:
                    seen.append(observation)
                observation, reward, terminated, truncated, _ = env.step(act(observation))
                total, over = total + reward, terminated or truncated
                self.steps += 1
            yield total

    def returns(self, trees, seeds):
        return np.array([list(self._play(tree, seeds)) for tree in trees])

    def returns_and_visits(self, tree, seeds, labeller=None):
        seen = []
        returns = np.array(list(self._play(tree, seeds, seen)))
        return returns, Trace(np.array(seen))


@dataclass
class TimedMap:
    seconds: float = 0.0
    calls: int = 0

    def __call__(self, function, tasks):
        seconds, results = timed(lambda: list(map(function, tasks)))
        self.seconds, self.calls = self.seconds + seconds, self.calls + len(tasks)
        return results


def timed(work):
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def median_seconds(work, repeats=5):
    return float(np.median([timed(work)[0] for _ in range(repeats)]))


def cart_seconds(samples, actions, depth):
    learner = DecisionTreeClassifier if actions.discrete else DecisionTreeRegressor
    return median_seconds(lambda: learner(max_depth=depth).fit(samples.states, samples.actions))


def vector_rate(task, tree, mode):
    envs = gymnasium.make_vec(task, 100, vectorization_mode=mode)

    def play():
        observations, _ = envs.reset(seed=0)
        for _ in range(200):
            observations, *_ = envs.step(tree.act(observations))

    return 100 * 200 / timed(play)[0]


def evaluation_rates(interface, tree):
    seeds = episode_seeds(0, DataSplit.SELECT, 100)
    plain, fused = PlainLoop(interface), Simulator.of(Runner(interface, map, StepBudget()))
    plain_rate = 1 / timed(lambda: plain.returns([tree], seeds))[0] * plain.steps
    fused.returns([tree], seeds)
    steps = fused.steps
    rates = {
        "plain": plain_rate,
        "sync_vector": vector_rate(interface.spec.id, tree, "sync"),
        "compiled": steps / median_seconds(lambda: fused.returns([tree], seeds)),
    }
    if gymnasium.spec(interface.spec.id).vector_entry_point:
        rates["numpy_vector"] = vector_rate(interface.spec.id, tree, "vector_entry_point")
    return {name: round(rate) for name, rate in rates.items()} | {
        "ratio": round(rates["compiled"] / plain_rate, 1)
    }


def best_tree(search, depth, **changes):
    """`search` makes a `Dagger`."""
    dagger = search(**changes)
    last = last_of(dagger.rounds(dagger.first, Attempt(dagger.seed, depth)))
    return last.best.tree


def search_times(search, runner, depth):
    ours, tree = timed(lambda: best_tree(search, depth))
    fits = TimedMap()
    plainly = {"evaluator": PlainLoop(runner.interface), "workers": fits, "eliminations": IN_FULL}
    plain, plain_tree = timed(lambda: best_tree(search, depth, **plainly))
    cart = cart_seconds(search().first, runner.interface.actions, depth)
    plain += fits.calls * 2 * cart - fits.seconds
    pairs = [(tree, plain_tree)]
    if runner.interface.has_dynamics:  # where it is cheap, more seeds tell loss from luck
        pairs += [
            (
                best_tree(search, depth, seed=s),
                best_tree(search, depth, seed=s, eliminations=IN_FULL),
            )
            for s in range(1, 10)
        ]
    seeds = episode_seeds(0, DataSplit.TEST, 200)
    returns = np.mean([runner.returns(pair, seeds).mean(axis=1) for pair in pairs], axis=0)
    return {
        "depth": depth,
        "seconds": round(ours, 2),
        "plain_seconds": round(plain, 1),
        "ratio": round(plain / ours, 1),
        "seeds": len(pairs),
        "return": round(returns[0], 1),
        "plain_return": round(returns[1], 1),
    }


def measure(task):
    agent = load_agent(task)
    interface = agent.interface
    runner = Runner(interface, map, StepBudget())
    with one_thread():
        visited = trace_of(training_episodes(agent.policy, runner, 0, 30_000))
        compiled, learner = interface.has_dynamics, planned(agent, TreeSettings())
        search = partial(
            Dagger,
            agent,
            learner,
            visited,
            evaluator=evaluator_for(fastest(runner), learner, None),
            seed=0,
            eliminations=(COMPILED if compiled else REAL).eliminations,
        )
        samples = labelled(agent.policy, visited.draw(30_000, np.random.default_rng(0)))
        one_tree = (TreeSettings(learner=name, candidates=1) for name in ("opct", "sparse"))
        opct, sparse = (
            median_seconds(partial(planned(agent, each).fit, samples, Attempt(0, 6)))
            for each in one_tree
        )
        cart = cart_seconds(samples, interface.actions, 6)
        figures = {
            "fit": {
                "ms": round(1e3 * opct, 1),
                "cart_ms": round(1e3 * cart, 1),
                "ratio": round(opct / cart, 2),
                "sparse_ms": round(1e3 * sparse, 1),
                "sparse_ratio": round(sparse / cart, 2),
            }
        }
        if compiled:
            figures["steps_a_second"] = evaluation_rates(interface, best_tree(search, 3))
        if task in SEARCHES:
            figures["search"] = search_times(search, runner, SEARCHES[task])
    print(task, figures, flush=True)
    return figures


def main():
    stored = json.loads(STORED.read_text()) if STORED.exists() else {}
    for task in AGENTS:
        if task not in stored:
            stored[task] = measure(task)
            STORED.write_text(json.dumps(stored, indent=1, sort_keys=True) + "\n")


if __name__ == "__main__":
    main()
