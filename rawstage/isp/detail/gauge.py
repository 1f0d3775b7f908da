"""Reads the blur at many places of one picture, with a model that also says how sure it is."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rawstage.core.arrays import Floats, Gains, Integers, Pixels
from rawstage.core.blur import NO_BLUR, outward
from rawstage.core.records import Noise
from rawstage.core.regions import Region, whole
from rawstage.core.stage import Patch, Stage
from rawstage.inference.model import Model
from rawstage.isp.detail.luma import Conditions, LumaModel, luma_of
from rawstage.isp.detail.told import pooled_widths
from rawstage.isp.sensor.sampling import detail_in_squares
from rawstage.isp.tiling import SIDE, OnCells
from rawstage.runtime.driver import Rendering

WINDOW = 36  # pixels a side, over which one reading is pooled
PITCH = 2 * WINDOW  # of the squares that are chosen from: whole squares of every pattern
RIM = 18  # pixels that are cut out around a square, since its neighbors on a sheet disturb them
PATCH = PITCH + 2 * RIM
ACROSS = 4  # patches on a sheet, which then fills a tile's width
RINGS = (0.12, 0.3, 0.55)  # squared distances from the middle, between which squares compete
SQUARES_A_RING = 14
CLIPPED_WORTH = 0.1  # of the detail in a square with clipped samples


class Readings(NamedTuple):
    places: Floats  # [n, 2]: shares of the frame's height and width
    widths: Floats  # [n, 2]
    doubts: Floats  # [n, 2]: how far each is off, on average


NO_READINGS = Readings(*np.zeros((3, 0, 2)))


class _Verdicts(OnCells):
    """The gauge's four numbers for each cell, in place of the cell's pixels."""

    def __init__(self, model: LumaModel) -> None:
        self.model = model
        super().__init__(model.engine)

    def apply(self, patch: Patch, region: Region) -> Patch:
        rows, columns = patch.region.size
        verdicts = self.model.run(luma_of(patch.values, self.model.gains), patch)
        cells = verdicts[: rows // SIDE, :, : columns // SIDE].reshape(rows, SIDE, -1)
        pixels = cells.swapaxes(1, 2).reshape(1, rows, columns)
        return Patch(region, pixels[region.inside(patch.region)].copy())


def _chosen_corners(pixels: Pixels, ceiling: float) -> Integers:
    """[n, 2]: of the patches with most detail, at each distance from the middle."""
    size = (pixels.shape[0], pixels.shape[1])
    detail, peaks = detail_in_squares(pixels[RIM:-RIM, RIM:-RIM], PITCH)
    worth = np.where(peaks < ceiling, detail, CLIPPED_WORTH * detail).ravel()
    corners = PITCH * np.indices(detail.shape).reshape(2, -1).T[np.argsort(-worth)]
    rings = np.digitize(outward((corners + PATCH / 2) / size, size), RINGS)
    return np.concatenate([corners[rings == n][:SQUARES_A_RING] for n in range(len(RINGS) + 1)])


def _patch_at(top: int, left: int) -> Region:
    return Region(top, left, top + PATCH, left + PATCH)


def _sheet(corrected: Rendering, corners: Integers) -> tuple[Floats, Integers]:
    """The patches side by side, and their corners there. A small frame is less work whole."""
    frame = whole(corrected.shape)
    if frame.area <= len(corners) * PATCH**2:
        return np.moveaxis(corrected.region(frame).values, 0, -1), corners
    patches = [corrected.region(_patch_at(*corner)).values for corner in corners.tolist()]
    patches += patches[:1] * (-len(patches) % ACROSS)
    rows = [np.concatenate(patches[n : n + ACROSS], 2) for n in range(0, len(patches), ACROSS)]
    spots = PATCH * np.column_stack(np.divmod(np.arange(len(corners)), ACROSS))
    return np.moveaxis(np.concatenate(rows, 1), 0, -1), spots


def read_blur(
    corrected: Rendering,
    ceiling: float,
    demosaicing: Sequence[Stage],
    model: Model,
    gains: Gains,
    noise: Noise,
) -> Readings:
    """`corrected` gives the mosaic or the camera RGB. Its counts clip at `ceiling`."""
    size = corrected.shape[:2]
    if min(size) < PATCH:
        return NO_READINGS
    corners = _chosen_corners(corrected.source, ceiling)
    sheet, spots = _sheet(corrected, corners)
    gauge = _Verdicts(LumaModel(model, Conditions(gains, noise, NO_BLUR, sheet.shape[:2])))
    said = Rendering(sheet, [*demosaicing, gauge], threads=corrected.threads, channels=1).array()
    squares = np.array([said[_patch_at(*spot).grown(-RIM).slices] for spot in spots.tolist()])
    cells = WINDOW // SIDE
    windows = squares.reshape(-1, 2, cells, SIDE, 2, cells, SIDE).transpose(0, 1, 4, 3, 6, 2, 5)
    widths, doubts = pooled_widths(np, windows.reshape(-1, SIDE**2, cells, cells))
    centers = corners[:, None] + RIM + WINDOW * (np.indices((2, 2)).reshape(2, -1).T + 0.5)
    return Readings(centers.reshape(-1, 2) / size, widths, doubts)
