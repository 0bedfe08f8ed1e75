"""The cameras of a LeRobot data set, in the layouts of its versions 2 and 3.

Its table is read as any other is. A step's picture is in that table, or else it is the frame of a
video at the step's `timestamp`. In version 3 episodes share a video, and each has its start there.
"""

import io
import json
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from math import prod
from pathlib import PureWindowsPath
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from protox_ray.data.frame_store import FrameStore, remove_abandoned
from protox_ray.data.roles import column_key
from protox_ray.data.spec import DataSpec
from protox_ray.data.states import PixelStates, StoredStates
from protox_ray.data.tables.files import LEROBOT_INFO
from protox_ray.data.tables.parquet import unread
from protox_ray.data.trajectories import Trajectories
from protox_ray.envs.observations.frames import converted
from protox_ray.envs.observations.parts import Camera, Parts
from protox_ray.envs.observations.spaces import Feature, Keys
from protox_ray.errors import ProtoxError, failing_as
from protox_ray.progress import Advance, bar
from protox_ray.storage import Location

# Any other container, such as a playlist, could have the decoder open further files or addresses.
_CONTAINERS = {"format_whitelist": "mov,matroska,avi"}
_SEVERAL_TASKS = (
    "The data set has several tasks, and the model isn't told which one a step belongs to. If the "
    "agent was, it acted on more than the model sees."
)

# A step's row among the trajectories, and its picture (height, width, colours).
Pictures = Iterator[tuple[int, np.ndarray]]


