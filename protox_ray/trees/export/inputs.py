"""Where an exported tree's features come from, as Python expressions and in words."""

from collections.abc import Iterator

from protox_ray.envs.atari.objects import BUILT_IN_VIEWS, RamReading
from protox_ray.envs.observations.spaces import Feature
from protox_ray.trees.model.named import NamedTree


def argument(named: NamedTree) -> str:
    """What `policy.py` calls the thing that it is given at each step."""
    view = named.preprocessing.view
    if built_in := BUILT_IN_VIEWS.get(view):
        return built_in.argument
    return "observation" if view is None else "view"


def steps_kept(named: NamedTree) -> int:
    """How many earlier steps its features are made from."""
    readings = _readings(named).values()
    return named.preprocessing.history + any(reading.change for reading in readings)


def expression(named: NamedTree, column: int) -> str:
    """A feature, from the `argument` and from `_earlier`, which lists those before it."""
    lag, place = divmod(column, len(named.present_features))
    feature = named.present_features[place]
    now, before = (f"_earlier[{n - 1}]" if n else argument(named) for n in (lag, lag + 1))
    reading = _readings(named).get(feature.name)
    if reading is None:
        return _accessor(feature, now)
    if reading.less is None and not reading.change:
        return f"{now}[{reading.byte}]"
    less = f"{before}[{reading.byte}]" if reading.change else f"{now}[{reading.less}]"
    difference = f"int({now}[{reading.byte}]) - int({less})"  # bytes would wrap around
    if reading.needs is None:
        return difference
    shown = [f"{ram}[{reading.needs}]" for ram in (now, before)[: 1 + reading.change]]
    return f"{difference} if {' and '.join(shown)} else 0"


def notes(named: NamedTree) -> Iterator[str]:
    """What a caller must know of that, in lines of ASCII."""
    view = named.preprocessing.view
    if built_in := BUILT_IN_VIEWS.get(view):
        yield built_in.argument_note
    elif view is not None:
        yield f"`view` is the dict that {str(view)!a} gives, and not the observation."
    if steps_kept(named):
        yield f"`_earlier[0]` is `{argument(named)}` a step ago, `_earlier[1]` two, and so on."
        yield "Before an episode's first step, they are all that step's."


def _accessor(feature: Feature, whole: str) -> str:
    value = whole + "".join(f"[{key!a}]" for key in feature.path)
    return value if feature.equals is None else f"{value} == {feature.equals!a}"


def _readings(named: NamedTree) -> dict[str, RamReading]:
    """Those of the game whose objects it reads, if it reads any."""
    built_in = BUILT_IN_VIEWS.get(named.preprocessing.view)
    return built_in.readings([f.name for f in named.present_features]) if built_in else {}
