"""Evens out vignetting and color shading, from a DNG's gain maps or a flat frame."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rawstage.core.arrays import Floats
from rawstage.core.capture import GainMap
from rawstage.core.cfa import Cfa
from rawstage.core.records import Flat
from rawstage.core.regions import Region, Size, whole
from rawstage.core.stage import Patch, Stage
from rawstage.runtime.jit import kernel


@kernel
def _multiply(target: Floats, grid: Floats, rows: Floats, columns: Floats) -> None:
    """By the grid's value at these positions, interpolated, and held level past its edges."""
    places = np.minimum(np.maximum(columns, 0.0), grid.shape[1] - 1.0)
    before = places.astype(np.uint32)
    share, line = (places - before).astype(np.float32), np.zeros(grid.shape[1] + 1, np.float32)
    for y in range(len(rows)):
        place = min(max(rows[y], 0.0), len(grid) - 1.0)
        above, below = grid[int(place)], grid[min(int(place) + 1, len(grid) - 1)]
        for x in range(before[0], min(before[-1] + 2, grid.shape[1])):
            line[x] = above[x] + (below[x] - above[x]) * (place - int(place))
        for x in range(len(columns)):
            target[y, x] *= line[before[x]] + (line[before[x] + 1] - line[before[x]]) * share[x]


def flat_maps(flat: Flat) -> list[GainMap]:
    """With one more bin all round, so that the slope goes on to the very edge."""
    spacing = np.floor_divide(flat.size, 2) * 2 / flat.gains.shape[1:]
    return [
        GainMap(
            np.pad(gains, 1, "reflect", reflect_type="odd")[None].astype(np.float32),
            tuple(np.add((y, x), -spacing / 2 - 1)),
            tuple(spacing),
            whole(flat.size)._replace(top=y, left=x),
            (2, 2),
        )
        for (y, x), gains in zip(np.ndindex(2, 2), flat.gains, strict=True)
    ]


def _by_site(gain_map: GainMap, cfa: Cfa) -> list[GainMap]:
    """A map of three colors, as maps of the mosaic's sites."""
    if len(gain_map.gains) == 1:
        return [gain_map]
    top, left = gain_map.area[:2]
    return [
        replace(
            gain_map,
            gains=gain_map.gains[color][None],
            area=gain_map.area._replace(top=top + (y - top) % 2, left=left + (x - left) % 2),
            pitch=(2, 2),
        )
        for (y, x), color in zip(np.ndindex(2, 2), cfa.colors.ravel(), strict=True)
    ]


class Shade(Stage):
    """With `remember`, the gain travels on with the patch, for the noise model."""

    def __init__(self, maps: Sequence[GainMap], cfa: Cfa | None, remember: bool = False):
        self.maps = [part for each in maps for part in _by_site(each, cfa)] if cfa else maps
        self.remember = remember

    def apply(self, patch: Patch, region: Region) -> Patch:
        gain = np.ones_like(patch.values)
        for each in self.maps:
            shared = each.area.overlap(region)
            places = [
                np.arange(
                    shared[axis] + (each.area[axis] - shared[axis]) % pitch, shared[axis + 2], pitch
                )
                for axis, pitch in enumerate(each.pitch)
            ]
            if not (len(places[0]) and len(places[1])):
                continue
            part = gain[:, places[0][0] - region.top :: each.pitch[0]]
            part = part[:, :, places[1][0] - region.left :: each.pitch[1]]
            rows, columns = ((places[n] - each.origin[n]) / each.spacing[n] for n in (0, 1))
            for channel, target in enumerate(part):
                _multiply(target, each.gains[channel % len(each.gains)], rows, columns)
        np.multiply(patch.values, gain, patch.values)
        return replace(patch, gain=gain) if self.remember else patch

    def peak(self, size: Size, channels: int) -> float:
        """The largest gain, from rows spread down the frame."""
        tops = np.linspace(0, size[0] - 2, 33).astype(int).tolist()
        strips = (Region(top, 0, top + 2, size[1]) for top in tops)
        ones = (Patch(each, np.ones((channels, *each.size), np.float32)) for each in strips)
        return max(float(self.apply(each, each.region).values.max()) for each in ones)
