"""Small filters on [channels, rows, columns] pictures, several times as fast as SciPy's."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from rawstage.core.arrays import Floats, Integers, Mask, Pixels, Sample
from rawstage.core.gaussian import gaussian_taps
from rawstage.core.regions import Region, Size
from rawstage.runtime.jit import helper, kernel

HALF_SIZE_SIGMA = 1.95  # wide enough to leave nothing of a mosaic's pattern
HALF_SIZE_TAPS = gaussian_taps(HALF_SIZE_SIGMA, 10)


def box(taps: int) -> Floats:
    return np.full(taps, 1 / taps, np.float32)


@helper
def _sum_taps(values: Floats, start: int, stride: int, taps: Floats, result: Floats) -> None:
    """Of runs of the values, `stride` apart. They go two at a time, which halves the stores."""
    unpaired = len(taps) % 2
    run = values[start:]
    for x in range(len(result)):
        result[x] = taps[0] * run[x] if unpaired else np.float32(0)
    for tap in range(unpaired, len(taps), 2):
        weight = taps[tap]
        next_weight = taps[tap + 1]
        run = values[start + tap * stride :]
        next_run = run[stride:]
        for x in range(len(result)):
            result[x] += weight * run[x] + next_weight * next_run[x]


@kernel
def _convolve(planes: Floats, taps: Floats, step: int, result: Floats) -> None:
    width = planes.shape[2]
    line = np.empty(width, np.float32)
    unhalved = np.empty(width - len(taps) + 1, np.float32)
    for channel in range(len(planes)):
        values = planes[channel].ravel()
        for y in range(result.shape[1]):
            _sum_taps(values, step * y * width, width, taps, line)
            _sum_taps(line, 0, 1, taps, result[channel, y] if step == 1 else unhalved)
            if step == 2:
                for x in range(result.shape[2]):
                    result[channel, y, x] = unhalved[2 * x]


def convolved(planes: Floats, taps: Floats) -> Floats:
    """Along both axes, where all taps fit. An even count of them also halves the size."""
    step = 2 - len(taps) % 2
    rows, columns = ((side - len(taps)) // step + 1 for side in planes.shape[1:])
    result = np.empty((len(planes), rows, columns), np.float32)
    _convolve(np.ascontiguousarray(planes, np.float32), taps, step, result)
    return result


def smoothed(plane: Floats, taps: Floats) -> Floats:
    """One [rows, columns] plane, with its edge repeated."""
    return convolved(np.pad(plane, (len(taps) - 1) // 2, "edge")[None], taps)[0]


def largest_nearby(plane: NDArray[Sample], reach: int) -> NDArray[Sample]:
    """The maximum over a square that reaches this far from each pixel."""
    rows, columns = plane.shape
    side = 2 * reach + 1
    width = columns + 2 * reach
    flat = np.pad(plane, ((reach, reach + 1), (reach, reach)), "edge").ravel()
    for stride in (width, 1):
        covered = 1
        while step := min(covered, side - covered):
            flat = np.maximum(flat[step * stride :], flat[: -step * stride])
            covered += step
    return flat[: rows * width].reshape(rows, width)[:, :columns]


def spread_from(planes: Floats, known: Mask, wanted: Mask) -> Floats:
    """[channels, wanted pixels]: a smooth guess from the nearest known ones, by push and pull."""
    places = np.array(np.nonzero(wanted), float)
    sums = np.zeros((len(planes) + 1, places.shape[1]), np.float32)
    level = [*(plane * known for plane in planes), known.astype(np.float32)]
    while min(level[0].shape) > 1:
        level = [smoothed(plane, HALF_SIZE_TAPS) for plane in level]
        places = places / 2 - 0.25
        found = np.array(
            [ndimage.map_coordinates(n, places, order=1, mode="nearest") for n in level]
        )
        sums += found * (1 - sums[-1])
    return sums[:-1] / sums[-1].clip(1e-20)


@kernel
def _pick(plane: Pixels, rows: Integers, columns: Integers, result: Floats) -> None:
    for y in range(len(rows)):
        row = plane[rows[y]]
        for x in range(len(columns)):
            result[y, x] = row[np.uint64(columns[x])]


def stretched(plane: Pixels, size: Size, region: Region) -> Floats:
    """A region of the plane as it would be at this size, by its nearest pixels."""
    rows, columns = (
        (np.arange(part.start, part.stop) * own // side).clip(0, own - 1)
        for part, own, side in zip(region.slices, plane.shape, size, strict=True)
    )
    result = np.empty(region.size, np.float32)
    _pick(plane, rows, columns, result)
    return result
