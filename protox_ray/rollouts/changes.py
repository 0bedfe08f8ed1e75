"""Changes to the world, each with a name and a size. `stress` makes them, `diagnose` undoes them.

They stand between a policy and its batch, so they work in any kind of environment. Whoever reads
the steps sees the true states, and the actions that the environment was given.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from protox_ray.agents.native import native_batch
from protox_ray.agents.policy import Decision, Policy
from protox_ray.envs.actions import Actions, Choice, DiscreteActions, Quantities
from protox_ray.envs.batches.batch import Seen
from protox_ray.envs.interface import Interface
from protox_ray.envs.observations.nearest import nearest_in, with_nearest
from protox_ray.seeds import Purpose, generator

# One number for all the features or actions, or one for each.
PerColumn = float | np.ndarray
# From a batch's states and masks to its actions.
Ask = Callable[[np.ndarray, np.ndarray | None], np.ndarray]


@dataclass
class Memory:
    """What one change keeps while a batch is played.

    Attributes:
        generators: One for each running episode, made from its seed.
        kept: Earlier states or actions, each with a row for each running episode.
    """

    actions: Actions
    generators: list[np.random.Generator]
    time: int = 0
    kept: list[np.ndarray] = field(default_factory=list)

    def normal(self, shape: Sequence[int]) -> np.ndarray:
        return np.array([rng.standard_normal(shape) for rng in self.generators])

    def keep(self, going: np.ndarray) -> None:
        self.generators = [self.generators[row] for row in np.flatnonzero(going)]
        self.kept = [rows[going] for rows in self.kept]

    def if_allowed(self, old: np.ndarray, new: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
        """Actions that were chosen earlier, except where a mask now forbids them."""
        if masks is None:
            return old
        assert isinstance(self.actions, DiscreteActions)
        return np.where(self.actions.allowed(old, masks), old.T, new.T).T


@dataclass(frozen=True, eq=False)
class Change:
    """A kind of change overrides `shown`, `taken`, or `step` where it needs both at once."""

    size: Any

    name: ClassVar[str]

    def shown(self, states: np.ndarray, memory: Memory) -> np.ndarray:
        return states

    def taken(self, actions: np.ndarray) -> np.ndarray:
        return actions

    def step(
        self, ask: Ask, states: np.ndarray, masks: np.ndarray | None, memory: Memory
    ) -> np.ndarray:
        return self.taken(ask(self.shown(states, memory), masks))


@dataclass(frozen=True, eq=False)
class Noise(Change):
    """Each reading is off by a normal draw, with a deviation of `size` times its `unit`."""

    unit: PerColumn = 1.0

    name = "noise"

    def shown(self, states: np.ndarray, memory: Memory) -> np.ndarray:
        return states + self.size * self.unit * memory.normal(states.shape[1:])


class BoundedNoise(Change):
    """Each reading is off by an even draw from within its `size`, either way."""

    name = "bounded noise"

    def shown(self, states: np.ndarray, memory: Memory) -> np.ndarray:
        draws = [rng.uniform(-1, 1, states.shape[1:]) for rng in memory.generators]
        return states + self.size * np.array(draws)


class Bias(Noise):
    """Noise that is drawn once for each episode."""

    name = "bias"

    def shown(self, states: np.ndarray, memory: Memory) -> np.ndarray:
        memory.kept = memory.kept or [memory.normal(states.shape[1:])]
        return states + self.size * self.unit * memory.kept[0]


class Dropout(Change):
    """With the probability `size` an observation is lost, and the one before is shown again."""

    name = "dropout"

    def shown(self, states: np.ndarray, memory: Memory) -> np.ndarray:
        lost = np.array([rng.random() < self.size for rng in memory.generators])
        memory.kept = [np.where(lost, memory.kept[0].T, states.T).T if memory.kept else states]
        return memory.kept[0]


class Offset(Change):
    """`size` is added to the features."""

    name = "offset"

    def shown(self, states: np.ndarray, memory: Memory) -> np.ndarray:
        return states + self.size


class Scale(Change):
    """The features are multiplied by `size`."""

    name = "scale"

    def shown(self, states: np.ndarray, memory: Memory) -> np.ndarray:
        return states * self.size


class Order(Change):
    """In place `i` the policy is shown the feature `size[i]`."""

    name = "order"

    def shown(self, states: np.ndarray, memory: Memory) -> np.ndarray:
        return states[:, self.size]


class Frozen(Change):
    """Each feature always reads its value in `size`, unless that is NaN."""

    name = "constant"

    def shown(self, states: np.ndarray, memory: Memory) -> np.ndarray:
        return np.where(np.isnan(self.size), states, self.size)


@dataclass(frozen=True, eq=False)
class ActionScale(Change):
    """Quantities are multiplied by `size`, and then held within `bounds`."""

    bounds: tuple[PerColumn, PerColumn] = (-np.inf, np.inf)

    name = "action_scale"

    def taken(self, actions: np.ndarray) -> np.ndarray:
        return np.clip(actions * self.size, *self.bounds).astype(actions.dtype)


class ActionOrder(Change):
    """The policy's choice `i`, or the part `i` of its action, goes to the place `size[i]`."""

    name = "action_order"

    def step(
        self, ask: Ask, states: np.ndarray, masks: np.ndarray | None, memory: Memory
    ) -> np.ndarray:
        kind, places = memory.actions, np.asarray(self.size)
        if isinstance(kind, Choice):
            chosen = ask(states, None if masks is None else masks[:, places])
            return np.array(kind.values)[places[kind.index(chosen)]]
        if masks is not None:
            assert isinstance(kind, DiscreteActions)
            parts = [flags for _, flags in kind.by_part(masks)]
            masks = np.hstack([parts[place] for place in places])
        return ask(states, masks)[:, places.argsort()]


