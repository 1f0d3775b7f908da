"""Lateral chromatic aberration: red and blue drawn a little larger or smaller than green.

It is undone on the mosaic, since demosaicing takes the three colors to be in register.
"""

import numpy as np

from rawstage.core.arrays import Floats
from rawstage.core.cfa import RED, Cfa
from rawstage.core.regions import Region, Size
from rawstage.core.stage import Patch, Stage
from rawstage.isp.geometry import sample
from rawstage.runtime.driver import Rendering

WINDOW, WINDOWS = 96, 12  # pixels a side, and how many each way
MAX_SHIFT = 8  # pixels


def _outward(rows: Floats, columns: Floats, size: Size) -> tuple[Floats, Floats]:
    """From the center, with the corners at distance 1."""
    radius = float(np.hypot(*size)) / 2
    return (rows - (size[0] - 1) / 2) / radius, (columns - (size[1] - 1) / 2) / radius


def _smooth(planes: Floats, times: int = 1) -> Floats:
    """By (1, 2, 1) each way, losing a pixel all round each time."""
    for _ in range(2 * times):
        planes = ((planes[..., :-2] + planes[..., 2:] + 2 * planes[..., 1:-1]) / 4).swapaxes(-1, -2)
    return planes


def _radial_shift(color: Floats, green: Floats, direction: Floats) -> tuple[float, float]:
    """How far `color` lies from `green` along the direction, and the weight of that figure."""
    rows, columns = np.indices(color.shape)[:, 5:-5, 5:-5]
    shift, weight, reference = (
        0.0,
        0.0,
        np.diff(green[5:-5, 5:-5], axis=int(abs(direction).argmax())),
    )
    for _ in range(4):
        moved = sample(color, rows + shift * direction[0], columns + shift * direction[1])
        slope = np.tensordot(direction, np.gradient(moved), 1)
        # On differences, so that slow changes of color do not count.
        own, steps = (
            np.diff(each, axis=int(abs(direction).argmax())).ravel() for each in (moved, slope)
        )
        system = np.column_stack([reference.ravel(), -steps]).astype(float)
        (gain, step), misfit, rank, _ = np.linalg.lstsq(system, own)
        if rank < 2 or not 0.2 < gain < 5:
            return 0.0, 0.0
        shift = float(np.clip(shift + step, -MAX_SHIFT / 2, MAX_SHIFT / 2))
        weight = float(steps @ steps / (misfit[0] + 1e-3 * own @ own + 1e-12))
    return 2 * shift, weight


def measure_aberration(rendering: Rendering, cfa: Cfa) -> Floats:
    """For red and blue, (k, l) such that at distance r they lie k·r + l·r³ pixels too far out."""
    size, found = (rendering.shape[0], rendering.shape[1]), []
    if min(size) < 2 * WINDOW:
        return np.zeros((2, 2))
    starts = [
        np.linspace(0, n - WINDOW - 2, WINDOWS).astype(int) // 2 * 2 + red
        for n, red in zip(size, cfa.first(RED), strict=True)
    ]
    for top in starts[0].tolist():
        for left in starts[1].tolist():
            mosaic = rendering.region(Region(top, left, top + WINDOW, left + WINDOW)).values[0]
            place = np.array(
                _outward(np.array(top + WINDOW / 2), np.array(left + WINDOW / 2), size)
            )
            radius, planes = np.hypot(*place), np.zeros((3, WINDOW, WINDOW), np.float32)
            for (y, x), color in zip(np.ndindex(2, 2), (0, 1, 1, 2), strict=True):
                planes[color, y::2, x::2] = mosaic[y::2, x::2] * (2 if color == 1 else 4)
            red, green, blue = np.sqrt(_smooth(planes, 4)[:, ::2, ::2].clip(0, 0.95) + 0.003)
            shifts = [_radial_shift(each, green, place / (radius + 1e-9)) for each in (red, blue)]
            found.append([(radius, *each) for each in shifts])
    terms = np.zeros((2, 2))
    for color, (radius, shift, weight) in enumerate(np.transpose(found, (1, 2, 0))):
        basis, trust = np.column_stack([radius, radius**3]), weight
        for _ in range(6):
            normal = basis.T * trust @ basis + np.diag([0.5, 2 + 0.002 * trust.sum()])
            terms[color] = np.linalg.solve(normal, basis.T * trust @ shift)
            trust = weight / (1 + ((shift - basis @ terms[color]) / 0.15) ** 2)
    return terms


class LateralAberration(Stage):
    """Moves red's and blue's difference from green, which aliases less than they do."""

    halo = MAX_SHIFT + 8

    def __init__(self, terms: Floats, cfa: Cfa, gains: Floats, size: Size) -> None:
        self.terms, self.red, self.extent = terms.tolist(), cfa.first(RED), size
        self.ratios = (gains[1] / gains[::2]).tolist()

    def apply(self, patch: Patch, region: Region) -> Patch:
        mosaic, outer = patch.values[0], patch.region
        green, result = mosaic.copy(), mosaic.copy()
        firsts = [
            ((self.red[0] + n - outer.top) % 2, (self.red[1] + n - outer.left) % 2) for n in (0, 1)
        ]
        across = (
            np.roll(mosaic, 1, 0)
            + np.roll(mosaic, -1, 0)
            + np.roll(mosaic, 1, 1)
            + np.roll(mosaic, -1, 1)
        ) / 4
        for y, x in firsts:
            green[y::2, x::2] = across[y::2, x::2]
        for (y, x), (linear, cubic), ratio in zip(firsts, self.terms, self.ratios, strict=True):
            rows = np.arange(y, outer.size[0], 2, dtype=np.float32)[:, None]
            columns = np.arange(x, outer.size[1], 2, dtype=np.float32)
            down, right = _outward(rows + outer.top, columns + outer.left, self.extent)
            factor = (linear + cubic * (down**2 + right**2)).clip(-MAX_SHIFT, MAX_SHIFT)
            down, right = down * factor, right * factor
            difference = mosaic[y::2, x::2] - ratio * sample(green, rows - down, columns - right)
            moved = sample(difference, (rows - y + down) / 2, (columns - x + right) / 2)
            result[y::2, x::2] = moved + ratio * green[y::2, x::2]
        return patch.cropped(region, result[None][region.inside(outer)].copy())
