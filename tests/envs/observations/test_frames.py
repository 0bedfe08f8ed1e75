"""Pictures of any layout as frames."""

import numpy as np
import pytest

from protox_ray.envs.make import make_for_play
from protox_ray.envs.observations.frames import to_bytes, to_frames
from protox_ray.envs.spec import EnvSpec
from tests.envs.worlds import World, world

SHADES = [10, 60, 110, 160]


def stack(height, width):
    """(4, height, width): each frame has its own shade above, and is black below."""
    frames = np.zeros((4, height, width), np.uint8)
    frames[:, : height // 2] = np.reshape(SHADES, (4, 1, 1))
    return frames


LAYOUTS = {
    "grey first": lambda grey: grey,
    "grey last": lambda grey: np.moveaxis(grey, 0, -1),
    "grey with an axis of one": lambda grey: grey[..., None],
    "colour last": lambda grey: grey[..., None].repeat(3, -1),
    "colour first": lambda grey: grey[:, None].repeat(3, 1),
    "colour and alpha": lambda grey: np.stack([grey, grey, grey, np.full_like(grey, 255)], -1),
    "colour joined first": lambda grey: grey.repeat(3, 0),
    "colour joined last": lambda grey: np.moveaxis(grey.repeat(3, 0), 0, -1),
}


@pytest.mark.parametrize("size", [(84, 84), (210, 160), (28, 40)])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_stack_in_any_layout_and_size_gives_the_same_frames(layout, size):
    np.testing.assert_array_equal(to_frames(LAYOUTS[layout](stack(*size))), stack(84, 84))


def test_an_opaque_alpha_plane_is_no_frame():
    picture = LAYOUTS["colour and alpha"](stack(84, 84))[1]
    np.testing.assert_array_equal(to_frames(picture), stack(84, 84)[1:2])


def test_colour_turns_grey_by_its_luminance():
    red = np.zeros((84, 84, 3), np.uint8)
    red[..., 0] = 255
    assert np.unique(to_frames(red)).tolist() == [76]  # 0.299 × 255


@pytest.mark.parametrize(
    ("pixels", "expected"),
    [([0.0, 0.2, 1.0], [0, 51, 255]), ([0.0, 0.2, 200.0], [0, 0, 200]), ([False, True], [0, 255])],
)
def test_pixels_of_any_range_become_bytes(pixels, expected):
    assert to_bytes(np.array(pixels), max(pixels)).tolist() == expected


def test_a_prototype_model_sees_the_last_four_frames_padded_with_the_first():
    env = make_for_play(EnvSpec.parse(world(sees="colour") | {"preprocessing": {"frames": True}}))
    native = World("colour")
    env.reset(seed=0)
    first, second = to_frames(native.reset(seed=0)[0])[0], to_frames(native.step(0)[0])[0]
    np.testing.assert_array_equal(env.step(0)[0], [first, first, first, second])
