"""Between an environment's observations and the states of a prototype model, both ways."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import Space, spaces

from protox_ray.envs.masks import MASK_KEYS
from protox_ray.envs.observations.flattening import flat_numbers, part_at, rows_of, stacked
from protox_ray.envs.observations.frames import (
    as_planes,
    colours_in,
    converted,
    from_planes,
    levels_of,
    on_our_scale,
    on_their_scale,
    render,
)
from protox_ray.envs.observations.parts import PICTURE, USUAL_STACK, Camera, Parts, States
from protox_ray.envs.observations.spaces import (
    Feature,
    Keys,
    name_of,
    numbers_of,
    parts_of,
    pictures_in,
    shows_pictures,
)
from protox_ray.errors import ProtoxError, failing_as

# An agent that sees numbers has no picture of its own. Its environment's is shrunk to this.
RENDERED_SIDE = 96


def parts_in(env: Any, space: Space, observation: Any, numbers: Sequence[Feature]) -> Parts:
    """The parts of an observation that has pictures, with these names for its numbers."""
    cameras = []
    for keys, box in pictures_in(space):
        planes = as_planes(np.asarray(part_at(observation, keys)))
        colours = colours_in(planes, box.shape, _stack_size(env))
        cameras.append(
            Camera(
                name=_camera_name(keys),
                height=planes.shape[1],
                width=planes.shape[2],
                colours=colours,
                stack=len(planes) // colours,
                levels=levels_of(box),
                layout=None if box.shape == planes.shape else box.shape,
            )
        )
    return Parts(cameras=tuple(cameras), numbers=tuple(numbers))


def rendered_parts(picture: np.ndarray) -> Parts:
    """For an environment that shows its agent numbers, and a person this picture."""
    height, width, colours = picture.shape
    camera = Camera(
        name=PICTURE,
        height=height,
        width=width,
        colours=colours,
        stack=USUAL_STACK,
        own_stack=False,
    )
    return Parts(cameras=(camera.shrunk(RENDERED_SIDE),))


def _camera_name(keys: Keys) -> str:
    return name_of(keys) if keys else PICTURE


def _stack_size(env: Any) -> int | None:
    """How many observations Gymnasium's wrapper joins, or ours, or SB3's `VecFrameStack`."""
    if env.has_wrapper_attr("stack_size"):
        return env.get_wrapper_attr("stack_size")
    stacker = getattr(getattr(env.unwrapped, "vector", None), "stacked_obs", None)
    return getattr(stacker, "n_stack", None)


def sources_of(parts: Parts, space: Space) -> list[tuple[Keys, spaces.Box]] | None:
    """Each camera's picture in an observation, or None if the space doesn't have these parts."""
    offered = pictures_in(space)
    places = parts.cameras_among([_camera_name(keys) for keys, _ in offered])
    if places is None or parts.numbers_among(numbers_of(space)) is None:
        return None
    return [offered[place] for place in places]


class Reader:
    """Reads the observations of one episode, each once and in order, as states with `parts`.

    A picture of another size or with other colours is converted.

    Attributes:
        is_rendered: Whether they have no picture, so that it must be given the rendered one.
    """

    def __init__(self, parts: Parts, env: Any, space: Space) -> None:
        self._parts, self._space, self.is_rendered = parts, space, not pictures_in(space)
        self._sources, self._stack_size = sources_of(parts, space) or [], _stack_size(env)
        self._levels = [levels_of(box) for _, box in self._sources]
        self._numbers = parts.numbers_among(numbers_of(space)) if parts.numbers else []
        self._latest = [deque[np.ndarray](maxlen=camera.stack) for camera in parts.cameras]

    def __call__(self, observation: Any) -> States:
        """A batch of one state."""
        pictures = tuple(self._picture(n, observation)[None] for n in range(len(self._latest)))
        if not self._numbers:
            return States(pictures, np.empty((1, 0), np.float32))
        numbers = flat_numbers(self._space, stacked(self._space, [observation]))[:, self._numbers]
        return States(pictures, numbers.astype(np.result_type(numbers, np.float32)))

    def _picture(self, place: int, observation: Any) -> np.ndarray:
        camera, latest = self._parts.cameras[place], self._latest[place]
        if self.is_rendered:
            frame = np.moveaxis(observation, -1, 0)
        else:
            keys, box = self._sources[place]
            planes = as_planes(np.asarray(part_at(observation, keys)))
            levels = self._levels[place] and (camera.levels or self._levels[place])
            scaled = on_our_scale(planes, levels, whole=camera.levels is None)
            if camera.own_stack and planes.shape == camera.shape:
                return np.array(scaled, order="C")
            frame = scaled[-colours_in(planes, box.shape, self._stack_size) :]
        latest.extend([converted(frame, camera)] * (1 if latest else camera.stack))
        return np.concatenate(latest)


class ShownParts(gymnasium.Wrapper):
    """Shows a prototype model its parts: one camera's planes, or a tuple that ends in numbers."""

    def __init__(self, env: gymnasium.Env, parts: Parts) -> None:
        super().__init__(env)
        self._parts = parts
        boxes = [
            spaces.Box(-np.inf, np.inf, c.shape)
            if c.levels
            else spaces.Box(0, 255, c.shape, np.uint8)
            for c in parts.cameras
        ]
        if parts.numbers:
            boxes.append(spaces.Box(-np.inf, np.inf, (len(parts.numbers),)))
        self.observation_space = boxes[0] if parts.is_one_camera else spaces.Tuple(boxes)
        self.stack_size = parts.cameras[0].stack

    def _shown(self, observation: Any) -> Any:
        state = self._read(render(self.env) if self._read.is_rendered else observation)
        arrays = [array[0] for array in (*state.pictures, state.numbers) if array.size]
        return arrays[0] if self._parts.is_one_camera else tuple(arrays)

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**kwargs)
        self._read = Reader(self._parts, self.env, self.env.observation_space)
        return self._shown(observation), _mask_in(observation) | info

    def step(self, action: Any) -> Any:
        observation, *outcome, info = self.env.step(action)
        return self._shown(observation), *outcome, _mask_in(observation) | info


