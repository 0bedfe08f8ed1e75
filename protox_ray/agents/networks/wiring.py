"""A network with its inputs connected to an environment's states, masks and episodes."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from protox_ray.agents.networks.feeds import Feed
from protox_ray.agents.networks.network import Arrays, Network
from protox_ray.agents.networks.scaling import Scaling


@dataclass
class NetworkMemory:
    """What one episode carries from step to step: inside its own network, or in `arrays`."""

    network: Network
    arrays: Arrays


@dataclass(frozen=True)
class Wiring:
    """How to get a row of numbers for each state.

    Attributes:
        output: The one that holds the action, or the scores.
        means_only: Whether that is a Gaussian's means and then its log deviations, which we drop.
        blank: The inputs besides `feeds`, as they are at an episode's first step.
        successors: The output that each of those goes on from. One that has none becomes zeros.
        rows: How many states go in at once, if that is fixed.
        scaling: What is done to the states first, if anything.
    """

    network: Network
    feeds: tuple[Feed, ...]
    output: str = ""
    means_only: bool = False
    blank: Arrays = field(default_factory=dict)
    successors: dict[str, str] = field(default_factory=dict)
    rows: int | None = None
    remembers: bool = False
    scaling: Scaling | None = None

    @property
    def takes_mask(self) -> bool:
        return not all(feed.parts for feed in self.feeds)

    def new_memory(self) -> NetworkMemory:
        return NetworkMemory(self.network.fresh() if self.remembers else self.network, self.blank)

    def run(
        self,
        states: np.ndarray,
        masks: np.ndarray | None,
        memories: Sequence[NetworkMemory] | None = None,
    ) -> np.ndarray:
        """The output (batch, width). Each state moves its own memory on, or has a new one."""
        # A memory's batch axis could be any of its axes, so each episode runs alone.
        step = 1 if self.blank or self.remembers else self.rows or len(states)
        blocks = []
        for start in range(0, len(states), step):
            span = slice(start, start + step)
            memory = memories[start] if memories else self.new_memory()
            outputs = self.step(states[span], None if masks is None else masks[span], memory)
            count = len(states[span])
            blocks.append(np.reshape(outputs[self.output], (self.rows or count, -1))[:count])
        rows = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
        return rows[:, : rows.shape[1] // 2] if self.means_only else rows

    def step(self, states: np.ndarray, masks: np.ndarray | None, memory: NetworkMemory) -> Arrays:
        """All the outputs of one pass."""
        arrays = dict(memory.arrays)
        states = self.scaling(states) if self.scaling else states
        for feed in self.feeds:
            rows = feed.read(states, masks)
            if self.rows and len(rows) < self.rows:
                rows = np.resize(rows, (self.rows, *feed.shape))
            arrays[feed.name] = rows[0, ...] if feed.batch == 0 else rows
        outputs = memory.network.run(arrays)
        memory.arrays = {
            name: outputs[self.successors[name]].astype(blank.dtype).reshape(blank.shape)
            if name in self.successors
            else np.zeros_like(blank)
            for name, blank in self.blank.items()
        }
        return outputs
