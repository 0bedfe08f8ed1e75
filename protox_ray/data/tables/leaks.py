"""Columns whose values, whatever their names, suggest that they follow from what the agent did."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from protox_ray.data.roles import names_a_goal, names_a_state, words_of
from protox_ray.data.tables.columns import CHOOSE
from protox_ray.data.trajectories import Trajectories
from protox_ray.errors import ProtoxError

# Fewer rows show nothing, and more add nothing.
MIN_ROWS, MAX_ROWS = 100, 20_000
_VERDICTS = {
    *("ok", "success", "succeeded", "fail", "failed", "failure", "pass", "passed", "crash"),
    *("crashed", "error", "aborted", "timeout", "win", "won", "loss", "lost", "completed"),
}


def without_leaks(data: Trajectories, after_action: Sequence[bool]) -> Trajectories:
    """Leave out what is known only at an episode's end, and caution where that is possible.

    A column that moves exactly with the action may be its effect, or its cause. It is refused if it
    spells out a discrete action, or stands `after_action` in the table, as effects do.
    """
    features, states, episode = data.features or (), data.numbers(), data.episode[:MAX_ROWS]
    if len(data) < MIN_ROWS:
        return data
    columns: dict[object, list[int]] = {}
    for index, feature in enumerate(features):  # a category's values share a path
        if not (names_a_state(feature.name) or names_a_goal(feature.name)):
            columns.setdefault(feature.path, []).append(index)
    goes_on = np.diff(episode) == 0
    has_episodes = (~goes_on).sum() >= 2 and goes_on.mean() > 0.75
    action = data.action[:MAX_ROWS].reshape(len(episode), -1)
    orders = np.argsort(action.T, axis=1)
    has_rivals = len({features[i].path for i in np.flatnonzero(np.ptp(states, axis=0))}) > 1
    late, fixed, echoes = {}, [], []
    for indices in columns.values():
        values = states[:MAX_ROWS, indices] @ np.arange(1, len(indices) + 1)
        is_category = features[indices[0]].equals is not None
        name = features[indices[0]].name
        name = name.partition("=")[0] if is_category else name
        if not np.ptp(values):
            continue
        if has_episodes and not np.ptp(values[:-1][goes_on]) and _are_ends(values, goes_on):
            late[name] = indices
        elif has_episodes and not np.diff(values)[goes_on].any():
            words = {word for i in indices for word in words_of(str(features[i].equals))}
            if words & _VERDICTS:
                late[name] = indices
            else:
                fixed.append(name)
        elif has_rivals and any(
            _follows(values[order], part[order], data.actions.discrete)
            for part, order in zip(action.T, orders, strict=True)
        ):
            echoes.append(name)
            if data.actions.discrete and len(np.unique(values)) == len(np.unique(action, axis=0)):
                raise _may_be_an_effect(data, name, "has one value for each action")
            if after_action[int(features[indices[0]].path[0])]:
                raise _may_be_an_effect(data, name, "comes after the action and moves with it")
    if_so = "If so, the fidelity is flattered: fit again with --data-arg 'leave_out=[A, B]'."
    cautions = (
        *_about(list(late), f"seems to tell how an episode ended, and was left out. {CHOOSE}"),
        *_about(fixed, f"never changes in an episode, so may be known only afterwards. {if_so}"),
        *_about(echoes, f"moves exactly with the action, so may be its effect. {if_so}"),
    )
    return _without(data, [i for indices in late.values() for i in indices], cautions)


def _may_be_an_effect(data: Trajectories, name: str, sign: str) -> ProtoxError:
    return ProtoxError(
        f"{data.source}: {name} {sign}, so it may be the action's effect. If so, pass --data-arg "
        f"'leave_out=[{name}]'. If the agent saw it, list all that it saw in --data-arg "
        "'feature_columns=[A, B]'."
    )


def _are_ends(values: np.ndarray, goes_on: np.ndarray) -> bool:
    """Whether more than one episode's last step differs from the steps before it."""
    return int(np.sum(values[:-1][~goes_on] != values[:-1][goes_on][0])) > 1


def _follows(values: np.ndarray, acted: np.ndarray, discrete: bool) -> bool:
    """Whether they are a function of the sorted action: any of a choice, or a monotonic one."""
    changes, same = np.diff(values), np.diff(acted) == 0
    is_monotonic = (changes >= 0).all() or (changes <= 0).all()
    return bool(not changes[same].any() and (same.mean() > 0.9 if discrete else is_monotonic))


def _about(names: Sequence[str], doubt: str) -> list[str]:
    subject = "The column" if len(names) == 1 else "Each of the columns"
    return [f"{subject} {', '.join(names)[:200]} {doubt}"] if names else []


def _without(data: Trajectories, dropped: Sequence[int], cautions: Sequence[str]) -> Trajectories:
    data = replace(data, cautions=(*data.cautions, *cautions))
    if not dropped:
        return data
    kept = [feature for index, feature in enumerate(data.features or ()) if index not in dropped]
    if not kept:
        raise ProtoxError(f"{data.source} has no feature columns beside its action. {CHOOSE}")
    places = {path: (at,) for at, path in enumerate(dict.fromkeys(f.path for f in kept))}
    features = tuple(feature.replace(path=places[feature.path]) for feature in kept)
    return replace(data, observation=np.delete(data.numbers(), dropped, axis=1), features=features)
