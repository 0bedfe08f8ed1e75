from dataclasses import dataclass

import numpy as np
import pytest

from protox_ray.prototypes.demonstrations import Demonstrations
from protox_ray.prototypes.encoder.scores import SPREADS, EncoderScorer
from protox_ray.prototypes.settings import EncoderSettings
from tests.prototypes.toys import plain_steps

SETTINGS = EncoderSettings(dimensions=2)


@dataclass
class Distracted:
    """Embeds a state as its action, an older frame that says nothing, and its newest frame."""

    distraction: float
    settings: EncoderSettings = SETTINGS
    width: int = 3
    learnt_width: int = 2

    def embed(self, states):
        greys = states[:].pictures[0][:, :, 0, 0].astype(float)
        action = 1000 * (greys[:, -1] > 127)
        return np.column_stack([action, self.distraction * greys[:, 0], greys[:, -1]])


@pytest.fixture(scope="module")
def scorer():
    greys = np.random.default_rng(0).integers(256, size=(2, 300, 4))
    return EncoderScorer(Demonstrations(*(plain_steps(g, 1 * (g[:, -1] > 127)) for g in greys)))


def test_the_appearance_part_grows_only_as_far_as_resemblance_needs(scorer):
    none, some, much = (scorer.score(Distracted(amount)) for amount in (0, 0.04, 10))
    assert SPREADS[0] == none["appearance_spread"] < some["appearance_spread"] < SPREADS[-1]
    assert none["score"] == some["score"] == 1
    assert much["appearance_spread"] == SPREADS[-1]
    assert much["score"] < 0


def test_a_spread_that_the_user_set_is_kept(scorer):
    assert scorer.score(Distracted(0, SETTINGS.replace(appearance=2)))["appearance_spread"] == 2
