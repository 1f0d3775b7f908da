"""A frame as one gray plane without hot pixels and lines, which stay put while the sky moves."""

from typing import NamedTuple

import numpy as np

from rawstage.core.arrays import Floats
from rawstage.core.estimation import robust_sigma
from rawstage.runtime.jit import helper, kernel

LEAST_NOISE = 1e-6
LEAST_SPILL = 0.05  # of a star's brightest pixel onto those next door, along both axes
HOT_SIGMAS = 10  # a pixel that stands out by less could not pass for a star
LINES = 200  # that are sampled
FAR = 4  # pixels from a star's middle, where it is all but over


class Sky(NamedTuple):
    gray: Floats  # the sites of a mosaic are brought to one level
    noise: float  # the deviation of a pixel
    hot: Floats  # what each pixel lost by being mended


@helper
def _around(gray: Floats, y: int, x: int, down: int, across: int) -> tuple[float, float]:
    """The pixels this far before and after one. Past the edge, the other stands in."""
    has_before = y >= down and x >= across
    has_after = y + down < gray.shape[0] and x + across < gray.shape[1]
    before = gray[y - down, x - across] if has_before else gray[y + down, x + across]
    return before, gray[y + down, x + across] if has_after else before


@kernel
def _mend(gray: Floats, noise: float, hot: Floats) -> None:
    """In place, and cold pixels too. Unlike stars, they spill nothing onto those next door."""
    for y in range(gray.shape[0]):
        for x in range(gray.shape[1]):
            # Each axis alone, since hot pixels come in pairs and columns too.
            for down, across in ((0, 1), (1, 0)):
                before, after = _around(gray, y, x, down, across)
                near = (before + after) / 2
                rise = abs(gray[y, x] - near)
                if rise <= HOT_SIGMAS * noise:
                    continue
                # Under a colored glow, a mosaic's sites differ. So like is compared with like.
                before, after = _around(gray, y, x, FAR * down, FAR * across)
                rise = min(rise, abs(gray[y, x] - (before + after) / 2))
                before, after = _around(gray, y, x, (FAR + 1) * down, (FAR + 1) * across)
                spill = abs(near - min(before, after))
                if rise > HOT_SIGMAS * noise and spill < LEAST_SPILL * rise + 2 * noise:
                    hot[y, x] += gray[y, x] - near
                    gray[y, x] = near


def _mend_columns(gray: Floats, apart: int, hot: Floats) -> None:
    """In place: those that, in most rows, lie above or below both of their like on either side."""
    rows = gray[:: max(len(gray) // LINES, 1)]
    before, own, after = rows[:, : -2 * apart], rows[:, apart:-apart], rows[:, 2 * apart :]
    rises = np.median(own - own.clip(np.minimum(before, after), np.maximum(before, after)), 0)
    warm = np.flatnonzero(rises)
    gray[:, warm + apart] -= rises[warm]
    hot[:, warm + apart] += rises[warm]


def sky_of(planes: Floats, side: int) -> Sky:
    """Of [channels, rows, columns], at least 2 · FAR + 2 each way. `side` is the pattern's."""
    gray = planes.mean(0) if len(planes) > 1 else planes[0].copy()
    for row, column in np.ndindex(side, side):
        site = gray[row::side, column::side]
        site -= np.median(site[::8, ::8])
    # Third differences, since the median of first ones is as coarse as the counts.
    lines = gray[:: max(len(gray) // LINES, 1)]
    noise = max(robust_sigma(np.diff(lines[:, :: side + 2], 3)) / 20**0.5, LEAST_NOISE)
    hot = np.zeros(gray.shape, np.float32)
    _mend_columns(gray, max(side, 2), hot)
    _mend_columns(gray.T, max(side, 2), hot.T)
    _mend(gray, noise, hot)
    return Sky(gray, noise, hot)
