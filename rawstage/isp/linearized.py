"""What a demosaicing model does where there is only grain, as a linear filter.

The filter is fitted to the model's own result on faint grain and texture. So a smooth part that is
spared the model has the same grain as its surroundings, with any tier and any profile. A model
calms color from far off, so there are taps on the mosaic and on *means*: wide ones of each site.
"""

import functools
from typing import NamedTuple

import numpy as np

from rawstage.core.arrays import Floats, Gains, Integers
from rawstage.core.cfa import Cfa, Site
from rawstage.core.gaussian import blurred
from rawstage.core.regions import Region, Size, whole
from rawstage.core.stage import Patch, Stage
from rawstage.inference.engine import engine_for
from rawstage.inference.kernels.rows import copy
from rawstage.inference.model import Model
from rawstage.isp.demosaic import Demosaic
from rawstage.runtime.jit import kernel
from rawstage.runtime.vectors import (
    LANES,
    aligned_zeros,
    load,
    multiply_add,
    splat,
    store,
    unchecked,
)

# How far taps reach on the mosaic and on the means. Other patterns have their colors further apart.
BAYER_REACHES, OTHER_REACHES = (2.3, 1.5), (3.5, 2.3)
WIDEST_MEAN = 12  # pixels to each side

# The patch that the filter is fitted on, in the light that models see.
SQUARES = 44  # of the pattern, each way
LIGHT = 0.6
GRAIN = np.array([0.014, 0.01, 0.014])  # balancing makes red and blue noisier
TEXTURE, TEXTURE_WIDTH = 0.008, 1.0  # of light and shade
MOTTLE, MOTTLE_WIDTH = 0.0007, 3.0  # of color
WEIGHT_STEP = 2.0**-16  # so that every processor's last digits give the same filter
DIMMEST = 0.02  # of the same light: a color that is weaker still borrows no less from the others


def _faint_mosaic(cfa: Cfa, region: Region) -> Patch:
    rng = np.random.default_rng(0)

    def waves(planes: int, width: float) -> Floats:
        smooth = blurred(rng.standard_normal((planes, *region.size)), width)
        return smooth / smooth.std()

    rgb = LIGHT + TEXTURE * waves(1, TEXTURE_WIDTH) + MOTTLE * waves(3, MOTTLE_WIDTH)
    rgb += GRAIN[:, None, None] * rng.standard_normal(rgb.shape)
    mosaic = np.take_along_axis(rgb, cfa.colors_in(region)[None], 0)
    return Patch(region, mosaic.astype(np.float32))


