"""Output sharpening."""

import numpy as np

from rawstage.core.arrays import Floats, Real
from rawstage.core.regions import Region
from rawstage.core.stage import Patch, Stage
from rawstage.runtime.jit import kernel

WEIGHTS = tuple(np.array([1, 4, 6, 4, 1], np.float32) / 16)
FLARE = 0.004  # added before the root, so that noise in black is not sharpened
MAX_CHANGE = 0.3  # of a tone


@kernel
def _sharpen(rgb: Floats, amount: Real, result: Floats) -> None:
    rows, columns = result.shape[1:]
    tones = np.empty(rgb.shape[1:], np.float32)
    blurred = np.empty(columns + 4, np.float32)
    for y in range(rows + 4):
        for x in range(columns + 4):
            luma = rgb[0, y, x] + 2 * rgb[1, y, x] + rgb[2, y, x]
            tones[y, x] = np.sqrt(max(luma, 0) + FLARE)
    for y in range(rows):
        blurred[:] = 0
        for tap in range(5):
            for x in range(columns + 4):
                blurred[x] += WEIGHTS[tap] * tones[y + tap, x]
        for x in range(columns):
            tone = tones[y + 2, x + 2]
            around = np.float32(0)
            for tap in range(5):
                around += WEIGHTS[tap] * blurred[x + tap]
            ratio = min(max(1 + amount * (1 - around / tone), 1 - MAX_CHANGE), 1 + MAX_CHANGE) ** 2
            for channel in range(3):
                result[channel, y, x] = rgb[channel, y + 2, x + 2] * ratio


class Sharpen(Stage):
    """An unsharp mask one pixel in radius, on perceived brightness only, so hue stays.

    Expects linear light at the size at which it will be seen, and leaves clipping to the look.
    """

    halo = 2

    def __init__(self, amount: float) -> None:
        self.amount = np.float32(amount)

    def apply(self, patch: Patch, region: Region) -> Patch:
        result = np.empty((3, *region.size), np.float32)
        _sharpen(patch.values, self.amount, result)
        return patch.cropped(region, result)
