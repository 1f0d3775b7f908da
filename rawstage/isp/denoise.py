"""Denoising, by a model that estimates every color and is told how noisy each is."""

import math
from dataclasses import replace
from types import ModuleType
from typing import NamedTuple

import numpy as np

from rawstage.core.arrays import Floats, Gains, Integers
from rawstage.core.cfa import GREEN, Cfa
from rawstage.core.records import Noise
from rawstage.core.regions import Region
from rawstage.core.stage import Patch, Stage
from rawstage.inference.cells import RGB
from rawstage.inference.engine import engine_for
from rawstage.inference.kernels.rows import compress_planes, deinterleave, expand_planes
from rawstage.inference.model import GAMMA, TOE, Model
from rawstage.isp.demosaic import Demosaic
from rawstage.isp.tiling import OnCells
from rawstage.runtime.intrinsics import Lanes
from rawstage.runtime.jit import helper, kernel, lean_kernel
from rawstage.runtime.vectors import LANES, Vector, load, log2, maximum, splat, sqrt, store

LEAST_VARIANCE = 1e-9
SHOWN_AS_GRAIN = 0.7  # of a sample's noise, once it is demosaiced; the rest shows as color
LEFT_BY_DENOISING = 0.25  # of the noise's deviation
# Read noise past this share of the curve's straight toe would shift the shadows' mean.
MAX_READ_NOISE = 4 * TOE**GAMMA


def noise_planes(xp: ModuleType, light: Floats, a: Floats, b: Floats) -> Floats:
    """The log of the noise that a model sees, on the scale of its log contrast, as array code."""
    deviation = xp.sqrt(a * light.clip(0) + b + LEAST_VARIANCE)
    log_slope = (1 / GAMMA - 1) * xp.log(abs(light) + deviation + TOE**GAMMA)  # of the curve
    return (xp.log(deviation) + log_slope) / -4 - 1


@helper
def noise_plane(light: Vector, a: Lanes, b: Lanes, lift: Vector) -> Vector:
    """`noise_planes` for kernels, where shading has multiplied the light by `lift`."""
    deviation = sqrt((maximum(light, 0.0) * a + lift * b) * lift + LEAST_VARIANCE)
    log_slope = (1 / GAMMA - 1) * log2(abs(light) + deviation + TOE**GAMMA)
    return (log2(deviation) + log_slope) * (math.log(2) / -4) - 1.0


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
                store(plane, x, noise_plane(light, a, b, lift))


@kernel
def _add_grain(rgb: Floats, noisy: Floats, shares: Floats, gains: Floats) -> None:
    """Puts back some of what was taken out, without its color.

    `shares` are [row, color, column], and repeat: of each color's difference, how much to take.
    """
    _, rows, columns = rgb.shape
    side = len(shares)
    line = np.empty((3, columns), np.float32)
    grain = np.empty(columns, np.float32)
    for first in range(min(side, rows)):
        for color, x in np.ndindex(3, columns):
            line[color, x] = shares[first, color, x % side] * gains[color]
        for y in range(first, rows, side):
            grain[:] = 0
            for color in range(3):
                before, after = noisy[color % len(noisy), y], rgb[color, y]
                for x in range(columns):
                    grain[x] += line[color, x] * (before[x] - after[x])
            for color in range(3):
                row = rgb[color, y]
                scale = np.float32(1) / gains[color]
                for x in range(columns):
                    row[x] += grain[x] * scale


def within_toe(gains: Gains, noise: Noise) -> Gains:
    """Lowered, where the noise at black would otherwise reach the bend of the models' curve."""
    return gains * (MAX_READ_NOISE / max((np.sqrt(noise.b) * gains).max(), MAX_READ_NOISE))


class Cleaning(NamedTuple):
    """How much noise to take out."""

    strength: float = 0.0  # scales the deviation that a model is told
    grain: float = 0.0  # the share of the noise in brightness that is put back
    share: float = 1.0  # of the denoised picture in the result; the rest is not denoised

    @property
    def amount(self) -> float:
        return self.strength * self.share

    def told(self, noise: Noise, gains: Gains) -> Floats:
        """The gains that a model is to work under, and a and b after those, for each color."""
        noise = noise.times(self.strength**2)
        gains = within_toe(gains, noise)
        noise = noise.after(gains)
        return np.array([gains, noise.a, noise.b], np.float32)

    def left_of(self, noise: Noise) -> Noise:
        """What stays of the noise in brightness."""
        removed = min(self.amount, 1) * (1 - LEFT_BY_DENOISING) * (1 - self.grain)
        return noise.times((1 - removed) ** 2)


