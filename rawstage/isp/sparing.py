"""Spares a costly stage the smooth parts of a picture, where a cheap one gives the same to see."""

from typing import NamedTuple

import numpy as np

from rawstage.core.arrays import Floats, Integers
from rawstage.core.cfa import GREEN, MONOCHROME, Cfa
from rawstage.core.regions import Region, Size
from rawstage.core.stage import Patch, Stage
from rawstage.isp.statistics import INNER_BRIGHT
from rawstage.runtime.jit import helper, kernel
from rawstage.runtime.vectors import LANES, load, splat, store

SQUARE = 16  # pixels each way that are judged together
ROWS, COLUMNS = SQUARE, 2 * SQUARE  # of a step inward; no processor's vectors are wider
# Where a pixel's neighbors lie, down and right. No stripes can match them all, even in a mosaic,
# where only those of its own color count.
NEIGHBORS_IN_RGB = ((0, -4), (-4, 0), (0, 3), (3, 0))
NEIGHBORS_IN_MOSAIC = ((0, -4), (-4, 0), (0, 2), (2, 0), (1, 1))
HALO, AHEAD = 4, 3  # the furthest, and the furthest down or right
DIAGONAL_WEIGHT = 2  # only greens have that neighbor, and only it shows the finest stripes
LEAST_SPARED = 0.1  # of a block, or the halos cost more than is saved
FAINTEST = 3.0  # levels of 255: the grain or texture in which two methods look alike
DARKEST = 0.01  # of the light that models see: below this, a screen shows little more
SHADOWS = 0.15  # of the same


class Smooth(NamedTuple):
    """Where the variance is under a · light + b."""

    a: float
    b: float

    @classmethod
    def to_the_eye(cls, gain: float) -> "Smooth":
        """`gain` brings the light to where models expect it."""
        a = INNER_BRIGHT * (FAINTEST / 128) ** 2
        return cls(a / float(gain), a * DARKEST / float(gain) ** 2)

    @classmethod
    def at_any_exposure(cls, gain: float) -> "Smooth":
        """And never by more than 5% of the light, so that lifted shadows show no difference."""
        a, _ = cls.to_the_eye(gain)
        return cls(a, -a * SHADOWS / float(gain))


class _Test(NamedTuple):
    limit: Smooth
    neighbors: Integers  # [neighbor, 2]
    weights: Floats  # [row, neighbor, column] of the pattern: from squared steps to a variance


def _test_for(limit: Smooth, cfa: Cfa | None) -> _Test:
    neighbors = np.array(NEIGHBORS_IN_MOSAIC if cfa else NEIGHBORS_IN_RGB)
    colors = (cfa or MONOCHROME).colors
    alike = np.stack([np.roll(colors, -each, (0, 1)) == colors for each in neighbors], 1)
    weights = alike * np.where(neighbors.all(1), DIAGONAL_WEIGHT, 1)[:, None]
    weights = weights / (2 * weights.sum(1).mean())
    return _Test(limit, neighbors, np.tile(weights.astype(np.float32), LANES + 1))


@helper
def _is_smooth(plane: Floats, corner: Size, steps: Region, test: _Test, room: Floats) -> bool:
    """Columns are summed one by one, so that every processor decides alike."""
    height, width = plane.shape
    limit, neighbors, weights = test
    side = len(weights)
    for step_top in range(steps.top, steps.bottom, ROWS):
        top = min(step_top, height - ROWS - AHEAD)
        for step_left in range(steps.left, steps.right, COLUMNS):
            left = min(step_left, width - COLUMNS - AHEAD)
            for x in range(left, left + COLUMNS, LANES):
                excess = splat(0.0)
                column, row = (corner[1] + x) % side, (corner[0] + top) % side
                for at in range(top * width + x, (top + ROWS) * width, width):
                    own = load(plane, at)
                    variance = splat(0.0)
                    for way in range(len(neighbors)):
                        step = load(plane, at + neighbors[way, 0] * width + neighbors[way, 1]) - own
                        variance = variance + step * step * load(weights[row, way], column)
                    excess = excess + (variance - (own * limit.a + limit.b))
                    row = row + 1 if row + 1 < side else 0
                store(room, x - left, excess)
            for x in range(0, COLUMNS, SQUARE):
                total = 0.0
                for column in range(x, x + SQUARE):
                    total += room[column]
                if not total <= 0:
                    return False
    return True


@kernel
def _detailed_part(plane: Floats, corner: Size, region: Region, test: _Test) -> Region:
    """The least part of the region outside which all is smooth. It may be empty."""
    room = np.empty(COLUMNS, np.float32)
    top, left, bottom, right = region
    while top < bottom and _is_smooth(plane, corner, Region(top, left, top + 1, right), test, room):
        top = min(top + ROWS, bottom)
    if top == bottom:
        return Region(top, left, bottom, right)
    last = bottom - 1 - (bottom - 1 - top) % ROWS
    while _is_smooth(plane, corner, Region(last, left, bottom, right), test, room):
        bottom = last
        last -= ROWS
    while _is_smooth(plane, corner, Region(top, left, bottom, left + 1), test, room):
        left += COLUMNS
    last = right - 1 - (right - 1 - left) % COLUMNS
    while _is_smooth(plane, corner, Region(top, last, bottom, right), test, room):
        right = last
        last -= COLUMNS
    return Region(top, left, bottom, right)


class Sparing(Stage):
    """Runs `costly` on the rectangle of each block that holds all its detail, and `cheap` around.

    Expects a mosaic of `cfa`, or RGB, of which it judges green. Both stages make RGB of the same
    size, and `cheap` needs no wider halo. With one under `HALO`, nothing is spared.
    """

    def __init__(self, costly: Stage, cheap: Stage, smooth: Smooth, cfa: Cfa | None = None) -> None:
        self.costly = costly
        self.cheap = cheap
        self._test = _test_for(smooth, cfa)
        self.block = costly.block

    def needs(self, region: Region) -> Region:
        return self.costly.needs(region)

    def stand_ins(self, missing: Integers, known: range, axis: int) -> Integers:
        return self.costly.stand_ins(missing, known, axis)

    def _detailed(self, patch: Patch, region: Region) -> Region:
        rows, columns = region.size
        around = region.grown(HALO)
        if rows < ROWS or columns < COLUMNS or patch.region.overlap(around) != around:
            return region
        top, left = patch.region[:2]
        plane = patch.values[GREEN % len(patch.values)]
        part = _detailed_part(plane, (top, left), region.moved(-top, -left), self._test)
        part = part.moved(top, left)
        return part if part.area < (1 - LEAST_SPARED) * region.area else region

    def apply(self, patch: Patch, region: Region) -> Patch:
        detailed = self._detailed(patch, region)
        if detailed == region:
            return self.costly.apply(patch, region)
        if not detailed.area:
            return self.cheap.apply(patch.within(self.cheap.needs(region)), region)
        values = np.empty((3, *region.size), np.float32)
        parts = [(self.costly, detailed), *((self.cheap, each) for each in region.around(detailed))]
        for stage, part in parts:
            if part.area:
                made = stage.apply(patch.within(stage.needs(part)), part)
                values[part.inside(region)] = made.values
        return patch.cropped(region, values)
