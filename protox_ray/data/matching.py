"""Matching a model's features and actions with those of data, an environment or another model."""

import re
from collections.abc import Sequence
from typing import Any

from protox_ray.data.tables import column_key
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.actions import Action, Actions, Choice
from protox_ray.envs.interface import Interface, inspect_env
from protox_ray.envs.spaces import Feature
from protox_ray.envs.spec import EnvSpec, Preprocessing
from protox_ray.errors import ProtoxError
from protox_ray.progress import log


def columns_for(wanted: Sequence[Feature], offered: Sequence[Feature], source: str) -> list[int]:
    """The position in `offered` of each wanted feature: by name, or else in order."""
    ours, theirs = ([column_key(feature.name) for feature in side] for side in (wanted, offered))
    named = not (_are_placeholders(ours) or _are_placeholders(theirs))
    if named and set(ours) <= set(theirs) and len(set(ours)) == len(ours):
        return [theirs.index(name) for name in ours]
    moved = named and any(n in theirs and theirs.index(n) != i for i, n in enumerate(ours))
    if len(ours) != len(theirs) or moved:
        raise ProtoxError(
            f"The tree doesn't fit {source}: it needs the {len(ours)} features "
            f"{', '.join(ours)[:200]}, and is given the {len(theirs)} {', '.join(theirs)[:200]}."
        )
    if named:
        log.warning("%s names its features otherwise than the tree, so they go by order.", source)
    return list(range(len(ours)))


def _are_placeholders(names: list[str]) -> bool:
    return all(re.fullmatch(r"x(\[\d+\])*(=-?\d+)?", name) for name in names)


def locate(data: Trajectories, row: int, actions: Actions) -> dict[str, Any]:
    """Where a row is in its episode, and which of a model's `actions` the agent took there."""
    if not 0 <= row < len(data):
        raise ProtoxError(f"{data.source} has no step {row}: its rows are 0 to {len(data) - 1}.")
    action = _recorded_action(actions, data, row)
    return {
        "episode": int(data.episode[row]),
        "episode_step": int(data.step[row]),
        "agent_action": action,
        "agent_action_name": actions.describe(action),
    }


def _recorded_action(actions: Actions, data: Trajectories, row: int) -> Action:
    """What the agent did in a row, as a model with these `actions` numbers it."""
    action = data.action[row].tolist()
    if not isinstance(data.actions, Choice):
        return action
    name, numbers = data.actions.describe(action), _numbers_by_name(actions)
    if data.alphabetical and column_key(name) not in numbers:
        raise ProtoxError(
            f"{data.source} has the action {name!r}, and the model has "
            f"{', '.join(actions.names)[:200]}. List the file's words in the model's order, "
            "with --data-arg 'action_names=[A, B]'."
        )
    return numbers.get(column_key(name), action)


def interface_for_frames(
    env: EnvSpec, preprocessing: Preprocessing, actions: Actions, source: str
) -> Interface:
    """The environment as a prototype model sees it."""
    interface = inspect_env(env.replace(preprocessing=preprocessing.replace(frames=True)))
    if not interface.has_frames:
        raise ProtoxError(f"{source} doesn't fit {env.id}, which renders no pictures.")
    check_actions(actions, interface, source)
    return interface


def check_actions(actions: Actions, interface: Interface, source: str) -> None:
    """Refuse actions that the environment doesn't take, or numbers otherwise."""
    if not actions.fits(interface.actions):
        raise ProtoxError(
            f"{source} doesn't fit {interface.spec.id}: it has {actions}, "
            f"and the environment takes {interface.action_space}."
        )
    check_numbering(actions, interface.actions, source, interface.spec.id)


def check_numbering(ours: Actions, theirs: Actions, source: str, other: str) -> None:
    """Refuse two sets of actions in which one name stands for different numbers."""
    numbers = _numbers_by_name(theirs)
    for name, number in _numbers_by_name(ours).items():
        if numbers.get(name, number) != number:
            raise ProtoxError(
                f"{source} doesn't fit {other}: it has {name!r} as action {number}, not "
                f"{numbers[name]}. Fit it with --action-names in the order "
                f"{', '.join(theirs.names)[:200]}."
            )


def _numbers_by_name(actions: Actions) -> dict[str, int]:
    values = actions.values if isinstance(actions, Choice) else ()
    return dict(zip(map(column_key, actions.names), values, strict=False))
