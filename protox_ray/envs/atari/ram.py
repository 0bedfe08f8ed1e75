"""An Atari game for a policy that needs no pictures."""

from copy import deepcopy
from typing import Any
from weakref import WeakKeyDictionary

import gymnasium

MOST_NO_OPS = 30
FRAMES_PER_STEP = 4
# A console keeps this many starts, of about a kilobyte each.
KEPT_STARTS = 1024


class RamSteps(gymnasium.Wrapper):
    """Starts and steps as Gymnasium's `AtariPreprocessing` does, and shows what `env` does."""

    _starts: WeakKeyDictionary[gymnasium.Env, dict[int, Any]] = WeakKeyDictionary()

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        info = self._restart(seed)
        for _ in range(self.unwrapped.np_random.integers(1, MOST_NO_OPS + 1)):
            observation, _, terminated, truncated, latest = self.env.step(0)
            info.update(latest)
            if terminated or truncated:
                observation, info = self.env.reset(seed=seed)
        return observation, info

    def _restart(self, seed: int | None) -> dict[str, Any]:
        """A seeded reset loads the cartridge anew, which takes as long as 300 steps do.

        Trees are compared on the same seeds, so what it led to is kept, and restored next time.
        """
        game, console = self.unwrapped, self.get_wrapper_attr("ale")
        starts = self._starts.setdefault(game, {})
        if seed in starts:
            self.env.reset()  # for what a stored state lacks: the clock, and the last action
            state, random, info = starts[seed]
            console.restoreState(state)
            game.np_random = deepcopy(random)
            return dict(info)
        _, info = self.env.reset(seed=seed)
        if seed is not None:
            if len(starts) == KEPT_STARTS:
                starts.clear()
            starts[seed] = (
                console.cloneState(include_rng=True),
                deepcopy(game.np_random),
                dict(info),
            )
        return info

    def step(self, action: Any) -> Any:
        total = 0.0
        for _ in range(FRAMES_PER_STEP):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info
