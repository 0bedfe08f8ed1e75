"""Gymnasium's MuJoCo tasks: which of their versions can be played, and loading them quietly."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import gymnasium

from protox_ray.errors import ProtoxError, require
from protox_ray.progress import log


def _is_ours(env_id: str) -> bool:
    registered = gymnasium.registry.get(env_id)
    return registered is not None and str(registered.entry_point).startswith(
        "gymnasium.envs.mujoco"
    )


def _successor(env_id: str) -> str | None:
    """Today's version of a task that needed mujoco-py."""
    newer = re.sub(r"-v[23]$", "-v5", env_id)
    return newer if newer != env_id and _is_ours(newer) else None


def is_successor(env_id: str, home: str) -> bool:
    return env_id == _successor(home)


def check_playable(env_id: str) -> None:
    """Refuse a retired version, unless a package has registered its own, or a missing extra."""
    entry_point = gymnasium.registry[env_id].entry_point
    stock = _is_ours(env_id) or getattr(entry_point, "__module__", "") == "gymnasium.envs"
    if stock and (newer := _successor(env_id)):
        raise ProtoxError(
            f"{env_id} needs the retired mujoco-py. Use --env {newer}: most agents that were "
            "trained on the old version play there too."
        )
    if _is_ours(env_id):
        require("mujoco", "mujoco", env_id)


@contextmanager
def quiet_loading() -> Iterator[None]:
    """MuJoCo would print its remarks on a model at each load, and leave them in a file here."""
    mujoco = sys.modules.get("mujoco")
    if mujoco is None or mujoco.get_mju_user_warning() is not None:
        yield
        return
    mujoco.set_mju_user_warning(lambda remark: log.debug("MuJoCo: %s", remark))
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(None)
