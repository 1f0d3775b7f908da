"""Moves red and blue into register with green, before demosaicing, which takes them to be so.

Each is resampled along its rows, and then along its columns. Its own samples are too sparse for
that, so green lends the fine detail between them. The weights are those of kriging.
"""

import functools
from typing import NamedTuple

import numpy as np

from rawstage.core.arrays import Floats, Gains, Integers
from rawstage.core.cfa import BLUE, GREEN, RED, Cfa
from rawstage.core.regions import Region, Size, whole
from rawstage.core.stage import Patch, Stage
from rawstage.isp.sensor.aberration import Complexes, field_terms
from rawstage.runtime import vectors as v
from rawstage.runtime.intrinsics import LANES, Vector
from rawstage.runtime.jit import helper, kernel

MAX_SHIFT = 8  # pixels
STEPS = 8  # to a pixel
TILE_ROWS, TILE_COLUMNS = 16, 32  # a tile has one shift, so that its pixels share their weights
OWN_TAPS, TAPS = 4, 14  # the rest are greens, from three lines
SMOOTHNESS = 1.0  # pixels, over which a lens leaves neighbors alike
COLORFULNESS = 0.1  # the variance of detail that a color has to itself, over that which is shared
GREEN_NOISE, OWN_NOISE = 0.02, 0.1  # the latter a pixel from any sample: on one, it is kept whole
FIRM = 1e6  # a variance so large that the weights cancel whatever has it
OVERSHOOT = 0.3  # past the color's own samples, as a share of them
GLARE = 10  # there is no undershoot beside a sample so many times as bright, so lamps get no ring


class Move(NamedTuple):
    """One pass over one color."""

    plane: int
    shifts: Integers  # [tile, tile, 2]: whole pixels aside of the line, and steps along it
    sites: Integers  # [site, 2]
    offsets: Integers  # [site, aside, step, tap, 2]
    weights: Floats  # [site, aside, step, tap]


def _kriging(places: Complexes) -> Floats:
    """[..., tap]: the weights of samples at these places, along + i·across, for the color at 0.

    Each line's greens add up to nothing, so an edge along the lines stays exactly as it is.
    """
    own = np.arange(TAPS) < OWN_TAPS
    same_color = own[:, None] == own
    apart = places[..., None] - places[..., None, :]
    system = -np.hypot(abs(apart), SMOOTHNESS) * (1 + COLORFULNESS * same_color)
    system += FIRM * (same_color & (apart.imag == 0))
    gap = abs(places[..., :1, None]).clip(None, 1)
    system += np.eye(TAPS) * np.where(own, OWN_NOISE * gap**2, GREEN_NOISE)
    target = -np.hypot(abs(places), SMOOTHNESS) * (1 + COLORFULNESS * own) + FIRM * own
    return np.linalg.solve(system, target[..., None])[..., 0]


@functools.lru_cache(32)
def _taps(
    cfa: Cfa | None, color: int, reach: int, upright: bool
) -> tuple[Integers, Integers, Floats]:
    """The last three fields of a `Move`, for shifts from -reach to reach pixels.

    Until the columns are done too, the greens that saw the same as a row lie aside of it.
    """
    colors = (cfa.colors.T if upright else cfa.colors) if cfa else np.array([[color]])
    side = len(colors)
    sites = np.argwhere(colors == color)
    shifts = np.arange(-reach * STEPS, reach * STEPS + 1)[:, None] / STEPS
    asides = [0] if upright else range(-reach, reach + 1)
    line = np.arange(-reach - 2 * side, reach + 2 * side + 1)
    near = np.array(list(np.ndindex(3, 13))) - (1, 6)
    near = near[(near**2 @ (4, 1)).argsort(kind="stable")]  # its own line counts most
    offsets = np.zeros((len(sites), len(asides), len(shifts), TAPS, 2), np.int64)
    for taps, site in zip(offsets, sites, strict=True):
        own = line[colors[site[0], (site[1] + line) % side] == color]
        taps[..., :OWN_TAPS, 1] = own[abs(own - shifts).argsort(kind="stable")[:, :OWN_TAPS]]
        for each, aside in zip(taps, asides, strict=True):
            moved = near - (aside, 0)
            greens = moved[colors[*((site + moved) % side).T] == GREEN] if cfa else moved
            each[:, OWN_TAPS:] = greens[: TAPS - OWN_TAPS]
    places = offsets @ (1j, 1)
    places[..., :OWN_TAPS] -= shifts
    places[..., OWN_TAPS:] += 1j * np.reshape(asides, (-1, 1, 1))
    order = [1, 0] if upright else [0, 1]
    return sites.take(order, -1), offsets.take(order, -1), _kriging(places).astype(np.float32)


@helper
def _weighted(own: Floats, green: Floats, at: int, starts: Integers, weights: Floats) -> Vector:
    low = high = v.load(own, at + starts[0])
    total = low * weights[0]
    for tap in range(1, OWN_TAPS):
        value = v.load(own, at + starts[tap])
        total = v.multiply_add(value, weights[tap], total)
        low = v.minimum(low, value)
        high = v.maximum(high, value)
    lent = v.load(green, at + starts[OWN_TAPS]) * weights[OWN_TAPS]
    for tap in range(OWN_TAPS + 1, TAPS):
        lent = v.multiply_add(v.load(green, at + starts[tap]), weights[tap], lent)
    slack = v.maximum(v.multiply_add(abs(high), -1 / GLARE, abs(low)), 0.0)
    total = v.maximum(total + lent, v.multiply_add(slack, -OVERSHOOT, low))
    return v.minimum(total, v.multiply_add(abs(high), OVERSHOOT, high))


