import os
import pickle
import subprocess
import sys
import tempfile

import numpy as np
import pytest

from protox_ray.data import frame_store
from protox_ray.data.frame_store import FrameFile
from protox_ray.data.states import PixelStates
from protox_ray.envs.observations.parts import Camera
from protox_ray.errors import ProtoxError

CAMERA = Camera(name="front", height=8, width=8, colours=1, stack=1, levels=(0, 1))


def plain(greys):
    steps = (np.full((1, 1, 8, 8), grey, np.float32) for grey in greys)
    return PixelStates.of(CAMERA, steps, np.zeros(len(greys)))


def test_a_worker_needs_the_file_only_if_its_own_share_is_too_large_to_send(monkeypatch):
    monkeypatch.setattr(frame_store, "MAPPED_BYTES", 5 * 64)
    whole = plain(range(10))
    assert isinstance(whole.frames, FrameFile)
    few, many = (pickle.dumps(whole.only(slice(n)).compact(room=7 * 64)) for n in (7, 8))
    del whole  # its file goes, as if the worker were on another machine
    assert pickle.loads(few)[:][:, 0, 0, 0].tolist() == list(range(7))
    with pytest.raises(ProtoxError, match="TMPDIR"):
        pickle.loads(many)[:]


KILLED = """
import os, numpy
from protox_ray.data import frame_store
frame_store.MAPPED_BYTES = 0
store = frame_store.FrameStore(8, 8)
store.add(numpy.zeros((8, 8), "u1"))
os._exit(0)
"""


def test_the_file_of_a_killed_command_goes_with_the_next_and_those_in_use_stay(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(frame_store, "MAPPED_BYTES", 0)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    earlier = plain([1])
    subprocess.run(
        [sys.executable, "-c", KILLED], env=os.environ | {"TMPDIR": str(tmp_path)}, check=True
    )
    assert len(list(tmp_path.iterdir())) == 2
    later = plain([2])
    assert set(map(str, tmp_path.iterdir())) == {earlier.frames.path, later.frames.path}


def test_a_picture_has_one_hash_whatever_it_is_stored_beside():
    assert plain([7]).hashes()[0] == plain([7, 0.5]).hashes()[0]
