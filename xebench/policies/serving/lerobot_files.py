"""A LeRobot checkpoint's folder: where it is, what names it, and which map it was trained on."""

import hashlib
from pathlib import Path
from typing import Any

from xebench.errors import InputError
from xebench.files import read_json, sha256
from xebench.results.setup import at
from xebench.spaces.policy_map import MAP_FILE

TRAINING_FILE = "train_config.json"


def find_checkpoint(given: Path) -> Path:
    """The folder with the weights, from that, one step's folder or a training's output."""
    for inner in (".", "pretrained_model", "checkpoints/last/pretrained_model"):
        if (given / inner / "config.json").is_file():
            return (given / inner).resolve()  # `last` moves on while training runs
    raise InputError(
        f"{given} is no LeRobot checkpoint; name lerobot-train's --output_dir, "
        "or a folder with config.json and the weights"
    )


def checkpoint_sha256(folder: Path) -> str:
    """A digest of the weights, normalisation and configuration, wherever the folder is."""
    digest = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        if path.suffix in (".safetensors", ".json") and path.name != TRAINING_FILE:
            digest.update(f"{path.name} {sha256(path)}\n".encode())
    return digest.hexdigest()


def training_map(folder: Path) -> Path:
    """The policy map beside the weights, or else that of the dataset that they were trained on."""
    places = [folder]
    if (folder / TRAINING_FILE).is_file():
        root = at(read_json(folder / TRAINING_FILE, dict[str, Any]), "dataset", "root")
        places += [Path(root)] if isinstance(root, str) else []
    for place in places:
        if (place / MAP_FILE).is_file():
            if place != folder and _exported_since(place, folder):
                raise InputError(
                    f"the dataset {place} is newer than the checkpoint, so its map may not be the "
                    "one that was trained on; name that one with --policy-map"
                )
            return place / MAP_FILE
    raise InputError(
        f"no {MAP_FILE} is in {' or '.join(map(str, places))}; "
        "name the one from the checkpoint's dataset with --policy-map"
    )


def _exported_since(dataset: Path, checkpoint: Path) -> bool:
    """Goes by the dataset's own description, because people edit the map."""
    info = dataset / "meta/info.json"
    return info.is_file() and info.stat().st_mtime > (checkpoint / TRAINING_FILE).stat().st_mtime
