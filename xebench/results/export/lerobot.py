"""Trials as a LeRobot v3 dataset, written without LeRobot or torch."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from xebench.errors import InputError
from xebench.files import json_bytes
from xebench.loading import extra
from xebench.results.export.dataset_map import Demonstration, Options, dataset_map
from xebench.results.export.episodes import Episode, read_episode
from xebench.results.export.pictures import Picture, Video, picture_feature, png_column, sampled
from xebench.results.publishing.privacy import public_bodies
from xebench.results.publishing.redactor import Redactor
from xebench.results.runs import Run, seconds
from xebench.spaces.map_text import map_toml, slot_names
from xebench.spaces.policy_map import MAP_FILE, PolicyMap
from xebench.tasks import Task

with extra("lerobot"):
    import pyarrow as pa
    import pyarrow.parquet as pq

CHUNK_FILES = 1000
VIDEO_MB = 200
DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
_QUANTILES = {f"q{percent:02d}": percent for percent in (1, 10, 50, 90, 99)}


def write_dataset(
    runs: Sequence[tuple[Run, Task]],
    folder: Path,
    options: Options,
    warn: Callable[[str], None] = lambda text: None,
) -> dict[str, Any]:
    """Fill an empty folder, and return its `meta/info.json`."""
    chosen: list[Demonstration] = []
    for run, task in runs:
        redactor = Redactor(run.results)
        valid = (trial for trial in run.trials if not trial.invalid)
        wanted = (trial for trial in valid if options.failures or trial.success)
        chosen += [Demonstration(run, task, trial, redactor) for trial in wanted]
    if not chosen:
        what = "is valid" if options.failures else "succeeded (--failures takes the others)"
        raise InputError(f"no trial {what}, so there is no demonstration to export")
    policy_map = dataset_map(chosen, options)
    names = public_bodies([run for run, _ in runs])
    bodies = [names.get(each.run.body or "") or "unknown" for each in chosen]
    with closing(_Dataset(folder, policy_map, options)) as dataset:
        for each, body in zip(chosen, bodies, strict=True):
            trial, results = each.trial, each.run.results
            source = {"trial_id": trial.trial_id, "origin": each.run.conditions.origin}
            source |= {"policy": results.policy, "object": trial.object_id or ""}
            about = each.redactor.value(source) | {"body": body, "success": trial.success}
            with each.blamed():
                episode = read_episode(each.path, policy_map, seconds(trial), trial.grasp_type)
                dataset.add(episode, each.instruction, about)
    public = {
        key: msgspec.structs.replace(image, topic=chosen[0].redactor.name(image.topic or ""))
        for key, image in policy_map.images.items()
    }
    for key, image in policy_map.images.items():
        if image != public[key]:
            warn(
                f"{MAP_FILE} hides the serial number in a camera's topic. To serve a policy, copy "
                f"it out of the dataset, and give `{key}` the topic {image.topic}"
            )
    text = map_toml(msgspec.structs.replace(policy_map, images=public))
    heading = "# Feeds a served policy what this dataset holds. Give it as --policy-map.\n"
    (folder / MAP_FILE).write_text(heading + text, encoding="utf-8")
    return dataset.finish(bodies[0] if len(set(bodies)) == 1 else "mixed")


def _place(number: int) -> dict[str, int]:
    return {"chunk_index": number // CHUNK_FILES, "file_index": number % CHUNK_FILES}


class _Dataset:
    """Each episode has a data file of its own, so that one at a time is in memory."""

    def __init__(self, folder: Path, policy_map: PolicyMap, options: Options) -> None:
        self._folder, self._map, self._fps = folder, policy_map, options.fps
        self._lossless, self._marks_success = options.lossless, options.failures
        self.episodes: list[dict[str, Any]] = []
        self._names = slot_names(policy_map)
        self._features: dict[str, Any] = {}
        self._tasks: dict[str, int] = {}
        self._samples: defaultdict[str, list[NDArray[Any]]] = defaultdict(list)
        self._videos: dict[str, Video] = {}
        self._full_videos: defaultdict[str, int] = defaultdict(int)
        self._frames = 0

    def _file(self, name: str) -> Path:
        (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        return self._folder / name

    def add(self, episode: Episode, task: str, about: dict[str, Any]) -> None:
        index, length = len(self.episodes), len(episode.columns["action"])
        frames = np.arange(length)
        columns: dict[str, NDArray[Any]] = {
            **episode.columns,
            "timestamp": (frames / self._fps).astype(np.float32),
            "frame_index": frames,
            "episode_index": np.full(length, index),
            "index": self._frames + frames,
            "task_index": np.full(length, self._tasks.setdefault(task, len(self._tasks))),
        }
        if self._marks_success:
            columns["next.success"] = (frames == length - 1) & about["success"]
        for name, column in columns.items():
            shape, names = column.shape[1:] or [1], self._names.get(name)
            self._features[name] = {"dtype": str(column.dtype), "shape": shape, "names": names}
        table = {name: _arrow(column) for name, column in columns.items()}
        row = {"episode_index": index, "tasks": [task], "length": length}
        row |= {"dataset_from_index": self._frames, "dataset_to_index": self._frames + length}
        row |= _under("data", _place(index)) | _under("meta/episodes", _place(0))
        for key, pictures in episode.cameras.items():
            self._features[key] = picture_feature(self._map.images[key], self._fps, self._lossless)
            colours: list[Any] = []
            if self._lossless:
                table[key] = png_column(sampled(pictures, length, colours))
            else:
                row |= _under(f"videos/{key}", self._film(key, sampled(pictures, length, colours)))
            columns[key] = np.concatenate(colours)
        pq.write_table(pa.table(table), self._file(DATA_PATH.format(**_place(index))))
        for name, column in columns.items():
            self._samples[name].append(samples := column.reshape(len(column), -1))
            row |= _under(f"stats/{name}", _stats(samples, length, name in episode.cameras))
        row |= _under("xebench", about | {"damaged_images": len(episode.damaged_images)})
        self.episodes.append(row)
        self._frames += length

    def _film(self, key: str, pictures: Iterable[Picture]) -> dict[str, Any]:
        """Add an episode to a camera's video, and return where it is."""
        place = _place(self._full_videos[key])
        if key not in self._videos:
            path = self._file(VIDEO_PATH.format(video_key=key, **place))
            self._videos[key] = Video(path, self._map.images[key], self._fps)
        video = self._videos[key]
        start = video.frames
        video.add(pictures)
        if video.bytes > VIDEO_MB << 20:
            self._videos.pop(key).close()
            self._full_videos[key] += 1
        return place | {
            "from_timestamp": start / self._fps,
            "to_timestamp": video.frames / self._fps,
        }

    def close(self) -> None:
        while self._videos:
            self._videos.popitem()[1].close()

    def finish(self, robot: str) -> dict[str, Any]:
        episodes = self._file("meta/episodes/chunk-000/file-000.parquet")
        pq.write_table(pa.Table.from_pylist(self.episodes), episodes)
        tasks = pa.table({"task_index": list(self._tasks.values()), "task": list(self._tasks)})
        pq.write_table(_indexed_by_task(tasks), self._file("meta/tasks.parquet"))
        stats = {
            name: _stats(np.concatenate(parts), self._frames, name in self._map.images)
            for name, parts in self._samples.items()
        }
        info = {
            "codebase_version": "v3.0",
            "robot_type": robot,
            "fps": self._fps,
            "total_episodes": len(self.episodes),
            "total_frames": self._frames,
            "total_tasks": len(self._tasks),
            "chunks_size": CHUNK_FILES,
            "data_files_size_in_mb": 100,
            "video_files_size_in_mb": VIDEO_MB,
            "splits": {"train": f"0:{len(self.episodes)}"},
            "data_path": DATA_PATH,
            "video_path": VIDEO_PATH if self._map.images and not self._lossless else None,
            "features": self._features,
        }
        self._file("meta/stats.json").write_bytes(json_bytes(stats))
        self._file("meta/info.json").write_bytes(json_bytes(info))
        return info


