"""What an environment holds that could carry over from one episode to the next."""

import pickle
import random
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from types import BuiltinMethodType, MethodType, ModuleType
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from protox_ray.digest import is_installed

# The search goes through this many objects at most, nearest first, and so far into any container.
MOST_OBJECTS, MOST_ITEMS = 2000, 50

# Their wrappers count episodes and steps, but only to report them.
_LIBRARIES = ("gymnasium.", "stable_baselines3.", "protox_ray.")
# Some environments sample these at each reset, only to fill an info.
_OWN_SPACES = ("action_space", "observation_space")
_CONTAINERS = dict | list | tuple | deque
_SCALARS = int | float | str | np.generic
_GENERATORS = np.random.Generator | np.random.RandomState | random.Random

# The attributes and keys that lead from the environment to a value.
Path = tuple[Any, ...]


class InnerState(NamedTuple):
    """A snapshot.

    Attributes:
        generators: The state of each random generator, other than those of spaces.
        counters: Whatever else could keep a place in a series of scenes: a number, a small array,
            the length of a list, a space's generator. An iterator, which we can't look into, never
            equals that of another snapshot.
    """

    generators: dict[Path, Any]
    counters: dict[Path, Any]


def inner_state(env: gymnasium.Env) -> InnerState:
    found = InnerState({}, {})
    for path, value, is_own in islice(_walk(env), MOST_OBJECTS):
        if (state := _generator_state(value)) is not None:
            found.generators[path] = state
        elif is_own and path[-1] not in _OWN_SPACES:
            found.counters[path] = _as_counter(value)
    return found


def _generator_state(value: Any) -> Any:
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    if isinstance(value, np.random.RandomState) or type(value) is random.Random:
        return pickle.dumps(value)
    if type(value).__name__ == "Generator" and hasattr(value, "initial_seed"):  # torch's
        return value.get_state().tolist()
    return None


def _as_counter(value: Any) -> Any:
    if isinstance(value, _SCALARS):
        return str(value)  # NaN isn't itself
    if isinstance(value, np.ndarray):
        return value.flat[:MOST_ITEMS].tobytes()
    if isinstance(value, gymnasium.Space):
        return _generator_state(vars(value).get("_np_random"))
    if isinstance(value, _CONTAINERS | set):
        return len(value)
    return object() if isinstance(value, Iterator) else None


def _walk(env: gymnasium.Env) -> Iterator[tuple[Path, Any, bool]]:
    """Each value, and whether the user's own code holds it. A module's globals count too."""
    queue: list[tuple[Path, Any, bool]] = [((), env, False)]
    seen: set[int] = set()
    for path, held, is_own in queue:
        value = held.__self__ if isinstance(held, MethodType | BuiltinMethodType) else held
        yield path, value, is_own
        if id(value) in seen or isinstance(value, gymnasium.Space | ModuleType) or callable(value):
            continue
        seen.add(id(value))
        if isinstance(value, _CONTAINERS):
            items = enumerate(value.values() if isinstance(value, dict) else value)
            queue += [((*path, key), item, is_own) for key, item in islice(items, MOST_ITEMS)]
        elif type(value).__dictoffset__:
            own = not str(getattr(type(value), "__module__", "")).startswith(_LIBRARIES)
            queue += [((*path, key), item, own) for key, item in vars(value).items()]
            if isinstance(value, gymnasium.Env | gymnasium.vector.VectorEnv):
                queue += [(place, item, True) for place, item in _shared(type(value))]


def _shared(kind: type) -> Iterable[tuple[Path, Any]]:
    """What all copies of the user's class have in common: its attributes, and its module's."""
    for base in kind.__mro__:
        if base.__module__ in sys.modules and not is_installed(base.__module__):
            for holder in (base, sys.modules[base.__module__]):
                yield from (
                    ((holder.__name__, key), item)
                    for key, item in vars(holder).items()
                    if isinstance(item, _SCALARS | _GENERATORS | Iterator) and key[:2] != "__"
                )