@dataclass(frozen=True)
class DataSet:
    """A LeRobot folder. `info` is its `LEROBOT_INFO`, and `files` hold its table."""

    place: Location
    files: Sequence[Location]
    spec: DataSpec
    info: dict[str, Any]

    @classmethod
    def at(cls, place: Location, files: Sequence[Location], spec: DataSpec) -> Self | None:
        if place.is_file() or not (place / LEROBOT_INFO).is_file():
            return None
        with failing_as(f"{place / LEROBOT_INFO} isn't LeRobot's"):
            info = json.loads((place / LEROBOT_INFO).read())
            features = {name: dict(about) for name, about in info.get("features", {}).items()}
        return cls(place, files, spec, info | {"features": features})

    def _of_type(self, *types: str) -> list[str]:
        features = self.info["features"]
        return [name for name in features if features[name].get("dtype") in types]

    def _is_chosen(self, name: str) -> bool:
        """By `feature_columns` and `leave_out`, which name cameras as they do columns."""
        wanted, unwanted = self.spec.feature_columns or (name,), self.spec.leave_out or ()
        return column_key(name) in set(map(column_key, wanted)) - set(map(column_key, unwanted))

    def _without_cameras(self, names: Sequence[str] | None) -> list[str] | None:
        cameras = set(map(column_key, self._of_type("video", "image")))
        return [name for name in names or () if column_key(name) not in cameras] or None

    def read(self, read_table: Callable[[DataSpec], Trajectories]) -> Trajectories:
        """The table, whose pictures are decoded only if they are asked for. A tree needs none."""
        spec, features = self.spec, self.info["features"]
        cameras = list(filter(self._is_chosen, self._of_type("video", "image")))
        observed = [name for name in features if name.startswith("observation")]
        seen = spec.feature_columns or list(filter(self._is_chosen, observed))
        if cameras and "action" in features and not self._without_cameras(seen):
            # A table is read for its features, so it is given one that every data set has.
            table = read_table(spec.replace(feature_columns=["timestamp"], leave_out=None))
            return self._with_pictures(replace(table, observation=None, features=None), cameras)
        wanted, unwanted = map(self._without_cameras, (spec.feature_columns, spec.leave_out))
        table = read_table(spec.replace(feature_columns=wanted, leave_out=unwanted))
        videos = [name for name in self._of_type("video") if name in cameras]
        at_hand = cameras and (not videos or (self.place / "videos").exists())
        return replace(
            table,
            cautions=table.cautions + unread(videos),
            decode=cache(partial(self._with_pictures, table, cameras)) if at_hand else None,
        )

    def _with_pictures(self, table: Trajectories, cameras: Sequence[str]) -> Trajectories:
        rows = np.arange(len(table)) if table.row is None else table.row
        with (
            failing_as(f"{self.spec.source} isn't a whole LeRobot data set"),
            bar("Decoding pictures", len(rows) * len(cameras)) as advance,
        ):
            videos = self._of_type("video")
            sources = [(self._video if n in videos else self._images)(n, rows) for n in cameras]
            firsts = [next(pictures) for pictures in sources]
            described = [self._camera(n, f) for n, (_, f) in zip(cameras, firsts, strict=True)]
            _check_room(len(rows), described, self.spec.source)
            stored = [
                _stored(camera, chain([first], rest), table.episode, advance)
                for camera, first, rest in zip(described, firsts, sources, strict=True)
            ]
            parts = Parts(cameras=tuple(described), numbers=self._named(table.features or ()))
        # The table's reader has said that its pictures were left out.
        cautions = [c for c in table.cautions if c not in unread(self._of_type("image"))]
        if self.info.get("total_tasks") not in (None, 0, 1):
            cautions.append(_SEVERAL_TASKS)
        states = StoredStates.of(parts, stored, table.observation)
        return replace(table, stored=states, cautions=tuple(cautions))

    def _camera(self, name: str, picture: np.ndarray) -> Camera:
        height, width, colours = picture.shape
        camera = Camera(name=name, height=height, width=width, colours=colours, stack=1)
        return self.spec.as_asked(camera.replace(layout=picture.shape))

    def _named(self, features: Sequence[Feature]) -> tuple[Feature, ...]:
        """`observation.state[0]` under the name that the data set has for it, such as a joint's."""
        paths: dict[str, Keys] = {}
        known: dict[str, str] = {}
        for column, about in self.info["features"].items():
            places = {f"{column_key(column)}[{n}]": (column, n) for n in range(len(features))}
            listed = _listed(about.get("names"))
            paths |= places
            if [len(listed)] == about.get("shape"):
                known |= zip(places, map(str, listed), strict=False)
        counts = Counter([*known.values(), *(feature.name for feature in features)])
        known = {old: new for old, new in known.items() if counts[new] == 1}
        return tuple(
            f.replace(name=known.get(f.name, f.name), path=paths.get(f.name, (f.name,)))
            for f in features
        )

    def _images(self, name: str, rows: np.ndarray) -> Pictures:
        step_of = dict(zip(rows.tolist(), range(len(rows)), strict=True))
        files = (
            pq.ParquetFile(f.path, filesystem=f.filesystem, buffer_size=2**16) for f in self.files
        )
        batches = (batch for file in files for batch in file.iter_batches(64, columns=[name]))
        for row, cell in enumerate(cell for batch in batches for cell in batch[0].to_pylist()):
            if row in step_of:
                content = cell["bytes"] or self._inside(cell["path"]).read()
                yield step_of[row], np.asarray(Image.open(io.BytesIO(content)).convert("RGB"))

    def _video(self, name: str, rows: np.ndarray) -> Pictures:
        steps = _columns(self.files, ["episode_index", "timestamp"]).take(rows)
        episodes, times = (column.to_numpy() for column in steps.columns)
        clips, wanted = self._clips(name, np.unique(episodes).tolist()), defaultdict(list)
        for step, (episode, time) in enumerate(zip(episodes.tolist(), times.tolist(), strict=True)):
            path, start = clips[episode]
            wanted[path].append((start + time, step))
        files = [self._inside(path) for path in wanted]
        if missing := [file for file in files if not file.is_file()]:
            raise ProtoxError(
                f"{missing[0]} is missing. Download it, or give --data-arg 'leave_out=[{name}]'."
            )
        for file, moments in zip(files, wanted.values(), strict=True):
            yield from _frames_at(file, sorted(moments), 0.5 / self.info["fps"])

    def _clips(self, name: str, episodes: list[int]) -> dict[int, tuple[str, float]]:
        """For each episode, its video and the second at which it starts there."""
        path, folder = partial(self.info["video_path"].format, video_key=name), self.place / "meta"
        if "{file_index" not in self.info["video_path"]:
            size = self.info["chunks_size"]
            return {e: (path(episode_chunk=e // size, episode_index=e), 0) for e in episodes}
        listed = [n for n in folder.files() if n.startswith("episodes/") and n.endswith(".parquet")]
        keys = [f"videos/{name}/{key}" for key in ("chunk_index", "file_index", "from_timestamp")]
        table = _columns([folder / file for file in listed], ["episode_index", *keys])
        return {
            episode: (path(chunk_index=int(chunk), file_index=int(file)), start)
            for episode, chunk, file, start in zip(*table.to_pydict().values(), strict=True)
        }

    def _inside(self, path: str) -> Location:
        if ".." in PureWindowsPath(path).parts:
            raise ProtoxError(f"{self.spec.source} names {path:.200}, which lies outside it.")
        return self.place / path


def _listed(names: Any) -> list[Any]:
    """A column's names, which may be grouped, as in `{"motors": [...]}`."""
    if isinstance(names, dict) and all(isinstance(group, list) for group in names.values()):
        return [*chain(*names.values())]
    return [*(names or ())]


def _columns(files: Sequence[Location], names: list[str]) -> pa.Table:
    tables = [pq.ParquetFile(f.path, filesystem=f.filesystem).read(names) for f in files]
    return pa.concat_tables([t.select(names) for t in tables], promote_options="permissive")


def _frames_at(file: Location, moments: list[tuple[float, int]], tolerance: float) -> Pictures:
    """A video's frames at some steps' times, in order. It is decoded once, from its start."""
    import av
    from av.video.reformatter import VideoReformatter

    # PyAV's shared one keeps its threads for good, and they hang a fork from any other thread.
    reformatter = VideoReformatter()
    with (
        failing_as(f"{file} isn't a whole video"),
        file.filesystem.open_input_file(file.path) as stream,
        av.open(stream, "r", container_options=_CONTAINERS) as video,
    ):
        frames = video.decode(video=0)
        frame = next(frames, None)
        for time, step in moments:
            while frame is not None and frame.time < time - tolerance:
                frame = next(frames, None)
            if frame is None or frame.time > time + tolerance:
                raise ProtoxError(
                    f"{file} has no frame at {time:.3f} s, where the table has a step. It is cut "
                    "short, or belongs to another version of the data set."
                )
            yield step, reformatter.reformat(frame, format="rgb24").to_ndarray()


def _stored(
    camera: Camera, pictures: Pictures, episode: np.ndarray, advance: Advance
) -> PixelStates:
    store = FrameStore(camera.height, camera.width)
    numbers = np.empty((len(episode), camera.colours), np.int64)
    for step, picture in pictures:
        numbers[step] = list(map(store.add, converted(np.moveaxis(picture, -1, 0), camera)))
        advance(1)
    return PixelStates.stacked(store, numbers.tolist(), episode, camera)


def _check_room(steps: int, cameras: Sequence[Camera], source: str) -> None:
    needed = steps * sum(prod(camera.shape) // camera.stack for camera in cameras)
    remove_abandoned()
    if needed > (free := shutil.disk_usage(folder := tempfile.gettempdir()).free):
        raise ProtoxError(
            f"The pictures of {source} take {needed / 1e9:,.1f} GB once decoded, and {folder} has "
            f"{free / 1e9:,.1f} GB free. Shrink them with --data-arg longest_side=N, or set TMPDIR "
            "to a folder with more room."
        )
