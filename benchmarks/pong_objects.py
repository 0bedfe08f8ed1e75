"""Trees on Pong's objects, for an agent that sees its pictures. About ten minutes a row.

The emulator is slow, so the search plays games that are cut short. The returns are of whole ones.
"""

import time

import protox_ray
from benchmarks.ledger import Ledger
from benchmarks.subjects import RESULTS, SCRATCH, SHARED

LEDGER = Ledger(RESULTS / "pong_objects.csv", ("sticky",))
AGENT = SHARED / "agents" / "onnx" / "pong.onnx"
STICKY = (0.25, 0.0)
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


def measure(sticky: float) -> dict[str, object]:
    args = {"repeat_action_probability": sticky}
    short = {"id": "ALE/Pong-v5", "args": args | {"max_episode_steps": SEARCH_FRAMES}}
    out, started = SCRATCH / f"pong-objects-{sticky}", time.process_time()
    result = protox_ray.fit_tree(short, AGENT, out=out, workers=0, **SEARCH)
    row = {"steps": result["search"]["env_steps"], "seconds": time.process_time() - started}
    for name, player in {"agent": AGENT, "tree": out, "refined": out / "refined/tree.json"}.items():
        started = time.process_time()
        games = protox_ray.evaluate(short | {"args": args}, player, episodes=WHOLE_GAMES, workers=0)
        row[f"{name}_steps_per_second"] = sum(games["lengths"]) / (time.process_time() - started)
        row |= {f"{name}_{key}": games[key] for key in ("return_mean", "return_ci95")}
        if name != "agent":
            row |= {f"{name}_{key}": result[name][key] for key in ("leaves", "fidelity")}
    return row


if __name__ == "__main__":
    for cell in LEDGER.missing([(sticky,) for sticky in STICKY]):
        LEDGER.add(cell, **measure(*cell))
