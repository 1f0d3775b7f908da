"""What a Bayer model does where there is only grain, as a linear filter.

The filter is fitted to the model's own result on faint grain and texture. So a smooth part that is
spared the model has the same grain as its surroundings, with any tier and any profile.
"""

import functools

import numpy as np

from rawstage.core.arrays import Floats, Gains
from rawstage.core.cfa import RED, RGGB, Cfa
from rawstage.core.gaussian import blurred
from rawstage.core.regions import Region, whole
from rawstage.core.stage import Patch, Stage
from rawstage.inference.kernels.rows import copy
from rawstage.inference.model import Model
from rawstage.isp.demosaic import Demosaic
from rawstage.runtime.jit import helper, lean_kernel
from rawstage.runtime.vectors import LANES, Vector, load, multiply_add, splat, store, unchecked

REACH = 3  # pixels
# A site's pattern is its own mirror image, so a tap and its three mirror images share a weight.
TAPS = np.array(list(np.ndindex(REACH + 1, REACH + 1)))  # [tap, 2]: down and right

# The patch that the filter is fitted on, in the light that models see.
SIDE = 112
LIGHT = 0.6
GRAIN = np.array([0.014, 0.01, 0.014])  # balancing makes red and blue noisier
TEXTURE, TEXTURE_WIDTH = 0.008, 1.0  # of light and shade
MOTTLE, MOTTLE_WIDTH = 0.003, 3.0  # of color
WEIGHT_STEP = 2.0**-16  # so that every processor's last digits give the same filter


def _faint_mosaic() -> Floats:
    rng = np.random.default_rng(0)

    def waves(planes: int, width: float) -> Floats:
        smooth = blurred(rng.standard_normal((planes, SIDE, SIDE)), width)
        return smooth / smooth.std()

    rgb = LIGHT + TEXTURE * waves(1, TEXTURE_WIDTH) + MOTTLE * waves(3, MOTTLE_WIDTH)
    rgb += GRAIN[:, None, None] * rng.standard_normal(rgb.shape)
    colors = RGGB.colors_in(whole((SIDE, SIDE)))
    return np.take_along_axis(rgb, colors[None], 0).astype(np.float32)


@functools.lru_cache(8)
def _fitted(model: Model) -> Floats:
    """[row, column, tap, color]: the weights at each site of RGGB, for balanced light."""
    stage = Demosaic(model, RGGB, np.ones(3))
    patch = Patch(whole((SIDE, SIDE)), _faint_mosaic())
    inner = patch.region.grown(-REACH - 1)
    wide = Patch.assembled(stage.needs(inner), [patch])
    stage.fill_edges(wide, patch.region)
    wanted = stage.apply(wide, inner).values - LIGHT
    mosaic = patch.values[0].astype(float) - LIGHT
    mirrors = ((1, 1), (1, -1), (-1, 1), (-1, -1))
    means = np.array(
        [np.mean([mosaic[inner.moved(*tap * way).slices] for way in mirrors], 0) for tap in TAPS]
    )
    weights = np.empty((2, 2, len(TAPS), 3))
    for site in RGGB.sites():
        seen = means[:, *RGGB.pixels_of(site)].reshape(len(TAPS), -1)
        made = wanted[:, *RGGB.pixels_of(site)].reshape(3, -1)
        # Each color's taps add up to 1 for that color and to 0 for the others: flat stays flat.
        sums = RGGB.colors[*((TAPS + site[:2]) % 2).T] == np.arange(3)[:, None]
        system = np.block([[seen @ seen.T, sums.T], [sums, np.zeros((3, 3))]])
        fit = np.linalg.solve(system, np.vstack([seen @ made.T, np.eye(3)]))[: len(TAPS)]
        for taps in sums:
            totals = np.rint(fit[taps].cumsum(0) / WEIGHT_STEP) * WEIGHT_STEP
            weights[site.row, site.column, taps] = np.diff(totals, axis=0, prepend=0)
        weights[site.row, site.column, :, site.color] = ~TAPS.any(1)
    return weights


@helper
def _mirrored(mosaic: Floats, at: int, down: int, right: int) -> Vector:
    above = load(mosaic, at - down - right) + load(mosaic, at - down + right)
    return above + (load(mosaic, at + down - right) + load(mosaic, at + down + right))


@lean_kernel
def _interpolate(mosaic: Floats, weights: Floats, room: Floats, rgb: Floats) -> None:
    """The mosaic is flat, with a spare vector at its end. `weights` are [row's parity, tap, color,
    lane], for the sum of a tap's mirror images."""
    _, rows, columns = rgb.shape
    pitch = columns + 2 * REACH
    for y in range(rows):
        row_weights = weights[y % 2]
        for x in range(0, columns, LANES):
            at = (y + REACH) * pitch + REACH + x
            own = unchecked(row_weights, 0)
            red = green = blue = splat(0.0)
            for down in range(REACH + 1):
                for right in range(REACH + 1):
                    total = _mirrored(mosaic, at, down * pitch, right)
                    red = multiply_add(total, load(own, 0), red)
                    green = multiply_add(total, load(own, LANES), green)
                    blue = multiply_add(total, load(own, 2 * LANES), blue)
                    own = unchecked(own, 3 * LANES)
            store(room[0], x, red)
            store(room[1], x, green)
            store(room[2], x, blue)
        for color in range(3):
            copy(room[color], rgb[color, y])


class Linearized(Stage):
    """Takes and gives what `Demosaic` does, for a Bayer mosaic that has no detail."""

    halo = REACH

    def __init__(self, model: Model, cfa: Cfa, gains: Gains) -> None:
        self.model = model
        self.red = cfa.first(RED)
        self.gains = gains

    @functools.cached_property
    def _weights(self) -> Floats:
        """[row, tap, color, column] over RGGB, with a column to spare. Many pictures need none."""
        places = np.indices((2, 2))[..., None] + TAPS.T[:, None, None]
        balancing = self.gains[RGGB.colors[*places % 2]][..., None] / self.gains
        weights = np.moveaxis(_fitted(self.model) * balancing / 4, 1, -1)
        return np.tile(weights.astype(np.float32), LANES // 2 + 1)

    def apply(self, patch: Patch, region: Region) -> Patch:
        row, column = np.subtract(region[:2], self.red) % 2
        weights = self._weights[[row, 1 - row], ..., column : column + LANES].copy()
        mosaic = np.append(patch.values, np.zeros(LANES, np.float32))
        rgb = np.empty((3, *region.size), np.float32)
        _interpolate(mosaic, weights, np.empty((3, rgb.shape[2] + LANES), np.float32), rgb)
        return patch.cropped(region, rgb)
