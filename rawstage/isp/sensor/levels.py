"""From counts to light, with black at 0 and white at 1, noting what is clipped."""

import numpy as np

from rawstage.core.arrays import Bytes, Floats
from rawstage.core.capture import Levels
from rawstage.core.cfa import Cfa
from rawstage.core.regions import Region
from rawstage.core.stage import CLIPPED, Patch, Stage
from rawstage.runtime.jit import kernel

NEARLY_FULL = 0.8  # of saturation: where the clip mask leaves 0
FULL = 0.985  # of saturation: where it reaches CLIPPED
CLIP_REACH = 2  # how far demosaicing or lossy compression spreads the harm of a clipped sample

_NO_OFFSETS = np.zeros(1, np.float32)


@kernel
def _normalize(
    values: Floats,
    top: int,
    left: int,
    black: Floats,
    scale: Floats,
    row_black: Floats,
    column_black: Floats,
    limit: Floats,
) -> bool:
    """`black` and `scale` repeat from the frame's corner. Says if any count is past `limit`."""
    channels, rows, columns = values.shape
    _, period_down, period_across = black.shape
    blacks = np.empty(columns, np.float32)
    scales = np.empty(columns, np.float32)
    past = np.int32(0)
    for channel in range(channels):
        highest = limit[channel]
        for first in range(min(period_down, rows)):
            phase = (top + first) % period_down
            for start in range(period_across):
                site = (channel, phase, (left + start) % period_across)
                blacks[start::period_across] = black[site]
                scales[start::period_across] = scale[site]
            if len(column_black) > 1:
                for x in range(columns):
                    blacks[x] += column_black[min(max(left + x, 0), len(column_black) - 1)]
            for y in range(first, rows, period_down):
                row = values[channel, y]
                offset = row_black[min(max(top + y, 0), len(row_black) - 1)]
                for x in range(columns):
                    past |= np.int32(row[x] > highest)
                    row[x] = (row[x] - blacks[x] - offset) * scales[x]
    return bool(past)


@kernel
def _mark_clipping(
    values: Floats, top: int, left: int, sees: Bytes, reach: int, saturation: float
) -> Bytes:
    """`sees` is [channel, row, column, color] over the pattern: 1 where a sample has that color."""
    channels, rows, columns = values.shape
    side = sees.shape[1]
    gain = np.float32(CLIPPED / (FULL - NEARLY_FULL) / saturation)
    offset = np.float32(-CLIPPED / (FULL - NEARLY_FULL) * NEARLY_FULL)
    clip_mask = np.zeros((3, rows, columns), np.uint8)
    marks = np.empty(columns, np.uint8)
    wanted = np.empty((3, columns), np.uint8)
    padded = np.zeros(columns + 2 * reach, np.uint8)
    own = padded[reach:]
    near = np.empty(columns, np.uint8)
    for channel in range(channels):
        for first in range(min(side, rows)):
            line = sees[channel, (top + first) % side]
            for start in range(side):
                for color in range(3):
                    wanted[color, start::side] = line[(left + start) % side, color]
            for y in range(first, rows, side):
                row = values[channel, y]
                found = np.int32(0)
                for x in range(columns):
                    marks[x] = min(max(row[x] * gain + offset, np.float32(0)), np.float32(CLIPPED))
                    found |= np.int32(marks[x])
                if not found:
                    continue
                for color in range(3):
                    found = np.int32(0)
                    for x in range(columns):
                        own[x] = marks[x] * wanted[color, x]
                        near[x] = 0
                        found |= np.int32(own[x])
                    if not found:
                        continue
                    for shift in range(2 * reach + 1):
                        shifted = padded[shift:]
                        for x in range(columns):
                            near[x] = max(near[x], shifted[x])
                    for other in range(max(y - reach, 0), min(y + reach + 1, rows)):
                        target = clip_mask[color, other]
                        for x in range(columns):
                            target[x] = max(target[x], near[x])
    return clip_mask


def _colors_seen(cfa: Cfa | None) -> Bytes:
    """As `_mark_clipping` takes them. A monochrome sample stands for all three."""
    one_color = np.eye(3, dtype=np.uint8)
    if cfa is None:
        return one_color.reshape(3, 1, 1, 3)
    if cfa.is_monochrome:
        return np.ones((1, 1, 1, 3), np.uint8)
    return one_color[cfa.colors[None]]


def _offsets(stored: Floats | None) -> Floats:
    return _NO_OFFSETS if stored is None else stored.astype(np.float32)


class Normalize(Stage):
    """Subtracts black, or in its place a master dark, and scales white to 1.

    Expects a file's counts: a mosaic of any pattern, or three colors. Given the share of the range
    at which the sensor clips, it starts the clip mask. It clips nothing itself, and leaves shading
    and bad pixels to later stages.
    """

    def __init__(
        self,
        levels: Levels,
        cfa: Cfa | None,
        saturation: float | None = None,
        dark: Floats | None = None,
    ) -> None:
        self.dark = dark
        self.saturation = float(saturation or np.inf)
        self.sees = _colors_seen(cfa)
        self.reach = 0 if cfa and cfa.is_monochrome else CLIP_REACH
        if cfa is None and saturation:  # a mosaic gets this margin from demosaicing
            self.halo = CLIP_REACH
        span = levels.white[:, None, None] - levels.black
        limit = (levels.black + NEARLY_FULL * self.saturation * span).min((1, 2))
        self.operands = (
            np.ascontiguousarray(levels.black, np.float32),
            np.ascontiguousarray(1 / span, np.float32),
            _offsets(levels.row_black),
            _offsets(levels.column_black),
            limit.astype(np.float32),
        )

    def apply(self, patch: Patch, region: Region) -> Patch:
        values = patch.values
        outer = patch.region
        corner = (outer.top, outer.left)
        clip_mask = None
        if _normalize(values, *corner, *self.operands):
            clip_mask = _mark_clipping(values, *corner, self.sees, self.reach, self.saturation)
        if self.dark is not None:  # only now, since clipping is judged on the counts
            dark = self.dark[outer.slices].astype(np.float32, order="C")[None]
            _normalize(dark, *corner, *self.operands)
            values -= dark
        return Patch(outer, values, clip_mask).within(region)
