"""Halves a Bayer mosaic straight into RGB, for a result that is too small to show more."""

import math

import numpy as np

from rawstage.core.arrays import Floats, Pixels, Real
from rawstage.core.cfa import BLUE, GREEN, RED
from rawstage.core.regions import Region, Size
from rawstage.core.stage import Patch, Stage
from rawstage.inference.kernels.rows import deinterleave
from rawstage.isp.demosaic import Demosaic
from rawstage.isp.geometry import LOBES, Shrink, cubic_weights
from rawstage.isp.smoothness import DARKEST
from rawstage.runtime.jit import helper, kernel, lean_kernel
from rawstage.runtime.vectors import unchecked

MOIRE = 0.06  # of the light: more false color than this would show
LEAST_SQUARE = 4  # cells each way that are judged together; in fewer, noise passes for moiré
CHANCE_APART, CHANCE_TINT = 1.5, 0.3  # what noise gives of each sign, over how the greens differ
FAINT_EDGE = 0.2  # of the light: a lesser change may be noise, which has no direction
REACH = 2 * LOBES  # pixels, of the filter that halves a demosaiced block

# The middle of a cell is a quarter of a cell past its even pixels, and as far before its odd ones.
_A, _B, _C, _D = cubic_weights(np.array([0.25], np.float32))[0]


@helper
def _centered(samples: tuple[Floats, ...], parity: int, result: Floats) -> None:
    """From four samples in a line, of the even pixels or the odd ones.

    It is held up to the least of them, or highlights would get dark rims.
    """
    first, second, third, fourth = samples
    a, b, c, d = (_D, _C, _B, _A) if parity else (_A, _B, _C, _D)
    for x in range(len(result)):
        least = min(min(first[x], second[x]), min(third[x], fourth[x]))
        result[x] = max(a * first[x] + b * second[x] + c * third[x] + d * fourth[x], least)


@lean_kernel
def _sites(mosaic: Floats, top: int, left: int, line: Floats, pair: Floats, planes: Floats) -> None:
    """Fills [the row's parity, the column's, row, column], from this cell's corner on.

    `line` is room for a row with two more cells at each end, and `pair` for its two sites.
    """
    width = mosaic.shape[1]
    for y in range(planes.shape[2]):
        for down in range(2):
            at = (top + 2 * y - 2 - down) * width + left - 4
            rows = (
                unchecked(mosaic, at),
                unchecked(mosaic, at + 2 * width),
                unchecked(mosaic, at + 4 * width),
                unchecked(mosaic, at + 6 * width),
            )
            _centered(rows, down, line)
            deinterleave(line, pair, 0, 2)
            for across in range(2):
                own = pair[across, 1 - across :]
                _centered((own, own[1:], own[2:], own[3:]), across, planes[down, across, y])


@helper
def _change(plane: Floats, y: int, x: int, down: int, across: int) -> Real:
    """From the sample that is one past this row and column, to its neighbors either way."""
    own = plane[y + 1, x + 1]
    before, after = plane[y + 1 - down, x + 1 - across], plane[y + 1 + down, x + 1 + across]
    return abs(before - own) + abs(after - own)


@lean_kernel
def _colors(planes: tuple[Floats, ...], gains: Floats, rgb: Floats) -> None:
    """Less a cell all round. The first green shares red's rows, and the second its columns.

    A sharp edge falls between red and blue, which would color it. The green that lies along the
    edge from each shows by how much.
    """
    red, first, second, blue = planes
    to_red, to_blue = gains[GREEN] / gains[RED], gains[GREEN] / gains[BLUE]
    for y in range(rgb.shape[1]):
        for x in range(rgb.shape[2]):
            across = _change(first, y, x, 0, 1) + _change(second, y, x, 0, 1)
            down = _change(first, y, x, 1, 0) + _change(second, y, x, 1, 0)
            faint = Real(FAINT_EDGE) * abs(first[y + 1, x + 1]) + Real(1e-9)
            upright = (across - down) / (across + down + faint)
            rgb[RED, y, x] = upright * (first[y + 1, x + 1] - second[y + 1, x + 1]) * Real(0.5)
        for x in range(rgb.shape[2]):
            rgb[BLUE, y, x] = blue[y + 1, x + 1] - rgb[RED, y, x] * to_blue
        for x in range(rgb.shape[2]):
            rgb[RED, y, x] = red[y + 1, x + 1] + rgb[RED, y, x] * to_red
        for x in range(rgb.shape[2]):
            rgb[GREEN, y, x] = (first[y + 1, x + 1] + second[y + 1, x + 1]) * Real(0.5)


