"""What an environment holds that could carry over from one episode to the next."""

import pickle
import random
import sys
from collections.abc import Iterator
from itertools import islice
from types import ModuleType
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from protox_ray.digest import is_installed

# The search goes through this many objects at most, nearest first, and so far into any container.
MOST_OBJECTS, MOST_ITEMS = 2000, 50

# Their wrappers count episodes and steps, but only to report them.
_LIBRARIES = ("gymnasium.", "stable_baselines3.", "protox_ray.")

# The attributes and keys that lead from the environment to a value.
Path = tuple[Any, ...]


class InnerState(NamedTuple):
    """A snapshot.

    Attributes:
        generators: The state of each random generator, other than those of spaces.
        counters: Each whole number, such as the place in a list of scenes.
    """

    generators: dict[Path, Any]
    counters: dict[Path, int]


def inner_state(env: gymnasium.Env) -> InnerState:
    found = InnerState({}, {})
    for path, value, is_own in islice(_walk(env), MOST_OBJECTS):
        if isinstance(value, np.random.Generator):
            found.generators[path] = repr(value.bit_generator.state)
        elif isinstance(value, np.random.RandomState) or type(value) is random.Random:
            found.generators[path] = pickle.dumps(value)
        elif type(value).__name__ == "Generator" and hasattr(value, "initial_seed"):  # torch's
            found.generators[path] = value.get_state().tolist()
        elif is_own and isinstance(value, int | np.integer):
            found.counters[path] = int(value)
    return found


def _walk(env: gymnasium.Env) -> Iterator[tuple[Path, Any, bool]]:
    """Each value, and whether the user's own class holds it. A module's globals count too."""
    queue: list[tuple[Path, Any, bool]] = [((), env, False)]
    seen: set[int] = set()
    for path, value, is_own in queue:
        yield path, value, is_own
        if id(value) in seen or isinstance(value, gymnasium.Space | ModuleType) or callable(value):
            continue
        seen.add(id(value))
        module = str(getattr(type(value), "__module__", ""))
        if isinstance(value, dict | list | tuple):
            items = enumerate(value.values() if isinstance(value, dict) else value)
            queue += [((*path, key), item, is_own) for key, item in islice(items, MOST_ITEMS)]
        elif type(value).__dictoffset__:
            own = not module.startswith(_LIBRARIES)
            queue += [((*path, key), item, own) for key, item in vars(value).items()]
            if (
                isinstance(value, gymnasium.Env)
                and module in sys.modules
                and not is_installed(module)
            ):
                shared = vars(sys.modules[module]) | {**vars(type(value))}
                queue += [
                    ((module, key), item, False)
                    for key, item in shared.items()
                    if _is_generator(item)
                ]


def _is_generator(value: Any) -> bool:
    return isinstance(value, np.random.Generator | np.random.RandomState | random.Random)
