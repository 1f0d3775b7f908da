"""Gives a model's new luma the color of the picture that it came from.

*Chroma* is red and blue less luma, over luma. It changes little across an edge of light and shade,
so it needs no model: it follows luma across edges of color, and a fixed filter enlarges it.
"""

import numpy as np

from rawstage.core.arrays import Floats, Real
from rawstage.core.regions import Size
from rawstage.isp.detail.told import LUMA
from rawstage.runtime.jit import helper, kernel, lean_kernel
from rawstage.runtime.vectors import LANES, load, store

DARK = Real(0.02)  # of luma: far below this, color is added to luma in place of scaling with it
REACH = 2  # pixels
FAINT_SLOPE = Real(0.1)  # squared, and of luma: at fainter edges, chroma mostly stays
# A half of a pixel differs from it by these times the differences between its next neighbors, and
# between those beyond. That is a quartic which keeps the pixel's mean.
NEAR, FAR = Real(11 / 64), Real(-3 / 128)

_RED, _GREEN, _BLUE = LUMA
_TO_RGB = np.array([[1, 1, 0], [1, -_RED / _GREEN, -_BLUE / _GREEN], [1, 0, 1]], np.float32)


@helper
def _chroma_row(rgb: Floats, gains: Floats, luma: Floats, y: int, chroma: Floats) -> None:
    """Here and below, chroma is [2, rows, columns], and may be a ring of the last few rows."""
    red, blue, level = rgb[0, y], rgb[2, y], luma[y]
    redness, blueness = chroma[0, y % chroma.shape[1]], chroma[1, y % chroma.shape[1]]
    red_gain, blue_gain = gains[0], gains[2]
    for x in range(len(level)):
        scale = Real(1) / (abs(level[x]) + DARK)
        redness[x] = (red[x] * red_gain - level[x]) * scale
        blueness[x] = (blue[x] * blue_gain - level[x]) * scale


@kernel
def chroma_of(rgb: Floats, gains: Floats, luma: Floats) -> Floats:
    chroma = np.empty((2, *luma.shape), np.float32)
    for y in range(len(luma)):
        _chroma_row(rgb, gains, luma, y, chroma)
    return chroma


