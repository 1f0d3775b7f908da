"""The frames of one measurement, and the arithmetic that several measurements share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image as Pillow

from rawstage.capture import Capture
from rawstage.driver import Rendering
from rawstage.errors import CalibrationError, naming
from rawstage.files.reading import read
from rawstage.options import PathName
from rawstage.profile.library import camera_key
from rawstage.profile.records import Camera
from rawstage.regions import Image, Size
from rawstage.sensor.levels import Normalize

Progress = Callable[[int, int], None]


def camera_name(camera: Camera) -> str:
    name = camera.model or "an unnamed camera"
    return f"{name} (serial {camera.serial})" if camera.serial else name


class Frames:
    """Reads one frame at a time, and refuses any that is not of the first one's camera."""

    def __init__(
        self,
        paths: Sequence[PathName],
        overrides: tuple[Any, ...] = (),
        progress: Progress | None = None,
        one_body: bool = True,
    ) -> None:
        self.paths, self.overrides = [Path(each) for each in paths], overrides
        self.progress, self.one_body = progress, one_body
        self.camera = Camera()
        if not paths:
            raise CalibrationError("too few frames: none were given")

    def __iter__(self) -> Iterator[tuple[Path, Capture]]:
        for index, path in enumerate(self.paths):
            with naming(path):
                capture = read(path, *self.overrides)
                if capture.pattern is None:
                    raise CalibrationError("not a Bayer mosaic")
                camera = capture.metadata.camera
                camera = camera if self.one_body else replace(camera, serial="")
                shape = f"{capture.size[1]}×{capture.size[0]} {capture.pattern}"
                if index == 0:
                    self.camera, self.shape = camera, shape
                self._compare(camera, shape)
            yield path, capture
            if self.progress:
                self.progress(index + 1, len(self.paths))

    def _compare(self, camera: Camera, shape: str) -> None:
        first, ours, theirs = self.paths[0].name, camera_name(camera), camera_name(self.camera)
        if (camera_key(camera), camera.serial) != (camera_key(self.camera), self.camera.serial):
            raise CalibrationError(f"different cameras: this is from {ours}, {first} from {theirs}")
        if shape != self.shape and (self.one_body or camera_key(camera) is None):
            raise CalibrationError(
                f"different cameras or sensor modes: this is {shape}, {first} is {self.shape}"
            )


def normalized(capture: Capture, dark: Image | None = None) -> Image:
    """The mosaic with black at 0 and white at 1."""
    stages = [Normalize(capture.levels, capture.pattern, dark=dark)]
    return Rendering(capture.pixels, stages, channels=1).array()[..., 0]


def sites(mosaic: Image) -> Image:
    """[4, rows / 2, columns / 2], in reading order."""
    rows, columns = (side // 2 * 2 for side in mosaic.shape)
    return np.stack([mosaic[y:rows:2, x:columns:2] for y, x in np.ndindex(2, 2)])


def site_pixels(marked: Image) -> Image:
    """The mosaic's rows and columns at which an array of sites is true."""
    site, row, column = np.nonzero(marked)
    return np.column_stack([2 * row + site // 2, 2 * column + site % 2])


def resized(planes: Image, size: Size, kernel: Any = Pillow.Resampling.BOX) -> Image:
    images = (Pillow.fromarray(np.ascontiguousarray(plane, np.float32)) for plane in planes)
    return np.stack([np.asarray(image.resize(size[::-1], kernel)) for image in images])


def blocks(planes: Image, side: int) -> Image:
    """[planes, rows, columns, side²], leaving out any remainder."""
    count, rows, columns = len(planes), planes.shape[1] // side, planes.shape[2] // side
    cut = planes[:, : rows * side, : columns * side].reshape(count, rows, side, columns, side)
    return cut.swapaxes(2, 3).reshape(count, rows, columns, side * side)


def background(planes: Image, side: int = 8) -> Image:
    """A smooth version, which single pixels do not disturb."""
    medians = np.median(blocks(planes, min(side, *planes.shape[1:])), -1)
    return resized(medians, (planes.shape[1], planes.shape[2]), Pillow.Resampling.BILINEAR)


def spread(values: Image) -> float:
    """The standard deviation, without the outliers."""
    values = values.ravel()[:: max(values.size // 500_000, 1) | 1]
    values = values - np.median(values)
    limit = 5 * np.quantile(np.abs(values), 0.95) / 2
    return float(values[np.abs(values) <= limit].std()) if limit else float(values.std())
