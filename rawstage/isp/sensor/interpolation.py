"""One color of a mosaic at every pixel, by plain linear interpolation, for any pattern."""

import functools

import numpy as np

from rawstage.core.arrays import Floats
from rawstage.core.cfa import Cfa
from rawstage.core.regions import Region
from rawstage.runtime.jit import kernel

REACH = 2
NEGLIGIBLE = 0.01


@functools.cache
def _weights(cfa: Cfa, color: int) -> Floats:
    """[side, side, down, across]: the nearest samples count most, and ramps come out exact."""
    down, across = np.mgrid[-REACH : REACH + 1, -REACH : REACH + 1].reshape(2, -1)
    plane = np.array([np.ones_like(down), down, across])
    distance = down**2 + across**2
    weights = np.zeros((cfa.side, cfa.side, len(down)), np.float32)
    for row, column, own in cfa.sites():
        if own == color:
            weights[row, column] = distance == 0
            continue
        known = cfa.colors_in(Region(row, column, row + 1, column + 1).grown(REACH)) == color
        nearness = known.ravel() * np.exp(-1.5 * distance)
        fitted = np.linalg.pinv(plane * nearness @ plane.T)[0] @ (plane * nearness)
        fitted[np.abs(fitted) < NEGLIGIBLE] = 0
        weights[row, column] = fitted / fitted.sum()
    return weights.reshape(cfa.side, cfa.side, 2 * REACH + 1, -1)


@kernel
def _interpolate(mosaic: Floats, weights: Floats) -> Floats:
    """Past the edge, the samples one square further in stand in, since they have the same color."""
    rows, columns = mosaic.shape
    side = len(weights)
    result = np.zeros(mosaic.shape, np.float32)
    line = np.empty(columns, np.float32)
    for first, tap_row, tap_column in np.ndindex(side, 2 * REACH + 1, 2 * REACH + 1):
        if not weights[first, :, tap_row, tap_column].any():
            continue
        for start in range(side):
            line[start::side] = weights[first, start, tap_row, tap_column]
        shift = tap_column - REACH
        start = max(-shift, 0)
        stop = columns - max(shift, 0)
        inner_line = line[start:stop]
        for y in range(first, rows, side):
            other = y + tap_row - REACH
            source = mosaic[other + side * ((other < 0) - (other >= rows))]
            target = result[y]
            inner_source = source[start + shift :]
            inner_target = target[start:]
            for x in range(stop - start):
                inner_target[x] += inner_line[x] * inner_source[x]
            for x in range(start):
                target[x] += line[x] * source[x + shift + side]
            for x in range(stop, columns):
                target[x] += line[x] * source[x + shift - side]
    return result


def interpolated(mosaic: Floats, cfa: Cfa, color: int) -> Floats:
    """From the samples of that color alone. The mosaic is at least two squares each way."""
    return _interpolate(np.ascontiguousarray(mosaic, np.float32), _weights(cfa, color))
