"""Strips of rows, which stand in for the whole frame while a picture is planned."""

import numpy as np
from numpy.typing import NDArray

from rawstage.core.arrays import Floats, Integers, Pixels
from rawstage.core.cfa import Cfa, Sample
from rawstage.core.regions import Region
from rawstage.core.stage import Patch
from rawstage.runtime.driver import Rendering


def evenly(count: int, most: int) -> Integers:
    """At most so many of the numbers below `count`, evenly spaced."""
    taken = min(count, most)
    return (2 * np.arange(taken) + 1) * count // (2 * max(taken, 1))


def strips(rendering: Rendering, region: Region, height: int, most: int) -> list[Patch]:
    """Across the region, and spread down it at multiples of their height from its top."""
    tops = region.top + height * evenly(region.size[0] // height, most)
    return [
        rendering.region(Region(top, region.left, top + height, region.right))
        for top in tops.tolist()
    ]


def windows(values: NDArray[Sample], width: int, most: int) -> NDArray[Sample]:
    """[..., rows, columns] as [..., rows, windows, width], with windows spread across."""
    count = values.shape[-1] // width
    cut = values[..., : count * width].reshape(*values.shape[:-1], count, width)
    return cut[..., :: -(-count // most), :]


def cell_colors(cells: Pixels, cfa: Cfa | None) -> Floats:
    """[strips, channel, row, cells, column] as [color, strips, cells].

    A cell is one square of the pattern. For a color that it lacks, all its samples stand in.
    """
    if cfa is None:
        return np.moveaxis(cells[:, :, 0, :, 0], 1, 0).astype(np.float32)
    seen = cfa.colors[: cells.shape[2], : cells.shape[4]]
    colors = np.zeros((3, len(cells), cells.shape[3]), np.float32)
    for color, mean in enumerate(colors):
        sites = np.argwhere(seen == color if color in seen else seen >= 0).tolist()
        for row, column in sites:
            mean += cells[:, 0, row, :, column]
        mean /= len(sites)
    return colors
