"""Arithmetic on whole mosaics and their planes, which measurements share."""

import numpy as np

from rawstage.core.arrays import Floats, Pixels
from rawstage.core.capture import Capture
from rawstage.core.regions import Size
from rawstage.isp.sensor.levels import Normalize
from rawstage.runtime.driver import Rendering

SPREAD_SAMPLES = 500_000
OUTLIER = 5  # standard deviations


def normalized(capture: Capture, dark: Floats | None = None) -> Floats:
    """The mosaic with black at 0 and white at 1."""
    stages = [Normalize(capture.levels, capture.cfa, dark=dark)]
    return Rendering(capture.pixels, stages, channels=1).array()[..., 0]


def resized(planes: Pixels, size: Size, smoothly: bool = False) -> Floats:
    """One plane or a stack: by the mean over each new pixel, or `smoothly` by interpolation."""
    from PIL import Image

    if planes.ndim > 2:
        return np.array([resized(plane, size, smoothly) for plane in planes])
    kernel = Image.Resampling.BILINEAR if smoothly else Image.Resampling.BOX
    image = Image.fromarray(np.ascontiguousarray(planes, np.float32))
    return np.asarray(image.resize((int(size[1]), int(size[0])), kernel))


def blocks(planes: Floats, side: int) -> Floats:
    """[..., rows, columns] as [..., rows, columns, side²], leaving out any remainder."""
    *stack, height, width = planes.shape
    rows = height // side
    columns = width // side
    cut = planes[..., : rows * side, : columns * side].reshape(*stack, rows, side, columns, side)
    return cut.swapaxes(-2, -3).reshape(*stack, rows, columns, side * side)


def background(plane: Floats, side: int, step: int = 1) -> Floats:
    """A smooth version, from the medians of side² samples that lie `step` apart."""
    samples = plane[::step, ::step]
    side = min(side, *samples.shape)
    # Filled out to whole blocks, so that each median stays where its samples are.
    samples = np.pad(samples, [(0, -length % side) for length in samples.shape], "symmetric")
    ordered = np.sort(blocks(samples, side))  # quicker than `np.median`
    medians = (ordered[..., side * side // 2] + ordered[..., (side * side - 1) // 2]) / 2
    smooth = resized(medians, (step * samples.shape[0], step * samples.shape[1]), smoothly=True)
    return smooth[: plane.shape[0], : plane.shape[1]]


def spread(values: Floats) -> float:
    """The standard deviation, without the outliers."""
    values = values.ravel()[:: values.size // SPREAD_SAMPLES | 1]
    values = values - np.median(values)
    limit = OUTLIER * np.quantile(np.abs(values), 0.95) / 2
    return float(values[np.abs(values) <= limit].std()) if limit else float(values.std())
