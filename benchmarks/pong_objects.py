"""A tree on Pong's objects, for an agent that sees its pictures. About fifteen minutes.

The emulator is slow, so there is one search, with sticky actions and on games that are cut short.
Its trees then play whole games, with sticky actions and without.
"""

import time
from itertools import product

import protox_ray
from benchmarks.ledger import Ledger
from benchmarks.subjects import RESULTS, SCRATCH, SHARED

LEDGER = Ledger(RESULTS / "pong_objects.csv", ("player", "sticky"))
AGENT = SHARED / "agents" / "onnx" / "pong.onnx"
STICKY = 0.25
SEARCH_FRAMES = 2400
SEARCH = {
    "view": "objects",
    "depth": 3,
    "refine": True,
    "refine_steps": 400_000,
    "samples": 9000,
    "rounds": 3,
    "candidates": 3,
    "attempts": 1,
    "select_episodes": 4,
    "test_episodes": 12,
}
WHOLE_GAMES = 10


def pong(sticky: float, **args: int) -> dict[str, object]:
    return {"id": "ALE/Pong-v5", "args": {"repeat_action_probability": sticky} | args}


def main() -> None:
    out, short = SCRATCH / f"pong-objects-{STICKY}", pong(STICKY, max_episode_steps=SEARCH_FRAMES)
    result = protox_ray.fit_tree(short, AGENT, out=out, workers=0, **SEARCH)
    players = {"refined": out / "refined" / "tree.json", "tree": out, "agent": AGENT}
    for name, sticky in LEDGER.missing(list(product(players, (STICKY, 0.0)))):
        started = time.process_time()
        games = protox_ray.evaluate(pong(sticky), players[name], episodes=WHOLE_GAMES, workers=0)
        LEDGER.add(
            (name, sticky),
            **{key: games[key] for key in ("return_mean", "return_ci95")},
            **{key: result[name].get(key) for key in ("leaves", "fidelity")},
            steps_per_second=round(sum(games["lengths"]) / (time.process_time() - started)),
            search_steps=result["search"]["env_steps"],
        )


if __name__ == "__main__":
    main()
