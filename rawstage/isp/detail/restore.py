"""The stages that restore detail: a model makes new luma, and color follows."""

import numpy as np

from rawstage.core.arrays import Floats, Gains, Integers
from rawstage.core.regions import Region, Size
from rawstage.core.stage import Patch
from rawstage.inference.engine import engine_for
from rawstage.inference.model import Model
from rawstage.inference.reference import compress, expand
from rawstage.isp.detail.constraint import BICUBIC, BOX, back_projected, reach_of
from rawstage.isp.detail.luma import SITES, Conditions, LumaModel, joined, luma_of, split
from rawstage.isp.detail.recolor import REACH, chroma_of, followed, recolored
from rawstage.isp.detail.undershoot import RIM, within_floors
from rawstage.isp.statistics import INNER_BRIGHT
from rawstage.isp.tiling import SIDE, OnCells

# A model errs differently in each way that its cells can lie on a picture, so they are averaged.
PHASES = ((0, 0), (0, 1), (1, 0), (1, 1))
PICTURE_BRIGHT = 0.75  # where the highlights lie in the pictures that the model learned from
_REACH = reach_of(BICUBIC)
_UNIT_GAINS = np.ones(3, np.float32)


class Restore(OnCells):
    """Undoes the lens's blur, at the model's scale. Expects linear camera RGB with its clip mask,
    and gives it at the same level. Most of the grain stays, and so does the blur at clipped lights.

    Where there is no blur to undo, each pixel that is enlarged keeps its light exactly.
    """

    def __init__(self, model: Model, conditions: Conditions) -> None:
        self.model = LumaModel(model, conditions)
        self.keeps_light = model.cell.scale == 2 and not conditions.blur.widths.any()
        reach = REACH if model.cell.scale == 2 else 0  # of the filter that enlarges chroma
        reach += max(RIM - SIDE * self.model.engine.halo, 0)
        super().__init__(self.model.engine, model.cell.scale, reach)

    def apply(self, patch: Patch, region: Region) -> Patch:
        gains = self.model.gains
        luma = luma_of(patch.values, gains)
        estimate = self.model.run(luma, patch)
        restored = within_floors(estimate, luma)
        rgb = followed(restored, luma, patch.values, gains, self.halo, region.size)
        if self.keeps_light:
            rgb = back_projected(rgb, self.small(patch, region), BOX)
        return self.finished(patch, region, rgb)


class EnlargePicture(OnCells):
    """Doubles a finished picture, which an editor shrank on its encoded values. Expects linear
    RGB, and gives it at the same level. `gains` are as for any model."""

    def __init__(self, model: Model, gains: Gains) -> None:
        self.engine = engine_for(model)
        self.gains = (gains * PICTURE_BRIGHT / INNER_BRIGHT).astype(np.float32)[:, None, None]
        super().__init__(self.engine, 2, 2 * _REACH + SIDE)

    def stand_ins(self, missing: Integers, known: range, axis: int) -> Integers:
        """About the picture's edge, not its outermost pixels, since there is no pattern to keep."""
        turned = (missing - known.start) % (2 * len(known))
        return known.start + np.minimum(turned, 2 * len(known) - 1 - turned)

    def _view(self, luma: Floats, chroma: Floats, phase: tuple[int, int], size: Size) -> Floats:
        """Of this size, with the cells laid from so many pixels down and right."""
        down, right = phase
        part = np.s_[down : down - SIDE, right : right - SIDE]
        rows, columns = (length // SIDE - 1 for length in luma.shape)
        planes = self.engine.inputs()
        split(np.ascontiguousarray(luma[part]), planes)
        planes[:, SITES:] = 0
        estimate = self.engine.run(rows, columns)
        colors = np.ascontiguousarray(chroma[:, *part])
        rim = self.halo - 2 * _REACH - SIDE
        doubled = joined(estimate, rows, columns)
        wide = recolored(doubled, colors, rim, (size[0] + 4, size[1] + 4))
        return wide[:, 2 * (SIDE - down) :, 2 * (SIDE - right) :][:, : size[0], : size[1]]

    def apply(self, patch: Patch, region: Region) -> Patch:
        encoded = Patch(patch.region, compress(patch.values * self.gains))
        luma = luma_of(encoded.values, _UNIT_GAINS)
        chroma = chroma_of(encoded.values, _UNIT_GAINS, luma)
        size = region.grown(4 * _REACH).size
        large = np.zeros((3, *size), np.float32)
        for phase in PHASES:
            large += self._view(luma, chroma, phase, size)
        large /= len(PHASES)
        for made in (region.grown(2 * _REACH), region):
            large = back_projected(large, self.small(encoded, made), BICUBIC)
        return self.finished(patch, region, expand(large) / self.gains)
