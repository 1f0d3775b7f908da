"""Spares a costly stage the smooth parts of a picture, where a cheap one gives the same to see."""

from typing import NamedTuple

import numpy as np

from rawstage.core.arrays import Floats, Integers
from rawstage.core.cfa import GREEN
from rawstage.core.regions import Region
from rawstage.core.stage import Patch, Stage
from rawstage.isp.statistics import INNER_BRIGHT
from rawstage.runtime.jit import helper, kernel
from rawstage.runtime.vectors import LANES, load, splat, store

SQUARE = 16  # pixels each way that are judged together
ROWS, COLUMNS = SQUARE, 2 * SQUARE  # of a step inward; no processor's vectors are wider
# How far off a pixel's neighbors are. They have its color, and no stripes can match both.
BEHIND = 4
AHEAD_IN_MOSAIC, AHEAD_IN_RGB = 2, 3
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


@helper
def _is_smooth(plane: Floats, steps: Region, limit: Smooth, ahead: int, room: Floats) -> bool:
    """Columns are summed one by one, so that every processor decides alike."""
    height, width = plane.shape
    for top in range(steps.top, steps.bottom, ROWS):
        for left in range(steps.left, steps.right, COLUMNS):
            first = min(top, height - ROWS - ahead) * width + min(left, width - COLUMNS - ahead)
            for x in range(0, COLUMNS, LANES):
                excess = splat(0.0)
                for at in range(first + x, first + ROWS * width, width):
                    own = load(plane, at)
                    squares = splat(0.0)
                    for way in (-BEHIND, ahead, -BEHIND * width, ahead * width):
                        step = load(plane, at + way) - own
                        squares = squares + step * step
                    excess = excess + (squares * (1 / 8) - (own * limit.a + limit.b))
                store(room, x, excess)
            for x in range(0, COLUMNS, SQUARE):
                total = 0.0
                for column in range(x, x + SQUARE):
                    total += room[column]
                if not total <= 0:
                    return False
    return True


@kernel
def _detailed_part(plane: Floats, region: Region, limit: Smooth, ahead: int) -> Region:
    """The least part of the region outside which all is smooth. It may be empty."""
    room = np.empty(COLUMNS, np.float32)
    top, left, bottom, right = region
    while top < bottom and _is_smooth(plane, Region(top, left, top + 1, right), limit, ahead, room):
        top = min(top + ROWS, bottom)
    if top == bottom:
        return Region(top, left, bottom, right)
    last = bottom - 1 - (bottom - 1 - top) % ROWS
    while _is_smooth(plane, Region(last, left, bottom, right), limit, ahead, room):
        bottom = last
        last -= ROWS
    while _is_smooth(plane, Region(top, left, bottom, left + 1), limit, ahead, room):
        left += COLUMNS
    last = right - 1 - (right - 1 - left) % COLUMNS
    while _is_smooth(plane, Region(top, last, bottom, right), limit, ahead, room):
        right = last
        last -= COLUMNS
    return Region(top, left, bottom, right)


class Sparing(Stage):
    """Runs `costly` on the rectangle of each block that holds all its detail, and `cheap` around.

    Expects a Bayer mosaic, or RGB, of which it judges green. Both stages make RGB of the same size,
    and `cheap` needs no wider halo.
    """

    def __init__(self, costly: Stage, cheap: Stage, smooth: Smooth) -> None:
        self.costly = costly
        self.cheap = cheap
        self.smooth = smooth
        self.block = costly.block

    def needs(self, region: Region) -> Region:
        return self.costly.needs(region)

    def stand_ins(self, missing: Integers, known: range, axis: int) -> Integers:
        return self.costly.stand_ins(missing, known, axis)

    def _detailed(self, patch: Patch, region: Region) -> Region:
        rows, columns = region.size
        if rows < ROWS or columns < COLUMNS:
            return region
        top, left = patch.region[:2]
        is_mosaic = len(patch.values) == 1
        plane = patch.values[0 if is_mosaic else GREEN]
        ahead = AHEAD_IN_MOSAIC if is_mosaic else AHEAD_IN_RGB
        part = _detailed_part(plane, region.moved(-top, -left), self.smooth, ahead).moved(top, left)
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
