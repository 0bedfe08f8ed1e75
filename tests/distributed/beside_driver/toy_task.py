"""A user's own environment and agent. No worker can import this file unless we bring it there."""

import os
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np

STEPS = 10
# Those on which an environment is tried before it is played.
TRIAL_SEEDS = (10**9, 10**9 + 1)


def act(observation):
    return int(observation[0] > 0.3 * observation[1])


class Dot(gymnasium.Env):
    """A dot appears at random, and the agent is paid for saying on which side of a line it is.

    Args:
        log: A folder in which each episode is noted. While it holds a file named `hold`, with a
            number in it, episodes after that many wait.
        fault: What the episode with `fault_seed` does: `crash`, `hang` or `raise`.
    """

    metadata = {"render_modes": ["rgb_array"]}
    observation_space = gymnasium.spaces.Box(-1, 1, (2,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, render_mode=None, log=None, fault=None, fault_seed=None):
        self.render_mode = render_mode
        self._log, self._fault, self._fault_seed = log and Path(log), fault, fault_seed

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._unplayed = seed
        return self._move(), {}

    def step(self, action):
        # The driver resets with a few seeds to try the agent, but takes no step.
        seed, self._unplayed = self._unplayed, None
        if self._log and seed and seed not in TRIAL_SEEDS:
            self._note_and_wait(seed)
        if self._fault and seed is not None and seed == self._fault_seed:
            self._fail()
        reward = float(action == act(self._dot))
        return self._move(), reward, False, False, {}

    def render(self):
        picture = np.zeros((84, 84, 3), np.uint8)
        x, y = ((self._dot + 1) * 36).astype(int)
        picture[y : y + 12, x : x + 12] = 255
        return picture

    def _move(self):
        self._dot = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self._dot

    def _note_and_wait(self, seed):
        ray = sys.modules.get("ray")
        node = ray.get_runtime_context().get_node_id() if ray and ray.is_initialized() else None
        line = f"{os.getpid()} {node} {seed}\n"
        with (self._log / "episodes").open("a") as file:
            file.write(line)
        try:
            hold = self._log / "hold"
            if len((self._log / "episodes").read_text().splitlines()) > int(hold.read_text()):
                with (self._log / "held").open("a") as file:
                    file.write(line)
                while hold.exists():
                    time.sleep(0.05)
        except FileNotFoundError:
            pass

    def _fail(self):
        if self._fault == "crash":
            os._exit(1)
        if self._fault == "hang":
            time.sleep(3600)
        raise ValueError("the dot is lost")


gymnasium.register("Dot-v0", Dot, max_episode_steps=STEPS)
