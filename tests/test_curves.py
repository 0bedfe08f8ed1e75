"""What we write for TensorBoard, as TensorBoard reads it."""

import io
from types import SimpleNamespace

import numpy as np
from PIL import Image
from tensorboard import context
from tensorboard.backend.event_processing.data_provider import MultiplexerDataProvider
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.hparams import api_pb2, backend_context, list_session_groups

from protox_ray.curves import curves_in
from protox_ray.runs.trial_curves import TrialCurves
from protox_ray.storage import Location


def test_pictures_lie_eight_to_a_row_on_one_sheet(tmp_path):
    with curves_in(tmp_path) as curves:
        curves.add_pictures("shades", np.arange(1, 11, dtype=np.uint8).reshape(10, 1, 1))
    (sheet,) = EventAccumulator(str(tmp_path)).Reload().Images("shades")
    pixels = np.asarray(Image.open(io.BytesIO(sheet.encoded_image_string)))
    assert pixels.tolist() == [[1, 2, 3, 4, 5, 6, 7, 8], [9, 10, 0, 0, 0, 0, 0, 0]]


def test_each_finished_trial_is_a_row_of_hparams_with_its_last_score(tmp_path):
    curves = TrialCurves(Location.of(tmp_path / "tree"))
    for number in (1, 2):
        history = [{"steps": step, "score": step / number} for step in (1, 2)]
        config = {"depth": number, "view": None}
        curves.finish(number, SimpleNamespace(history=history, config=config, status="finished"))
    events = EventMultiplexer().AddRunsFromDirectory(str(tmp_path))
    events.Reload()
    provider = MultiplexerDataProvider(events, str(tmp_path))
    backend = backend_context.Context(TBContext(data_provider=provider))
    wanted = api_pb2.ListSessionGroupsRequest(
        allowed_statuses=[api_pb2.STATUS_SUCCESS], slice_size=9
    )
    found = list_session_groups.Handler(context.RequestContext(), backend, "", wanted).run()
    assert {
        group.hparams["depth"].number_value: [metric.value for metric in group.metric_values]
        for group in found.session_groups
    } == {1: [2], 2: [1]}
