"""The demosaicing stage: a linear mosaic in, linear RGB at the same scale out."""

import numpy as np

from rawstage.core.arrays import Floats
from rawstage.core.cfa import RED, Cfa
from rawstage.core.regions import Region
from rawstage.core.stage import Patch, Stage
from rawstage.inference.cells import MEASURED, RGB_PLANES
from rawstage.inference.engine import engine_for
from rawstage.inference.kernels.rows import compress_row, deinterleave, expand_row, interleave
from rawstage.inference.model import SITES, Model
from rawstage.runtime.jit import kernel

_RGB_PLANES = np.array(RGB_PLANES)


@kernel
def _split(mosaic: Floats, gains: Floats, planes: Floats) -> None:
    columns = mosaic.shape[1] // 2
    for y in range(len(mosaic)):
        site = 2 * (y % 2)
        row, even, odd = mosaic[y], planes[y // 2, site], planes[y // 2, site + 1]
        deinterleave(row, even, odd)
        compress_row(even, columns, gains[MEASURED[site]])
        compress_row(odd, columns, gains[MEASURED[site + 1]])


@kernel
def _merge(
    estimate: Floats, mosaic: Floats, gains: Floats, corner: tuple[int, int], rgb: Floats
) -> None:
    """Fill `rgb` from `corner` of the tile on. Measured samples are copied unless estimated."""
    top, left = corner
    values, columns = estimate.shape[1] // SITES, mosaic.shape[1] // 2
    measured = np.empty((2, columns), np.float32)
    for y in range(top, top + rgb.shape[1]):
        deinterleave(mosaic[y], measured[0], measured[1])
        for color in range(3):
            even, odd = measured[0], measured[1]
            for side in range(2):
                site = 2 * (y % 2) + side
                plane = 3 * site + color if values == 3 else _RGB_PLANES[site, color] - SITES
                if plane >= 0:
                    row = estimate[y // 2, plane]
                    expand_row(row, columns, gains[color])
                    even, odd = (even, row) if side else (row, odd)
            if left % 2:
                even, odd = odd, even[1:]
            interleave(even[left // 2 :], odd[left // 2 :], rgb[color, y - top])


class Demosaic(Stage):
    """`gains` bring red, green and blue into balance, and the highlights to about 1."""

    def __init__(self, model: Model, cfa: Cfa, gains: Floats) -> None:
        self.engine, self.red = engine_for(model), cfa.first(RED)
        self.gains = gains.astype(np.float32)
        self.halo = 2 * self.engine.halo
        # One cell short of a tile, for the patterns whose cells straddle the block's edge.
        self.block = (2 * self.engine.tile[0] - 2, 2 * self.engine.tile[1] - 2)

    def needs(self, region: Region) -> Region:
        (y, x), (top, left, bottom, right) = self.red, region.grown(self.halo)
        return Region(top - y, left - x, bottom + (bottom - y) % 2, right + (right - x) % 2)

    def fill(self, patch: Patch, planes: Floats) -> None:
        _split(patch.values[0], self.gains, planes)

    def apply(self, patch: Patch, region: Region) -> Patch:
        rows, columns = patch.region.size
        self.fill(patch, self.engine.inputs())
        estimate = self.engine.run(rows // 2, columns // 2)
        rgb = np.empty((3, *region.size), np.float32)
        corner = (region.top - patch.region.top, region.left - patch.region.left)
        _merge(estimate, patch.values[0], self.gains, corner, rgb)
        return patch.cropped(region, rgb)
