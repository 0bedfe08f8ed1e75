"""Time and peak memory of recording and embedding, as the frames grow tenfold (Linux).

Each cell is a program of its own, with two workers. Its seconds leave out Ray's start and include
its actors'. `gigabytes` is all its processes together, Ray's too, and `driver_gigabytes` the
program alone. Embedding includes reading the recording, as `protox run` does.
"""

import json
import resource
import sys
import tempfile
import time
from pathlib import Path

import protox_ray
from benchmarks import scaling_task
from benchmarks.ledger import Ledger
from benchmarks.subjects import RESULTS
from benchmarks.tree_memory import peak_bytes
from protox_ray.distributed.backend import Compute
from protox_ray.distributed.connect import connect

LEDGER = Ledger(RESULTS / "scaling_frames.csv", ("stage", "frames"))
FRAMES = (30_000, 300_000)
WORKERS = 2
STAGES = ("recording", "embedding")


def measure(stage: str, frames: int, folder: Path) -> None:
    """One cell, in this process."""
    from protox_ray.data.load import load_data
    from protox_ray.data.spec import DataSpec

    if stage == "embedding":
        from protox_ray.prototypes.encoder.embeddings import Embedder
        from protox_ray.prototypes.encoder.encoder import Encoder
        from protox_ray.prototypes.settings import EncoderSettings

    with connect(Compute(workers=WORKERS)) as backend:
        backend.cpus()  # starts Ray
        started, out = time.perf_counter(), str(folder / "recording")
        if stage == "recording":
            subject = scaling_task.ENV, scaling_task.AGENT
            protox_ray.record(*subject, out=out, steps=frames, frames=True, workers=WORKERS)
        else:
            data = load_data(DataSpec(source=out), backend.read_parts)
            Embedder(backend.embed)(Encoder(EncoderSettings(), data.states().parts), data)
        seconds = time.perf_counter() - started
    driver = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    (folder / "cell.json").write_text(json.dumps({"seconds": seconds, "driver_gigabytes": driver}))


def main() -> None:
    for frames in FRAMES:
        missing = LEDGER.missing([(stage, frames) for stage in STAGES])
        with tempfile.TemporaryDirectory() as folder:
            for stage in STAGES if missing else ():
                cell = [sys.executable, "-m", __spec__.name, stage, str(frames), folder]
                peak = peak_bytes(cell)
                figures = json.loads(Path(folder, "cell.json").read_text())
                if (stage, frames) in missing:
                    LEDGER.add((stage, frames), gigabytes=peak / 1e9, **figures)


if __name__ == "__main__":
    match sys.argv[1:]:
        case [stage, frames, folder]:
            measure(stage, int(frames), Path(folder))
        case _:
            main()
