"""The steps to a first rare failure: the audit's search, random starts, and a plain fuzzer.

The search plays the real environment. The other two take so many episodes that they play our
compiled copy of it. The thresholds and the search were settled on other seeds than these
trials use. It goes on where it stopped. Name some tasks to run no others.
"""

import sys
from collections import Counter
from collections.abc import Iterator

import numpy as np

from benchmarks.ledger import Ledger
from benchmarks.markdown import table
from benchmarks.subjects import RESULTS, SHARED
from protox_ray.agents.policy import Agent, Policy, label
from protox_ray.agents.spec import AgentSpec
from protox_ray.audits.events import Event
from protox_ray.audits.failures.rare import Search, Searcher
from protox_ray.audits.failures.replays import Player
from protox_ray.audits.outcomes import Observer
from protox_ray.envs.compiled.batched import _stepper
from protox_ray.envs.compiled.dynamics import DYNAMICS
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from protox_ray.loading.agents import open_agent
from protox_ray.requirements import Condition, Names, Steps, read_condition

LEDGER = Ledger(RESULTS / "rare_failures.csv", ("task", "method", "trial"))
TASKS = {
    "Pendulum, DDPG": ("Pendulum-v1", "return < -590"),
    "Acrobot, DQN": ("Acrobot-v1", "return < -150"),
    "CartPole, PPO": ("CartPole-v1", "abs(position) > 0.317"),
    "CartPole, a linear rule": ("CartPole-v1", "terminated"),
}
TRIALS, SEARCHED, RANDOM_EPISODES = 8, 1000, 20_000
# The fuzzer begins with random starts. Then it adds noise, as a share of each range, to any so far.
CORPUS, MUTATION, FUZZED, BATCH = 100, 0.05, 5000, 250


class LinearRule(Policy):
    """Balances the pole, but so slowly that the cart now and then runs off the track."""

    def act(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        return (states @ [0, 0, 1, 0.58] > 0).astype(int)


def subject(task: str) -> tuple[Agent, Condition]:
    env, fail = TASKS[task]
    if task.endswith("rule"):
        agent = Agent(LinearRule(), inspect_env(EnvSpec(id=env)), None)
    else:
        folder = SHARED / "agents" / "sb3" / task.rpartition(" ")[2].lower() / f"{env}_1"
        agent = open_agent(AgentSpec(source=folder), EnvSpec(id=env))
    return agent, read_condition(fail, Names.of(agent.interface))


def simulate(agent: Agent, fail: Condition, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How near each start's episode came to failing, and its steps."""
    interface, count = agent.interface, len(starts)
    advance, states = (
        _stepper(interface.spec.id),
        np.pad(starts, [(0, 0), (0, 4 - starts.shape[1])]),
    )
    seen = np.empty((count, len(interface.features)), np.float32)
    advance(states, np.empty(0), seen, np.empty(0), np.empty(0, bool))
    going, totals, lengths = np.arange(count), np.zeros(count), np.zeros(count, int)
    nearness = np.full(count, -np.inf)
    while len(going):
        actions = label(agent.policy, seen).astype(float).ravel()
        rewards, ended = np.empty(len(going)), np.empty(len(going), bool)
        advance(states, actions, seen, rewards, ended)
        totals[going] += rewards
        lengths[going] += 1
        late = lengths[going] == interface.horizon
        steps = Steps(lengths[going], seen, terminated=ended, truncated=late, total=totals[going])
        nearness[going] = np.maximum(nearness[going], fail.nearness(steps))
        states, seen, going = (each[~(ended | late)] for each in (states, seen, going))
    return nearness, lengths


def random_starts(agent: Agent, count: int, rng: np.random.Generator) -> np.ndarray:
    low, high = np.transpose(DYNAMICS[agent.interface.spec.id].starts)
    return rng.uniform(low, high, (count, len(low)))


def fuzzed_starts(agent: Agent, rng: np.random.Generator) -> Iterator[np.ndarray]:
    low, high = np.transpose(DYNAMICS[agent.interface.spec.id].starts)
    corpus = list(random_starts(agent, CORPUS, rng))
    while len(corpus) < FUZZED:
        parent = corpus[rng.integers(len(corpus))]
        corpus.append(rng.normal(parent, MUTATION * (high - low)).clip(low, high))
    yield from np.split(np.array(corpus), FUZZED // BATCH)


def random(agent: Agent, fail: Condition, trial: int) -> dict[str, int]:
    starts = random_starts(agent, RANDOM_EPISODES // TRIALS, np.random.default_rng([0, trial]))
    nearness, lengths = simulate(agent, fail, starts)
    return {"found": (nearness > 0).sum(), "episodes": len(starts), "steps": lengths.sum()}


def fuzzer(agent: Agent, fail: Condition, trial: int) -> dict[str, int]:
    episodes = steps = 0
    for starts in fuzzed_starts(agent, np.random.default_rng([1, trial])):
        nearness, lengths = simulate(agent, fail, starts)
        played = (nearness > 0).argmax() + 1 if (found := nearness.max() > 0) else len(starts)
        episodes, steps = episodes + played, steps + lengths[:played].sum()
        if found:
            break
    return {"found": int(found), "episodes": episodes, "steps": steps}


def search(agent: Agent, fail: Condition, trial: int) -> dict[str, int]:
    """Its steps are those of whole rounds, and of playing each failure again."""
    state = Search(first_seed=(10 + trial) * 10**6, episodes=SEARCHED, most_steps=10**9)
    player = Player(agent.policy, Observer(agent.interface, [Event(fail)]))
    Searcher(player, state, map, lambda steps: None).finish()
    return {"found": int(bool(state.failures)), "episodes": len(state.tried), "steps": state.steps}


METHODS = {method.__name__: method for method in (random, fuzzer, search)}


def totals(task: str, method: str) -> Counter[str]:
    sums: Counter[str] = Counter()
    for row in LEDGER.rows():
        if (row["task"], row["method"]) == (task, method):
            sums.update({key: int(row[key]) for key in ("found", "episodes", "steps")}, trials=1)
    return sums


def first_failures() -> str:
    """A method's cost is all its steps over the failures that it found."""
    lines = []
    for task, (_, fail) in TASKS.items():
        at_random, _, searched = sums = [totals(task, method) for method in METHODS]
        if all(total["found"] for total in sums):
            *plain, ours = costs = [total["steps"] / total["found"] for total in sums]
            rate = f"1 in {round(at_random['episodes'] / at_random['found'], -1):,.0f}"
            shown = (f"{round(cost, -2):,.0f}" for cost in costs)
            found = f"{searched['found']} of {searched['trials']}"
            lines.append((task, f"`{fail}`", rate, *shown, found, f"{ours / min(plain):.2f}"))
    header = "Task | Failure | Rate | Random | Fuzzer | Search | Found in | Search ÷ the better"
    return table(header, lines)


if __name__ == "__main__":
    for name in sys.argv[1:] or TASKS:
        cells = LEDGER.missing([(name, way, trial) for way in METHODS for trial in range(TRIALS)])
        played = subject(name) if cells else None
        for cell in cells:
            LEDGER.add(cell, **METHODS[cell[1]](*played, cell[2]))
