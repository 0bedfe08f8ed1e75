"""What only playing tells about an environment."""

import weakref
from dataclasses import dataclass, field
from typing import Any

from protox_ray.envs.closing import close


@dataclass
class Findings:
    """Filled in by `rollouts/trial.py` before a command's first episode, and shared from then on.

    Attributes:
        follows_seed: Whether a seed and the actions decide an episode, whatever went before.
        side_by_side: Whether it was shown that copies in one process don't disturb each other.
        trial_steps: The steps that finding this out took, or None before the trial.
        cautions: Sentences on what limits the meaning of figures from this environment.
    """

    follows_seed: bool = True
    side_by_side: bool = False
    trial_steps: int | None = None
    cautions: list[str] = field(default_factory=list)
    _kept: dict[bool, list[Any]] = field(default_factory=dict, repr=False)

    def caution(self, sentence: str) -> None:
        if sentence not in self.cautions:
            self.cautions.append(sentence)

    @property
    def keeps_environments(self) -> bool:
        """A new one would begin its episodes again, or else would only cost time."""
        return self.side_by_side or not self.follows_seed

    def environments(self, render: bool) -> list[Any]:
        """Those that this process keeps open, to add to. They last as long as this record does."""
        if render not in self._kept:
            _close(self._kept)  # a simulator may allow only one copy at a time
            self._kept[render] = []
            weakref.finalize(self, _close, self._kept)
        return self._kept[render]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": {}}


def _close(kept: dict[bool, list[Any]]) -> None:
    while kept:
        for env in kept.popitem()[1]:
            close(env)