class Delay(Change):
    """Actions arrive `size` steps late. Until then quantities rest, and the first choice holds."""

    name = "delay"

    def step(
        self, ask: Ask, states: np.ndarray, masks: np.ndarray | None, memory: Memory
    ) -> np.ndarray:
        first = chosen = ask(states, masks)
        if not memory.time:
            if isinstance(memory.actions, Quantities):
                first = np.clip(0 * chosen, *memory.actions.bounds()).astype(chosen.dtype)
            memory.kept = [first] * self.size
        due, *memory.kept = *memory.kept, chosen
        return memory.if_allowed(due, chosen, masks)


class Repeat(Change):
    """The control rate falls: the policy is asked every `size` steps, and its action is held."""

    name = "rate"

    def step(
        self, ask: Ask, states: np.ndarray, masks: np.ndarray | None, memory: Memory
    ) -> np.ndarray:
        if memory.time % self.size == 0:
            memory.kept = [ask(states, masks)]
        elif masks is not None:
            return memory.if_allowed(memory.kept[0], ask(states, masks), masks)
        return memory.kept[0]


@dataclass(eq=False)
class Changed(Policy):
    """`policy` in a changed world.

    Attributes:
        interface: The one that it plays in. With a view, the changes are to the view's features.
        changes: From the environment inwards: the first meets a state first, and an action last.
        of_inputs: Whether they are to the rows of a list of objects, from which a tree then works
            out its features, or else to those features as well.
    """

    policy: Policy
    interface: Interface
    changes: Sequence[Change]
    memories: Sequence[Memory] = ()
    of_inputs: bool = True

    def __post_init__(self) -> None:
        self.looks_past_view, self.batched = self.policy.looks_past_view, self.policy.batched
        self._nearest = nearest_in(self.interface.features or ()) if self.of_inputs else ()

    @property
    def remembers(self) -> bool:
        return True

    @property
    def plays_side_by_side(self) -> bool:
        return self.policy.plays_side_by_side

    def start(self, episodes: int) -> Policy:
        return self.start_from(range(episodes))

    def start_from(self, seeds: Sequence[int]) -> Policy:
        """A change draws the same numbers at any size, and beside any others."""
        memories = [
            Memory(
                self.interface.actions,
                [generator(seed, Purpose.CHANGES, *change.name.encode()) for seed in seeds],
            )
            for change in self.changes
        ]
        return replace(self, policy=self.policy.start_from(seeds), memories=memories)

    def keep(self, going: np.ndarray) -> None:
        self.policy.keep(going)
        for memory in self.memories:
            memory.keep(going)

    def act(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        raise NotImplementedError("a changed world is only ever played by the loop")

    def respond(self, seen: Seen) -> Decision:
        ask: Ask = partial(self._ask, seen)
        for change, memory in zip(self.changes[::-1], self.memories[::-1], strict=True):
            ask = partial(change.step, ask, memory=memory)
        states = seen.states[:, : -len(self._nearest)] if self._nearest else seen.states
        actions = ask(states, seen.masks)
        for memory in self.memories:
            memory.time += 1
        return Decision(actions)

    def _ask(self, true: Seen, states: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
        seen = true._replace(masks=masks)
        if states is not true.states:
            read = with_nearest(states, self._nearest)
            seen = seen._replace(states=_typed(read, true.states.dtype))
            if self.interface.view is None:
                native = native_batch(self.interface.observation_space, seen.states)
                seen = seen._replace(native=native, observations=seen.states)
        return self.policy.respond(seen).actions


def _typed(states: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Whole numbers, such as pixels, stay whole and don't wrap round."""
    if dtype.kind in "iu" and states.dtype != dtype:
        states = np.rint(states).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return states.astype(dtype, copy=False)
