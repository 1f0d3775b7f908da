"""What a demosaicing model does where there is only grain, as a linear filter.

The filter is fitted to the model's own result on faint grain and texture. So a smooth part that is
spared the model has the same grain as its surroundings, with any tier and any profile.
"""

import functools

import numpy as np

from rawstage.core.arrays import Floats, Gains, Integers
from rawstage.core.cfa import Cfa, Site
from rawstage.core.gaussian import blurred
from rawstage.core.regions import Region, Size, whole
from rawstage.core.stage import Patch, Stage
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

REACH = 3  # pixels
_SQUARE = np.array(list(np.ndindex(2 * REACH + 1, 2 * REACH + 1))) - REACH
TAPS = _SQUARE[np.hypot(*_SQUARE.T) < REACH + 0.5]  # [tap, 2]: down and right

# The patch that the filter is fitted on, in the light that models see.
SQUARES = 44  # of the pattern, each way
LIGHT = 0.6
GRAIN = np.array([0.014, 0.01, 0.014])  # balancing makes red and blue noisier
TEXTURE, TEXTURE_WIDTH = 0.008, 1.0  # of light and shade
MOTTLE, MOTTLE_WIDTH = 0.003, 3.0  # of color
WEIGHT_STEP = 2.0**-16  # so that every processor's last digits give the same filter


def _faint_mosaic(cfa: Cfa, region: Region) -> Patch:
    rng = np.random.default_rng(0)

    def waves(planes: int, width: float) -> Floats:
        smooth = blurred(rng.standard_normal((planes, *region.size)), width)
        return smooth / smooth.std()

    rgb = LIGHT + TEXTURE * waves(1, TEXTURE_WIDTH) + MOTTLE * waves(3, MOTTLE_WIDTH)
    rgb += GRAIN[:, None, None] * rng.standard_normal(rgb.shape)
    mosaic = np.take_along_axis(rgb, cfa.colors_in(region)[None], 0)
    return Patch(region, mosaic.astype(np.float32))


def _tap_colors(cfa: Cfa, site: Site) -> Integers:
    return cfa.colors[*((TAPS + site[:2]) % cfa.side).T]


def _nearest_filter(seen: Floats, made: Floats, colors: Integers) -> Floats:
    """[tap, color], from what its taps have seen and what the model made of that.

    Each color's taps add up to 1 for that color and to 0 for the others, and lean to no side. So
    even slopes of color come out exactly.
    """
    masks = colors == np.arange(3)[:, None]
    moments = np.vstack([masks, masks * TAPS[:, 0], masks * TAPS[:, 1]])
    system = np.block([[seen @ seen.T, moments.T], [moments, np.zeros((len(moments),) * 2)]])
    wanted = np.vstack([seen @ made.T, np.eye(len(moments), 3)])
    weights = np.linalg.solve(system, wanted)[: len(TAPS)]
    for mask in masks:
        totals = np.rint(weights[mask].cumsum(0) / WEIGHT_STEP) * WEIGHT_STEP
        weights[mask] = np.diff(totals, axis=0, prepend=0)
    return weights


@functools.lru_cache(8)
def _fitted(model: Model, cfa: Cfa) -> Floats:
    """[row, column, tap, color]: the weights at each site, for balanced light."""
    stage = Demosaic(model, cfa, np.ones(3))
    region = whole([min(SQUARES * cfa.side, length) for length in stage.block])
    patch = _faint_mosaic(cfa, stage.needs(region).grown(REACH))
    made = stage.apply(patch.within(stage.needs(region)), region).values - np.float64(LIGHT)
    mosaic = patch.values[0] - np.float64(LIGHT)
    seen = np.array([mosaic[region.moved(*tap).inside(patch.region)] for tap in TAPS.tolist()])
    weights = np.empty((cfa.side, cfa.side, len(TAPS), 3))
    for site in cfa.sites():
        samples = (each[:, *cfa.pixels_of(site)].reshape(len(each), -1) for each in (seen, made))
        weights[site[:2]] = _nearest_filter(next(samples), next(samples), _tap_colors(cfa, site))
        weights[site.row, site.column, :, site.color] = ~TAPS.any(1)
    return weights


@kernel
def _interpolate(mosaic: Floats, weights: Floats, corner: Size, rgb: Floats) -> None:
    """The mosaic is flat, with a spare vector at its end. `weights` are as in `Linearized`."""
    _, rows, columns = rgb.shape
    pitch = columns + 2 * REACH
    side = len(weights)
    room = np.empty((3, columns + LANES), np.float32)
    for y in range(rows):
        for x in range(0, columns, LANES):
            own = unchecked(weights[(corner[0] + y) % side, (corner[1] + x) % side], 0)
            middle = unchecked(mosaic, (y + REACH) * pitch + REACH + x)
            red = green = blue = splat(0.0)
            for tap in range(len(TAPS)):
                value = load(middle, TAPS[tap, 0] * pitch + TAPS[tap, 1])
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

    halo = REACH

    def __init__(self, model: Model, cfa: Cfa, gains: Gains) -> None:
        self.model = model
        self.cfa = cfa
        self.gains = gains

    @functools.cached_property
    def _weights(self) -> Floats:
        """[row, column, tap, color, lane], from each site on. Many pictures need none."""
        cfa = self.cfa
        weights = _fitted(self.model, cfa) / self.gains
        for site in cfa.sites():
            weights[site[:2]] *= self.gains[_tap_colors(cfa, site), None]
        columns = np.add.outer(np.arange(cfa.side), np.arange(LANES)) % cfa.side
        lanes = np.moveaxis(weights[:, columns], 2, -1)
        result = aligned_zeros(lanes.size).reshape(lanes.shape)
        result[:] = lanes
        return result

    def apply(self, patch: Patch, region: Region) -> Patch:
        mosaic = np.append(patch.values, np.zeros(LANES, np.float32))
        rgb = np.empty((3, *region.size), np.float32)
        _interpolate(mosaic, self._weights, region[:2], rgb)
        return patch.cropped(region, rgb)
