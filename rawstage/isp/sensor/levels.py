"""From counts to light, with black at 0 and white at 1, noting what is clipped."""

from dataclasses import replace

import numpy as np

from rawstage.core.arrays import Floats
from rawstage.core.capture import Levels
from rawstage.core.cfa import Cfa
from rawstage.core.regions import Region
from rawstage.core.stage import Patch, Stage
from rawstage.runtime.jit import kernel

NEARLY_FULL, FULL = 0.8, 0.985  # of saturation: where clip_mask leaves 0, and where it is 255
CLIP_REACH = 2  # how far a clipped sample colors its demosaiced neighbors
SAMPLED_CELLS = 200_000


@kernel
def _normalize(
    values: Floats, black: Floats, scale: Floats, rows: Floats, columns: Floats, limit: Floats
) -> bool:
    """`black` and `scale` repeat down the rows. Says whether any count is past `limit`."""
    past = np.int32(0)
    for channel in range(len(values)):
        for y in range(values.shape[1]):
            phase, row, offset = y % black.shape[1], values[channel, y], rows[y]
            blacks, scales, top = black[channel, phase], scale[channel, phase], limit[channel]
            for x in range(len(row)):
                past |= np.int32(row[x] > top)
                row[x] = (row[x] - blacks[x] - columns[x] - offset) * scales[x]
    return bool(past)


@kernel
def _mark_clipping(
    values: Floats, ramp: Floats, colors: Floats, reach: int, clip_mask: Floats
) -> None:
    """`colors` is [channel, row parity, column parity], and `ramp` a gain and offset."""
    rows, columns = values.shape[1:]
    own, near = np.zeros(columns + 2 * reach + 1, np.uint8), np.empty(columns, np.uint8)
    gain, offset = ramp
    for channel in range(len(values)):
        for y in range(rows):
            row, marks, found = values[channel, y], own[reach:], np.int32(0)
            for x in range(columns):
                marks[x] = min(max(row[x] * gain + offset, np.float32(0)), np.float32(255))
                found |= np.int32(marks[x])
            for parity in range(2 if found else 0):
                near[:] = 0
                for shift in range(2 * reach + 1):
                    shifted, wanted = own[shift:], (parity + reach + shift) % 2
                    for x in range(columns):
                        near[x] = max(near[x], shifted[x] * np.uint8(x & 1 == wanted))
                for other in range(max(y - reach, 0), min(y + reach + 1, rows)):
                    target = clip_mask[colors[channel, y % 2, parity], other]
                    for x in range(columns):
                        target[x] = max(target[x], near[x])


def find_saturation(mosaic: Floats, levels: Levels) -> float:
    """The share of the range at which the sensor really clips; stated white is often too high.

    Clipping piles samples up at the top. So does a bright, even surface, but there the other
    sites of those cells are even too, and lower.
    """
    step = 2 * max(int((mosaic.size / 4 / SAMPLED_CELLS) ** 0.5), 1)
    rows, columns = (side - 1 for side in mosaic.shape)
    cells = np.stack(
        [mosaic[y : rows + y : step, x : columns + x : step] for y, x in np.ndindex(2, 2)]
    )
    black = levels.black.mean()
    cells = cells.reshape(4, -1)
    cells = (cells[:, cells.max(0) > black + 0.55 * (levels.white[0] - black)] - black).astype(
        float
    )
    if cells.shape[1] < 30:
        return 1.0
    cells /= levels.white[0] - black
    peaks = cells.max(0)
    top = float(np.partition(peaks, -5)[-5])
    piled = peaks > 0.98 * top
    below = np.count_nonzero(peaks > 0.92 * top) - piled.sum()
    if not 0.6 < top < 1 or piled.sum() < max(20, 1.5 * below):
        return 1.0
    lowest = cells[:, piled].min(0)
    uneven = np.ptp(np.percentile(lowest, (10, 90))) > 0.15 * top
    return top if uneven or np.mean(lowest > 0.97 * top) > 0.1 else 1.0


class Normalize(Stage):
    """Subtracts black, or in its place a master dark. `saturation` is None to note no clipping."""

    def __init__(
        self,
        levels: Levels,
        cfa: Cfa | None,
        saturation: float | None = None,
        dark: Floats | None = None,
    ) -> None:
        self.levels, self.dark, self.saturation = levels, dark, saturation
        span = levels.white[:, None, None] - levels.black
        self.factor = (1 / span).astype(np.float32)
        self.black = levels.black.astype(np.float32)
        share = np.inf if saturation is None else NEARLY_FULL * saturation
        self.limit = (levels.black + share * span).min((1, 2)).astype(np.float32)
        colors = [cfa.colors.ravel()] if cfa else np.arange(3).repeat(4)
        self.colors, self.reach = np.reshape(colors, (-1, 2, 2)), CLIP_REACH if cfa else 0

    def apply(self, patch: Patch, region: Region) -> Patch:
        values, (_, rows, columns) = patch.values, self.black.shape
        down = np.arange(region.top, region.top + rows) % rows
        across = np.arange(region.left, region.right) % columns
        black, scale = (each.take(down, 1).take(across, 2) for each in (self.black, self.factor))
        deltas = [np.zeros(side, np.float32) for side in region.size]
        if self.dark is None:
            known = (self.levels.row_black, self.levels.column_black)
            for delta, stored, part in zip(deltas, known, region.slices, strict=True):
                if stored is not None:
                    delta[:] = stored[part]
        clip_mask = None
        if _normalize(values, black, scale, deltas[0], deltas[1], self.limit) and self.saturation:
            clip_mask = np.zeros((3, *region.size), np.uint8)
            gain = 255 / (FULL - NEARLY_FULL)
            ramp = np.array([gain / self.saturation, -gain * NEARLY_FULL], np.float32)
            colors = self.colors[:, :: -1 if region.top % 2 else 1, :: -1 if region.left % 2 else 1]
            _mark_clipping(values, ramp, colors.copy(), self.reach, clip_mask)
        if self.dark is not None:  # only now, since clipping is judged on the counts
            dark = self.dark[region.slices].astype(np.float32)[None]
            _normalize(dark, black, scale, deltas[0], deltas[1], self.limit)
            values -= dark
        return replace(patch, clip_mask=clip_mask)
