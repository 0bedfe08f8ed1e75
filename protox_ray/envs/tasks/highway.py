"""The names that highway-env's tasks give their own observations and actions."""

from typing import Any

import gymnasium

from protox_ray.envs.layers import added_wrappers


def feature_names(env: gymnasium.Env) -> list[str] | None:
    """`ego.x`, `car1.x` and so on, where it shows a row for each vehicle."""
    seen = _part(env, "observation_type", "KinematicObservation")
    if seen is None or seen.space() != env.observation_space:  # we may have stacked them
        return None
    rows = ["ego", *(f"car{row}" for row in range(1, seen.vehicles_count))]
    return [f"{row}.{column}" for row in rows for column in seen.features]


def action_names(env: gymnasium.Env) -> list[str] | None:
    """`lane left`, `idle` and so on, where it takes such manoeuvres."""
    taken = _part(env, "action_type", "DiscreteMetaAction")
    return taken and [name.lower().replace("_", " ") for name in taken.actions.values()]


def _part(env: gymnasium.Env, attribute: str, kind: str) -> Any:
    """None behind a wrapper, which may reorder or replace what it names."""
    part = getattr(env.unwrapped, attribute, None)
    is_known = type(part).__name__ == kind and type(part).__module__.startswith("highway_env.")
    return part if is_known and not added_wrappers(env) else None
