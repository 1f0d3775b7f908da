"""A phone's local tone mapping, from the gain table in its DNG."""

import numpy as np

from rawstage.core.arrays import Floats, Matrix, Real
from rawstage.core.capture import GainTable
from rawstage.core.regions import Region
from rawstage.core.stage import Patch, Stage
from rawstage.isp.color.matrix import MatrixRows, matrix_rows, times
from rawstage.runtime.jit import kernel


@kernel
def _brightness(rgb: Floats, to_prophoto: MatrixRows, weights: Floats, result: Floats) -> None:
    for x in range(len(result)):
        red, green, blue = times(to_prophoto, rgb[0, x], rgb[1, x], rgb[2, x])
        level = weights[0] * red + weights[1] * green + weights[2] * blue
        level += weights[3] * min(red, green, blue) + weights[4] * max(red, green, blue)
        result[x] = min(level, Real(1)) if level > 0 else Real(0)


@kernel
def _multiply(
    rgb: Floats, brightness: Floats, gains: Floats, rows: Floats, columns: Floats
) -> None:
    """`rows` and `columns` are places in the grid. `gains` has a spare entry along every axis."""
    depth = gains.shape[2] - 1
    first, last = int(columns[0]), int(columns[-1]) + 1
    tables = np.empty(gains.shape[1:], np.float32)
    for y in range(len(rows)):
        above = int(rows[y])
        down = rows[y] - Real(above)
        for column in range(first, last + 1):
            upper, lower = gains[above, column], gains[above + 1, column]
            for level in range(depth + 1):
                tables[column, level] = upper[level] + (lower[level] - upper[level]) * down
        for x in range(len(columns)):
            column = int(columns[x])
            place = min(brightness[y, x] * Real(depth), Real(depth - 1))
            level = int(place)
            brighter = place - Real(level)
            left = tables[column, level]
            left += (tables[column, level + 1] - left) * brighter
            right = tables[column + 1, level]
            right += (tables[column + 1, level + 1] - right) * brighter
            gain = left + (right - left) * (columns[x] - Real(column))
            for channel in range(3):
                rgb[channel, y, x] *= gain


class LocalGain(Stage):
    """Multiplies each pixel by one gain, looked up by its place and its brightness.

    Expects linear RGB in the capture's own frame, enlarged by `scale`. `to_prophoto` takes that
    to linear ProPhoto RGB with the baseline exposure applied, which is what the table was made
    for. Leaves exposure, the color matrix and the tone curve to others.
    """

    def __init__(self, table: GainTable, to_prophoto: Matrix, scale: float = 1) -> None:
        self.table = table
        self.gains = np.pad(table.gains, (0, 1), "edge").astype(np.float32)
        self.weights = table.weights.astype(np.float32)
        self.to_prophoto = matrix_rows(to_prophoto)
        self.enlargement = scale

    def _places(self, region: Region, axis: int) -> Floats:
        pixels = (np.r_[region.slices[axis]] + 0.5) / self.enlargement - 0.5
        places = (pixels - self.table.origin[axis]) / self.table.spacing[axis]
        return places.clip(0, self.table.gains.shape[axis] - 1).astype(np.float32)

    def apply(self, patch: Patch, region: Region) -> Patch:
        brightness = np.empty(region.size, np.float32)
        _brightness(patch.values.reshape(3, -1), self.to_prophoto, self.weights, brightness.ravel())
        if self.table.gamma != 1:
            brightness **= self.table.gamma
        places = (self._places(region, axis) for axis in (0, 1))
        _multiply(patch.values, brightness, self.gains, *places)
        return patch
