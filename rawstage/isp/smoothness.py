"""Finds the part of a block that is not smooth."""

from typing import NamedTuple

import numpy as np

from rawstage.core.arrays import Floats, Integers, Real
from rawstage.core.cfa import BLUE, GREEN, MONOCHROME, RED, Cfa
from rawstage.core.regions import Region, Size
from rawstage.core.stage import Patch
from rawstage.isp.statistics import INNER_BRIGHT
from rawstage.runtime.jit import helper, kernel
from rawstage.runtime.vectors import LANES, Vector, load, splat, store

SQUARE = 16  # pixels each way that are judged together
ROWS, COLUMNS = SQUARE, 2 * SQUARE  # of a step inward; no processor's vectors are wider
# Where a pixel's neighbors lie, down and right. No stripes can match them all, even in a mosaic,
# where only those of its own color count.
NEIGHBORS_IN_RGB = ((0, -4), (-4, 0), (0, 3), (3, 0))
NEIGHBORS_IN_MOSAIC = ((0, -4), (-4, 0), (0, 2), (2, 0), (0, 1), (1, 1))  # the diagonal last
NEAR = 4  # the furthest of them
DIAGONAL_WEIGHT = 2  # only greens have that neighbor, and only it shows the finest stripes
FAINTEST = 3.0  # levels of 255: the grain or texture in which two methods look alike
DARKEST = 0.01  # of the light that models see: below this, a screen shows little more
SHADOWS = 0.15  # of the same

# Grain varies no more over a long way than over a short one, and even a faint edge does.
FAR = SQUARE // 2  # pixels, at most
FAR_OVER_NEAR = 1.5  # times the variance
LEAST_BEND = 0.003  # of the light, which is allowed where there is no grain
# Red and blue are also judged alone, or the grain of green would hide an edge between pastels.
FAR_OVER_NEAR_ALONE = 2.1  # of fewer samples, which vary more by chance
LEAST_BEND_ALONE = 0.006

# Nor does grain vary less over a long way. Cloth does where it beats with the pattern, and
# would turn to false color.
NEAR_OVER_FAR = 1.8  # times the variance
DIAGONAL_OVER_STRAIGHT = 2.2  # the same; greens are brighter, and so noisier, than the rest
FAINTEST_WEAVE = 0.01  # of the light
TESTS = 6  # that a square must pass


class Smooth(NamedTuple):
    """Where the variance is under a · light + b."""

    a: float
    b: float
    edgeless: bool = False  # whether it must also be all grain, on an even slope

    @classmethod
    def to_the_eye(cls, gain: float) -> "Smooth":
        """`gain` brings the light to where models expect it."""
        a = INNER_BRIGHT * (FAINTEST / 128) ** 2
        return cls(a / float(gain), a * DARKEST / float(gain) ** 2)

    @classmethod
    def at_any_exposure(cls, gain: float) -> "Smooth":
        """And edgeless, and never by more than 5% of the light, so not in deep shadow."""
        a = cls.to_the_eye(gain).a
        return cls(a, -a * SHADOWS / float(gain), edgeless=True)


class Judge(NamedTuple):
    """What a kernel needs to tell smooth squares, in one kind of picture."""

    limit: Smooth
    neighbors: Integers  # [neighbor, 2]
    weights: Floats  # [row, neighbor, column] of the pattern: from squared steps to a variance
    masks: Floats  # [row, red or blue, column] of the pattern
    diagonal_share: float  # of the variance of grain, at most
    far: int  # how far off edges are looked for, or 0

    @classmethod
    def of(cls, limit: Smooth, cfa: Cfa | None) -> "Judge":
        """For a mosaic, or for the green of RGB."""
        neighbors = np.array(NEIGHBORS_IN_MOSAIC if cfa else NEIGHBORS_IN_RGB)
        colors = (cfa or MONOCHROME).colors
        alike = np.stack([np.roll(colors, -each, (0, 1)) == colors for each in neighbors], 1)
        used = alike.any((0, 2))
        neighbors, alike = neighbors[used], alike[:, used]
        weights = alike * np.where(neighbors.all(1), DIAGONAL_WEIGHT, 1)[:, None]
        weights = weights / (2 * weights.sum(1).mean())
        odds = DIAGONAL_OVER_STRAIGHT * weights[:, -1].sum() / weights[:, :-1].sum()
        masks = np.stack([colors == RED, colors == BLUE], 1)
        weights, masks = (np.tile(each.astype(np.float32), LANES + 1) for each in (weights, masks))
        far = FAR - FAR % len(colors) if limit.edgeless else 0
        return cls(limit, neighbors, weights, masks, float(odds / (1 + odds)), far)

    def detailed_part(self, patch: Patch, region: Region) -> Region:
        """The least part of the region outside which all is smooth. It may be empty."""
        rows, columns = region.size
        around = region.grown(max(NEAR, self.far))
        if rows < ROWS or columns < COLUMNS or patch.region.overlap(around) != around:
            return region
        top, left = patch.region[:2]
        plane = patch.values[GREEN % len(patch.values)]
        return _detailed_part(plane, (top, left), region.moved(-top, -left), self).moved(top, left)


