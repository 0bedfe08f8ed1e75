"""What can be changed, and the sizes at which each change may be tried."""

import inspect
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

import gymnasium
import numpy as np

from protox_ray.audits.limits.settings import Span
from protox_ray.envs.actions import Quantities
from protox_ray.envs.interface import Interface, inspect_env
from protox_ray.envs.live import Live
from protox_ray.envs.spec import EnvSpec
from protox_ray.errors import ProtoxError
from protox_ray.imports import import_module, import_object

Side = Literal["low", "high"]
Size = int | float

# Renard's preferred numbers: round, and each a quarter more than the one before.
_DECADE = (1, 1.25, 1.6, 2, 2.5, 3.2, 4, 5, 6.3, 8)
_PREFERRED = [round(size * 10.0**power, 6) for power in range(-3, 1) for size in _DECADE]
# Of a feature's standard deviation, and of a picture's range of brightness.
ERRORS = tuple(size for size in _PREFERRED if 0.01 <= size <= 2)
PIXEL_ERRORS = tuple(size for size in _PREFERRED if 0.002 <= size <= 0.5)
DELAYS = tuple(range(1, 21))
DROPOUTS = (0.01, 0.02, *(n / 20 for n in range(1, 20)))
WEAKER = tuple(n / 20 for n in range(19, 0, -1))
STRONGER = (*(n / 20 for n in range(21, 30)), *(n / 10 for n in range(15, 20)), 2, 2.25, 2.5, 3, 4)
# An argument has so many sizes on each side. Past this ratio they grow by a factor, not by a step.
SIZES_A_SIDE, WIDE_RATIO = 24, 4


class Axis(NamedTuple):
    """One change.

    Attributes:
        low, high: The sizes on each side of `nominal`, outwards.
        whole: Whether it has whole numbers only.
    """

    what: str
    nominal: Size
    low: tuple[Size, ...]
    high: tuple[Size, ...]
    whole: bool = False
    is_argument: bool = False

    @property
    def sides(self) -> dict[Side, tuple[Size, ...]]:
        both: dict[Side, tuple[Size, ...]] = {"low": self.low, "high": self.high}
        return {side: sizes for side, sizes in both.items() if sizes}


def standard_axes(interface: Interface, has_readings: bool) -> Iterator[Axis]:
    """Those that apply. Without readings, there are only categories and counts to observe."""
    if has_readings:
        sizes = ERRORS if interface.features else PIXEL_ERRORS
        yield from (Axis(what, 0, (), sizes) for what in ("noise", "bias"))
    yield Axis("delay", 0, (), DELAYS, whole=True)
    yield Axis("dropout", 0, (), DROPOUTS)
    if isinstance(interface.actions, Quantities):
        yield Axis("action_scale", 1, WEAKER, STRONGER)


def argument_axis(interface: Interface, span: Span) -> Axis:
    """Makes the environment at both ends of the span, so that a mistake shows at once."""
    spec, (key, low, high) = interface.original.spec, span
    if key == "max_episode_steps":
        raise ProtoxError("max_episode_steps can't be varied: returns would differ by it alone.")
    for end in (low, high):
        other = inspect_env(with_arguments(spec, [(key, end)]))
        if _shape_of(other) != _shape_of(interface.original):
            raise ProtoxError(
                f"{key}={end} changes the observations, the actions or the time limit of "
                f"{spec.id}, so {key} can't be varied."
            )
    nominal = _nominal(spec, key)
    whole = all(isinstance(value, int) for value in (nominal, low, high))
    lower = _sizes(min(nominal, high), low, nominal, whole) if low < nominal else ()
    higher = _sizes(max(nominal, low), high, nominal, whole) if high > nominal else ()
    return Axis(key, nominal, lower, higher, whole, is_argument=True)


def with_arguments(spec: EnvSpec, arguments: Iterable[tuple[str, Size]]) -> EnvSpec:
    return spec.replace(args=spec.args | dict(arguments))


def _shape_of(interface: Interface) -> tuple[object, ...]:
    observed = interface.observation_space.shape, len(interface.features or ())
    return observed, len(interface.actions), interface.horizon


def _sizes(start: Size, end: Size, nominal: Size, whole: bool) -> tuple[Size, ...]:
    """Rounded to about a tenth of the gap between them, so that what we print is what we tried."""
    is_wide = start * end > 0 and not 1 / WIDE_RATIO <= end / start <= WIDE_RATIO
    exact = (np.geomspace if is_wide else np.linspace)(start, end, SIZES_A_SIDE + 1)
    decimals = np.ceil(-np.log10(abs(np.gradient(exact)) / 4)).astype(int).tolist()
    inner = [round(x, 0 if whole else d) for x, d in zip(exact.tolist(), decimals, strict=True)]
    sizes = map(int if whole else float, (start, *inner[1:-1], end))
    return tuple(size for size in dict.fromkeys(sizes) if size != nominal)


def _nominal(spec: EnvSpec, key: str) -> Size:
    """As the user gave it, or else as the environment's registration or its signature has it."""
    maker, given = _maker_of(spec)
    parameter = inspect.signature(maker).parameters.get(key) if callable(maker) else None
    value = (given | spec.args).get(key, parameter and parameter.default)
    if isinstance(value, np.number):
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, int | float) or not np.isfinite(value):
        raise ProtoxError(
            f"{spec.id} has no number as its default for {key}, so there is no telling what is "
            f"usual. Give that with --env-arg {key}=VALUE."
        )
    return value


def _maker_of(spec: EnvSpec) -> tuple[object, dict[str, object]]:
    if isinstance(spec.id, Live):
        return spec.id.source, {}
    module, _, name = spec.id.rpartition(":")
    if module and callable(factory := getattr(import_module(module), name, None)):
        return factory, {}
    if (known := gymnasium.registry.get(name)) is None:
        return None, {}
    maker = known.entry_point or known.vector_entry_point
    return import_object(maker) if isinstance(maker, str) else maker, known.kwargs
