"""The 2× stage: each input pixel is a cell, whose candidates are 2×2 patches.

Models see luma, and red and blue less luma. The reconstruction constraint then asks that the
result, blurred and shrunk as the input once was, gives the input.
"""

from dataclasses import dataclass

import numpy as np

from rawstage.core.arrays import Floats
from rawstage.core.regions import Region
from rawstage.core.stage import Patch, Stage
from rawstage.inference.engine import engine_for
from rawstage.inference.kernels.rows import compress_row, copy, expand_row, interleave
from rawstage.inference.model import Model
from rawstage.runtime.jit import lean_kernel

LUMA = (0.3, 0.59, 0.11)
TO_PLANES = np.array([LUMA, np.subtract((1, 0, 0), LUMA), np.subtract((0, 0, 1), LUMA)])
_RED, _GREEN, _BLUE = np.array(LUMA, np.float32)


@dataclass(frozen=True)
class Formation:
    """How a small picture comes from one twice its size."""

    taps: tuple[float, ...]  # each way, centered on a cell
    on_light: bool  # whether they mix linear light, or encoded values

    @property
    def reach(self) -> int:
        """In cells."""
        return (len(self.taps) + 1) // 4


BICUBIC = tuple(n / 256 for n in (-3, -9, 29, 111, 111, 29, -9, -3))
FORMATIONS = {
    "picture": Formation(BICUBIC, on_light=False),
    "sensor": Formation((0.5, 0.5), on_light=True),
}


@lean_kernel
def _to_planes(rgb: Floats, gains: Floats, planes: Floats) -> None:
    columns = rgb.shape[2]
    for y in range(rgb.shape[1]):
        for color in range(3):
            copy(rgb[color, y], planes[y, color, :columns])
            compress_row(planes[y, color], columns, gains[color], 0.0)
        first, second, third = planes[y, 0], planes[y, 1], planes[y, 2]
        for x in range(columns):
            red, green, blue = first[x], second[x], third[x]
            luma = green + _RED * (red - green) + _BLUE * (blue - green)
            first[x] = luma
            second[x] = red - luma
            third[x] = blue - luma


@lean_kernel
def _to_rgb(planes: Floats, rows: int, columns: int) -> None:
    for y in range(rows):
        for plane in range(0, planes.shape[1], 3):
            first, second, third = planes[y, plane], planes[y, plane + 1], planes[y, plane + 2]
            for x in range(columns):
                luma, red, blue = first[x], second[x], third[x]
                first[x] = luma + red
                third[x] = luma + blue
                second[x] = luma - (_RED * red + _BLUE * blue) * (1 / _GREEN)


@lean_kernel
def _expand(planes: Floats, rows: int, columns: int, gains: Floats) -> None:
    for y in range(rows):
        for plane in range(planes.shape[1]):
            expand_row(planes[y, plane], columns, gains[plane % 3], 0.0)


@lean_kernel
def _constrain(estimate: Floats, inputs: Floats, taps: Floats, halo: int, misses: Floats) -> None:
    """Add to each kept cell what its blurred neighborhood falls short of the input by."""
    _, rows, columns = misses.shape
    start = 2 * halo + 1 - len(taps) // 2  # in output pixels
    for color in range(3):
        for y in range(rows):
            miss = misses[color, y]
            copy(inputs[halo + y, color, halo:], miss)
            for down in range(start, start + len(taps)):
                for across in range(start, start + len(taps)):
                    plane = 3 * (2 * (down % 2) + across % 2) + color
                    source = estimate[y + down // 2, plane, across // 2 :]
                    weight = taps[down - start] * taps[across - start]
                    for x in range(columns):
                        miss[x] -= weight * source[x]
    for y in range(rows):
        for plane in range(estimate.shape[1]):
            target = estimate[halo + y, plane, halo:]
            miss = misses[plane % 3, y]
            for x in range(columns):
                target[x] += miss[x]


@lean_kernel
def _interleave(estimate: Floats, halo: int, rgb: Floats) -> None:
    for color in range(3):
        for y in range(rgb.shape[1]):
            cells = estimate[halo + y // 2]
            left = 3 * 2 * (y % 2) + color  # planes are [site, color]
            interleave(cells[left, halo:], cells[left + 3, halo:], rgb[color, y])


class Upscale(Stage):
    """Expects linear RGB, and gives it at the same scale. It undoes no lens blur.

    `gains` bring red, green and blue into balance, and the highlights to about 1.
    """

    scale = 2

    def __init__(self, model: Model, formation: Formation | None, gains: Floats) -> None:
        self.engine = engine_for(model)
        self.formation = formation
        self.gains = gains.astype(np.float32)
        reach = formation.reach if formation else 0
        self.halo = self.engine.halo + reach
        self.block = (2 * (self.engine.tile[0] - 2 * reach), 2 * (self.engine.tile[1] - 2 * reach))

    def apply(self, patch: Patch, region: Region) -> Patch:
        size = patch.region.size
        inputs = self.engine.inputs()
        formation = self.formation
        _to_planes(patch.values, self.gains, inputs)
        estimate = self.engine.run(*size)
        taps = np.array(formation.taps if formation else (), np.float32)
        misses = np.empty((3, region.size[0] // 2, region.size[1] // 2), np.float32)
        if formation and not formation.on_light:
            _constrain(estimate, inputs, taps, self.halo, misses)
        _to_rgb(estimate, *size)
        _expand(estimate, *size, self.gains)
        if formation and formation.on_light:
            inputs[: size[0], :, : size[1]] = patch.values.swapaxes(0, 1)
            _constrain(estimate, inputs, taps, self.halo, misses)
        rgb = np.empty((3, *region.size), np.float32)
        _interleave(estimate, self.halo, rgb)
        kept = patch.region.grown(-self.halo).inside(patch.region)
        return patch.successor(region, rgb, lambda each: each[kept].repeat(2, 2).repeat(2, 1))
