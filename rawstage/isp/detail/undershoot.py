"""Keeps restored luma from falling below the dark side of an edge.

A halo of a few percent of the step is invisible beside a wall, but a black ring beside a star.
Only a dark line or speck, which has brighter pixels on both sides, can truly be darker than all
that is seen around it. A star itself gets no dimmer at its peak.
"""

import numpy as np

from rawstage.core.arrays import Floats
from rawstage.inference.kernels.rows import expand_row
from rawstage.isp.detail.luma import join_row
from rawstage.isp.tiling import SIDE
from rawstage.runtime.jit import helper, kernel
from rawstage.runtime.vectors import LANES, Vector, load, maximum, minimum, splat, store

REACH = 3  # pixels, to the dark side of an edge
BANKS = 2  # pixels, to those of a valley
RIM = REACH + 3  # rows: three of the narrowest patch hold the widest vector
# Both grow where pixels are enlarged, and finer detail comes out.
LEEWAY = 0.15  # of the dark side's light
DEEPENING = 3  # how many times its depth a valley may fall further


@helper
def _floor(luma: Floats, at: int, pitch: int, scale: int) -> Vector:
    """What is read across the ends of rows, which lie `pitch` apart, is only in the halo."""
    own = darkest = banks = load(luma, at)
    brightest = splat(0.0)
    for step in (1, pitch, pitch + 1, pitch - 1):
        for distance in (1, REACH):
            pair = minimum(load(luma, at + distance * step), load(luma, at - distance * step))
            darkest = minimum(darkest, pair)
        ahead, behind = load(luma, at + BANKS * step), load(luma, at - BANKS * step)
        banks = maximum(banks, minimum(ahead, behind))
        brightest = maximum(brightest, maximum(ahead, behind))
    floor = darkest - abs(darkest) * (LEEWAY * scale) - (banks - own) * (DEEPENING * scale**2)
    # A star is four times as bright as all around it; at twice, none of this counts.
    peak = minimum(own, (own - brightest * 2) * 2)
    return maximum(floor, peak)


@kernel
def within_floors(estimate: Floats, luma: Floats) -> Floats:
    """The light of a model's estimate of [row, site, column], as a plane at its own scale.

    The rows that are within `RIM` of either end are left out.
    """
    rows, columns = luma.shape
    scale = round(estimate.shape[1] ** 0.5) // SIDE
    restored = np.empty((scale * rows, scale * columns), np.float32)
    floors = np.empty(columns + LANES, np.float32)
    for y in range(RIM, rows - RIM):
        for x in range(0, columns, LANES):
            store(floors, x, _floor(luma, y * columns + x, columns, scale))
        for line in range(scale * y, scale * (y + 1)):
            row = restored[line]
            join_row(estimate, line, row)
            expand_row(row, len(row), 1.0, 0.0)  # what passes its end is written over
            if scale == 1:
                for x in range(columns):
                    row[x] = max(row[x], floors[x])
            else:
                for x in range(columns):
                    row[2 * x] = max(row[2 * x], floors[x])
                    row[2 * x + 1] = max(row[2 * x + 1], floors[x])
    return restored
