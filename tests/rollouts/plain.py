"""The loop that a user writes, which is what we must agree with."""

import numpy as np


def plain_loop(env, agent, seeds):
    """What `evaluate` should give for these seeds."""
    figures = {"returns": [], "lengths": [], "endings": []}
    for seed in seeds:
        (seen, _), total, steps, terminated, truncated = env.reset(seed=seed), 0.0, 0, False, False
        while not (terminated or truncated):
            seen, reward, terminated, truncated, info = env.step(agent(seen))
            total, steps = total + np.asarray(reward, float).item(), steps + 1
        figures["returns"].append(total)
        figures["lengths"].append(steps)
        figures["endings"].append("terminated" if terminated else "truncated")
        if "is_success" in info:
            figures.setdefault("is_success", []).append(bool(np.asarray(info["is_success"]).item()))
    return figures
