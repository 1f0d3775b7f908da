"""Spares a costly stage the smooth parts of a picture, where a cheap one gives the same to see."""

import numpy as np

from rawstage.core.arrays import Integers
from rawstage.core.cfa import Cfa
from rawstage.core.regions import Region
from rawstage.core.stage import Patch, Stage
from rawstage.isp.smoothness import Judge, Smooth

LEAST_SPARED = 0.1  # of a block, or the halos cost more than is saved


class Sparing(Stage):
    """Runs `costly` on the rectangle of each block that holds all its detail, and `cheap` around.

    Expects a mosaic of `cfa`, or RGB, of which it judges green. Both stages make RGB of the same
    size, and `cheap` needs no wider halo. Where smooth means edgeless, it meets no edge.
    """

    def __init__(self, costly: Stage, cheap: Stage, smooth: Smooth, cfa: Cfa | None = None) -> None:
        self.costly = costly
        self.cheap = cheap
        self._judge = Judge.of(smooth, cfa)
        self._margin = max(cheap.halo - self._judge.far, 0) if smooth.edgeless else 0
        self.block = costly.block

    def needs(self, region: Region) -> Region:
        return self.costly.needs(region)

    def stand_ins(self, missing: Integers, known: range, axis: int) -> Integers:
        return self.costly.stand_ins(missing, known, axis)

    def _detailed(self, patch: Patch, region: Region) -> Region:
        part = self._judge.detailed_part(patch, region.grown(self._margin))
        if not part.area:
            return region._replace(bottom=region.top)
        part = part.grown(self._margin).overlap(region)
        return part if part.area < (1 - LEAST_SPARED) * region.area else region

    def apply(self, patch: Patch, region: Region) -> Patch:
        detailed = self._detailed(patch, region)
        if detailed == region:
            return self.costly.apply(patch, region)
        if not detailed.area:
            return self.cheap.apply(patch.within(self.cheap.needs(region)), region)
        values = np.empty((3, *region.size), np.float32)
        parts = [(self.costly, detailed), *((self.cheap, each) for each in region.around(detailed))]
        for stage, part in parts:
            if part.area:
                made = stage.apply(patch.within(stage.needs(part)), part)
                values[part.inside(region)] = made.values
        return patch.cropped(region, values)