@kernel
def _false_color(planes: tuple[Floats, ...], gains: Floats, side: int, excess: Floats) -> None:
    """Fills `excess` for each square of so many cells. It is positive where moiré would show.

    Fine stripes along the rows or columns set the two greens apart. Diagonal ones leave the greens
    alike, and turn magenta and green by turns, as few things do. Noise does some of each, and is
    told by how the greens differ cell by cell. It counts only in the least squares, where
    demosaicing leaves less of its color.
    """
    red, first, second, blue = planes
    rows, columns = red.shape
    to_red, to_blue = gains[RED] / gains[GREEN], gains[BLUE] / gains[GREEN]
    sums = np.empty((5, columns), np.float32)
    light, apart, magenta, green, unlike = sums[0], sums[1], sums[2], sums[3], sums[4]
    for down in range(excess.shape[0]):
        sums[:] = 0
        top = max(min(down * side, rows - side), 0)
        for y in range(top, min(top + side, rows)):
            for x in range(columns):
                light[x] += first[y, x] + second[y, x]
                apart[x] += first[y, x] - second[y, x]
            for x in range(columns if side > LEAST_SQUARE else 0):
                unlike[x] += abs(first[y, x] - second[y, x])
            for x in range(columns):
                middle = (first[y, x] + second[y, x]) * Real(0.5)
                a, b = red[y, x] * to_red, blue[y, x] * to_blue
                magenta[x] += max(min(a, b) - middle, Real(0))
                green[x] += max(middle - max(a, b), Real(0))
        for across in range(excess.shape[1]):
            left = max(min(across * side, columns - side), 0)
            totals = (0.0, 0.0, 0.0, 0.0, 0.0)
            for x in range(left, min(left + side, columns)):
                totals = (
                    totals[0] + light[x],
                    totals[1] + apart[x],
                    totals[2] + magenta[x],
                    totals[3] + green[x],
                    totals[4] + unlike[x],
                )
            shown = totals[0] / 2 + side * side * DARKEST / gains[GREEN]
            straight = abs(totals[1]) - CHANCE_APART * totals[4] / side
            wrong = max(straight, min(totals[2], totals[3]) - CHANCE_TINT * totals[4])
            excess[down, across] = wrong - MOIRE * shown


def _greatest_in_cells(planes: Pixels) -> Pixels:
    """A cell's colors come from all round it, so clipping on any side of it counts."""
    pairs = np.maximum(planes[:, ::2], planes[:, 1::2])
    return np.maximum(pairs[..., ::2], pairs[..., 1::2])


class Bin(Stage):
    """Takes each color from its own samples. That would turn the finest stripes into false color,
    so the rectangle of each block that holds any is demosaiced and then halved.

    `side` is how many of its pixels, each way, make one of the final result.
    """

    def __init__(self, demosaic: Demosaic, halve: Shrink, side: float) -> None:
        self.demosaic = demosaic
        self.halve = halve
        self.side = max(round(side), LEAST_SQUARE)
        rows, columns = (length // 2 - REACH for length in demosaic.block)
        self.block = (rows, columns)

    def size(self, size: Size) -> Size:
        return self.halve.wanted

    def needs(self, region: Region) -> Region:
        return self.demosaic.needs(self.halve.needs(region))

    def _striped(self, planes: tuple[Floats, ...], region: Region) -> Region | None:
        """`planes` hold a cell more all round."""
        wider = region.grown(1)
        squares = [max(math.ceil(length / self.side), 3) for length in wider.size]
        excess = np.empty(squares, np.float32)
        _false_color(planes, self.demosaic.gains, self.side, excess)
        # Moiré covers an area, and a single edge does not.
        excess = excess[:-2] + excess[1:-1] + excess[2:]
        rows, columns = np.nonzero(excess[:, :-2] + excess[:, 1:-1] + excess[:, 2:] > 0)
        if not len(rows):
            return None
        found = Region(rows[0], columns.min(), rows[-1] + 3, columns.max() + 3).grown(1)
        part = Region(*(int(edge) * self.side for edge in found))
        return part.moved(wider.top, wider.left).overlap(region)

    def apply(self, patch: Patch, region: Region) -> Patch:
        under = Region(*(2 * edge for edge in region))
        _, rows, columns = under.inside(patch.region)
        wider = region.grown(1)
        sites = np.empty((2, 2, *wider.size), np.float32)
        line, pair = np.empty((2, 2 * wider.size[1] + 8), np.float32)
        _sites(patch.values[0], rows.start - 2, columns.start - 2, line, pair.reshape(2, -1), sites)
        y, x = self.demosaic.cfa.first(RED)
        planes = (sites[y, x], sites[y, 1 - x], sites[1 - y, x], sites[1 - y, 1 - x])
        rgb = np.empty((3, *region.size), np.float32)
        _colors(planes, self.demosaic.gains, rgb)
        if part := self._striped(planes, region):
            full = self.demosaic.apply(patch.within(self.needs(part)), self.halve.needs(part))
            rgb[part.inside(region)] = self.halve.apply(full, part).values
        return patch.successor(region, rgb, lambda each: _greatest_in_cells(each[:, rows, columns]))
