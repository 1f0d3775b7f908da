"""Rebuilds clipped channels of balanced camera RGB from the ones that are left.

A clipped channel is raised to where the color of the nearly clipped surroundings would put it.
Where no channel is left, the result is neutral.
"""

from functools import cached_property

import numpy as np

from rawstage.core.arrays import Bytes, Floats, Gains, Real
from rawstage.core.regions import Region, Size
from rawstage.core.stage import CLIPPED, CLIPPING_STARTS, Patch, Stage
from rawstage.isp.color.matrix import Color
from rawstage.isp.statistics import Statistics
from rawstage.runtime.jit import helper, kernel

GRID = 24  # points of the map of surrounding colors, each way
SPREADS = (1.0, 3.0, 12.0)  # in grid points; a wider one counts where the narrower finds nothing
MAX_RATIO = 4  # of red or blue to green in that map, either way
RUN = 32  # pixels that are passed over at once if none is clipped
# Shares of its ceiling between which a channel next to a clipped sample has lost something itself.
DIM, FULL = 0.6, 0.95
# How far red over blue may be from the surroundings' before their color is doubted, then given up.
ALIKE, UNLIKE = 0.08, 0.25

ZERO = Real(0)
ONE = Real(1)
TINY = Real(1e-6)


@helper
def _ramp(value: Real, start: float, end: float) -> Real:
    return min(max((value - Real(start)) * Real(1 / (end - start)), ZERO), ONE)


@helper
def _raised(color: Color, lost: Color, red_ratio: Real, blue_ratio: Real) -> Color:
    """`lost` is each channel's share that is not to be believed. The ratios are to green."""
    red, green, blue = color
    lost_red, lost_green, lost_blue = lost
    kept_red, kept_green, kept_blue = ONE - lost_red, ONE - lost_green, ONE - lost_blue
    # Where red and blue are both left, they show whether that color is this pixel's.
    checked = kept_red * kept_blue
    mismatch = abs(red * blue_ratio - blue * red_ratio) / (
        abs(red * blue_ratio + blue * red_ratio) + TINY
    )
    doubt = checked * _ramp(mismatch, ALIKE, UNLIKE)
    red_ratio += (ONE - red_ratio) * doubt
    blue_ratio += (ONE - blue_ratio) * doubt
    level = kept_red * red + kept_green * green + kept_blue * blue
    level /= kept_red * red_ratio + kept_green + kept_blue * blue_ratio + TINY
    # With nothing left, the light is at least what clips them all: a lamp's core outshines its rim.
    least = max(red / red_ratio, green, blue / blue_ratio)
    level += min(lost_red, lost_green, lost_blue) * max(least - level, ZERO)
    red += lost_red * max(level * red_ratio - red, ZERO)
    blue += lost_blue * max(level * blue_ratio - blue, ZERO)
    # With no such check, green goes no higher than the others.
    level -= (ONE - checked) * max(level - max(red, blue), ZERO)
    return red, green + lost_green * max(level - green, ZERO), blue


@helper
def _rebuilt(color: Color, marks: Color, scales: Color, red_ratio: Real, blue_ratio: Real) -> Color:
    """`marks` are the pixel's clip mask, and `scales` bring each channel's ceiling to 1."""
    red_clips = _ramp(marks[0], CLIPPING_STARTS, CLIPPED)
    green_clips = _ramp(marks[1], CLIPPING_STARTS, CLIPPED)
    blue_clips = _ramp(marks[2], CLIPPING_STARTS, CLIPPED)
    lost = (
        red_clips * _ramp(color[0] * scales[0], DIM, FULL),
        green_clips * _ramp(color[1] * scales[1], DIM, FULL),
        blue_clips * _ramp(color[2] * scales[2], DIM, FULL),
    )
    red, green, blue = _raised(color, lost, red_ratio, blue_ratio)
    green += green_clips * max(min(red, blue) - green, ZERO)  # never magenta
    least_mark = min(marks[0], marks[1], marks[2]) * Real(1 / CLIPPED)
    blown = max(red_clips, green_clips, blue_clips) * least_mark
    mean = (red + green + green + blue) * Real(0.25)
    gray = mean + (max(red, green, blue) - mean) * max(lost[0], lost[1], lost[2])
    return red + (gray - red) * blown, green + (gray - green) * blown, blue + (gray - blue) * blown


