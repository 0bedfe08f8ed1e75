"""Matching a model's features and actions with those of data, an environment or another model."""

import math
import re
from collections.abc import Sequence
from typing import Any

from protox_ray.data.roles import column_key
from protox_ray.data.trajectories import Trajectories, is_alphabetical
from protox_ray.envs.actions import Action, Actions, Choice
from protox_ray.envs.interface import Interface, inspect_env
from protox_ray.envs.observations.parts import ATARI, Parts
from protox_ray.envs.observations.reading import check_shown
from protox_ray.envs.observations.spaces import Feature
from protox_ray.envs.spec import EnvSpec, Preprocessing
from protox_ray.errors import ProtoxError
from protox_ray.progress import log


def columns_for(wanted: Sequence[Feature], offered: Sequence[Feature], source: str) -> list[int]:
    """The position in `offered` of each wanted feature: by name, or else in order."""
    ours, theirs = ([column_key(feature.name) for feature in side] for side in (wanted, offered))
    positions = positions_of(ours, theirs)
    if positions is None:
        raise ProtoxError(
            f"The tree doesn't fit {source}: it needs the {len(ours)} features "
            f"{', '.join(ours)[:200]}, and is given the {len(theirs)} {', '.join(theirs)[:200]}."
        )
    unnamed = are_numbered(ours) or are_numbered(theirs)
    if not (set(ours) <= set(theirs) or unnamed or _are_one_space(wanted, offered)):
        raise ProtoxError(
            f"The tree reads {', '.join(ours)[:200]}, and {source} has {', '.join(theirs)[:200]}. "
            "If those are the same under other names, list the tree's names in their order: with "
            "--feature-names for an environment, or --data-arg 'feature_names=[A, B]' for data."
        )
    return positions


def _are_one_space(ours: Sequence[Feature], theirs: Sequence[Feature]) -> bool:
    """Whether only the names differ, as the bounds show. A table's columns have none but flags'."""
    first, second = ([feature.replace(name="") for feature in side] for side in (ours, theirs))
    return first == second and any(feature.high is not None for feature in first)


def positions_of(wanted: Sequence[str], offered: Sequence[str]) -> list[int] | None:
    """Where each wanted name is: by name, or else in order, unless that would move a name."""
    ours, theirs = (list(map(column_key, side)) for side in (wanted, offered))
    places = {name: position for position, name in enumerate(theirs)}
    same_size = len(ours) == len(theirs)
    named = not (are_placeholders(ours) or are_placeholders(theirs))
    if (named or same_size) and places.keys() >= set(ours) and len(set(ours)) == len(ours):
        return [places[name] for name in ours]
    if not same_size:
        return None
    positions = [at for _, at in sorted(zip(_in_order(ours), _in_order(theirs), strict=True))]
    moved = (n in places and theirs[at] != n for n, at in zip(ours, positions, strict=True))
    return None if named and any(moved) else positions


def _in_order(names: Sequence[str]) -> list[int]:
    """Their positions: by number if they are `obs_1`, `obs_0` and so on, or else as they stand."""
    parts = [re.fullmatch(r"(\D*)(\d+)(\D*)", name) for name in names]
    numbers = [int(part[2]) for part in parts if part]
    if all(parts) and len({(part[1], part[3]) for part in parts if part}) == 1:
        return sorted(range(len(names)), key=numbers.__getitem__)
    return list(range(len(names)))


def are_placeholders(names: Sequence[str]) -> bool:
    return all(re.fullmatch(r"x(\[\d+\])*(=-?\d+)?", name) for name in names)


def are_numbered(names: Sequence[str]) -> bool:
    """Whether they are such as `obs_0` or `state[1]`, which say nothing but their order."""
    stem = r"(x|s|f|col|column|feature|obs|observation|state|observation\.state)?"
    return all(re.fullmatch(stem + r"([ _.\[]*\d+\]?)*(=-?\d+)?", name) for name in names)


def locate(data: Trajectories, row: int, actions: Actions) -> dict[str, Any]:
    """Where a row is in its episode, and which of a model's `actions` the agent took, if known."""
    if not 0 <= row < len(data):
        raise ProtoxError(f"{data.source} has no step {row}: its rows are 0 to {len(data) - 1}.")
    action = _recorded_action(actions, data, row) if data.action.size else None
    return {
        "episode": int(data.episode[row]),
        "episode_step": int(data.step[row]),
        "agent_action": action,
        "agent_action_name": None if action is None else actions.describe(action),
    }


def _recorded_action(actions: Actions, data: Trajectories, row: int) -> Action | None:
    """What the agent did in a row, as a model with these `actions` numbers it."""
    action = data.action[row].tolist()
    name, numbers = data.actions.describe(action), _numbers_by_name(actions)
    if isinstance(data.actions, Choice) and column_key(name) in numbers:
        return numbers[column_key(name)]
    if is_alphabetical(data.actions):
        raise ProtoxError(
            f"{data.source} has the action {name!r}, and the model has "
            f"{', '.join(actions.names)[:200]}. List the file's words in the model's order, "
            "with --data-arg 'action_names=[A, B]'."
        )
    if math.prod(data.actions.shape) == math.prod(actions.shape) and not is_alphabetical(actions):
        return action
    log.warning(
        "%s has %s there, and the model has %.200s, so we can't tell which the agent took. Name "
        "the file's actions in its order, with --data-arg 'action_names=[A, B]'.",
        *(data.source, name, ", ".join(actions.names)),
    )
    return None


def interface_for_frames(
    env: EnvSpec, preprocessing: Preprocessing, actions: Actions, source: str, parts: Parts = ATARI
) -> Interface:
    """The environment as a prototype model with these parts sees it."""
    shown = preprocessing.replace(frames=parts == ATARI or parts)
    interface = inspect_env(env.replace(preprocessing=shown))
    check_shown(parts, interface.observation_space, f"{source} doesn't fit {env.id}")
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
    unknown = _numbers_by_name(actions).keys() - _numbers_by_name(interface.actions).keys()
    if is_alphabetical(actions) and unknown:
        raise ProtoxError(
            f"{source} has a table's words for actions ({', '.join(actions.names)[:200]}), and we "
            f"can't tell their numbers in {interface.spec.id}. Fit it again with --action-names in "
            "the environment's order, or if it is the one above, give those --action-names here."
        )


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
