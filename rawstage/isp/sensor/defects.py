"""Replaces bad pixels of a mosaic: listed ones, and optionally those that stand out."""

import numpy as np

from rawstage.core.arrays import Floats
from rawstage.core.regions import Region
from rawstage.core.stage import Patch, Stage
from rawstage.isp.sensor.levels import CLIP_REACH
from rawstage.runtime.jit import kernel

HOT_RATIO, HOT_MARGIN = 2.0, 0.008
DEAD_RATIO, DEAD_FLOOR = 0.25, 0.03
REACH = 4  # two samples of a color, so that a bad pair of columns can be bridged


@kernel
def _find(mosaic: Floats, bad: Floats) -> None:
    """Light through a lens spills onto the pixels next door, so a star is not taken for a fault."""
    for y in range(3, len(mosaic) - 3):
        for x in range(3, mosaic.shape[1] - 3):
            value, side = mosaic[y, x], mosaic[y, x + 2]
            if DEAD_RATIO * side <= value <= side + HOT_MARGIN:
                continue
            low, high, spill = np.inf, -np.inf, 0.0
            for dy in range(-1, 2):
                for dx in range(-1, 2):
                    if dy or dx:
                        other = mosaic[y + 2 * dy, x + 2 * dx]
                        low, high = min(low, other), max(high, other)
                        if not (dy and dx):
                            spill += (mosaic[y + dy, x + dx] - mosaic[y + 3 * dy, x + 3 * dx]) / 4
            hot = value > HOT_RATIO * max(high, 0) + HOT_MARGIN and spill < 0.04 * (value - high)
            dead = low > DEAD_FLOOR and value < DEAD_RATIO * low and -spill < 0.1 * (low - value)
            bad[y, x] |= hot or dead


@kernel
def _fill(mosaic: Floats, bad: Floats, places: Floats, result: Floats) -> None:
    """From the nearest good samples of the same color, along the line on which they agree best."""
    for y, x in places:
        best = np.inf
        for dy, dx in ((0, 2), (2, 0), (2, 2), (2, -2)):
            ahead = 2 if bad[y + dy, x + dx] else 1
            behind = 2 if bad[y - dy, x - dx] else 1
            first, second = (y + ahead * dy, x + ahead * dx), (y - behind * dy, x - behind * dx)
            if bad[first] and bad[second]:
                continue
            a, b = mosaic[second if bad[first] else first], mosaic[first if bad[second] else second]
            spread = abs(a - b) * (ahead + behind) + 100 * (bad[first] or bad[second])
            if spread < best:
                best, result[y - REACH, x - REACH] = (
                    spread,
                    (a * behind + b * ahead) / (ahead + behind),
                )


@kernel
def _forget(clip_mask: Floats, mosaic: Floats, places: Floats) -> None:
    """A stuck pixel was noted as clipped. Undo that, unless real ones nearby are as bright."""
    near, far = CLIP_REACH, 2 * CLIP_REACH
    for y, x in places:
        if mosaic[max(y - far, 0) : y + far + 1, max(x - far, 0) : x + far + 1].max() < 0.5:
            clip_mask[:, max(y - near, 0) : y + near + 1, max(x - near, 0) : x + near + 1] = 0


class Repair(Stage):
    halo = REACH + 3 * CLIP_REACH

    def __init__(self, pixels: Floats, search: bool = False) -> None:
        self.pixels, self.search = pixels[np.argsort(pixels[:, 0])], search
        self.rows = self.pixels[:, 0].copy()

    def apply(self, patch: Patch, region: Region) -> Patch:
        mosaic, outer = patch.values[0], patch.region
        listed = (
            self.pixels[slice(*np.searchsorted(self.rows, (outer.top, outer.bottom)))] - outer[:2]
        )
        bad = np.zeros(outer.size, bool)
        bad[tuple(listed[(listed[:, 1] >= 0) & (listed[:, 1] < outer.size[1])].T)] = True
        if self.search:
            _find(mosaic, bad)
        inner = outer.grown(-REACH)
        result = patch.values[inner.inside(outer)].copy()
        places = np.column_stack(np.divmod(np.flatnonzero(bad[inner.inside(outer)]), inner.size[1]))
        _fill(mosaic, bad, places + REACH, result[0])
        mended = patch.cropped(inner, result)
        if mended.clip_mask is not None:
            _forget(mended.clip_mask, result[0], places)
        return mended.mapped(region, lambda each: each[region.inside(inner)])
