"""Writing curves, pictures and a trial's settings for TensorBoard, without loading torch."""

import io
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import api_pb2, metadata, plugin_data_pb2
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter

PICTURES_IN_A_ROW = 8


class Curves:
    """One file of a TensorBoard run. What is added shows at once."""

    def __init__(self, file: io.BufferedWriter) -> None:
        self._records = RecordWriter(file)
        self._write(file_version="brain.Event:2")

    def add_scalar(self, tag: str, value: float, step: float) -> None:
        summary = Summary(value=[Summary.Value(tag=tag, simple_value=value)])
        self._write(summary=summary, step=int(step))

    def add_curves(self, curves: Mapping[str, Sequence[float]]) -> None:
        for tag, values in curves.items():
            for step, value in enumerate(values):
                self.add_scalar(tag, value, step)

    def add_pictures(self, tag: str, pictures: np.ndarray) -> None:
        """Pictures, uint8 (count, height, width) or in RGB, on one sheet."""
        across = min(len(pictures), PICTURES_IN_A_ROW)
        filled = np.pad(pictures, [(0, -len(pictures) % across), *[(0, 0)] * (pictures.ndim - 1)])
        sheet = np.vstack([np.hstack(list(row)) for row in np.split(filled, len(filled) // across)])
        Image.fromarray(sheet).save(png := io.BytesIO(), "PNG")
        height, width = sheet.shape[:2]
        image = Summary.Image(height=height, width=width, encoded_image_string=png.getvalue())
        self._write(summary=Summary(value=[Summary.Value(tag=tag, image=image)]))

    def add_settings(self, settings: Mapping[str, Any], trial: str) -> None:
        """Those of a finished trial, for the HParams tab. It holds numbers, flags and text."""
        plain = {k: v if isinstance(v, int | float) else str(v) for k, v in settings.items()}
        self._write(summary=hparams_pb(plain, trial_id=trial))
        end = plugin_data_pb2.SessionEndInfo(status=api_pb2.STATUS_SUCCESS)
        about = metadata.create_summary_metadata(
            plugin_data_pb2.HParamsPluginData(session_end_info=end)
        )
        mark = Summary.Value(
            tag=metadata.SESSION_END_INFO_TAG, metadata=about, tensor=metadata.NULL_TENSOR
        )
        self._write(summary=Summary(value=[mark]))

    def _write(self, **content: Any) -> None:
        self._records.write(Event(wall_time=time.time(), **content).SerializeToString())
        self._records.flush()


@contextmanager
def curves_in(folder: Path) -> Iterator[Curves]:
    """A new file of the run in `folder`. TensorBoard reads a run's files in their names' order."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / f"events.out.tfevents.{time.time_ns()}.{uuid4().hex[:8]}").open("wb") as file:
        yield Curves(file)