def _under(prefix: str, values: dict[str, Any]) -> dict[str, Any]:
    return {f"{prefix}/{key}": value for key, value in values.items()}


def _arrow(column: NDArray[Any]) -> Any:
    if column.shape[1:] in ((), (1,)):
        return pa.array(column.ravel())
    return pa.FixedSizeListArray.from_arrays(column.ravel(), column.shape[1])


def _indexed_by_task(table: Any) -> Any:
    """LeRobot takes a task's text from the pandas index."""
    kinds = {"task_index": ("int64", "int64"), "task": ("unicode", "object")}
    columns = [
        {"name": name, "field_name": name, "pandas_type": a, "numpy_type": b, "metadata": None}
        for name, (a, b) in kinds.items()
    ]
    pandas = {"index_columns": ["task"], "column_indexes": [], "columns": columns}
    return table.replace_schema_metadata({"pandas": json.dumps(pandas)})


def _stats(samples: NDArray[Any], frames: int, image: bool) -> dict[str, Any]:
    values = samples.astype(float)
    found = {name: getattr(values, name)(axis=0) for name in ("min", "max", "mean", "std")}
    found |= dict(
        zip(_QUANTILES, np.percentile(values, [*_QUANTILES.values()], axis=0), strict=True)
    )
    shaped = {name: value.reshape(3, 1, 1) if image else value for name, value in found.items()}
    return {name: value.tolist() for name, value in shaped.items()} | {"count": [frames]}
