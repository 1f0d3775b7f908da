"""From balanced linear light to the values that a file stores: matrix, tone and transfer curves."""

import numpy as np

from rawstage.core.arrays import Floats, Real
from rawstage.core.regions import Region
from rawstage.core.stage import Patch, Stage
from rawstage.isp.color.matrix import MatrixRows, matrix_rows, times
from rawstage.isp.statistics import Statistics
from rawstage.runtime.jit import helper, kernel

# The curve lifts a card exposed at a tenth of white to middle gray, over a slight toe.
SHOULDER, TOE_LOW, TOE_HIGH = 0.39, 0.012, 0.03
MIDDLE, MAX_AUTO_STOPS = 0.1, 10


@helper
def _curve(x: Real, bend: Real) -> Real:
    lifted = x * (x + np.float32(TOE_LOW))
    return lifted / (np.float32(SHOULDER) * (x + np.float32(TOE_HIGH)) + bend * lifted)


@kernel
def _tone(rgb: Floats, there: MatrixRows, back: MatrixRows, white: Real, bend: Real) -> None:
    """The curve goes on the largest and least channels; the third keeps its place, and the hue."""
    first, second, third, zero = rgb[0], rgb[1], rgb[2], np.float32(0)
    for x in range(len(first)):
        red, green, blue = times(there, first[x], second[x], third[x])
        red, green = min(max(red, zero), white), min(max(green, zero), white)
        blue = min(max(blue, zero), white)
        low, high = min(red, green, blue), max(red, green, blue)
        base = _curve(low, bend)
        slope = (_curve(high, bend) - base) / (high - low + np.float32(1e-12))
        red, green = base + (red - low) * slope, base + (green - low) * slope
        first[x], second[x], third[x] = times(back, red, green, base + (blue - low) * slope)


def automatic_gain(statistics: Statistics, gains: Floats) -> float:
    """Brings the average to middle gray, but pushes the highlights at most a stop past white."""
    luminance = (statistics.colors * gains).mean(-1).clip(0)
    average = np.sqrt(luminance).mean() ** 2
    wanted = min(MIDDLE / (average + 1e-9), 2 / (statistics.bright(gains) + 1e-9))
    return float(np.clip(wanted, 2.0**-MAX_AUTO_STOPS, 2.0**MAX_AUTO_STOPS))


class Tone(Stage):
    """A fixed, camera-like curve that takes `white` to 1, in a working space of its own."""

    def __init__(self, to_working: Floats, white: float = 1.0) -> None:
        self.matrices = matrix_rows(to_working), matrix_rows(np.linalg.inv(to_working))
        self.white = np.float32(white)
        self.bend = np.float32(1 - SHOULDER * (white + TOE_HIGH) / (white * (white + TOE_LOW)))

    def apply(self, patch: Patch, region: Region) -> Patch:
        _tone(patch.values.reshape(3, -1), *self.matrices, self.white, self.bend)
        return patch
