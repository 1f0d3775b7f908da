"""From planes of floats to interleaved pixels."""

import numpy as np

from rawstage.core.arrays import Floats, Pixels
from rawstage.runtime.jit import lean_kernel
from rawstage.runtime.vectors import prefetch

LINE_BYTES = 64


@lean_kernel
def _write_pixels(planes: Floats, target: Pixels, left: int, levels: Floats) -> None:
    scale, offset, low, high = levels
    channels, rows, columns = planes.shape
    for y in range(rows):
        row = target[y, left * channels :]
        # The next row is too far off for the processor to guess.
        for x in range(0, channels * columns, LINE_BYTES // target.itemsize):
            prefetch(row, target.shape[1] + x)
        if channels == 3:  # a fixed stride lets the compiler vectorize
            for x in range(columns):
                for channel in range(3):
                    value = planes[channel, y, x] * scale + offset
                    row[3 * x + channel] = min(max(value, low), high)
        else:
            for channel in range(channels):
                for x in range(columns):
                    value = planes[channel, y, x] * scale + offset
                    row[channels * x + channel] = min(max(value, low), high)


def write_pixels(planes: Floats, band: Pixels, left: int) -> None:
    """Write into a band from column `left` on. Integer types span 0 to 1; floats are kept."""
    if band.dtype.kind == "f":
        levels: tuple[float, ...] = (1, 0, -np.inf, np.inf)
    else:
        top = 256**band.itemsize - 1
        levels = (top, 0.5, 0, top)
    _write_pixels(planes, band.reshape(len(band), -1), left, np.array(levels, np.float32))