@helper
def _far_variance(plane: Floats, at: int, down: int, right: int) -> Vector:
    """From second differences along both diagonals."""
    twice = load(plane, at) * 2.0
    falling = load(plane, at - down - right) + load(plane, at + down + right) - twice
    rising = load(plane, at - down + right) + load(plane, at + down - right) - twice
    return (falling * falling + rising * rising) * (1 / 12)


@helper
def _passes(excess: Floats) -> bool:
    """Of [test, column]. Columns are summed one by one, so that every processor decides alike."""
    for test in range(len(excess)):
        for left in range(0, COLUMNS, SQUARE):
            total = Real(0)
            for column in range(SQUARE):
                total += excess[test, left + column]
            if not total <= 0:
                return False
    return True


@helper
def _weigh(plane: Floats, start: int, site: Size, judge: Judge, excess: Floats, x: int) -> None:
    """Stores by how much a vector of columns fails each test. `site` is in the pattern."""
    width = plane.shape[1]
    limit, neighbors, weights, masks, diagonal_share, far = judge
    row, column = site
    light = power = near = diagonal = distant = splat(0.0)
    red = blue = distant_red = distant_blue = splat(0.0)
    for at in range(start, start + ROWS * width, width):
        own = load(plane, at)
        variance = last = splat(0.0)
        for way in range(len(neighbors)):
            step = load(plane, at + neighbors[way, 0] * width + neighbors[way, 1]) - own
            last = step * step * load(weights[row, way], column)
            variance = variance + last
        light = light + own
        near = near + variance
        if far:
            bend = _far_variance(plane, at, far * width, far)
            is_red, is_blue = load(masks[row, 0], column), load(masks[row, 1], column)
            power = power + own * own
            diagonal = diagonal + last
            distant = distant + bend
            red = red + own * is_red
            blue = blue + own * is_blue
            distant_red = distant_red + bend * is_red
            distant_blue = distant_blue + bend * is_blue
        row = row + 1 if row + 1 < len(weights) else 0
    store(excess[0], x, near - (light * limit.a + ROWS * limit.b))
    if not far:
        return
    store(excess[1], x, distant - (near * FAR_OVER_NEAR + power * LEAST_BEND**2))
    # Each color's grain is taken to go with its light.
    per_light = (near * FAR_OVER_NEAR_ALONE + power * LEAST_BEND_ALONE**2) / light
    store(excess[2], x, distant_red - per_light * abs(red))
    store(excess[3], x, distant_blue - per_light * abs(blue))
    weave = power * FAINTEST_WEAVE**2
    store(excess[4], x, near - (distant * NEAR_OVER_FAR + weave))
    store(excess[5], x, diagonal - (near + weave) * diagonal_share)


@helper
def _is_smooth(plane: Floats, corner: Size, steps: Region, judge: Judge, room: Floats) -> bool:
    height, width = plane.shape
    side = len(judge.weights)
    reach = max(NEAR, judge.far)
    for step_top in range(steps.top, steps.bottom, ROWS):
        top = min(step_top, height - ROWS - reach)
        for step_left in range(steps.left, steps.right, COLUMNS):
            left = min(step_left, width - COLUMNS - reach)
            for x in range(left, left + COLUMNS, LANES):
                site = (corner[0] + top) % side, (corner[1] + x) % side
                _weigh(plane, top * width + x, site, judge, room, x - left)
            if not _passes(room[: TESTS if judge.far else 1]):
                return False
    return True


@kernel
def _detailed_part(plane: Floats, corner: Size, region: Region, judge: Judge) -> Region:
    room = np.empty((TESTS, COLUMNS), np.float32)
    top, left, bottom, right = region
    while top < bottom:
        if not _is_smooth(plane, corner, Region(top, left, top + 1, right), judge, room):
            break
        top = min(top + ROWS, bottom)
    if top == bottom:
        return Region(top, left, bottom, right)
    last = bottom - 1 - (bottom - 1 - top) % ROWS
    while _is_smooth(plane, corner, Region(last, left, bottom, right), judge, room):
        bottom = last
        last -= ROWS
    while _is_smooth(plane, corner, Region(top, left, bottom, left + 1), judge, room):
        left += COLUMNS
    last = right - 1 - (right - 1 - left) % COLUMNS
    while _is_smooth(plane, corner, Region(top, last, bottom, right), judge, room):
        right = last
        last -= COLUMNS
    return Region(top, left, bottom, right)
