"""Rebuilds clipped channels of balanced camera RGB from the ones that are left.

A clipped channel is raised to where the color of the nearly clipped surroundings would put it.
Where no channel is left, the result is neutral.
"""

from functools import cached_property

import numpy as np

from rawstage.core.arrays import Floats, Real
from rawstage.core.regions import Region, Size
from rawstage.core.stage import Patch, Stage
from rawstage.isp.statistics import Statistics
from rawstage.runtime.jit import helper, kernel

GRID = 24  # points of the map of surrounding colors, each way
SPREADS = (1.0, 3.0, 12.0)  # in grid points; a wider one counts where the narrower finds nothing
ONE, ZERO = np.float32(1), np.float32(0)


@helper
def _ramp(value: Real, start: Real, end: Real) -> Real:
    return min(max((value - np.float32(start)) * np.float32(1 / (end - start)), ZERO), ONE)


@kernel
def _rebuild(rgb: Floats, clip_mask: Floats, ceilings: Floats, hues: Floats, rows: Floats) -> None:
    """`hues` is [red or blue, grid row, column]; `rows` places each row in that grid."""
    to_red, to_green, to_blue = ONE / ceilings
    for y in range(len(rows)):
        red, green, blue = rgb[0, y], rgb[1, y], rgb[2, y]
        full_r, full_g, full_b = clip_mask[0, y], clip_mask[1, y], clip_mask[2, y]
        line, down = int(rows[y]), rows[y] - np.float32(int(rows[y]))
        for start in range(0, len(red), 32):
            stop, top = min(start + 32, len(red)), np.int32(0)
            for x in range(np.uint64(start), np.uint64(stop)):
                top |= np.int32(max(full_r[x], full_g[x], full_b[x]) > 215)
            for x in range(np.uint64(start), np.uint64(stop if top else start)):
                r, g, b = red[x], green[x], blue[x]
                clip_r, clip_g = _ramp(full_r[x], 215, 255), _ramp(full_g[x], 215, 255)
                clip_b = _ramp(full_b[x], 215, 255)
                # Next to a clipped sample, a pixel that is dim itself has lost nothing.
                lost_r = clip_r * _ramp(r * to_red, 0.6, 0.95)
                lost_g = clip_g * _ramp(g * to_green, 0.6, 0.95)
                lost_b = clip_b * _ramp(b * to_blue, 0.6, 0.95)
                hue_r = hues[0, line, x] + (hues[0, line + 1, x] - hues[0, line, x]) * down
                hue_b = hues[1, line, x] + (hues[1, line + 1, x] - hues[1, line, x]) * down
                keep_r, keep_g, keep_b = ONE - lost_r, ONE - lost_g, ONE - lost_b
                # Where red and blue are both left, they show whether that color is this pixel's.
                doubt = abs(r * hue_b - b * hue_r) / (abs(r * hue_b + b * hue_r) + np.float32(1e-6))
                doubt = keep_r * keep_b * _ramp(doubt, 0.08, 0.25)
                hue_r, hue_b = hue_r + (ONE - hue_r) * doubt, hue_b + (ONE - hue_b) * doubt
                level = keep_r * r + keep_g * g + keep_b * b
                level /= keep_r * hue_r + keep_g + keep_b * hue_b + np.float32(1e-6)
                r += lost_r * max(level * hue_r - r, ZERO)
                b += lost_b * max(level * hue_b - b, ZERO)
                # With no such check, green goes no higher than the others.
                level -= (ONE - keep_r * keep_b) * max(level - max(r, b), ZERO)
                g += lost_g * max(level - g, ZERO)
                g += clip_g * max(min(r, b) - g, ZERO)  # never magenta
                least = np.float32(min(full_r[x], full_g[x], full_b[x])) * np.float32(1 / 255)
                blown = max(clip_r, clip_g, clip_b) * least
                mean = (r + g + g + b) * np.float32(0.25)
                gray = mean + (max(r, g, b) - mean) * max(lost_r, lost_g, lost_b)
                red[x], green[x] = r + (gray - r) * blown, g + (gray - g) * blown
                blue[x] = b + (gray - b) * blown


class Highlights(Stage):
    """`statistics` is of the frame before balance, and `size` is that of the image here."""

    def __init__(
        self, statistics: Statistics, gains: Floats, saturation: float, size: Size
    ) -> None:
        self.statistics, self.gains, self.extent = statistics, gains, size
        self.ceilings = (gains * saturation).astype(np.float32)

    @cached_property
    def _hues(self) -> Floats:
        """Red and blue over green, [2, GRID, columns], of what is bright but not clipped."""
        colors, clip_mask = self.statistics.colors * self.gains, self.statistics.clip_mask
        weights = ((clip_mask > 0) & (clip_mask < 215) & (colors.min(-1) > 0)).astype(float)
        samples = np.moveaxis(colors * weights[..., None], -1, 0)
        points, total = np.linspace(0, GRID - 1, GRID)[:, None], np.full((3, GRID, GRID), 1e-6)
        for spread in SPREADS:
            down, across = (
                np.exp(-(((points - np.linspace(0, GRID - 1, n)) / spread) ** 2)) * GRID / n
                for n in weights.shape
            )
            total += down @ samples @ across.T / spread**4
        ratios = (total[::2] / total[1]).clip(0.25, 4).reshape(-1, GRID)
        places = np.linspace(0, GRID - 1, self.extent[1])
        wide = [np.interp(places, points[:, 0], row) for row in ratios]
        return np.array(wide, np.float32).reshape(2, GRID, -1)

    def apply(self, patch: Patch, region: Region) -> Patch:
        if patch.clip_mask is not None:
            rows = np.arange(region.top, region.bottom) * (GRID - 1.001) / self.extent[0]
            hues = np.ascontiguousarray(self._hues[..., region.left : region.right])
            _rebuild(patch.values, patch.clip_mask, self.ceilings, hues, rows.astype(np.float32))
        return Patch(region, patch.values)
