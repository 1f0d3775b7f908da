"""Balances the green sites of a sensor, whose differences demosaicing would draw as a grid.

Light and charge leak between photosites, and one green has red beside it where another has blue.
So the difference depends on the angle of the light, which varies smoothly over the frame, and on
the red and blue nearby. That model is fitted to the picture's even parts. Nothing is averaged, so
no detail is lost.
"""

import numpy as np

from rawstage.core.arrays import Bytes, Floats
from rawstage.core.cfa import BLUE, GREEN, RED, Cfa
from rawstage.core.estimation import cauchy_loss, cauchy_weights, regularized_fit
from rawstage.core.regions import Region, Size
from rawstage.core.stage import CLIPPED, CLIPPING_STARTS, Patch, Stage
from rawstage.inference.kernels.rows import copy, deinterleave, interleave
from rawstage.isp.sensor.sampling import strips, windows
from rawstage.runtime.driver import Rendering
from rawstage.runtime.jit import kernel

STRIPS, WINDOWS = 24, 48  # at most, down and across
LEAST_WIDTH = 16  # of a window
LEAST_WINDOWS = 24
DARKEST = 0.004  # of white
LEAST_SPLIT = 0.004  # of green: a smaller difference does not show
MASKED = 0.3  # nor does one under this share of the scatter in the plainest windows
LEAST_AREA = 0.25  # of the picture, over which it must show
MOST_SPLIT = 0.16  # a larger difference is in the scene, or comes of a wrong pattern
LEAST_EVIDENCE = 60  # chi-squared; by chance it would be about the number of terms
MODEL_ERROR = 0.001  # of green
OUTLIER = 3  # standard deviations
MEDIAN_SQUARE = 0.455  # of a normal variable with a variance of 1

# The usual size of each term: green times 1, x, y, x², xy and y², then red, blue and an offset.
USUAL_TERMS = np.array([0.05, 0.02, 0.02, 0.02, 0.01, 0.02, 0.02, 0.02, 0.001])
LEAK_TERMS = slice(6, 8)

_NOTHING_CLIPPED = np.zeros((0, 0), np.uint8)


def _others_share(cfa: Cfa) -> float:
    """A site's split is from the other greens. This share of that is from the mean of all."""
    return 1 - 1 / cfa.pattern.count("G")


