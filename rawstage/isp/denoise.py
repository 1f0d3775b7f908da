"""Demosaics and denoises at once: a model that estimates every color, told how noisy each is."""

import math
from types import ModuleType

import numpy as np

from rawstage.core.arrays import Floats, Gains, Integers
from rawstage.core.cfa import Cfa
from rawstage.core.records import Noise
from rawstage.core.stage import Patch
from rawstage.inference.kernels.rows import deinterleave
from rawstage.inference.model import GAMMA, TOE, Model
from rawstage.isp.demosaic import Demosaic
from rawstage.runtime.jit import lean_kernel
from rawstage.runtime.vectors import LANES, load, log2, maximum, splat, sqrt, store

LEAST_VARIANCE = 1e-9
# Read noise past this share of the curve's straight toe would shift the shadows' mean.
MAX_READ_NOISE = 4 * TOE**GAMMA


def noise_planes(xp: ModuleType, light: Floats, a: Floats, b: Floats) -> Floats:
    """The log of the noise that a model sees, on the scale of its log contrast, as array code."""
    deviation = xp.sqrt(a * light.clip(0) + b + LEAST_VARIANCE)
    log_slope = (1 / GAMMA - 1) * xp.log(abs(light) + deviation + TOE**GAMMA)  # of the curve
    return (xp.log(deviation) + log_slope) / -4 - 1


@lean_kernel
def _color_means(mosaic: Floats, side: int, colors: Integers, sites: Floats, means: Floats) -> None:
    """Each cell's, in the last three planes of `means`. `sites` is room for a row of cells."""
    for row in range(len(mosaic) // side):
        for y in range(side):
            deinterleave(mosaic[row * side + y], sites, y * side, side)
        for color in range(3):
            for x in range(0, mosaic.shape[1] // side, LANES):
                total = splat(0.0)
                count = 0
                for site in range(len(colors)):
                    if colors[site] == color:
                        total = total + load(sites[site], x)
                        count += 1
                store(means[row, color - 3], x, total / count)


@lean_kernel
def _to_noise_planes(planes: Floats, shading: Floats, terms: Floats, columns: int) -> None:
    """`noise_planes` in place, on the last three. `shading` has as many rows, or one for all.

    `terms` are the gains, a and b, each [the row's parity, color, lane].
    """
    for row in range(len(planes)):
        for color in range(3):
            plane = planes[row, color - 3]
            gain = load(terms[0, row % 2, color], 0)
            a = load(terms[1, row % 2, color], 0)
            b = load(terms[2, row % 2, color], 0)
            for x in range(0, columns, LANES):
                light = load(plane, x) * gain
                lift = load(shading[row % len(shading), color], x)
                variance = (a * maximum(light, 0.0) + b * lift) * lift
                deviation = sqrt(variance + LEAST_VARIANCE)
                log_slope = (1 / GAMMA - 1) * log2(abs(light) + deviation + TOE**GAMMA)
                store(plane, x, (log2(deviation) + log_slope) * (math.log(2) / -4) - 1.0)


class Denoise(Demosaic):
    """As `Demosaic`, but measured samples change too. `strength` scales the noise's deviation."""

    def __init__(self, model: Model, cfa: Cfa, gains: Gains, noise: Noise, strength: float) -> None:
        a = np.multiply(noise.a, strength**2)
        b = np.multiply(noise.b, strength**2)
        gains = gains * (MAX_READ_NOISE / max((np.sqrt(b) * gains).max(), MAX_READ_NOISE))
        super().__init__(model, cfa, gains)
        colors = self.cell.true_colors(np.arange(3), 2, LANES)
        self._terms = np.array([gains, a * gains, b * gains**2], np.float32).take(colors, 1)

    def fill(self, patch: Patch, planes: Floats) -> None:
        side = self.cell.side
        rows, columns = (length // side for length in patch.region.size)
        shading = np.ones((1 if patch.gain is None else rows, 3, planes.shape[2]), np.float32)
        sites = planes[0, : self.cell.sites]
        if patch.gain is not None:
            _color_means(patch.gain[0], side, self.cell.colors, sites, shading)
        _color_means(patch.values[0], side, self.cell.colors, sites, planes)
        _to_noise_planes(planes[:rows], shading, self._terms, columns)
        super().fill(patch, planes)
