"""Runs a model on the luma of a patch, telling it the blur and the noise at each cell."""

from typing import NamedTuple

import numpy as np

from rawstage.core.arrays import Bytes, Floats, Gains, Real
from rawstage.core.blur import POINTS, Blur, interpolation
from rawstage.core.records import Noise
from rawstage.core.regions import Size
from rawstage.core.stage import CLIPPING_STARTS, TOO_CLIPPED, Patch
from rawstage.inference.engine import engine_for
from rawstage.inference.kernels.rows import compress_planes, deinterleave, interleave
from rawstage.inference.model import Model
from rawstage.isp.denoise import noise_plane, within_toe
from rawstage.isp.detail.told import LUMA, width_planes
from rawstage.isp.tiling import SIDE
from rawstage.runtime.jit import helper, kernel, lean_kernel
from rawstage.runtime.vectors import LANES, load, splat, store

SITES = SIDE**2
NOISE_PLANE = SITES + 2  # after the pixels and the blur's two widths
LEAST_SHOT_NOISE = 3e-5  # no sensor is cleaner, and so no example that the models learned from
MAX_STRETCH = 0.45  # pixels squared: softening by more would turn the finest detail over

_PER_MARK = Real(1 / (TOO_CLIPPED - CLIPPING_STARTS))
_NO_WIDTH = Real(width_planes(np.zeros(())))
_NO_SHADING = np.ones((0, 0), np.float32)


@kernel
def luma_of(rgb: Floats, gains: Floats) -> Floats:
    luma = np.empty(rgb.shape[1:], np.float32)
    from_red, from_green, from_blue = LUMA[0] * gains[0], LUMA[1] * gains[1], LUMA[2] * gains[2]
    for y in range(len(luma)):
        red, green, blue, row = rgb[0, y], rgb[1, y], rgb[2, y], luma[y]
        for x in range(len(row)):
            row[x] = from_red * red[x] + from_green * green[x] + from_blue * blue[x]
    return luma


