import pytest

from protox_ray import load_trajectories


@pytest.fixture
def load(tmp_path):
    """Reads a table from its text or its bytes."""

    def call(text, **settings):
        (tmp_path / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_trajectories({"source": tmp_path / "table.csv"} | settings)

    return call