@helper
def _halved_row(restored: Floats, y: int, row: Floats) -> None:
    above, below = restored[2 * y], restored[2 * y + 1]
    for x in range(len(above) // 2):
        row[x] = (above[2 * x] + above[2 * x + 1] + below[2 * x] + below[2 * x + 1]) * Real(0.25)


@helper
def _follow_row(
    restored: Floats, luma: Floats, chroma: Floats, y: int, rim: int, result: Floats
) -> None:
    """The chroma from where each pixel's `restored` luma lay on its edge.

    An edge between two colors is then as steep in both, and gets no gray outline.
    """
    above, own, below = luma[y - 1], luma[y], luma[y + 1]
    upper, middle, lower = (y - 1) % len(chroma[0]), y % len(chroma[0]), (y + 1) % len(chroma[0])
    row = y % len(result[0])
    for x in range(rim, len(own) - rim, LANES):
        down = load(below, x) - load(above, x)
        across = load(own, x + 1) - load(own, x - 1)
        level = abs(load(own, x)) + DARK
        steepness = down * down + across * across + FAINT_SLOPE * level * level
        gained = (load(restored, x) - load(own, x)) / steepness
        for plane in range(2):
            line = chroma[plane, middle]
            rise = load(chroma[plane, lower], x) - load(chroma[plane, upper], x)
            step = load(line, x + 1) - load(line, x - 1)
            moved = load(line, x) + gained * down * rise + gained * across * step
            store(result[plane, row], x, moved)


@helper
def _doubled_row(plane: Floats, y: int, left: int, line: Floats, row: Floats) -> None:
    """Row `y` of the doubled plane, from the small pixel `left` on. `line` is room to work in."""
    way = 1 if y % 2 else -1
    start = left - REACH
    middle, count = y // 2, len(plane)
    own = plane[middle % count, start:]
    ahead, behind = plane[(middle + way) % count, start:], plane[(middle - way) % count, start:]
    beyond = plane[(middle + 2 * way) % count, start:]
    before = plane[(middle - 2 * way) % count, start:]
    for x in range(len(row) // 2 + 2 * REACH):
        line[x] = own[x] + NEAR * (ahead[x] - behind[x]) + FAR * (beyond[x] - before[x])
    for x in range(len(row) // 2):
        slope = NEAR * (line[x + 3] - line[x + 1]) + FAR * (line[x + 4] - line[x])
        row[2 * x] = line[x + 2] - slope
        row[2 * x + 1] = line[x + 2] + slope


@helper
def _color_row(luma: Floats, redness: Floats, blueness: Floats, terms: Floats, row: Floats) -> None:
    """One color at a time, or the compiler would not vectorize. `terms` weigh the first three."""
    of_luma, of_red, of_blue = terms[0], terms[1], terms[2]
    for x in range(len(row)):
        chroma = of_red * redness[x] + of_blue * blueness[x]
        row[x] = of_luma * luma[x] + chroma * (abs(luma[x]) + DARK)


@helper
def _color_rows(
    restored: Floats,
    chroma: Floats,
    terms: Floats,
    scale: int,
    rim: int,
    y: int,
    room: Floats,
    rgb: Floats,
) -> None:
    """Those of `rgb` that come of the patch's row `y`. It starts `rim` pixels into the patch."""
    columns = rgb.shape[2]
    for line in range(scale * y, scale * (y + 1)):
        if scale == 1:
            row = y % chroma.shape[1]
            redness, blueness = chroma[0, row, rim:], chroma[1, row, rim:]
        else:
            redness, blueness = room[0, :columns], room[1, :columns]
            _doubled_row(chroma[0], line, rim, room[2], redness)
            _doubled_row(chroma[1], line, rim, room[2], blueness)
        luma = restored[line, scale * rim :]
        for color in range(3):
            _color_row(luma, redness, blueness, terms[color], rgb[color, line - scale * rim])


@kernel
def recolored(doubled: Floats, chroma: Floats, rim: int, size: Size) -> Floats:
    """RGB of this size, from `rim` small pixels on, with luma of twice the chroma's size."""
    rgb = np.empty((3, *size), np.float32)
    room = np.empty((3, doubled.shape[1]), np.float32)
    for y in range(rim, rim + size[0] // 2):
        _color_rows(doubled, chroma, _TO_RGB, 2, rim, y, room, rgb)
    return rgb


@lean_kernel
def _follow(
    restored: Floats,
    luma: Floats,
    seen: Floats,
    gains: Floats,
    terms: Floats,
    rim: int,
    rings: Floats,
    rgb: Floats,
) -> None:
    """Row by row, so that no chroma leaves the cache."""
    scale = len(restored) // len(luma)
    reach = REACH * (scale - 1)
    chroma, moved, room = rings[0], rings[1], rings[2, 0]
    first = rim - reach
    for y in range(first - 2, rim + rgb.shape[1] // scale + reach):
        _chroma_row(seen, gains, luma, y + 1, chroma)
        if y < first:
            continue
        if scale == 2:
            _halved_row(restored, y, room[0])
        _follow_row(restored[y] if scale == 1 else room[0], luma, chroma, y, first, moved)
        if y - reach >= rim:
            _color_rows(restored, moved, terms, scale, rim, y - reach, room, rgb)


def followed(
    restored: Floats, luma: Floats, seen: Floats, gains: Floats, rim: int, size: Size
) -> Floats:
    """RGB of this size, from `rim` pixels into the patch on, with the color that was `seen`."""
    rgb = np.empty((3, *size), np.float32)
    rings = np.zeros((3, 2, 2 * REACH + 1, restored.shape[1] + LANES), np.float32)
    _follow(restored, luma, seen, gains, _TO_RGB / gains[:, None], rim, rings, rgb)
    return rgb
