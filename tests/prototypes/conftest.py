import numpy as np
import pytest

import protox_ray
from protox_ray.loading.models import load_model
from protox_ray.storage import Location
from protox_ray.workers import one_thread
from tests.prototypes import toys


@pytest.fixture(scope="module", autouse=True)
def _one_thread():
    """These networks are too small to gain from more, and results then repeat to the last bit."""
    with one_thread():
        yield


@pytest.fixture(scope="session")
def lanes_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("lanes") / "lanes.npz"
    np.savez(path, **toys.episodes(12))
    return path


@pytest.fixture(scope="session")
def lanes_run(lanes_file, tmp_path_factory):
    """The result of `protox prototypes` on the toy task. Tests must leave its folder alone."""
    return protox_ray.fit_prototypes(
        {"source": lanes_file, "action_names": ["left", "middle", "right"]},
        env=toys.LANES,
        out=tmp_path_factory.mktemp("lanes-run"),
        **toys.QUICK | {"max_prototypes": 5, "play_episodes": 2, "workers": 0, "device": "cpu"},
    )


@pytest.fixture(scope="session")
def lanes_model(lanes_run):
    return load_model(Location.of(lanes_run.folder))
