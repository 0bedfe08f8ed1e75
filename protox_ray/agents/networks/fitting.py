"""Finding how a network fits an environment, by running it on made-up states."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, product
from pathlib import Path

import numpy as np
from gymnasium import spaces

from protox_ray.agents.networks.feeds import Feed, Part, mask_feeds, observation_feeds
from protox_ray.agents.networks.network import Arrays, Network, Port
from protox_ray.agents.networks.roles import (
    HOW_TO_JOIN,
    HOW_TO_SAY,
    Roles,
    evident_roles,
    stated_roles,
    successor_by_name,
)
from protox_ray.agents.networks.wiring import NetworkMemory, Wiring
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.actions import Actions, DiscreteActions, Quantities
from protox_ray.envs.interface import Interface
from protox_ray.envs.observations.spaces import shows_pictures
from protox_ray.errors import ProtoxError, failing_as, suggest

MAX_ARRANGEMENTS = 256

_BOOKKEEPING = re.compile(r"version_number|memory_size|is_continuous_control|.*_output_shape")


@dataclass(frozen=True)
class Fitter:
    """Finds a network's wiring, or says why it has none.

    Attributes:
        states, masks: What the network is tried on.
    """

    network: Network
    interface: Interface
    agent: AgentSpec
    path: Path
    states: np.ndarray
    masks: np.ndarray | None

    @property
    def misfit(self) -> str:
        return f"{self.path} doesn't fit {self.interface.spec.id}"

    def wiring(self) -> Wiring:
        ports, space = self.network.inputs, self.interface.observation_space
        if self.agent.inputs is None:
            roles = evident_roles(ports, self.network.outputs, space)
        else:
            roles = stated_roles(ports, space, self.agent.inputs)
        if not roles.seeing:
            raise ProtoxError(f"{self.misfit}: no input takes the observation. {HOW_TO_SAY}")
        failures = []
        for feeds in islice(product(*self._choices(roles)), MAX_ARRANGEMENTS):
            try:
                with failing_as(self.misfit):
                    wiring = self._connected(feeds, roles)
            except ProtoxError as failure:
                failures.append(failure)
            else:
                with failing_as(self.misfit):
                    return self._batched(self._with_memory(wiring, roles))
        # An arrangement that ran has more to say than one that crashed.
        raise min(failures, key=lambda failure: failure.__cause__ is not None)

    def _choices(self, roles: Roles) -> Iterator[list[Feed]]:
        """For each input that our states fill, the ways to do that."""
        recurrent, actions = bool(roles.memory), self.interface.actions
        for port, meanings in roles.seeing.items():
            feeds = [f for parts in meanings for f in observation_feeds(port, parts, recurrent)]
            if not feeds:
                shapes = " and ".join(_described(part) for part in meanings[0])
                raise ProtoxError(
                    f"{self.misfit}: its input is {list(port.shape or ())} ({port.name}), and the "
                    f"environment shows {shapes}. Only the batch axis may be left free."
                    + f" {HOW_TO_JOIN}"
                    * (len(meanings[-1]) > 1)
                )
            yield [self._scaled(feed) for feed in feeds]
        for port in roles.masks:
            size = actions.mask_size if isinstance(actions, DiscreteActions) else 0
            if not (size and (feeds := mask_feeds(port, size, recurrent))):
                raise ProtoxError(f"{self.misfit}: its input {port} is no mask for {actions}.")
            yield feeds

    def _scaled(self, feed: Feed) -> Feed:
        """Bytes from 0 to 255 may have been learnt as they are, or divided by 255."""
        floats = np.issubdtype(feed.dtype, np.floating)
        if not floats and any(np.issubdtype(p.space.dtype, np.floating) for p in feed.parts):
            raise ProtoxError(
                f"{self.path} takes whole numbers, and {self.interface.spec.id} shows floats."
            )
        space, *others = (part.space for part in feed.parts)
        if others or not (floats and isinstance(space, spaces.Box) and space.dtype == np.uint8):
            return feed
        white, picture = int(space.high.max()), shows_pictures(space)
        if picture and white == 255 and self.agent.pixel_range is None:
            raise ProtoxError(
                f"{self.path} takes pictures as floats, and doesn't say whether white is 1 or 255. "
                "Pass --agent-arg pixel_range=1 or pixel_range=255."
            )
        divided = self.agent.pixel_range == 1 and (picture or white == 255)
        return replace(feed, divisor=white) if divided else feed

    def _connected(self, feeds: tuple[Feed, ...], roles: Roles) -> Wiring:
        """These feeds, if the network runs on them and gives what could be an action."""
        rows = max((feed.batch or 1 for feed in feeds if feed.batch is not None), default=None)
        blank = {port.name: self._zeros(port, rows) for port in roles.memory + roles.unknown}
        blank |= {port.name: np.ones_like(self._zeros(port, rows)) for port in roles.starts}
        wiring = Wiring(self.network, feeds, blank=blank, rows=rows)
        masks = None if self.masks is None else self.masks[:1]
        outputs = wiring.step(self.states[:1], masks, NetworkMemory(self.network.fresh(), blank))
        successors = self._successors(roles, blank, outputs)
        output = self._output(
            [name for name in outputs if name not in successors.values()], outputs
        )
        given, actions = np.reshape(outputs[output], (rows or 1, -1)), self.interface.actions
        width, size = given.shape[1], np.prod(actions.shape)
        from_rllib = output == "output" and "state_outs" in outputs
        means_only = bool(from_rllib and isinstance(actions, Quantities) and width == 2 * size)
        if not (width == size or means_only or holds_scores(given, actions)):
            raise ProtoxError(
                f"{self.misfit}: its output {output!r} has {width} number(s), "
                f"and the environment has {actions}."
            )
        return replace(wiring, output=output, means_only=means_only, successors=successors)

    def _zeros(self, port: Port, rows: int | None) -> np.ndarray:
        if port.shape is None:
            raise ProtoxError(
                f"{self.path} takes {port} besides the observation, and doesn't say its shape. "
                "Call it from a function of your own, with a reset() if that is its memory."
            )
        shape = [rows or 1 if size is None else size for size in port.shape]
        return np.zeros(shape, port.dtype)

    def _successors(self, roles: Roles, blank: Arrays, outputs: Arrays) -> dict[str, str]:
        """By name, or else in order where as many outputs as inputs have one shape."""
        free = [name for name in outputs if name != self.agent.output]
        paired = {port.name: successor_by_name(port, free) for port in roles.memory}
        successors = {name: output for name, output in paired.items() if output}
        unpaired = [name for name, output in paired.items() if not output]
        for shape in {blank[name].shape for name in unpaired}:
            ins = [name for name in unpaired if blank[name].shape == shape]
            outs = [name for name in free if name not in successors.values()]
            outs = [name for name in outs if np.shape(outputs[name]) == shape]
            if len(ins) == len(outs) and len(successors) + len(outs) < len(outputs):
                successors |= dict(zip(ins, outs, strict=True))
        return successors

    def _output(self, names: Sequence[str], outputs: Arrays) -> str:
        if (wanted := self.agent.output) is not None:
            if wanted not in outputs:
                raise ProtoxError(
                    f"{self.path} has no output {wanted!r}. {suggest(wanted, outputs)}"
                )
            return wanted
        names = [name for name in names if not _BOOKKEEPING.fullmatch(name)]
        names = [name for name in names if f"deterministic_{name}" not in names]
        if len(names) != 1:
            raise ProtoxError(
                f"{self.path} has the outputs {', '.join(names or outputs)}. "
                "Name the action, or its scores, with --agent-arg output=NAME."
            )
        return names[0]

    def _with_memory(self, wiring: Wiring, roles: Roles) -> Wiring:
        """Godot and RLlib export a state even where there is none. It changes nothing."""
        memory = NetworkMemory(self.network.fresh(), wiring.blank)
        replace(wiring, remembers=True).run(self.states, self.masks, [memory] * len(self.states))
        changed = memory.network.has_changed() or any(map(np.any, memory.arrays.values()))
        used = [p for p in roles.memory + roles.unknown if self._depends_on(wiring, p.name)]
        for port in used:
            if port.name not in wiring.successors:
                raise ProtoxError(
                    f"Can't tell what {self.path} wants as its input {port}: it isn't a part of "
                    f"the observation, a mask, or a memory that one output gives back. {HOW_TO_SAY}"
                )
        return replace(wiring, remembers=bool(changed or used))

    def _depends_on(self, wiring: Wiring, name: str) -> bool:
        """Whether the output changes when an input is noise in place of zeros."""
        zeros = {key: np.zeros_like(blank) for key, blank in wiring.blank.items()}
        dtype, rng = zeros[name].dtype, np.random.default_rng(0)
        noise = 3 * rng.normal(size=(len(self.states), *zeros[name].shape))
        noise = (noise if dtype.kind == "f" else noise > 0).astype(dtype)
        quiet = [NetworkMemory(self.network, zeros) for _ in noise]
        loud = [NetworkMemory(self.network, zeros | {name: np.asarray(values)}) for values in noise]
        first, second = (wiring.run(self.states, self.masks, each) for each in (quiet, loud))
        return not np.array_equal(first, second, equal_nan=True)

    def _batched(self, wiring: Wiring) -> Wiring:
        """A network that was traced on one state may claim to take many, and mix them up."""
        if wiring.rows or wiring.blank or wiring.remembers:
            return wiring
        singly = replace(wiring, rows=1)
        expected = singly.run(self.states, self.masks)
        with suppress(Exception):
            together = wiring.run(self.states, self.masks)
            if together.shape == expected.shape and np.allclose(together, expected, 1e-3, 1e-3):
                return wiring
        return singly


def holds_scores(rows: np.ndarray, actions: Actions) -> bool:
    """Whether an output has a score for each value of each part of an action, end to end."""
    scored = isinstance(actions, DiscreteActions) and rows.shape[1] == actions.mask_size
    return scored and rows.dtype.kind == "f"


def _described(part: Part) -> str:
    return str(part.space.shape if isinstance(part.space, spaces.Box) else part.space)
