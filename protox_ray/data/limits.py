"""Limits on demonstrations, checked from a file's headers before its contents are read."""

from protox_ray.envs.observations.spaces import MAX_FEATURES
from protox_ray.errors import ProtoxError

MAX_INFLATED_BYTES = 16 * 2**30
MAX_TABLE_BYTES = 2**30
MAX_COLUMNS = 2**14
MAX_DISCRETE_ACTIONS = 256


def check_inflated(size: int, source: str) -> None:
    if size > MAX_INFLATED_BYTES:
        raise ProtoxError(
            f"{source} inflates to {size / 2**30:,.0f} GiB, past the limit of "
            f"{MAX_INFLATED_BYTES >> 30} GiB. Use fewer episodes."
        )


def check_features(count: int, source: str, remedy: str) -> None:
    if not 0 < count <= MAX_FEATURES:
        raise ProtoxError(
            f"{source} has {count:,} numbers to an observation; the limit is "
            f"{MAX_FEATURES:,}. {remedy}"
        )
