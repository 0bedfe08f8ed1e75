"""Does `protox diagnose` name mistakes that were planted at random? See `docs/diagnose.md`.

Cases under `FIRST` were for development. Those that the docs report start there.
"""

import argparse
import tempfile
import time
from functools import cache, partial

import numpy as np

import protox_ray
from benchmarks.ledger import Ledger
from benchmarks.markdown import table
from benchmarks.moves import AGENTS, KINDS, Mistake, home, moved, random_mistake
from benchmarks.subjects import RESULTS, SHARED

LEDGER = Ledger(RESULTS / "diagnoses.csv", ("home", "case", "faulty"))
FIRST, FAULTY, SOUND = 2000, 100, 40
# Half the default, to save time.
TEST_EPISODES = 10
# A mistake is planted only if it alone costs this share of the agent's lead over random play.
HARM, HARM_EPISODES = 0.25, 4
# A size is named rightly within this share.
TOLERANCE = 0.25


def agent_of(task: str) -> str:
    return str(SHARED / "agents" / "sb3" / AGENTS[task])


def played(env, act) -> tuple[float, np.ndarray]:
    """The mean return, and each feature's deviation."""
    total, states = 0.0, []
    env.action_space.seed(0)
    for seed in range(HARM_EPISODES):
        (state, _), over = env.reset(seed=seed), False
        while not over:
            states.append(state)
            state, reward, terminated, truncated, _ = env.step(act(state))
            total, over = total + reward, terminated or truncated
    return total / HARM_EPISODES, np.std(states, axis=0)


@cache
def marks(task: str):
    """The agent, the return under which a mistake is harmful, and the features' deviations."""
    policy, env = protox_ray.load_policy(agent_of(task), env=partial(home, task)), home(task)

    def act(state):
        return policy.act([state])[0]

    earned, spreads = played(env, act)
    random, _ = played(env, lambda _: env.action_space.sample())
    return act, earned - HARM * (earned - random), spreads


def mistakes_of(task: str, case: int) -> list[Mistake]:
    """One in even cases, and in odd ones two of different kinds, in different features."""
    (act, harmful, spreads), rng, chosen = marks(task), np.random.default_rng(case), []
    space = home(task).action_space
    while len(chosen) <= case % 2:
        mistake = random_mistake(str(rng.choice(KINDS)), spreads, space, rng)
        if mistake is None or any(overlap(mistake, other) for other in chosen):
            continue
        if played(moved(task, case, [mistake]), act)[0] < harmful:
            chosen.append(mistake)
    return chosen


def overlap(one: Mistake, other: Mistake) -> bool:
    """Two mistakes of one feature can't be told apart from a single one."""
    same_side = ("action" in one.kind) == ("action" in other.kind)
    return one.kind == other.kind or (same_side and bool({*one.columns} & {*other.columns}))


def is_named(mistake: Mistake, causes: list[dict], *, whole: bool = True) -> bool:
    """By its kind, its size, and its features or actions: no others, and if `whole`, all."""
    ours = [cause for cause in causes if cause["kind"] == mistake.kind]
    columns = sorted(int(name[1:]) for cause in ours for name in cause["features"])
    if not ours or not {*columns} <= {*mistake.columns}:
        return False
    if columns != list(mistake.columns) and (whole or mistake.kind != "scale"):
        return False
    sizes = np.hstack([cause["value"] for cause in ours])
    tolerance = TOLERANCE * (mistake.kind in ("scale", "action_scale", "offset"))
    return bool(np.allclose(sizes, mistake.value, rtol=tolerance))


def measure(where: str, case: int, faulty: bool) -> dict:
    task = list(AGENTS)[case % len(AGENTS)]
    mistakes, env = mistakes_of(task, case) if faulty else [], home(task)
    actions = getattr(env.action_space, "n", None) or env.action_space.shape[0]
    here = {
        "id": partial(moved, task, case, mistakes),
        "feature_names": [f"x{index}" for index in range(env.observation_space.shape[0])],
        "action_names": [f"a{index}" for index in range(actions)],
    }
    with tempfile.TemporaryDirectory() as folder:
        there = partial(home, task) if where != "none" else None
        if where == "recording":
            there = protox_ray.record(
                there, agent_of(task), out=f"{folder}/home", steps=6000, workers=0
            )
        started = time.process_time()
        result = protox_ray.diagnose(
            here,
            agent_of(task),
            home=there,
            out=f"{folder}/out",
            seed=case,
            test_episodes=TEST_EPISODES,
            workers=0,
        )
    found = result["diagnosis"]
    causes = found["causes"]
    kinds_right = {cause["kind"] for cause in causes} == {mistake.kind for mistake in mistakes}
    return {
        "task": task,
        "exact": kinds_right and all(is_named(mistake, causes) for mistake in mistakes),
        # A feature whose scale does no harm is no cause, as a mended agent shows.
        "right": kinds_right
        and all(is_named(m, causes, whole=not found["is_mended"]) for m in mistakes),
        "planted": "; ".join(
            f"{m.kind} {list(m.columns)} {np.round(m.value, 2).tolist()}" for m in mistakes
        ),
        "named": "; ".join(
            f"{c['kind']} {c['features']} {c['value']}".replace("'", "") for c in causes
        ),
        **{key: found[key] for key in ("home_return", "return_mean", "mended_return")},
        "steps": result["env_steps"],
        "seconds": time.process_time() - started,
    }


def named_rightly() -> str:
    """The table of `docs/diagnose.md`."""
    lines = []
    for task in (*AGENTS, None):
        rows = [
            r for r in LEDGER.rows() if r["home"] == "environment" and task in (None, r["task"])
        ]
        faulty, sound = ([r for r in rows if r["faulty"] == flag] for flag in ("True", "False"))
        right, exact = (sum(r[key] == "True" for r in faulty) for key in ("right", "exact"))
        false, steps = sum(bool(r["named"]) for r in sound), max(int(r["steps"]) for r in rows)
        counts = f"{right} of {len(faulty)}", exact, f"{false} of {len(sound)}"
        lines.append([task or "All", *counts, f"{steps:,}"])
    return table("Task | Named rightly | With every feature | False causes | Most steps", lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--home", choices=["environment", "recording", "none"], default="environment"
    )
    parser.add_argument("--faulty", type=int, default=FAULTY)
    parser.add_argument("--sound", type=int, default=SOUND)
    given = parser.parse_args()
    cells = [(given.home, case, True) for case in range(FIRST, FIRST + given.faulty)]
    cells += [(given.home, case, False) for case in range(FIRST, FIRST + given.sound)]
    for cell in sorted(LEDGER.missing(cells), key=lambda cell: cell[1]):
        LEDGER.add(cell, **measure(*cell))
    print(named_rightly())


if __name__ == "__main__":
    main()
