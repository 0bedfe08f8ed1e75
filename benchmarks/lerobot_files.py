"""Writes a data set in LeRobot's layouts, with its videos."""

import io
import json

import av
import numpy as np
import pandas as pd
from PIL import Image

FPS = 30
PATHS = {
    2: "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
    3: "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
}
PER_FILE = 2  # episodes in a chunk of version 2, and in a file of version 3


def write_video(file, pictures, codec="libx264", **options):
    file.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(file), "w") as video:
        stream = video.add_stream(codec, FPS, options={"g": "2", "crf": "10"} | options)
        for number, picture in enumerate(pictures):
            if not number:
                stream.height, stream.width = picture.shape[:2]
            video.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        video.mux(stream.encode())


def _png(picture):
    Image.fromarray(picture).save(buffer := io.BytesIO(), "PNG")
    return {"bytes": buffer.getvalue(), "path": "frame.png"}


def write_data_set(folder, version, episode, columns, videos, images=(), names=None, **encoding):
    """`videos` and `images` give each camera's picture of a row, and `columns` hold vectors."""
    step = np.arange(len(episode)) - np.searchsorted(episode, episode)
    table = pd.DataFrame({name: list(values) for name, values in columns.items()})
    table = table.assign(timestamp=np.float32(step / FPS), frame_index=step, episode_index=episode)
    table = table.assign(index=table.index, task_index=0)
    features = {n: {"dtype": "float32", "shape": [v.shape[1]]} for n, v in columns.items()}
    features |= {name: {"dtype": "video"} for name in videos}
    for name in images:
        table[name] = [_png(images[name](row)) for row in table.index]
        features[name] = {"dtype": "image"}
    if names:
        features["observation.state"]["names"] = names
    listed = []
    for number, rows in table.groupby(episode // (PER_FILE if version == 3 else 1)):
        chunk = number // PER_FILE if version == 2 else 0
        name = f"episode_{number:06d}" if version == 2 else f"file-{number:03d}"
        (folder / f"data/chunk-{chunk:03d}").mkdir(parents=True, exist_ok=True)
        rows.to_parquet(folder / f"data/chunk-{chunk:03d}/{name}.parquet", index=False)
        place = {"chunk_index": 0, "file_index": number}
        for key, picture_of in videos.items():
            path = PATHS[version].format(
                video_key=key, episode_chunk=chunk, episode_index=number, **place
            )
            write_video(folder / path, map(picture_of, rows.index), **encoding)
        for first in np.flatnonzero(rows.frame_index == 0):
            clip = place | {"from_timestamp": first / FPS}
            clips = {f"videos/{key}/{what}": at for key in videos for what, at in clip.items()}
            listed.append({"episode_index": rows.episode_index.iloc[first]} | clips)
    (folder / "meta").mkdir()
    if version == 3:
        (folder / "meta/episodes/chunk-000").mkdir(parents=True)
        pd.DataFrame(listed).to_parquet(folder / "meta/episodes/chunk-000/file-000.parquet")
    info = {"codebase_version": f"v{version}.0", "fps": FPS, "chunks_size": PER_FILE}
    info |= {"video_path": PATHS[version], "features": features}
    (folder / "meta/info.json").write_text(json.dumps(info))
    return folder