def _mask_in(observation: Any) -> dict[str, Any]:
    """For the info, where it is still found once the observation has lost its keys."""
    keys = MASK_KEYS if isinstance(observation, Mapping) else ()
    return {key: observation[key] for key in keys if key in observation}


def check_shown(parts: Parts, space: Space, what: str) -> None:
    """Refuse an environment in which a model with these parts can't play."""
    rendered = parts.is_one_camera and not pictures_in(space)
    if sources_of(parts, space) is None and not rendered:
        raise ProtoxError(
            f"{what}: it sees {parts!s:.300}, and the environment shows {_listed(space):.300}. "
            "Give a --wrapper that shows those parts."
        )


def _listed(space: Space) -> str:
    pictures = [f"{_camera_name(keys)} {box.shape}" for keys, box in pictures_in(space)]
    return ", ".join([*pictures, *(feature.name for feature in numbers_of(space))])


def misfit(parts: Parts, space: Space) -> str | None:
    """Why an agent that observes `space` can't be asked about states with these parts, if so."""
    if not pictures_in(space):
        return "it sees numbers, not pictures"
    sources = sources_of(parts, space) or []
    if len(sources) == len(pictures_in(space)) and len(parts.numbers) == len(numbers_of(space)):
        shapes = [as_planes(box.low).shape for _, box in sources]
        if all(
            shape[1:] == camera.shape[1:]
            and shape[0] <= camera.shape[0]
            and shape[0] % camera.colours == 0
            for shape, camera in zip(shapes, parts.cameras, strict=True)
        ):
            return None
    return f"it sees {_listed(space):.300}, and the states have {parts!s:.300}"


def as_observations(states: States, parts: Parts, space: Space) -> np.ndarray:
    """States as `Policy.decide` takes them, for an agent that has no `misfit`.

    One whose stack is shorter gets the newest frames.
    """
    sources = sources_of(parts, space)
    assert sources is not None
    pictures = {}
    for (keys, box), camera, planes in zip(sources, parts.cameras, states.pictures, strict=True):
        levels = levels_of(box)
        scaled = on_their_scale(
            from_planes(planes, box.shape), levels and (camera.levels or levels)
        )
        whole = (
            np.rint(scaled) if scaled.dtype.kind == "f" and box.low.dtype.kind != "f" else scaled
        )
        pictures[keys] = np.ascontiguousarray(whole, box.dtype)
    if shows_pictures(space):
        return pictures[()]
    order = np.argsort(parts.numbers_among(numbers_of(space)) or [])
    numbers, blocks = states.numbers[:, order], []
    for keys, part in parts_of(space):
        if keys in pictures:
            blocks.append(pictures[keys].reshape(len(states), -1))
        else:
            own, numbers = np.split(numbers, [spaces.flatdim(part)], axis=1)
            blocks.append(own)
    return np.hstack(blocks)


def from_observations(observations: Any, parts: Parts) -> States:
    """States from what an agent is given: a list of observations, or an array for each part.

    One camera's bytes may also come as planes, as `Trajectories.pixels` has them.
    """
    with failing_as(f"`act` takes a batch of observations with {parts!s:.300}"):
        if isinstance(observations, Mapping):
            count = len(next(_leaves(observations))[1])
            observations = [rows_of(dict(observations), row) for row in range(count)]
        elif parts.is_one_camera and not isinstance(observations[0], Mapping):
            (camera,), pictures = parts.cameras, np.asarray(observations)
            as_the_agents = pictures.shape[1:] == (camera.layout or camera.shape)
            if not as_the_agents or (pictures.dtype == np.uint8 and camera.levels):
                return parts.states(pictures)
        return States.joined([_state_of(observation, parts) for observation in observations])


def _leaves(observation: Any, keys: Keys = ()) -> Iterator[tuple[str, Any]]:
    if isinstance(observation, Mapping | tuple):
        pairs = observation.items() if isinstance(observation, Mapping) else enumerate(observation)
        for key, part in pairs:
            yield from _leaves(part, (*keys, key))
    else:
        yield _camera_name(keys), observation


def _state_of(observation: Any, parts: Parts) -> States:
    named, pictures = dict(_leaves(observation)), []
    for camera in parts.cameras:
        picture = np.asarray(named[camera.name if len(named) > 1 else next(iter(named))])
        planes = as_planes(picture)[None]
        pictures.append(on_our_scale(planes, camera.levels) if camera.levels else planes)
    readings = [(part_at(observation, n.path), n.equals) for n in parts.numbers]
    numbers = [value if equals is None else value == equals for value, equals in readings]
    if np.isnan(row := np.array([numbers], float)).any():
        raise ValueError("a number is NaN")
    return parts.states(States(tuple(pictures), row))