class _Layout(NamedTuple):
    taps: Integers  # [tap, 3]: 0 for the mosaic or 1 for the means, then down and right
    span: int  # squares of the pattern to each side, in a mean
    halo: int

    @classmethod
    def within(cls, cfa: Cfa, halo: int) -> "_Layout":
        near, wide = BAYER_REACHES if cfa.is_bayer else OTHER_REACHES
        reach = int(near)
        taps = np.array(list(np.ndindex(2, 2 * reach + 1, 2 * reach + 1))) - (0, reach, reach)
        taps = taps[np.hypot(*taps[:, 1:].T) < np.where(taps[:, 0], wide, near)]
        span = max(min(halo - int(wide), WIDEST_MEAN) // cfa.side, 1)
        return cls(taps, span, span * cfa.side + int(wide))

    def colors(self, cfa: Cfa, site: Site) -> Integers:
        return cfa.colors[*((self.taps[:, 1:] + site[:2]) % cfa.side).T]


@kernel
def _with_means(mosaic: Floats, side: int, span: int) -> Floats:
    """Flat, and followed by its means, which are valid but for a rim, and by a spare vector."""
    rows, columns = mosaic.shape
    size, rim = mosaic.size, span * side
    planes = np.empty(2 * size + LANES, np.float32)
    copy(mosaic.reshape(size), planes[:size])
    planes[size:].fill(0)
    line = np.zeros(columns + LANES, np.float32)
    for y in range(rim, rows - rim):
        for x in range(0, columns, LANES):
            total = splat(0.0)
            for other in range(y - rim, y + rim + 1, side):
                total = total + load(planes, other * columns + x)
            store(line, x, total)
        for x in range(rim, columns - rim, LANES):
            total = splat(0.0)
            for other in range(x - rim, x + rim + 1, side):
                total = total + load(line, other)
            store(planes, size + y * columns + x, total * (1 / (2 * span + 1) ** 2))
    return planes


def _nearest_filter(seen: Floats, made: Floats, taps: Integers, colors: Integers) -> Floats:
    """[tap, color], from what its taps have seen and what the model made of that.

    Each color's taps add up to 1 for that color and to 0 for the others, and lean to no side. So
    even slopes of color come out exactly.
    """
    masks = colors == np.arange(3)[:, None]
    moments = np.vstack([masks, masks * taps[:, 1], masks * taps[:, 2]])
    system = np.block([[seen @ seen.T, moments.T], [moments, np.zeros((len(moments),) * 2)]])
    wanted = np.vstack([seen @ made.T, np.eye(len(moments), 3)])
    weights = np.linalg.solve(system, wanted)[: len(taps)]
    for mask in masks:
        totals = np.rint(weights[mask].cumsum(0) / WEIGHT_STEP) * WEIGHT_STEP
        weights[mask] = np.diff(totals, axis=0, prepend=0)
    return weights


@functools.lru_cache(8)
def _fitted(model: Model, cfa: Cfa) -> Floats:
    """[row, column, tap, color]: the weights at each site, for balanced light."""
    stage = Demosaic(model, cfa, np.ones(3))
    layout = _Layout.within(cfa, stage.halo)
    region = whole([min(SQUARES * cfa.side, length) for length in stage.block])
    patch = _faint_mosaic(cfa, stage.needs(region).grown(layout.halo))
    made = stage.apply(patch.within(stage.needs(region)), region).values - np.float64(LIGHT)
    planes = _with_means(patch.values[0], cfa.side, layout.span)[:-LANES] - np.float64(LIGHT)
    planes = planes.reshape(2, *patch.region.size)
    taps = layout.taps
    seen = np.array([planes[n][region.moved(y, x).inside(patch.region)] for n, y, x in taps])
    weights = np.empty((cfa.side, cfa.side, len(taps), 3))
    for site in cfa.sites():
        own = seen[:, *cfa.pixels_of(site)].reshape(len(taps), -1)
        wanted = made[:, *cfa.pixels_of(site)].reshape(3, -1)
        weights[site[:2]] = _nearest_filter(own, wanted, taps, layout.colors(cfa, site))
        weights[site.row, site.column, :, site.color] = ~taps.any(1)
    return weights


@kernel
def _scales(mosaic: Floats, corner: Size, pattern: Integers, gains: Gains) -> Floats:
    """Of each color's grain in the mosaic's middle, as a model sees it: under a curve."""
    side = len(pattern)
    top, left = mosaic.shape[0] // 2 - side, mosaic.shape[1] // 2 - side
    scales = np.empty(3)
    for color in range(3):
        total, count = 0.0, 0
        for y in range(top, top + 2 * side):
            for x in range(left, left + 2 * side):
                if pattern[(corner[0] + y) % side, (corner[1] + x) % side] == color:
                    total += mosaic[y, x]
                    count += 1
        scales[color] = np.sqrt(abs(total / count) * gains[color] + DIMMEST) / gains[color]
    return scales


@kernel
def _for_color(fitted: Floats, colors: Integers, scales: Floats, lanes: Floats) -> None:
    """Fills [row, column, tap, color, lane] with the weights from each site on.

    `colors` are those of [row, column, tap]. Each lends its grain to another by their `scales`.
    """
    side, _, taps, _ = fitted.shape
    line = np.empty(side + LANES, np.float32)
    for row, tap, color in np.ndindex(side, taps, 3):
        for x in range(side):
            line[x] = fitted[row, x, tap, color] * (scales[color] / scales[colors[row, x, tap]])
        for x in range(side, len(line)):
            line[x] = line[x - side]
        for x in range(side):
            store(lanes[row, x, tap, color], 0, load(line, x))


@kernel
def _interpolate(
    planes: Floats, pitch: int, starts: Integers, weights: Floats, corner: Size, rgb: Floats
) -> None:
    """`starts` are where the first pixel's taps lie. `weights` are from `_for_color`."""
    _, rows, columns = rgb.shape
    side = len(weights)
    room = np.empty((3, columns + LANES), np.float32)
    for y in range(rows):
        for x in range(0, columns, LANES):
            own = unchecked(weights[(corner[0] + y) % side, (corner[1] + x) % side], 0)
            red = green = blue = splat(0.0)
            for tap in range(len(starts)):
                value = load(planes, starts[tap] + y * pitch + x)
                red = multiply_add(value, load(own, 3 * tap * LANES), red)
                green = multiply_add(value, load(own, (3 * tap + 1) * LANES), green)
                blue = multiply_add(value, load(own, (3 * tap + 2) * LANES), blue)
            store(room[0], x, red)
            store(room[1], x, green)
            store(room[2], x, blue)
        for color in range(3):
            copy(room[color], rgb[color, y])


class Linearized(Stage):
    """Takes and gives what `Demosaic` does, for a mosaic that has no detail."""

    def __init__(self, model: Model, cfa: Cfa, gains: Gains) -> None:
        self.model = model
        self.cfa = cfa
        self.gains = gains
        self._layout = _Layout.within(cfa, model.cell.side * engine_for(model).halo)
        self.halo = self._layout.halo
        colors = [self._layout.colors(cfa, site) for site in cfa.sites()]
        self._colors = np.reshape(colors, (cfa.side, cfa.side, -1))

    def _weights(self, patch: Patch) -> Floats:
        """A weak color is to take on as little of a strong one's grain as under the model."""
        scales = _scales(patch.values[0], patch.region[:2], self.cfa.colors, self.gains)
        fitted = _fitted(self.model, self.cfa)
        lanes = aligned_zeros(fitted.size * LANES).reshape(*fitted.shape, LANES)
        _for_color(fitted, self._colors, scales, lanes)
        return lanes

    def apply(self, patch: Patch, region: Region) -> Patch:
        taps, span, halo = self._layout
        planes = _with_means(patch.values[0], self.cfa.side, span)
        pitch = patch.region.size[1]
        starts = np.dot(taps + np.array([0, halo, halo]), (patch.region.area, pitch, 1))
        rgb = np.empty((3, *region.size), np.float32)
        _interpolate(planes, pitch, starts, self._weights(patch), region[:2], rgb)
        return patch.cropped(region, rgb)
