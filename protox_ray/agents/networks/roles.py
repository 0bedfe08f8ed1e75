"""What each input of a network is for, told from its name and its shape.

| Exporter | Inputs | Outputs |
|---|---|---|
| Stable-Baselines3 | the observation, or one for each key | action, value and log-probability |
| ML-Agents | obs_0, obs_1, …, action_masks, recurrent_in | deterministic_…_actions, recurrent_out |
| Godot RL, RLlib | obs, state_ins | output, state_outs |
| Isaac Lab, rsl_rl | obs, h_in, c_in | actions, h_out, c_out |
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

from gymnasium import Space, spaces

from protox_ray.agents.networks.feeds import Part, observation_feeds, parts_in
from protox_ray.agents.networks.network import Port
from protox_ray.envs.masks import MASK_KEYS
from protox_ray.envs.observations.spaces import name_of
from protox_ray.errors import ProtoxError, suggest

_DIRECTION = re.compile(r"ins?|outs?|input|output|new|next|prev|previous|initial")
_MEMORY = re.compile(
    r"[hc][x0t]?|hidden|cell|lstm|gru|rnn|recurrent|mem(ory|ories)?|carry|states?|prev(ious)?|last"
)
_UNNAMED = re.compile(r"onnx::.*|(input|arg|argument|args)?[._]?[\d.]*")
_START = re.compile(r"episode_starts?|is_first")

HOW_TO_SAY = (
    "Say what each input is, in order, as in --agent-arg 'inputs=[observation, mask, memory]'. "
    "A part of the observation goes by its key."
)
HOW_TO_JOIN = (
    "List the keys that an input joins, in their order, as in --agent-arg 'inputs=[first+second]'. "
    "'inputs=[observation]' joins them all in the space's own order."
)


@dataclass
class Roles:
    """A network's inputs, sorted by what they are for.

    Attributes:
        seeing: For each input that takes observations, the sets of parts that it may mean.
        memory: These take back what the network gave at the step before.
        starts: These are 1 at an episode's first step.
        unknown: These can be filled only if they turn out to make no difference.
    """

    seeing: dict[Port, list[list[Part]]] = field(default_factory=dict)
    masks: list[Port] = field(default_factory=list)
    memory: list[Port] = field(default_factory=list)
    starts: list[Port] = field(default_factory=list)
    unknown: list[Port] = field(default_factory=list)


def stated_roles(ports: Sequence[Port], space: Space, stated: Sequence[str]) -> Roles:
    """As the setting `inputs` lists them."""
    if len(stated) != len(ports):
        raise ProtoxError(
            f"The setting inputs lists {len(stated)}, and the network takes {len(ports)}: "
            f"{', '.join(map(str, ports))}."
        )
    roles, named = Roles(), _named_parts(space)
    others = {"mask": roles.masks, "memory": roles.memory, "episode_start": roles.starts}
    for port, word in zip(ports, stated, strict=True):
        if word in named and word not in MASK_KEYS:
            roles.seeing[port] = [named[word]]
        elif word == "observation":
            roles.seeing[port] = _whole(space)
        elif word in (*others, *MASK_KEYS):
            others.get(word, roles.masks).append(port)
        else:
            keys = [key.strip() for key in word.split("+")]
            for key in (key for key in keys if key not in named):
                hint = suggest(key, ["observation", *others, *named])
                raise ProtoxError(f"The setting inputs can't have {key!r}. {hint}")
            roles.seeing[port] = [[part for key in keys for part in named[key]]]
    return roles


def evident_roles(ports: Sequence[Port], outputs: Sequence[str], space: Space) -> Roles:
    """As far as names, and then shapes, settle them."""
    roles, named, left = Roles(), _named_parts(space), []
    for port in ports:
        key = port.name if port.name in named else re.sub(r"^obs(ervations?)?[._/]", "", port.name)
        if (
            len(ports) > 1
            and "mask" in port.name.lower()
            and (key in MASK_KEYS or key not in named)
        ):
            roles.masks.append(port)
        elif key in named:
            roles.seeing[port] = [named[key]]
        elif _START.fullmatch(port.name):
            roles.starts.append(port)
        elif _is_memory(port, ports, outputs):
            roles.memory.append(port)
        else:
            left.append(port)
    _share_out(left, space, roles)
    if len(roles.seeing) == 1:  # `obs` may be all of a Dict that also has a key of that name
        next(iter(roles.seeing.values())).extend(_whole(space))
    for port in left:
        if port not in roles.seeing:
            (roles.memory if _UNNAMED.fullmatch(port.name) else roles.unknown).append(port)
    return roles


def successor_by_name(port: Port, outputs: Sequence[str]) -> str | None:
    """The output that a memory goes on from: `h_out` for `h_in`, `next_state` for `state`."""
    stem = _stem(port.name)
    found = [name for name in outputs if _stem(name) == stem]
    return found[0] if len(found) == 1 and not _UNNAMED.fullmatch(port.name) else None


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+|\d+", name.lower())


def _stem(name: str) -> list[str]:
    return [word for word in _words(name) if not _DIRECTION.fullmatch(word)]


def _is_memory(port: Port, ports: Sequence[Port], outputs: Sequence[str]) -> bool:
    words = _words(port.name)
    worded = any(map(_MEMORY.fullmatch, words)) and not {"action", "reward"} & set(words)
    paired = successor_by_name(port, outputs) is not None
    if port == ports[0]:  # `state` there is the observation, and so is `obs` beside a `next_obs`
        return len(ports) > 1 and worded and paired and words != ["state"]
    return worded or paired


def _named_parts(space: Space) -> dict[str, list[Part]]:
    """The parts under each key of a Dict, at any depth, or under each position of a Tuple."""
    named: dict[str, list[Part]] = {}
    for part in parts_in(space):
        for depth in range(1, len(part.keys) + 1):
            name = str(part.keys[0]) if depth == 1 else name_of(part.keys[:depth])
            named.setdefault(name, []).append(part)
    return named


def _whole(space: Space) -> list[list[Part]]:
    """All of the observation, or all but its mask."""
    parts = parts_in(space)
    unmasked = [part for part in parts if not set(part.keys) & set(MASK_KEYS)]
    return [parts, unmasked] if 0 < len(unmasked) < len(parts) else [parts]


def _share_out(ports: Sequence[Port], space: Space, roles: Roles) -> None:
    """Give the observation, or what is left of it, to inputs whose names say nothing."""
    # Isaac Lab's Dict has a group for the actor, beside those that only the critic sees.
    meanings = [*filter(None, [_named_parts(space).get("policy")]), *_whole(space)]
    if isinstance(space, spaces.Dict | spaces.Tuple) and (len(ports) > 1 or roles.seeing):
        roles.seeing |= _by_part(ports, space, roles)
    elif len(ports) > 1 and isinstance(space, spaces.Box):
        roles.seeing |= _end_to_end(ports, space)
    if ports and not roles.seeing:
        fitting = (p for p in ports if any(observation_feeds(p, parts) for parts in meanings))
        roles.seeing[next(fitting, ports[0])] = meanings


def _by_part(
    ports: Sequence[Port], space: spaces.Dict | spaces.Tuple, roles: Roles
) -> dict[Port, list[list[Part]]]:
    """A Tuple's parts go in order. A Dict has two orders, so only its parts' shapes can tell."""
    named = _named_parts(space)
    keys = list(space) if isinstance(space, spaces.Dict) else list(map(str, range(len(space))))
    taken = {str(part.keys[0]) for (parts,) in roles.seeing.values() for part in parts}
    free = [key for key in keys if key not in taken and not (roles.masks and key in MASK_KEYS)]
    if isinstance(space, spaces.Tuple) and len(ports) >= len(free):
        found = {port: [key] for port, key in zip(ports, free, strict=False)}
    else:
        found = {port: [k for k in free if observation_feeds(port, named[k])] for port in ports}
    found = {port: fitting for port, fitting in found.items() if fitting}
    claimed = [key for fitting in found.values() for key in fitting]
    if len(claimed) > len(found) or len(set(claimed)) < len(claimed):
        raise ProtoxError(
            f"Can't tell which of the inputs {', '.join(map(str, found))} takes which of the keys "
            f"{', '.join(free)}. {HOW_TO_SAY}"
        )
    return {port: [named[key]] for port, (key,) in found.items()}


def _end_to_end(ports: Sequence[Port], space: spaces.Box) -> dict[Port, list[list[Part]]]:
    """ML-Agents has an input for each sensor, and its Gym wrapper joins their vectors in order."""
    sensors = [port for port in ports if re.fullmatch(r"obs_\d+", port.name)]
    sizes = [port.shape[-1] or 0 if port.shape else 0 for port in sensors]
    if space.shape != (sum(sizes),):
        return {}
    spans = (slice(*ends) for ends in pairwise(accumulate(sizes, initial=0)))
    return {
        port: [
            [Part((), spaces.Box(space.low[at], space.high[at], dtype=space.low.dtype.type), at)]
        ]
        for port, at in zip(sensors, spans, strict=True)
    }