def _window(side: int) -> Size:
    """The whole squares that `_taper` needs."""
    height = -(-(3 * side - 2) // side) * side
    return height, max(height, -(-LEAST_WIDTH // side) * side)


def _taper(length: int, side: int) -> Floats:
    """Weights under which every site of a row of the square has the same mean on any parabola."""
    box = np.ones(side)
    weights = np.convolve(np.convolve(box, box), np.ones((length - 2 * side + 2) // side * side))
    return np.pad(side * weights / weights.sum(), (0, length - len(weights))).astype(np.float32)


def _survey(leveled: Rendering, cfa: Cfa) -> tuple[Floats, Floats, Floats]:
    """For each usable window: the model's terms, each green's split, and the greens' roughness."""
    rows, columns = leveled.shape[:2]
    corner = cfa.first(RED)
    cfa = cfa.starting_at(*corner)
    side = cfa.side
    height, width = _window(side)
    patches = strips(leveled, Region(*corner, rows, columns), height, STRIPS)
    samples = np.array([windows(each.values[0], width, WINDOWS) for each in patches])
    clipped = np.zeros((len(patches), samples.shape[2]), bool)
    for flags, each in zip(clipped, patches, strict=True):
        if each.clip_mask is not None:
            flags[:] = windows(each.clip_mask[GREEN], width, WINDOWS).max((0, 2)) > CLIPPING_STARTS
    # The windows go last, where arithmetic is quickest.
    squares = (height // side, side, width // side, side, -1)
    samples = np.ascontiguousarray(samples.transpose(1, 3, 0, 2)).reshape(squares)
    taper = np.outer(_taper(height, side), _taper(width, side)).reshape(squares)
    means = (samples * taper).sum((0, 2))
    red, green, blue = (means[cfa.colors == color].mean(0) for color in range(3))
    is_green = cfa.colors == GREEN
    splits = (means[is_green] - green) / _others_share(cfa)
    roughness = samples.transpose(1, 3, 0, 2, 4)[is_green].var((1, 2)).mean(0)

    starts = windows(np.arange(corner[1], columns), width, WINDOWS)[:, 0]
    tops = np.array([each.region.top for each in patches])
    across, down = np.meshgrid((2 * starts + width) / columns - 1, (2 * tops + height) / rows - 1)
    x = across.ravel()
    y = down.ravel()
    one = np.ones_like(x)
    terms = np.array([*(green * each for each in (one, x, y, x * x, x * y, y * y)), red, blue, one])
    usable = (green > DARKEST) & ~clipped.ravel()
    return terms[:, usable], splits[:, usable], roughness[usable]


def _size(splits: Floats) -> Floats:
    """The RMS over the sites."""
    return np.sqrt((splits**2).mean(0))


def measure_green_split(leveled: Rendering, cfa: Cfa) -> Floats | None:
    """[green site, term]: how far each lies above their mean, as factors for `USUAL_TERMS`' terms.

    None if the greens agree, or if the picture cannot tell.
    """
    full_color = set(cfa.pattern) == set("RGB") and cfa.pattern.count("G") > 1
    if not full_color or min(leveled.shape[:2]) < max(_window(cfa.side)) + cfa.side - 1:
        return None
    terms, splits, roughness = _survey(leveled, cfa)
    plausible = np.abs(splits).max(0) < MOST_SPLIT * terms[0]
    if plausible.sum() < max(LEAST_WINDOWS, len(plausible) / 2):
        return None
    terms = terms[:, plausible]
    splits = splits[:, plausible]
    green = terms[0]
    roughness = roughness[plausible] + (MODEL_ERROR * green) ** 2
    fitted = green * np.median(splits / green, 1, keepdims=True)
    for _ in range(4):
        errors = _size(splits - fitted)
        # How much of their roughness shows in the split depends on how sharp the picture is.
        share = np.median(errors**2 / roughness) / MEDIAN_SQUARE
        variance = share * roughness + (MODEL_ERROR * green) ** 2
        weights = cauchy_weights(errors, OUTLIER, variance)
        factors = regularized_fit(terms, splits, weights, np.diag(USUAL_TERMS**-2)).T
        fitted = np.einsum("st,tn->sn", factors, terms)
    before, after = (
        cauchy_loss(_size(errors), OUTLIER, variance).sum() for errors in (splits, splits - fitted)
    )
    plainest = np.quantile(np.sqrt(variance) / green, 0.1)
    visible = max(LEAST_SPLIT, MASKED * plainest)
    shows = np.mean(_size(fitted) > visible * green) > LEAST_AREA
    return factors * _others_share(cfa) if shows and before - after > LEAST_EVIDENCE else None


@kernel
def _balance(
    mosaic: Floats,
    clip_mask: Bytes,
    corner: tuple[int, int],
    size: Size,
    colors: tuple[tuple[int, ...], ...],
    factors: Floats,
) -> None:
    """The mosaic holds whole squares of `colors`. `clip_mask` is green's, or empty."""
    side = len(colors)  # of a tuple, so the strides are constants
    squares = mosaic.shape[1] // side
    across = ((2 * (corner[1] + side * np.arange(squares)) + side) / size[1] - 1).astype(np.float32)
    strength = np.ones(squares, np.float32)
    sites = np.empty((side * side, squares), np.float32)
    sums = np.empty((3, squares), np.float32)
    for top in range(0, len(mosaic), side):
        y = np.float32((2 * (corner[0] + top) + side) / size[0] - 1)
        for row in range(side):
            deinterleave(mosaic[top + row], sites, row * side, side)
        sums[:] = 0
        for row, column in np.ndindex(side, side):
            if colors[row][column] != GREEN:
                line, total = sites[row * side + column], sums[colors[row][column]]
                for n in range(squares):
                    total[n] += line[n]
        site = 0
        for row, column in np.ndindex(side, side):
            if colors[row][column] != GREEN:
                continue
            constant, per_x, per_y, per_xx, per_xy, per_yy, per_red, per_blue, offset = factors[
                site
            ]
            site += 1
            level = constant + y * (per_y + y * per_yy)
            slope = per_x + y * per_xy
            if len(clip_mask):  # greens that are clipped are equal already
                marks = clip_mask[top + row, column:]
                for n in range(squares):
                    room = np.float32(CLIPPED - marks[side * n]) / np.float32(
                        CLIPPED - CLIPPING_STARTS
                    )
                    strength[n] = min(room, np.float32(1))
            line = sites[row * side + column]
            for n in range(squares):
                gain = strength[n] * (level + across[n] * (slope + across[n] * per_xx))
                leak = strength[n] * (per_red * sums[RED, n] + per_blue * sums[BLUE, n] + offset)
                line[n] = (line[n] - leak) / (np.float32(1) + gain)
            if side == 2:
                interleave(sites[2 * row], sites[2 * row + 1], mosaic[top + row])
            else:
                copy(line, mosaic[top + row, column::side])


class BalanceGreens(Stage):
    """Moves the green sites toward each other by what `measure_green_split` found.

    Expects a leveled color mosaic. Red, blue and the mean of the greens stay as they are.
    """

    def __init__(self, factors: Floats, cfa: Cfa, size: Size) -> None:
        self.factors = factors.astype(np.float32, order="C")
        self.factors[:, LEAK_TERMS] /= [cfa.pattern.count(each) for each in "RB"]  # for their sums
        self.red = cfa.first(RED)
        self.colors = tuple(map(tuple, cfa.starting_at(*self.red).colors.tolist()))
        self.extent = size

    def needs(self, region: Region) -> Region:
        """Whole squares that start at red."""
        row, column = self.red
        return region.moved(-row, -column).aligned((len(self.colors),) * 2).moved(row, column)

    def apply(self, patch: Patch, region: Region) -> Patch:
        marks = _NOTHING_CLIPPED if patch.clip_mask is None else patch.clip_mask[GREEN]
        _balance(patch.values[0], marks, patch.region[:2], self.extent, self.colors, self.factors)
        return patch.within(region)
