"""From faults to what undoes them here, and to what makes them at home."""

import inspect
import pprint
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from protox_ray.audits.diagnosis import adapter
from protox_ray.audits.diagnosis.faults import Alignment, Fault, Faults, undoable
from protox_ray.envs.interface import Interface
from protox_ray.rollouts import changes
from protox_ray.rollouts.changes import Change

ADAPTER_FILE = "adapter.py"
ADAPTER = f"{adapter.__name__}:{adapter.Adapter.__name__}"


def adapter_arguments(faults: Faults, features: int, actions: int) -> dict[str, Any]:
    """Those of an `Adapter` that undoes as many of the faults as a wrapper can."""
    faults = undoable(faults)
    kinds, alignment = {fault.kind for fault in faults}, Alignment.of(features, actions, faults)
    arguments: dict[str, Any] = {
        kind: v.tolist() for kind, v in vars(alignment).items() if kind in kinds
    }
    for fault in faults:
        if fault.kind == "constant":
            constants = arguments.setdefault("constants", {})
            constants |= dict(zip(fault.columns, fault.values, strict=True))
        elif fault.kind == "rate":
            arguments["repeat"] = round(1 / fault.size)
    return arguments


def undoing(faults: Faults, features: int, actions: int) -> list[Change]:
    """What that `Adapter` does, for any batch of environments."""
    given = adapter_arguments(faults, features, actions)
    makers = {
        "repeat": changes.Repeat,
        "order": changes.Order,
        "offset": lambda sizes: changes.Offset(-np.array(sizes)),
        "scale": lambda sizes: changes.Scale(1 / np.array(sizes)),
        "constants": lambda values: _frozen(values, features),
        "action_order": changes.ActionOrder,
        "action_scale": lambda sizes: changes.ActionScale(1 / np.array(sizes)),
    }
    return [make(given[name]) for name, make in makers.items() if name in given]


def making(fault: Fault, features: int, actions: int) -> Change | None:
    """What gives home this fault, if that can be done."""
    alignment = Alignment.of(features, actions, [fault])
    if fault.is_dead:
        return _frozen(dict(zip(fault.columns, fault.values, strict=True)), features)
    if not fault.can_be_undone:
        return (changes.Delay if fault.kind == "delay" else changes.Repeat)(fault.size)
    made = (
        changes.Order(alignment.order.argsort()),
        changes.Scale(alignment.scale),
        changes.Offset(alignment.offset),
        changes.ActionOrder(alignment.action_order.argsort()),
        changes.ActionScale(alignment.action_scale),
    )
    return next((change for change in made if change.name == fault.kind), None)


def _frozen(values: dict[int, float], features: int) -> Change:
    return changes.Frozen(np.array([values.get(column, np.nan) for column in range(features)]))


def known_bounds(here: Interface, known: Sequence[spaces.Space]) -> dict[str, Any]:
    """An `Adapter`'s arguments for those of the agent's two spaces that differ here."""
    pairs = zip(
        ("observation", "action"), (here.observation_space, here.action_space), known, strict=True
    )
    return {
        f"{name}_bounds": [theirs.low.tolist(), theirs.high.tolist()]
        for name, ours, theirs in pairs
        if isinstance(ours, spaces.Box) and isinstance(theirs, spaces.Box)
        if here.features and ours.shape == theirs.shape and ours != theirs
    }


def adapter_file(arguments: dict[str, Any], sentences: Sequence[str]) -> bytes:
    """The `Adapter`'s own source, and a `wrap` for it. Users' names are only ever in strings."""
    listed = "".join(f"    {sentence!r},\n" for sentence in sentences)
    literal = pprint.pformat(arguments, width=100, compact=True, sort_dicts=False)
    return (
        f"{inspect.getsource(adapter)}\n\n"
        f"# What `protox diagnose` found, and `wrap` undoes.\nUNDOES = [\n{listed}]\n\n"
        f"inf = np.inf\nARGUMENTS = {literal}\n\n\n"
        "def wrap(env: gymnasium.Env) -> gymnasium.Env:\n    return Adapter(env, **ARGUMENTS)\n"
    ).encode()
