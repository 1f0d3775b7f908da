"""The demosaicing stage: a linear mosaic in, linear RGB at the same scale out."""

from typing import NamedTuple

import numpy as np

from rawstage.core.arrays import Floats, Gains, Integers
from rawstage.core.cfa import Cfa
from rawstage.core.regions import Region, Size
from rawstage.core.stage import Patch, Stage
from rawstage.inference.engine import engine_for
from rawstage.inference.kernels.rows import compress_row, deinterleave, expand_row, interleave
from rawstage.inference.model import Model
from rawstage.isp.noise_floor import NO_NOISE_FLOOR, NoiseFloor
from rawstage.runtime.jit import helper, lean_kernel
from rawstage.runtime.vectors import LANES, load, unchecked


@lean_kernel
def _split(mosaic: Floats, side: int, gains: Floats, pedestal: float, planes: Floats) -> None:
    """`gains` are [the row's parity, plane, lane]."""
    for y in range(len(mosaic)):
        row, first = y // side, y % side * side
        deinterleave(mosaic[y], planes[row], first, side)
        for site in range(first, first + side):
            gain = load(gains[row % 2, site], 0)
            compress_row(planes[row, site], mosaic.shape[1] // side, gain, pedestal)


class _Row(NamedTuple):
    """One color of one row of pixels, as it lies in the planes."""

    measured: Floats
    estimated: Floats
    sources: Integers  # the plane for each column of the square that repeats
    side: int


@helper
def _from_column(row: _Row, x: int) -> Floats:
    """The plane that holds this column, from its cell on."""
    plane = row.sources[x % len(row.sources)]
    sites = len(row.measured)
    values = row.measured[plane] if plane < sites else row.estimated[plane - sites]
    return unchecked(values, x // row.side)


@helper
def _write_row(row: _Row, left: int, target: Floats) -> None:
    """Fixed strides let the compiler vectorize Bayer and X-Trans."""
    period = len(row.sources)
    if period == 2:
        interleave(_from_column(row, left), _from_column(row, left + 1), target)
        return
    step = period // row.side
    done = 0
    if period == 6:
        a = _from_column(row, left)
        b = _from_column(row, left + 1)
        c = _from_column(row, left + 2)
        d = _from_column(row, left + 3)
        e = _from_column(row, left + 4)
        f = _from_column(row, left + 5)
        for square in range(len(target) // 6):
            target[6 * square] = a[2 * square]
            target[6 * square + 1] = b[2 * square]
            target[6 * square + 2] = c[2 * square]
            target[6 * square + 3] = d[2 * square]
            target[6 * square + 4] = e[2 * square]
            target[6 * square + 5] = f[2 * square]
        done = len(target) // 6 * 6
    for x in range(done, done + period):
        source = _from_column(row, left + x)
        rest = target[x::period]
        for square in range(len(rest)):
            rest[square] = source[step * square]


@lean_kernel
def _merge(
    estimate: Floats,
    measured: Floats,
    mosaic: Floats,
    gains: Floats,
    pedestal: float,
    sources: Integers,
    corner: tuple[int, int],
    rgb: Floats,
) -> None:
    """Fill `rgb` from `corner` of the tile on. `measured` is room for a row of cells.

    `sources` are the state planes for [row, color, column] of the square that repeats.
    """
    top, left = corner
    period = len(sources)
    sites = len(measured)
    side = round(sites**0.5)
    values = estimate.shape[1] // sites
    for y in range(top, top + rgb.shape[1]):
        row, first = y // side, y % side * side
        cells = estimate[row]
        deinterleave(mosaic[y], measured, first, side)
        for plane in range(first * values, (first + side) * values):
            gain = load(gains[row % 2, sites + plane], 0)
            expand_row(cells[plane], mosaic.shape[1] // side, gain, pedestal)
        for color in range(3):
            planes = _Row(measured, cells, sources[y % period, color], side)
            _write_row(planes, left, rgb[color, y - top])


class Demosaic(Stage):
    """Expects linear light, less black, and at least one whole square of the pattern. Measured
    samples pass unchanged, and nothing is clipped; white balance is left to later stages.

    `gains` bring red, green and blue into balance, and the highlights to about 1. Given the
    noise `floor`, noise leaves the mean where it is.
    """

    block: Size

    def __init__(
        self, model: Model, cfa: Cfa, gains: Gains, floor: NoiseFloor = NO_NOISE_FLOOR
    ) -> None:
        phase = model.cell.phase_in(cfa)
        if phase is None:
            raise ValueError(f"the model is not for the pattern {cfa.pattern}")
        self.engine = engine_for(model)
        self.cfa = cfa
        self.cell = cell = model.cell
        self.phase = phase
        self.halo = cell.side * self.engine.halo
        # In other phases cells straddle a block's edge, so it falls a little short of a tile.
        short = cfa.side if any(phase) else 0
        rows, columns = (cell.side * length - short for length in self.engine.tile)
        self.block = (rows - rows % cfa.side, columns - columns % cfa.side)

        gains, self.pedestal = floor.lifted(gains)
        self.gains = gains.astype(np.float32)

        colors = cell.state_colors(model.values)
        self._plane_gains = self.gains[cell.true_colors(colors, 2, LANES)]
        self._sources = cell.sources(model.values)

    def needs(self, region: Region) -> Region:
        """Whole cells, from one that is not swapped."""
        top, left, bottom, right = region.grown(self.halo)
        top -= (top - self.phase[0]) % self.cfa.side
        left -= (left - self.phase[1]) % self.cfa.side
        side = self.cell.side
        return Region(top, left, bottom + (top - bottom) % side, right + (left - right) % side)

    def stand_ins(self, missing: Integers, known: range, axis: int) -> Integers:
        """The nearest to each one's mirror image that has the same filters."""
        mirrored = super().stand_ins(missing, known, axis)
        if self.cfa.is_bayer:
            return mirrored
        lines = np.arange(known.start, known.stop)
        side = self.cfa.side
        filters = np.moveaxis(self.cfa.colors, axis, 0)
        alike = (filters[:, None] == filters).all(2)[missing % side][:, lines % side]
        return lines[np.where(alike, abs(lines - mirrored[:, None]), np.inf).argmin(1)]

    def fill(self, patch: Patch, planes: Floats) -> None:
        _split(patch.values[0], self.cell.side, self._plane_gains, self.pedestal, planes)

    def apply(self, patch: Patch, region: Region) -> Patch:
        inputs = self.engine.inputs()
        self.fill(patch, inputs)
        estimate = self.engine.run(*(length // self.cell.side for length in patch.region.size))
        rgb = np.empty((3, *region.size), np.float32)
        corner = (region.top - patch.region.top, region.left - patch.region.left)
        measured = inputs[0, : self.cell.sites]
        mosaic = patch.values[0]
        _merge(
            estimate, measured, mosaic, self._plane_gains, self.pedestal, self._sources, corner, rgb
        )
        return patch.cropped(region, rgb)


class Gray(Stage):
    """A monochrome sensor's one plane, as red, green and blue."""

    def apply(self, patch: Patch, region: Region) -> Patch:
        return Patch(region, patch.values.repeat(3, 0), patch.clip_mask, patch.gain)