@kernel
def _rebuild(
    rgb: Floats, clip_mask: Bytes, ceilings: Gains, ratios: Floats, corner: Size, pitch: float
) -> None:
    """`ratios` is [red or blue, grid row, column of the image], with a grid row every `pitch`."""
    top, left = corner
    scales = (ONE / ceilings[0], ONE / ceilings[1], ONE / ceilings[2])
    for y in range(rgb.shape[1]):
        red, green, blue = rgb[0, y], rgb[1, y], rgb[2, y]
        red_marks, green_marks, blue_marks = clip_mask[0, y], clip_mask[1, y], clip_mask[2, y]
        line = int((top + y) / pitch)
        down = Real((top + y) / pitch - line)
        red_above, red_below = ratios[0, line, left:], ratios[0, line + 1, left:]
        blue_above, blue_below = ratios[1, line, left:], ratios[1, line + 1, left:]
        for start in range(0, len(red), RUN):
            first = np.uint64(start)
            last = np.uint64(min(start + RUN, len(red)))
            clipped = np.int32(0)
            for x in range(first, last):
                clipped |= np.int32(
                    max(red_marks[x], green_marks[x], blue_marks[x]) > CLIPPING_STARTS
                )
            if not clipped:
                continue
            for x in range(first, last):
                red[x], green[x], blue[x] = _rebuilt(
                    (red[x], green[x], blue[x]),
                    (Real(red_marks[x]), Real(green_marks[x]), Real(blue_marks[x])),
                    scales,
                    red_above[x] + (red_below[x] - red_above[x]) * down,
                    blue_above[x] + (blue_below[x] - blue_above[x]) * down,
                )


def _gaussian_gathering(length: int, spread: float) -> Floats:
    """[grid point, sample]: each sample's weight, scaled so that their count does not matter."""
    distances = np.arange(GRID)[:, None] - np.linspace(0, GRID - 1, length)
    return np.exp(-((distances / spread) ** 2)) * GRID / length


class Highlights(Stage):
    """Expects balanced camera RGB with its clip mask, and uses the mask up.

    Rebuilt values can lie far above 1: the look brings them into range. `statistics` are of the
    frame before balance, and `size` is that of the image here.
    """

    def __init__(self, statistics: Statistics, gains: Gains, saturation: float, size: Size) -> None:
        self.statistics = statistics
        self.gains = gains
        self.extent = size
        self.ceilings = (gains * saturation).astype(np.float32)

    @cached_property
    def _ratios(self) -> Floats:
        """Red and blue over green, [2, GRID, columns], of what is bright but not clipped."""
        colors = self.statistics.colors * self.gains
        marks = self.statistics.clip_mask
        counted = (marks > 0) & (marks < CLIPPING_STARTS) & (colors.min(-1) > 0)
        samples = np.ascontiguousarray(np.moveaxis(colors * counted[..., None], -1, 0), float)
        total = np.full((3, GRID, GRID), 1e-6)
        for spread in SPREADS:
            down, across = (_gaussian_gathering(length, spread) for length in counted.shape)
            # Not by BLAS, whose threads would crowd out ours.
            rows = np.einsum("ym,cmn->cyn", down, samples)
            total += np.einsum("cyn,xn->cyx", rows, across) / spread**4
        ratios = (total[::2] / total[1]).clip(1 / MAX_RATIO, MAX_RATIO).reshape(-1, GRID)
        places = np.linspace(0, GRID - 1, self.extent[1])
        wide = [np.interp(places, np.arange(GRID), row) for row in ratios]
        return np.array(wide, np.float32).reshape(2, GRID, -1)

    def apply(self, patch: Patch, region: Region) -> Patch:
        if patch.clip_mask is not None:
            pitch = self.extent[0] / (GRID - 1)
            corner = (region.top, region.left)
            _rebuild(patch.values, patch.clip_mask, self.ceilings, self._ratios, corner, pitch)
        return Patch(region, patch.values)
