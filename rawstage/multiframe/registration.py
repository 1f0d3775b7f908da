"""Finds where each part of a frame lies in the first frame, and whether it still fits there."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from rawstage.core.arrays import Floats, Mask
from rawstage.core.regions import Size
from rawstage.isp.geometry import sample

COARSEST, POINTS = 160, 60_000  # a pyramid's top side, and the samples for one global step
TILE, MIN_TILES = 16, 4  # local motion has one vector for each tile of this side
FIT_SIGMAS, ALIASING = 4.0, 0.45
SMOOTHING = 0.35  # what the blur before comparing leaves of white noise


@dataclass(frozen=True)
class Motion:
    """Takes a frame's pixel positions to the first frame's."""

    size: Size
    terms: Floats  # [axis, 6]: a shift, rotation, zoom and perspective, on coordinates from -1 to 1
    local: Floats | None = None  # [axis, tile rows, tile columns]

    @classmethod
    def none(cls, size: Size) -> "Motion":
        return cls(size, np.zeros((2, 6)))

    def basis(self, rows: Floats, columns: Floats) -> list[Floats]:
        y, x = ((v + 0.5) * (2 / n) - 1 for v, n in zip((rows, columns), self.size, strict=True))
        return [np.ones_like(y), y, x, y * y, x * x, y * x]

    def __call__(self, rows: Floats, columns: Floats) -> list[Floats]:
        basis, moved = self.basis(rows, columns), []
        for axis, terms in enumerate(self.terms.tolist()):
            moved.append(
                sum((t * b for t, b in zip(terms, basis, strict=True)), (rows, columns)[axis])
            )
            if self.local is not None:
                tiles = [
                    (b + 1) * (n / 2) - 0.5
                    for b, n in zip(basis[1:3], self.local.shape[1:], strict=True)
                ]
                moved[axis] = moved[axis] + sample(self.local[axis], *tiles)
        return moved

    def resized(self, size: Size) -> "Motion":
        ratio = np.divide(size, self.size)[:, None]
        local = None if self.local is None else (self.local * ratio[..., None]).astype(np.float32)
        return Motion(size, self.terms * ratio, local)

    def inverse(self, rows: Floats, columns: Floats) -> list[Floats]:
        guess = [rows, columns]
        for _ in range(4):
            guess = [
                g + v - m for g, v, m in zip(guess, (rows, columns), self(*guess), strict=True)
            ]
        return guess


def grid(size: Size, step: int = 1) -> tuple[Floats, Floats]:
    rows, columns = (np.arange(0, side, step, dtype=np.float32) for side in size)
    return rows[:, None], columns[None]


def pyramid(image: Floats) -> list[Floats]:
    levels = [ndimage.gaussian_filter(image, 0.8)]
    while max(levels[-1].shape) > COARSEST and min(levels[-1].shape) > 32:
        shape = np.array(levels[-1].shape)
        places = (
            (g + 0.5) * (n / (n // 2)) - 0.5
            for g, n in zip(grid(shape // 2), shape.tolist(), strict=True)
        )
        levels.append(sample(ndimage.gaussian_filter(levels[-1], 0.9), *places))
    return levels


def _inside(places: Sequence[Floats], size: Size, rim: float = 0) -> Mask:
    rows, columns = places
    return (
        (rows >= rim)
        & (rows <= size[0] - 1 - rim)
        & (columns >= rim)
        & (columns <= size[1] - 1 - rim)
    )


def _whole_shift(first: Floats, frame: Floats) -> Floats:
    """By phase correlation, whitened only in part so that noise does not lead it."""
    window = np.outer(*(np.hanning(side + 2)[1:-1] ** 0.5 for side in first.shape))
    cross = np.prod(
        [fft.rfft2((each - each.mean()) * window) for each in (first, frame[::-1, ::-1])], 0
    )
    peak = fft.irfft2(cross / (np.abs(cross) ** 0.6 + 1e-12), first.shape).argmax()
    shape = np.array(first.shape)
    return (np.unravel_index(peak, first.shape) + shape // 2 + 1) % shape - shape // 2


def _refined(first: Floats, frame: Floats, motion: Motion, steps: int) -> Motion:
    """Gauss-Newton on the global terms, with a gain and offset, discounting what has moved."""
    step = max(int((frame.size / POINTS) ** 0.5), 1)
    places, values = np.broadcast_arrays(*grid(motion.size, step)), frame[::step, ::step]
    basis, slopes = np.array(motion.basis(*places)), np.gradient(frame)
    columns = [
        *(slopes[0][::step, ::step] * basis),
        *(slopes[1][::step, ::step] * basis),
        values,
        basis[0],
    ]
    system, terms = np.reshape(columns, (len(columns), -1)).astype(float), motion.terms
    # What hand shake does to a picture of this size, in pixels, keeps small pictures steady.
    usual = np.r_[
        np.tile([1e3, *[0.01 * max(motion.size)] * 2, *[0.001 * max(motion.size)] * 3], 2), 1e3, 1e3
    ]
    light = np.zeros(2)
    for _ in range(steps):
        moved = Motion(motion.size, terms)(*places)
        inside = (_inside(moved, motion.size, 0.5) & _inside(places, motion.size, 1)).ravel()
        if inside.sum() < 16:
            break
        misses = (values - sample(first, *moved)).ravel()
        left = misses - light @ system[-2:]
        variance = (1.5 * np.median(np.abs(left[inside]))) ** 2 + 1e-8
        weighted = (
            system * (inside / (variance + left**2 / 9)) / 8
        )  # blurred neighbors share their noise
        pull = np.r_[terms.ravel(), 0, 0] / usual**2
        change = np.linalg.solve(weighted @ system.T + np.diag(usual**-2), weighted @ misses - pull)
        terms, light = terms + change[:-2].reshape(2, 6), change[-2:]
        if np.abs(change[:-2]).max() < 0.003:
            break
    return Motion(motion.size, terms)


def _tile_sums(values: Floats, tiles: Size) -> Floats:
    starts = [np.arange(n) * side // n for n, side in zip(tiles, values.shape, strict=True)]
    sums = np.add.reduceat(np.add.reduceat(values, starts[1], 1), starts[0], 0)
    return ndimage.gaussian_filter(sums.astype(float), 0.7, mode="nearest")


def _with_local(first: Floats, frame: Floats, motion: Motion) -> Motion:
    """One Lucas-Kanade step for each tile. A step within its own uncertainty is not taken."""
    tiles = (frame.shape[0] // TILE, frame.shape[1] // TILE)
    if min(tiles) < MIN_TILES:
        return motion
    local = np.zeros((2, *tiles)) if motion.local is None else motion.local
    local = np.array(
        [
            ndimage.zoom(
                each, np.divide(tiles, each.shape), order=1, mode="nearest", grid_mode=True
            )
            for each in local
        ]
    )
    moved = Motion(motion.size, motion.terms, local.astype(np.float32))(*grid(motion.size))
    warped, inside = sample(first, *moved), _inside(moved, motion.size, 1)
    misses = (frame - warped) * inside
    misses -= ndimage.uniform_filter(misses, TILE)
    down, across = (each * inside for each in np.gradient((frame + warped) / 2))
    products = (
        down * down,
        down * across,
        across * across,
        down * misses,
        across * misses,
        misses * misses,
    )
    yy, yx, xx, ye, xe, ee = (_tile_sums(each, tiles) for each in products)
    normal = np.moveaxis(np.array([[yy, yx], [yx, xx]]), (0, 1), (2, 3)) + 1e-9 * np.eye(2)
    noise = 16 * ee / TILE**2  # with room for aliasing, and for noise that neighbors share
    damped = normal + (noise + 0.02 * (yy + xx))[..., None, None] * np.eye(2)
    step = np.linalg.solve(damped, np.stack([ye, xe], -1)[..., None])[..., 0]
    total = np.moveaxis(local, 0, -1) + step.clip(-1.5, 1.5)
    significance = np.einsum("...i,...ij,...j->...", total, normal, total) / (noise + 1e-12)
    total *= (significance**2 / (significance**2 + 16))[..., None]
    return Motion(motion.size, motion.terms, np.moveaxis(total, -1, 0).astype(np.float32))


def register(first: list[Floats], frame: list[Floats]) -> Motion:
    """From the two pyramids."""
    size, terms = (first[-1].shape[0], first[-1].shape[1]), np.zeros((2, 6))
    terms[:, 0] = _whole_shift(first[-1], frame[-1])
    motion = Motion(size, terms)
    for level in reversed(range(len(first))):
        motion = motion.resized((first[level].shape[0], first[level].shape[1]))
        motion = _refined(first[level], frame[level], motion, 20 if level == len(first) - 1 else 4)
    for level in reversed(range(min(len(first), 3))):
        motion = motion.resized((first[level].shape[0], first[level].shape[1]))
        for _ in range(2):
            motion = _with_local(first[level], frame[level], motion)
    return motion


@dataclass(frozen=True)
class Fit:
    gain: float  # brings the frame to the first one's exposure
    trust: Floats  # 0 to 255, on the frame's own grid
    likeness: float  # correlation with the first frame
    noise: float  # the deviation in tones that the two frames' difference suggests
    sharpness: float  # fine detail, over the first frame's


def tones(colors: Floats) -> Floats:
    return np.sqrt(colors.clip(0) + np.float32(0.002))


def fit(first: Floats, frame: Floats, motion: Motion, noise: float) -> Fit:
    """Both are [channels, rows, columns]. `noise` is its deviation in their tones."""
    moved = motion(*grid(motion.size))
    warped, inside = (
        np.stack([sample(each, *moved) for each in first]),
        _inside(moved, motion.size, -0.5),
    )
    if inside.mean() < 0.2:
        return Fit(1.0, np.zeros(motion.size, np.uint8), 0.0, noise, 1.0)
    warped, frame = (ndimage.gaussian_filter(each, (0, 0.8, 0.8)) for each in (warped, frame))
    step = max(int((inside.size / 4 / POINTS) ** 0.5), 1)
    ours, theirs = (
        each[:, ::step, ::step].mean(0)[inside[::step, ::step]] for each in (warped, frame)
    )
    lit = (np.maximum(ours, theirs) < 0.7) & (theirs > 0.5 * np.median(theirs)) & (theirs > 0)
    gain = float(np.clip(np.median(ours[lit] / theirs[lit]), 1 / 64, 64)) if lit.sum() > 30 else 1.0
    gain = 1.0 if abs(gain - 1) < 0.003 else gain
    warped, frame = tones(warped), tones(frame * gain)
    grays = [each.mean(0) for each in (warped, frame)]
    contrast = ndimage.maximum_filter(grays[0], 3) - ndimage.minimum_filter(grays[0], 3)
    allowed = FIT_SIGMAS * SMOOTHING * noise * (1 + gain) ** 0.5 + 0.004 + ALIASING * contrast
    excess = ndimage.maximum_filter(np.abs(warped - frame).max(0) / allowed, 5)
    trust = (inside * (2 - excess.clip(1, 2)) ** 2 * 255).astype(np.uint8)
    ours, theirs = (each[inside][:: step**2] for each in grays)
    ours, theirs, floor = ours - ours.mean(), theirs - theirs.mean(), len(ours) * (noise**2 + 1e-5)
    likeness = (ours @ theirs + floor) / np.sqrt((ours @ ours + floor) * (theirs @ theirs + floor))
    # Low quantiles, since edges and moving things differ for other reasons.
    squares = ndimage.uniform_filter((warped[len(warped) // 2] - frame[len(frame) // 2]) ** 2, 5)
    seen = np.sqrt(np.quantile(squares[inside][:: step**2], 0.25) * 1.6 / (1 + gain)) / SMOOTHING
    busy = inside & (contrast >= np.quantile(contrast[::step, ::step], 0.8))
    ours, theirs = (ndimage.laplace(each)[busy] for each in grays)
    floor = len(ours) * 0.3 * noise**2 + 1e-9
    sharpness = np.sqrt((theirs @ theirs + floor) / (ours @ ours + floor))
    return Fit(gain, trust, float(likeness), float(seen), float(sharpness))
