"""An environment, or a function that makes one, that was handed over in Python."""

import hashlib
import io
import pickle
import re
import uuid
from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import cloudpickle
import gymnasium
from gymnasium.utils.env_checker import data_equivalence

from protox_ray.envs.teams.libraries import Game, kind_of_game
from protox_ray.envs.vector.libraries import is_vector
from protox_ray.errors import ProtoxError, failing_as

COMPARED_STEPS = 20
SMALL_BYTES = 2**20

_REMEDY = "Give a function that makes a new one each time it is called"


class Live(str):
    """An id, such as `Room@3fa2c1d0e5b7`, that carries its environment or factory along.

    The digits are a hash of the object, so whatever tells runs apart by their ids tells these
    apart too. We only ever play copies of an environment, in this process as on workers.

    Attributes:
        is_borrowed: A vector environment may hold processes or a GPU, so that is played itself,
            in this process. It can't be hashed either, and so is never taken for an earlier one.
    """

    source: Any
    is_borrowed = False
    _holds_env = False

    @classmethod
    def of(cls, source: Any) -> Self:
        name = _name_of(source)
        held = _Hasher()
        with failing_as(f"Can't copy the environment {name} for each worker. {_REMEDY}"):
            held.dump(source)
        if held.has_vector:
            live = cls(f"{name}@{uuid.uuid4().hex[:12]}")
            live.source, live.is_borrowed = source, True
            return live
        live = cls(f"{name}@{held.digest()}")
        live.source, live._holds_env = source, bool(held.envs)
        for env in filter(_copies_in_its_own_way, held.envs):
            _check_copy(env, name)
        return live

    def factory(self) -> Any:
        """What makes a new environment. Even `lambda: env` does, since it is copied too."""
        source = _copy(self.source) if self._holds_env else self.source
        return source if callable(source) else lambda: source

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({"source": None} if self.is_borrowed else {})

    def __deepcopy__(self, memo: Any) -> Self:
        return self


def digest_of(source: Any) -> str:
    """A hash of any object that can be sent to a worker."""
    hasher = _Hasher()
    hasher.dump(source)
    return hasher.digest()


def is_small_plain_object(env: Any) -> bool:
    """Whether it is a little Python and NumPy data: no connection, engine or large table."""

    class Scales:
        weight = 0

        def write(self, data: Any) -> None:
            self.weight += memoryview(data).nbytes
            if self.weight > SMALL_BYTES:
                raise OverflowError

    if isinstance(env, Game):  # a batch holds one game, so none is played beside another
        return False
    try:
        cloudpickle.dump(env, Scales())
    except Exception:
        return False
    return not _copies_in_its_own_way(env.unwrapped)


def _name_of(source: Any) -> str:
    if not callable(source):
        spec = getattr(source.unwrapped, "spec", None)
        named = getattr(source, "metadata", {}).get("name") if kind_of_game(source) else None
        return getattr(spec, "id", named or type(source.unwrapped).__name__)
    source = getattr(source, "func", source)  # of a `partial`
    return getattr(source, "__name__", type(source).__name__).strip("<>")


class _Hasher(cloudpickle.Pickler):
    """Pickles an object to hash it, and lists the environments in it."""

    def __init__(self) -> None:
        self._buffer = io.BytesIO()
        super().__init__(self._buffer)
        self.envs: list[gymnasium.Env] = []
        self.has_vector = False

    def reducer_override(self, value: Any) -> Any:
        if is_vector(value):
            self.has_vector = True
            return str, ()
        if isinstance(value, gymnasium.Env) or kind_of_game(value):
            self.envs.append(value)
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented:
            # A script's class gets a random tag in each process, and its runs would never resume.
            make, args, *rest = reduced
            kept = (a for a in args if not (isinstance(a, str) and re.fullmatch("[0-9a-f]{32}", a)))
            return make, tuple(kept), *rest
        return reduced

    def digest(self) -> str:
        return hashlib.sha256(self._buffer.getbuffer()).hexdigest()[:12]


def _copy(source: Any) -> Any:
    """A deep copy that, unlike `copy.deepcopy`, follows what a wrapper's lambda refers to.

    Classes are shared: unpickling one from a notebook would write over the user's own.
    """
    classes: list[type] = []

    class Writer(cloudpickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            if not isinstance(value, type):
                return None
            classes.append(value)
            return len(classes) - 1

    class Reader(pickle.Unpickler):
        def persistent_load(self, index: int) -> type:
            return classes[index]

    buffer = io.BytesIO()
    Writer(buffer).dump(source)
    return Reader(io.BytesIO(buffer.getvalue())).load()


def _copies_in_its_own_way(env: gymnasium.Env) -> bool:
    hooks = "__getstate__", "__reduce__", "__reduce_ex__"
    return any(getattr(type(env), hook) is not getattr(object, hook) for hook in hooks)


def _check_copy(env: gymnasium.Env, name: str) -> None:
    """Box2D, MuJoCo and Atari tasks are copied by being made anew, which loses later changes."""
    with failing_as(f"Can't copy the environment {name} for each worker. {_REMEDY}"):
        copy = _copy(env)
        if kind_of_game(env):
            conduct = _start_of_game
        else:
            copy.action_space.seed(0)
            actions = [copy.action_space.sample() for _ in range(COMPARED_STEPS)]
            conduct = partial(_conduct, actions=actions)
        alike = data_equivalence(list(conduct(env)), list(conduct(copy)))
        copy.close()
    if not alike:
        raise ProtoxError(
            f"A copy of the environment {name} doesn't behave as it does: copying loses what was "
            f"changed in it after it was made. {_REMEDY}."
        )


def _conduct(env: gymnasium.Env, actions: list[Any]) -> Iterator[Any]:
    """What it shows and pays at the start of an episode, and then its plain attributes."""
    yield env.reset(seed=0)[0]
    for action in actions:
        observation, reward, terminated, truncated, _ = env.step(action)
        yield observation, reward
        if terminated or truncated:
            break
    yield _plain_attributes(env)


def _start_of_game(env: Any) -> Iterator[Any]:
    yield dict(kind_of_game(env)(env).begin(0).observations)  # type: ignore[misc]
    yield _plain_attributes(env)


def _plain_attributes(env: Any) -> str:
    plain = int | float | str
    return repr(sorted(item for item in vars(env).items() if isinstance(item[1], plain)))
