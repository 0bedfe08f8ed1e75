"""Peak memory of `protox prototypes` on a LeRobot data set of colour videos (Linux).

The command runs in a new process, without Ray and with few training steps. No two frames are
alike, so none is saved by being a repeat.
"""

import argparse
import multiprocessing
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest.mock import patch

import numpy as np

import protox_ray
from benchmarks.ledger import Ledger
from benchmarks.lerobot_files import write_data_set
from benchmarks.markdown import table
from benchmarks.subjects import RESULTS, SCRATCH
from benchmarks.table_memory import resident
from protox_ray.data.tables.files import LEROBOT_INFO
from protox_ray.workers import one_thread

LEDGER = Ledger(RESULTS / "video_memory.csv", ("frames",))
SIDE, BLOCK, STEPS, BATCH = 224, 32, 500, 64
TRAINING = {"encoder_steps": 30, "projections": 2}


def write(folder: Path, frames: int) -> None:
    """An arm heads for a red block, while its camera drifts over a mottled table."""
    random = np.random.default_rng(0)
    ground = random.integers(60, 160, (64, 64, 3), np.uint8).repeat(16, 0).repeat(16, 1)
    view = random.integers(len(ground) - SIDE, size=(frames, 2))
    block, arm = random.integers(SIDE - BLOCK, size=(2, frames, 2))

    def picture(row: int) -> np.ndarray:
        (top, left), (down, across) = view[row], block[row]
        seen = ground[top : top + SIDE, left : left + SIDE].copy()
        seen[down : down + BLOCK, across : across + BLOCK] = 255, 0, 0
        return seen

    columns = {"observation.state": np.float32(arm), "action": np.float32((block - arm) / SIDE)}
    videos, episode = {"observation.images.top": picture}, np.arange(frames) // STEPS
    write_data_set(folder, 3, episode, columns, videos, preset="ultrafast", crf="30", threads="1")


def measure(folder: Path, out: str) -> dict[str, float]:
    with one_thread():
        started = time.process_time()
        data = protox_ray.load_trajectories(folder)
        states, decoded = data.states(), time.process_time()
        for rows in np.random.default_rng(0).integers(len(states), size=(100, BATCH)):
            states[rows]
        drawn = time.process_time()
        # The command is given the frames that were just timed, so as not to decode them twice.
        with patch("protox_ray.commands.prototypes.load_trajectories", return_value=data):
            protox_ray.fit_prototypes(folder, out=out, workers=0, **TRAINING)
    return {
        "stored_gb": len(states.cameras[0].frames) * SIDE**2 / 1e9,
        "peak_gb": resident("VmHWM") / 1e9,
        "decoding_seconds": decoded - started,
        "batch_milliseconds": 10 * (drawn - decoded),
        "cpu_seconds": time.process_time(),
    }


def videos() -> str:
    return table(
        "Frames | Decoded | Peak memory | Decoding | A random batch of 64 | Whole command",
        (
            [
                f"{int(r['frames']):,}",
                f"{float(r['stored_gb']):.1f} GB",
                f"**{float(r['peak_gb']):.1f} GB**",
                f"{float(r['decoding_seconds']):.0f} s",
                f"{float(r['batch_milliseconds']):.0f} ms",
                f"{float(r['cpu_seconds']):.0f} s",
            ]
            for r in LEDGER.rows()
        ),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frames", type=int, nargs="*", default=[100_000])
    for (frames,) in LEDGER.missing([(frames,) for frames in parser.parse_args().frames]):
        folder = SCRATCH / "videos" / str(frames)
        if not (folder / LEROBOT_INFO).exists():  # which is written last
            shutil.rmtree(folder, ignore_errors=True)
            write(folder, frames)
        fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        with tempfile.TemporaryDirectory() as out, fresh:
            LEDGER.add((frames,), **fresh.submit(measure, folder, out).result())


if __name__ == "__main__":
    main()