NO_CLEANING = Cleaning()


class Partly(Stage):
    """A share of what a stage denoises, and the rest as it is, or as `plain` demosaics it."""

    def __init__(self, denoise: Stage, plain: Stage | None, share: float) -> None:
        self.denoise = denoise
        self.plain = plain
        self.share = np.float32(share)
        self.block = denoise.block

    def needs(self, region: Region) -> Region:
        return self.denoise.needs(region)  # its model reaches further than a plain one

    def stand_ins(self, missing: Integers, known: range, axis: int) -> Integers:
        return self.denoise.stand_ins(missing, known, axis)

    def apply(self, patch: Patch, region: Region) -> Patch:
        if self.plain is None:
            noisy = patch.within(region).values
        else:
            noisy = self.plain.apply(patch.within(self.plain.needs(region)), region).values
        result = self.denoise.apply(patch, region)
        return replace(result, values=noisy + self.share * (result.values - noisy))


class Denoise(Demosaic):
    """As `Demosaic`, but measured samples change too."""

    def __init__(
        self, model: Model, cfa: Cfa, gains: Gains, noise: Noise, cleaning: Cleaning
    ) -> None:
        terms = cleaning.told(noise, gains)
        super().__init__(model, cfa, terms[0])
        self._terms = terms.take(self.cell.true_colors(np.arange(3), 2, LANES), 1)
        # Balancing has made red and blue noisier, and grain should be even.
        evening = np.sqrt(gains[GREEN] / gains).clip(max=1)
        self._grain = cleaning.grain * SHOWN_AS_GRAIN * evening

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

    def apply(self, patch: Patch, region: Region) -> Patch:
        result = super().apply(patch, region)
        if self._grain.any():
            colors = self.cfa.starting_at(region.top, region.left).colors
            shares = np.diag(self._grain)[colors].swapaxes(1, 2).astype(np.float32, order="C")
            _add_grain(result.values, patch.within(region).values, shares, self.gains)
        return result


class DenoiseRgb(OnCells):
    """For what has no mosaic, or no model that denoises its own. Expects linear camera RGB."""

    def __init__(
        self, model: Model, gains: Gains, noise: Noise, cleaning: Cleaning, is_gray: bool
    ) -> None:
        self.is_gray = is_gray
        self.engine = engine_for(model)
        super().__init__(self.engine)
        terms = cleaning.told(noise, gains)
        self.gains = terms[0]
        self._terms = terms.take(RGB.true_colors(np.arange(3), 2, LANES), 1)
        self._grain = np.full((1, 3, 1), cleaning.grain / 3, np.float32)

    def apply(self, patch: Patch, region: Region) -> Patch:
        rows, columns = (length // RGB.side for length in patch.region.size)
        planes = self.engine.inputs()[:rows]
        cells = patch.values.reshape(3, rows, RGB.side, columns, RGB.side)
        pixels = planes[:, : RGB.measured, :columns].reshape(rows, RGB.side, RGB.side, 3, columns)
        pixels[:] = cells.transpose(1, 2, 4, 0, 3)
        planes[:, RGB.measured :, :columns] = pixels.mean((1, 2))
        shading = np.ones((1 if patch.gain is None else rows, 3, planes.shape[2]), np.float32)
        if patch.gain is not None:
            shading[..., :columns] = patch.gain[:, :: RGB.side, :: RGB.side].swapaxes(0, 1)
        _to_noise_planes(planes, shading, self._terms, columns)
        gains = np.tile(self.gains, RGB.sites)
        compress_planes(planes, columns, gains)
        estimate = self.engine.run(rows, columns)[:rows]
        expand_planes(estimate, columns, gains)
        made = estimate[..., :columns].reshape(pixels.shape).transpose(3, 0, 1, 4, 2)
        rgb = made.reshape(patch.values.shape)[region.inside(patch.region)].copy()
        if self._grain.any():
            _add_grain(rgb, patch.within(region).values, self._grain, self.gains)
        if self.is_gray:
            rgb[:] = rgb.mean(0)
        return self.finished(patch, region, rgb)