@lean_kernel
def split(luma: Floats, planes: Floats) -> None:
    for y in range(len(luma)):
        deinterleave(luma[y], planes[y // SIDE], y % SIDE * SIDE, SIDE)


@helper
def join_row(estimate: Floats, y: int, row: Floats) -> None:
    """Row `y` of the pixels, from an estimate of [row, site, column] at either scale."""
    if estimate.shape[1] == SITES:
        cells = estimate[y // 2]
        interleave(cells[y % 2 * 2], cells[y % 2 * 2 + 1], row)
        return
    cells = estimate[y // 4]
    site = y % 4 * 4
    a, b, c, d = cells[site], cells[site + 1], cells[site + 2], cells[site + 3]
    for x in range(len(row) // 4):
        row[4 * x] = a[x]
        row[4 * x + 1] = b[x]
        row[4 * x + 2] = c[x]
        row[4 * x + 3] = d[x]


@kernel
def joined(estimate: Floats, rows: int, columns: int) -> Floats:
    """The pixels of so many cells."""
    side = round(estimate.shape[1] ** 0.5)
    plane = np.empty((side * rows, side * columns), np.float32)
    for y in range(len(plane)):
        join_row(estimate, y, plane[y])
    return plane


@lean_kernel
def _tell_noise(planes: Floats, columns: int, a: float, b: float, shading: Floats) -> None:
    """`shading` is what each pixel was multiplied by, or empty."""
    for y in range(len(planes)):
        cells = planes[y]
        noise = cells[NOISE_PLANE]
        if len(shading):
            for x in range(columns):
                noise[x] = shading[SIDE * y, SIDE * x]
        for x in range(0, columns, LANES):
            light = splat(0.0)
            for site in range(SITES):
                light = light + load(cells[site], x)
            lift = load(noise, x) if len(shading) else splat(1.0)
            store(noise, x, noise_plane(light * (1 / SITES), a, b, lift))


@lean_kernel
def _spread(lines: Floats, places: Floats, planes: Floats, first: int) -> None:
    """Fills two of the planes from [map, line, column], by where each row lies between lines."""
    for y in range(len(places)):
        line = min(int(places[y]), lines.shape[1] - 2)
        share = Real(places[y] - line)
        for index in range(2):
            above, below, row = lines[index, line], lines[index, line + 1], planes[y, first + index]
            for x in range(len(above)):
                row[x] = above[x] + share * (below[x] - above[x])


@kernel
def _spare_clipped(clip_mask: Bytes, no_blur: Real, planes: Floats, first: int) -> None:
    """Leaves no blur near clipped samples: their edges are steep already, and would ring."""
    columns = clip_mask.shape[2] // SIDE
    marks = np.empty(SIDE * columns, np.uint8)
    for y in range(len(planes)):
        for color in range(3):
            above, below = clip_mask[color, SIDE * y], clip_mask[color, SIDE * y + 1]
            highest = np.uint8(0)
            for x in range(len(marks)):
                marks[x] = max(above[x], below[x])
                highest = max(highest, marks[x])
            for index in range(first, first + 2 * (highest > CLIPPING_STARTS)):
                row = planes[y, index]
                for x in range(columns):
                    mark = Real(max(marks[2 * x], marks[2 * x + 1]))
                    spared = (mark - Real(CLIPPING_STARTS)) * _PER_MARK
                    row[x] += (no_blur - row[x]) * min(max(spared, Real(0)), Real(1))


@kernel
def _rounded(luma: Floats, stretch: Floats) -> Floats:
    """Sharpened along the blur's stretch and softened across it, so that the blur is round."""
    result = luma.copy()
    for y in range(1, len(luma) - 1):
        above, own, below, row = luma[y - 1], luma[y], luma[y + 1], result[y]
        along, diagonal = stretch[y // SIDE, 0], stretch[y // SIDE, 1]
        for x in range(1, len(row) - 1):
            straight = own[x - 1] + own[x + 1] - above[x] - below[x]
            crossed = above[x - 1] + below[x + 1] - above[x + 1] - below[x - 1]
            row[x] -= (
                Real(0.5) * along[x // SIDE] * straight + Real(0.25) * diagonal[x // SIDE] * crossed
            )
    return result


class Conditions(NamedTuple):
    """What is known of the light that a luma model is to work on."""

    gains: Gains  # bring red, green and blue into balance, and the highlights to about 1
    noise: Noise  # before those gains
    blur: Blur
    size: Size  # of the frame that the blur lies over


class LumaModel:
    """A patch must start at an even row and column, and fit a tile."""

    def __init__(self, model: Model, conditions: Conditions) -> None:
        gains, noise, blur, (rows, columns) = conditions
        self.engine = engine_for(model)
        gains = within_toe(gains, noise)
        self.gains = gains.astype(np.float32)
        noise = noise.after(gains)
        self.a = max(float(LUMA @ noise.a), LEAST_SHOT_NOISE)
        self.b = float(LUMA @ noise.b)
        self._rows = rows
        centers = np.arange(1, columns + SIDE, SIDE) / columns

        def lines(maps: Floats) -> Floats:
            return np.einsum("mrc,nc->mrn", maps, interpolation(centers)).astype(np.float32)

        self._widths = width_planes(lines(blur.widths))
        self._stretch = None
        if blur.stretch.any():
            self._stretch = lines(blur.stretch.clip(-MAX_STRETCH, MAX_STRETCH))

    def _tell(self, lines: Floats, no_blur: Real, patch: Patch, planes: Floats, first: int) -> None:
        """Writes two maps of the blur at each cell, from the plane `first` on."""
        top, left, bottom, right = (edge // SIDE for edge in patch.region)
        shares = ((SIDE * np.arange(top, bottom) + 1) / self._rows).clip(0, 1)
        lines = lines.take(np.arange(left, right), 2, mode="clip")
        _spread(lines, shares * (POINTS - 1), planes, first)
        if patch.clip_mask is not None:
            _spare_clipped(patch.clip_mask, no_blur, planes, first)

    def run(self, luma: Floats, patch: Patch) -> Floats:
        """The estimate as the engine gives it: [row, site, column], under the models' curve."""
        rows, columns = (length // SIDE for length in luma.shape)
        if self._stretch is not None:
            stretch = np.empty((rows, 2, columns), np.float32)
            self._tell(self._stretch, Real(0), patch, stretch, 0)
            luma = _rounded(luma, stretch)
        planes = self.engine.inputs()[:rows]
        split(luma, planes)
        self._tell(self._widths, _NO_WIDTH, patch, planes, SITES)
        lift = _NO_SHADING if patch.gain is None else patch.gain[len(patch.gain) // 2]
        _tell_noise(planes, columns, self.a, self.b, lift)
        compress_planes(planes, columns, np.ones(SITES, np.float32))
        return self.engine.run(rows, columns)