@kernel
def _resample(
    target: Floats, source: Floats, frame: Region, rows: tuple[int, int], side: int, move: Move
) -> None:
    """Makes these rows. The arrays hold `frame`, which is whole tiles across."""
    plane, shifts, sites, offsets, weights = move
    result, own, green = target[plane], source[plane], source[GREEN % len(source)]
    width = result.shape[1]
    starts = np.empty(TAPS, np.int64)
    shares = np.empty(TAPS, np.float32)
    # Whole vectors are worked out, and the site's own lanes kept.
    wanted = np.zeros(TILE_COLUMNS + side, np.float32)
    wanted[::side] = 1
    for tile_row in range(rows[0] // TILE_ROWS, (rows[1] - 1) // TILE_ROWS + 1):
        top = max(tile_row * TILE_ROWS, rows[0])
        bottom = min((tile_row + 1) * TILE_ROWS, rows[1])
        line = shifts[min(max(tile_row, 0), len(shifts) - 1)]
        for left in range(frame.left, frame.right, TILE_COLUMNS):
            aside, step = line[min(max(left // TILE_COLUMNS, 0), len(line) - 1)]
            for site in range(len(sites) if step else 0):
                entry = (site, aside + weights.shape[1] // 2, step + weights.shape[2] // 2)
                for tap in range(TAPS):
                    starts[tap] = offsets[*entry, tap, 0] * width + offsets[*entry, tap, 1]
                    shares[tap] = weights[*entry, tap]
                phase = (left - sites[site, 1]) % side
                for y in range(top + (sites[site, 0] - top) % side, bottom, side):
                    for lane in range(0, TILE_COLUMNS, LANES):
                        at = (y - frame.top) * width + left - frame.left + lane
                        moved = _weighted(own, green, at, starts, shares)
                        lanes = v.load(wanted, phase + lane)
                        v.store(result, at, v.where_positive(lanes, moved, v.load(result, at)))


def _repeat_ends(lines: Floats, known: slice, side: int) -> None:
    """Fills the rest with the outermost squares, since a mirror would break most patterns."""
    lines[: known.start] = lines[known.start + np.arange(-known.start, 0) % side]
    lines[known.stop :] = lines[known.stop - side + np.arange(len(lines) - known.stop) % side]


class LateralAberration(Stage):
    """Moves red and blue back by the shifts that `measure_aberration` found.

    Expects a leveled color mosaic of any pattern, or three colors, and the gains that would
    balance it. Green stays as it is, and so does the lens's distortion.
    """

    def __init__(self, factors: Floats, cfa: Cfa | None, gains: Gains, size: Size) -> None:
        self.side = cfa.side if cfa else 1
        self.picture = whole(size)
        down = np.arange(0, size[0], TILE_ROWS) + TILE_ROWS / 2
        across = np.arange(0, size[1], TILE_COLUMNS) + TILE_COLUMNS / 2
        terms = field_terms((across + 1j * down[:, None]).astype(np.complex64), size)
        fields = np.einsum("ct,tyx->cyx", factors.astype(np.float32), terms.view(np.float32))
        fields = fields.clip(-MAX_SHIFT, MAX_SHIFT)
        self.passes: tuple[list[Move], list[Move]] = ([], [])  # along rows, then along columns
        for color, field in zip((RED, BLUE), fields, strict=True):
            x, y = field[:, 0::2], field[:, 1::2]
            reach = int(abs(field).max()) + 1
            for upright, aside, along in ((False, y, x), (True, 0 * x, y)):
                sites, offsets, weights = _taps(cfa, color, reach, upright)
                weights = weights.copy()
                weights[..., OWN_TAPS:] *= gains[GREEN] / gains[color]
                shifts = np.rint(np.dstack([aside, STEPS * along])).astype(np.int8)
                self.passes[upright].append(
                    Move(0 if cfa else color, shifts, sites, offsets, weights)
                )
        by_rows, by_columns = (
            np.max([abs(move.offsets).max((0, 1, 2, 3)) for move in moves], 0).tolist()
            for moves in self.passes
        )
        self.margin = by_columns[0]  # the rows that the first pass makes for the second
        self.halo = max(self.margin + by_rows[0], by_rows[1])

    def needs(self, region: Region) -> Region:
        return region.grown(self.halo).overlap(self.picture)

    def apply(self, patch: Patch, region: Region) -> Patch:
        # A spare row at each end takes the reads that run past a row.
        frame = region.grown(self.halo + 1).aligned((1, TILE_COLUMNS))
        values = np.zeros((len(patch.values), *frame.size), np.float32)
        _, rows, columns = patch.region.inside(frame)
        values[:, rows, columns] = patch.values
        if patch.region != region.grown(self.halo):
            _repeat_ends(values.swapaxes(0, 1), rows, self.side)
            _repeat_ends(values.swapaxes(0, 2), columns, self.side)
        for margin, moves in zip((self.margin, 0), self.passes, strict=True):
            source = values.copy()
            made = (region.top - margin, region.bottom + margin)
            for move in moves:
                _resample(values, source, frame, made, self.side, move)
        return patch.cropped(region, values[region.inside(frame)].copy())
