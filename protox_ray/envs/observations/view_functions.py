"""A user's view: a function from the observation, the info and the environment to named numbers.

A file holds only its name. That name is code, so it is looked up in one place, `stored_view`, and
a view that hasn't been through this module can't be played.
"""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import gymnasium
import numpy as np

from protox_ray.digest import digest_code, is_installed
from protox_ray.envs.atari.objects import BUILT_IN_VIEWS
from protox_ray.envs.live import digest_of
from protox_ray.envs.observations.spaces import MAX_FEATURES, Feature, name_of
from protox_ray.errors import ProtoxError, failing_as
from protox_ray.imports import import_object, is_reference

# Each name's shape, and whether it is of flags. These must be the same at every step.
Layout = dict[str, tuple[tuple[int, ...], bool]]

_ARGUMENTS = ("observation", "info", "env")
_SHAPE = "a function of (observation, info, env) that gives a dict of numbers by name"


class ViewFunction(str):
    """A view's name, which carries its function along.

    Attributes:
        takes: Which of the observation, the info and the environment it is given, in order.
    """

    function: Callable[..., Any]
    takes: tuple[int, ...]

    @classmethod
    def of(cls, name: str, function: Any) -> Self:
        if not callable(function) or inspect.isclass(function):
            raise ProtoxError(f"The view {name} must be {_SHAPE}.")
        view = cls(name)
        view.function, view.takes = function, _arguments_of(function, name)
        return view

    def __call__(self, observation: Any, info: dict[str, Any], env: gymnasium.Env) -> Any:
        offered = observation, info, env
        return self.function(*(offered[position] for position in self.takes))

    def digest(self) -> str:
        """Changes with the function's file, or where it has none, with its code and its values."""
        module = getattr(getattr(self.function, "func", self.function), "__module__", "") or ""
        with failing_as(f"Can't copy the view {self} for each worker"):
            return digest_code([module]) + digest_of(self.function)


def given_view(view: str | Callable[..., Any]) -> str:
    """The view that a user has named or handed over."""
    if not isinstance(view, str):
        return ViewFunction.of(_name_of(view), view)
    if view in BUILT_IN_VIEWS or isinstance(view, ViewFunction):
        return view
    if not is_reference(view):
        ours = ", ".join(map(str, BUILT_IN_VIEWS))
        raise ProtoxError(f"There is no view {view!r}. Give {ours}, or module:name of {_SHAPE}.")
    return ViewFunction.of(view, import_object(view))


def stored_view(name: str, source: str, *, trust: bool = False) -> str:
    """The view that the file `source` names.

    Without `trust` nothing is imported: it must be in code of the user's that is running already.
    """
    if name in BUILT_IN_VIEWS or isinstance(name, ViewFunction):
        return name
    if not is_reference(name):
        raise ProtoxError(
            f"{source} reads the view {name}, a Python object that has no name to be found by. "
            "Hand it over again, with load_tree(path, view=…)."
        )
    if trust or _is_at_hand(name):
        return given_view(name)
    raise ProtoxError(
        f"{source} reads the view {name}, which is code. If you trust it, pass --trust to let it "
        "run, or in Python, use load_tree(path, view=…)."
    )


def _is_at_hand(reference: str) -> bool:
    """Whether it is defined in a module that is imported, and that is no installed library."""
    module, _, name = reference.partition(":")
    function = vars(sys.modules[module]).get(name) if module in sys.modules else None
    if function is None or getattr(function, "__module__", None) != module:
        return False
    has_file = Path(vars(sys.modules[module]).get("__file__") or "").is_file()
    return (module == "__main__" and not has_file) or not is_installed(module)


def _name_of(function: Any) -> str:
    """`module:name` if that leads back to it, and otherwise a description in angle brackets."""
    name = getattr(function, "__name__", type(function).__name__)
    module = getattr(function, "__module__", "")
    found = getattr(sys.modules.get(module), name, None) is function
    return f"{module}:{name}" if found else f"<{name.strip('<>')}>"


def _arguments_of(function: Callable[..., Any], name: str) -> tuple[int, ...]:
    """A parameter called `info` or `env` gets that. Others go by position, unless optional."""
    parameters: list[inspect.Parameter] = []
    with suppress(TypeError, ValueError):  # a built-in may not say
        parameters = list(inspect.signature(function).parameters.values())
    takes: list[int] = []
    for position, parameter in enumerate(parameters):
        if parameter.kind is parameter.VAR_POSITIONAL:
            return (*takes, *range(position, len(_ARGUMENTS)))
        known = {"info": 1, "env": 2, "environment": 2}.get(parameter.name)
        optional = parameter.default is not parameter.empty
        if parameter.kind is parameter.VAR_KEYWORD or (optional and known is None and position):
            break
        takes.append(position if known is None else known)
        if takes[-1] >= len(_ARGUMENTS) or parameter.kind is parameter.KEYWORD_ONLY:
            raise ProtoxError(f"The view {name} takes {parameter.name}, and must be {_SHAPE}.")
    return tuple(takes)


def features_in(shown: Any) -> tuple[Feature, ...]:
    """The features of what a view gave. A value that is true or false is a flag."""
    if not 0 < (size := sum(values.size for _, values in _parts(shown))) <= MAX_FEATURES:
        raise ValueError(f"it has {size:,} numbers, not 1 to {MAX_FEATURES:,}")
    return tuple(
        Feature(name=name_of(path), path=path, equals=1, low=0, high=1, whole=True)
        if values.dtype.kind == "b"
        else Feature(name=name_of(path), path=path)
        for key, values in _parts(shown)
        for path in ((key, *index) for index in np.ndindex(values.shape))
    )


def layout_of(shown: Any) -> Layout:
    return {key: (values.shape, values.dtype.kind == "b") for key, values in _parts(shown)}


def numbers_in(shown: Any, layout: Layout) -> np.ndarray:
    """What a view gave as one vector, in the order of `layout`."""
    parts = dict(_parts(shown))
    if parts.keys() != layout.keys():
        raise ValueError(f"its names are {list(parts)}, and at first they were {list(layout)}")
    for key, (shape, flags) in layout.items():
        if parts[key].shape != shape or (flags and parts[key].dtype.kind != "b"):
            raise ValueError(f"{key!r} is {shown[key]!r:.80}, which isn't of its first kind")
    numbers = np.concatenate([parts[key] for key in layout], axis=None, dtype=float)
    if not np.isfinite(numbers).all():
        culprit = next(key for key, values in parts.items() if not np.isfinite(values).all())
        raise ValueError(f"{culprit!r} is NaN or infinite")
    return numbers


def _parts(shown: Any) -> Iterator[tuple[str, np.ndarray]]:
    if not isinstance(shown, Mapping):
        raise ValueError(f"it is a {type(shown).__name__}, not a dict of numbers by name")
    for key, value in shown.items():
        values = np.asarray(value)
        if not isinstance(key, str) or values.dtype.kind not in "biuf":
            raise ValueError(
                f"{key!r}: {value!r:.80} isn't a name with a number, a flag or an array of them"
            )
        yield key, values
