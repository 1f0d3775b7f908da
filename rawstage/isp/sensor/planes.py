"""A whole mosaic as one plane for each site, and the arithmetic that measurements share."""

from typing import Any

import numpy as np
from PIL import Image as Pillow

from rawstage.core.arrays import Floats
from rawstage.core.capture import Capture
from rawstage.core.regions import Size
from rawstage.isp.sensor.levels import Normalize
from rawstage.runtime.driver import Rendering


def normalized(capture: Capture, dark: Floats | None = None) -> Floats:
    """The mosaic with black at 0 and white at 1."""
    stages = [Normalize(capture.levels, capture.cfa, dark=dark)]
    return Rendering(capture.pixels, stages, channels=1).array()[..., 0]


def sites(mosaic: Floats) -> Floats:
    """[4, rows / 2, columns / 2], in reading order."""
    rows, columns = (side // 2 * 2 for side in mosaic.shape)
    return np.stack([mosaic[y:rows:2, x:columns:2] for y, x in np.ndindex(2, 2)])


def site_pixels(marked: Floats) -> Floats:
    """The mosaic's rows and columns at which an array of sites is true."""
    site, row, column = np.nonzero(marked)
    return np.column_stack([2 * row + site // 2, 2 * column + site % 2])


def resized(planes: Floats, size: Size, kernel: Any = Pillow.Resampling.BOX) -> Floats:
    images = (Pillow.fromarray(np.ascontiguousarray(plane, np.float32)) for plane in planes)
    return np.stack([np.asarray(image.resize(size[::-1], kernel)) for image in images])


def blocks(planes: Floats, side: int) -> Floats:
    """[planes, rows, columns, side²], leaving out any remainder."""
    count, rows, columns = len(planes), planes.shape[1] // side, planes.shape[2] // side
    cut = planes[:, : rows * side, : columns * side].reshape(count, rows, side, columns, side)
    return cut.swapaxes(2, 3).reshape(count, rows, columns, side * side)


def background(planes: Floats, side: int = 8) -> Floats:
    """A smooth version, which single pixels do not disturb."""
    medians = np.median(blocks(planes, min(side, *planes.shape[1:])), -1)
    return resized(medians, (planes.shape[1], planes.shape[2]), Pillow.Resampling.BILINEAR)


def spread(values: Floats) -> float:
    """The standard deviation, without the outliers."""
    values = values.ravel()[:: max(values.size // 500_000, 1) | 1]
    values = values - np.median(values)
    limit = 5 * np.quantile(np.abs(values), 0.95) / 2
    return float(values[np.abs(values) <= limit].std()) if limit else float(values.std())
