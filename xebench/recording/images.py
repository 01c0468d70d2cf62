"""The pixels of an image event."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from xebench.loading import extra

_RAW = {
    "rgb8": ("u1", 3),
    "bgr8": ("u1", 3),
    "mono8": ("u1", 1),
    "mono16": ("<u2", 1),
    "16UC1": ("<u2", 1),
    "32FC1": ("<f4", 1),
}


def pixels(data: dict[str, Any]) -> NDArray[Any]:
    """Height × width × 3 in RGB order, or height × width for depth and grey images.

    ValueError if the data is no image.
    """
    if not isinstance(data.get("data"), bytes) or not data["data"]:
        raise ValueError("an image has its bytes in `data`, and a `format` or an `encoding`")
    if "format" in data:
        with extra("rig"):
            import cv2
        image = cv2.imdecode(np.frombuffer(data["data"], np.uint8), cv2.IMREAD_UNCHANGED)
        if image is None:
            raise ValueError(f"the {data['format']} image cannot be decoded")
        return image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
    if data.get("encoding") not in _RAW or not {"width", "height"} <= data.keys():
        raise ValueError(f"a raw image needs `width`, `height` and one of {', '.join(_RAW)}")
    dtype, channels = _RAW[data["encoding"]]
    height, width = data["height"], data["width"]
    rows = np.frombuffer(data["data"], dtype).reshape(height, -1)[:, : width * channels]
    if channels == 1:
        return rows
    return rows.reshape(height, width, 3)[..., :: -1 if data["encoding"] == "bgr8" else 1]


def rgb(data: dict[str, Any]) -> NDArray[np.uint8]:
    """Any image as 8-bit RGB. Depth is scaled so that its farthest point is white."""
    image = pixels(data)
    if image.dtype != np.uint8:
        image = np.nan_to_num(image.astype(np.float32), posinf=0)
        image = (image * (255 / max(image.max(), 1e-9))).astype(np.uint8)
    return np.ascontiguousarray(image if image.ndim == 3 else np.dstack([image] * 3))
