"""The kind of action that stored numbers stand for, and the masks stored beside them."""

import numpy as np

from protox_ray.data.episodes import are_flags
from protox_ray.data.limits import MAX_DISCRETE_ACTIONS
from protox_ray.data.spec import DataSpec
from protox_ray.data.trajectories import check_finite
from protox_ray.envs.actions import Actions, Choice, Choices, DiscreteActions, Quantities
from protox_ray.errors import ProtoxError

# Parts with more values than this are as likely to be amounts as choices.
_FEW_OPTIONS = 32
# A mask that forbids more of the actions taken is another step's, or means something else.
_STRAY_SHARE = 0.01
_IF_QUANTITIES = "If they are quantities, pass --data-arg actions=continuous."


def read_actions(
    actions: np.ndarray, spec: DataSpec, like: Actions | None = None, mask_size: int = 0
) -> tuple[np.ndarray, Actions]:
    """Actions (steps, …) as a batch of the kind that they imply.

    Args:
        like: Actions that are known to be of their kind: a model's, or those of a stored space.
        mask_size: The width of their mask, which counts choices that were never taken too.
    """
    source = spec.source
    if actions.dtype.kind not in "biuf":
        raise ProtoxError(f"{source}: the actions are {actions.dtype}, not numbers.")
    check_finite(actions, "action", source)
    values = actions.reshape(len(actions), -1)
    whole = values.dtype.kind != "f" or bool((values == np.floor(values)).all())
    kind = spec.actions or (_kind_of_whole(values, like, source) if whole else "continuous")
    if kind == "continuous":
        return values.astype(np.float64), Quantities.unbounded(values.shape[1])
    if not whole:
        raise ProtoxError(f"{source}: the actions aren't whole numbers, so they can't be {kind}.")
    if kind == "one-hot":
        if not _are_one_hot(values):
            raise ProtoxError(f"{source}: a one-hot action has a single 1 among zeros.")
        return values.argmax(axis=1), Choice.among(_options(np.arange(values.shape[1]), source))
    values = values.astype(np.int64)
    if values.shape[1] > 1:
        return values, Choices.among([_options(part, source, 2) for part in values.T])
    return values[:, 0], Choice.among(_options(values[:, 0], source, mask_size))


def _kind_of_whole(values: np.ndarray, like: Actions | None, source: str) -> str:
    size = values.shape[1]
    if like is not None and not like.discrete:
        return "continuous"
    if size == 1 or isinstance(like, Choices):
        return "discrete"
    if _are_one_hot(values):
        if like is not None:
            return "one-hot"
        raise ProtoxError(
            f"{source} has {size} numbers to an action, a single 1 among zeros. If that is one "
            "choice, pass --data-arg actions=one-hot; if they are separate switches, "
            "actions=discrete."
        )
    if values.min() < 0 or values.max() >= _FEW_OPTIONS:
        raise ProtoxError(
            f"{source} has {size} whole numbers to an action, from {values.min():g} to "
            f"{values.max():g}. If each is a choice, pass --data-arg actions=discrete. "
            + _IF_QUANTITIES
        )
    return "discrete"


def _are_one_hot(values: np.ndarray) -> bool:
    return are_flags(values) and bool((values.sum(axis=1) == 1).all())


def _options(taken: np.ndarray, source: str, at_least: int = 0) -> list[int]:
    if taken.min() >= 0 and (count := max(taken.max() + 1, at_least)) <= MAX_DISCRETE_ACTIONS:
        return list(range(count))  # so that an action is also its position in a list
    options = np.unique(taken)
    if len(options) > MAX_DISCRETE_ACTIONS:
        raise ProtoxError(
            f"{source} has {len(options):,} different actions; the limit is "
            f"{MAX_DISCRETE_ACTIONS}. {_IF_QUANTITIES}"
        )
    return options.tolist()


def read_mask(
    mask: np.ndarray, action: np.ndarray, actions: Actions, source: str
) -> tuple[np.ndarray | None, tuple[str, ...]]:
    """Flags (steps, mask_size) that allow each `action`, and any caution about them."""
    if not isinstance(actions, DiscreteActions):
        return None, ("The data's action mask was left out, since its actions are quantities.",)
    flags, strays = mask != 0, 0
    if not are_flags(mask):
        fault = "holds more than true and false"
    elif mask.shape[1] != actions.mask_size:
        fault = f"has {mask.shape[1]} flags for {actions.mask_size} choices"
    elif not (strays := action.size and np.sum(~actions.allowed(action, flags))):
        return flags, ()
    else:
        fault = f"forbids the action taken in {strays:,} of {len(mask):,} steps"
    if 0 < strays <= _STRAY_SHARE * len(mask):
        caution = f"The data's action mask {fault}. That action counts as allowed there."
        return flags | (actions.targets(action) != 0), (caution,)
    raise ProtoxError(
        f"{source}: the action mask {fault}. Mend it, or name its columns or its array in "
        "--data-arg 'leave_out=[A, B]' to do without a mask."
    )
