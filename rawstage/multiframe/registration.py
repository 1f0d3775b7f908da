"""Finds where each part of a frame lies in the first frame."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from rawstage.core.arrays import Floats, Mask
from rawstage.core.estimation import cauchy_weights, regularized_fit, robust_sigma
from rawstage.core.gaussian import gaussian_taps
from rawstage.core.regions import Size, whole
from rawstage.isp.geometry import sample
from rawstage.multiframe.filters import box, smoothed
from rawstage.multiframe.motion import Motion, grid, inside, warped
from rawstage.runtime.jit import kernel

COARSEST = 160  # the longer side of a pyramid's top, in pixels
NARROWEST = 32  # a level with a side this short is not halved again
HALVING = gaussian_taps(1.0, 6)
WHITENING = 0.6  # of the cross spectrum: 1 would leave only its phase
FULL_VOTE = 0.7  # the quantile of detail from which more contrast counts for no more
RIVALS = 8  # peaks of the correlation that are tried
POINTS = 60_000  # for one global step at the finest level; the coarser ones take a quarter
SETTLED = 0.003  # pixels: a global step this small is the last
OUTLIER = 3  # standard deviations
LEAST_VARIANCE = 1e-8
CORRELATED_NEIGHBORS = 8  # so many blurred pixels share their noise
TILE = 12  # local motion has one vector for each tile of this side
MIN_TILES = 4
LOCAL_LEVELS = 3
MAX_LOCAL_STEP = 1.5  # pixels
CORRELATED_IN_TILES = 16  # more than in the whole picture, to leave room for aliasing
LOCAL_DAMPING = 0.02  # Levenberg's, as a share of a tile's squared slopes
SIGNIFICANT = 4  # the chi-squared at which half of a tile's motion is believed
TOUCHED = 0.02  # the share of clipped neighbors from which a value is only a lower bound
MOSTLY = 0.5
RIM = 1.0  # pixels at the edge, where smoothing has mirrored the picture


@dataclass(frozen=True)
class _Level:
    """Both pictures at one resolution."""

    first: Floats
    frame: Floats
    unclipped: list[Mask]  # of each; empty if clipping is of no concern

    @property
    def size(self) -> Size:
        return self.frame.shape[0], self.frame.shape[1]

    def shared(self, places: Floats, part: tuple[slice, slice]) -> Mask:
        """Which pixels of this part of the frame both pictures show, if they lie at `places`."""
        shared = inside(places, self.size, RIM)
        if self.unclipped:
            nearest = np.ravel_multi_index(tuple((places + 0.5).astype(int)), self.size, "clip")
            shared &= self.unclipped[0].take(nearest) & self.unclipped[1][part]
        return shared


def _pyramid(image: Floats) -> list[Floats]:
    levels = [image]
    while max(levels[-1].shape) > COARSEST and min(levels[-1].shape) > NARROWEST:
        levels.append(smoothed(levels[-1], HALVING))
    return levels


def evened(detail: Floats) -> Floats:
    """Limited, so that the scene outvotes a passer-by who has far more contrast."""
    return np.tanh(detail / (np.quantile(np.abs(detail), FULL_VOTE) + 1e-9))


def correlated(first: Floats, frame: Floats) -> tuple[Floats, float]:
    """The shift that lays the frame on the first, and their correlation there."""
    shape = np.array([fft.next_fast_len(3 * side // 2, real=True) for side in first.shape])
    heights = fft.irfft2(fft.rfft2(first, shape) * fft.rfft2(frame, shape).conj(), shape)
    peak = np.array(np.unravel_index(heights.argmax(), heights.shape))
    near = heights[np.ix_(*(peak[:, None] + [-1, 0, 1]) % shape[:, None])]
    before, top, after = np.array([near[:, 1], near[1]], float).T
    between = (after - before) / (2 * (2 * top - before - after)).clip(1e-9)
    height = top[0] + np.sum(between * (after - before)) / 4
    energy = np.sqrt(np.sum(first**2, dtype=float) * np.sum(frame**2, dtype=float))
    return (peak + shape // 2) % shape - shape // 2 + between, float(height / (energy + 1e-9))


def _agreement(first: Floats, frame: Floats, shift: Floats) -> float:
    """The area over which two pictures' detail is alike, however faint it is."""
    moved = ndimage.shift(frame, shift, order=0)
    return float(np.sum(first * moved / (first**2 + moved**2 + LEAST_VARIANCE)))


def _whole_shift(first: Floats, frame: Floats) -> Floats:
    """By phase correlation, whitened only in part so that noise does not lead it.

    What moves makes a peak of its own, so the highest few are tried.
    """
    first, frame = (each - smoothed(each, box(9)) for each in (first, frame))
    window = np.outer(*(np.hanning(side + 2)[1:-1] ** 0.5 for side in first.shape))
    ours, theirs = (evened(each) * window for each in (first, frame[::-1, ::-1]))
    cross = fft.rfft2(ours) * fft.rfft2(theirs)
    heights = fft.irfft2(cross / (np.abs(cross) ** WHITENING + 1e-12), first.shape)
    is_peak = heights == ndimage.maximum_filter(heights, 3, mode="wrap")
    peaks = np.argwhere(is_peak)[np.argsort(-heights[is_peak])[:RIVALS]]
    shape = np.array(first.shape)
    shifts = (peaks + shape // 2 + 1) % shape - shape // 2
    return max(shifts, key=lambda shift: _agreement(first, frame, shift))


def _refined(level: _Level, motion: Motion, steps: int, points: int) -> Motion:
    """Gauss-Newton on the global terms, with a gain and offset, discounting what has moved."""
    frame = level.frame
    step = max(int((frame.size / points) ** 0.5), 1)
    part = np.s_[1:-1:step, 1:-1:step]
    values = frame[part]
    down = (frame[2::step, 1:-1:step] - frame[:-2:step, 1:-1:step]) / 2
    across = (frame[1:-1:step, 2::step] - frame[1:-1:step, :-2:step]) / 2
    rows, columns = (each + 1 for each in grid((level.size[0] - 2, level.size[1] - 2), step))
    basis = np.array(np.broadcast_arrays(*motion.basis(rows, columns)))
    jacobian = np.concatenate([down * basis, across * basis, [values - values.mean(), basis[0]]])
    jacobian = jacobian.reshape(len(jacobian), -1)
    # What hand shake does to a picture of this size, in pixels, keeps small pictures steady.
    shake = np.r_[1e3, np.array([0.01, 0.01, 0.001, 0.001, 0.001]) * max(motion.size)]
    precision = np.diag(np.r_[shake, shake, 1e3, 1e3] ** -2)
    terms = motion.terms
    light = np.zeros(2, np.float32)
    for _ in range(steps):
        moved = Motion(motion.size, terms)(rows, columns)
        shared = level.shared(moved, part).ravel()
        if shared.sum() < len(jacobian):
            break
        misses = (values - sample(level.first, *moved)).ravel()
        residuals = misses - light[0] * jacobian[-2] - light[1]
        variance = robust_sigma(residuals[shared]) ** 2 + LEAST_VARIANCE
        weights = shared * cauchy_weights(residuals, OUTLIER, variance) / CORRELATED_NEIGHBORS
        change = regularized_fit(jacobian, misses, weights, precision, np.r_[terms.ravel(), 0, 0])
        terms = terms + change[:-2].reshape(2, 6)
        light = change[-2:].astype(np.float32)
        if np.abs(change[:-2]).max() < SETTLED:
            break
    return Motion(motion.size, terms)


@kernel
def _tile_moments(first: Floats, frame: Floats, shared: Mask, moments: Floats) -> None:
    """For each tile, the sums of all products of 1, the two slopes, and the frames' difference."""
    rows, columns = frame.shape
    tile_rows, tile_columns = moments.shape[:2]
    edges = np.arange(tile_columns + 1) * columns // tile_columns
    factors = np.zeros((4, columns), np.float32)
    sums = np.zeros((4, 4, columns), np.float32)
    for tile_row in range(tile_rows):
        sums[:] = 0
        top = max(tile_row * rows // tile_rows, 1)
        for y in range(top, min((tile_row + 1) * rows // tile_rows, rows - 1)):
            for x in range(columns - 2):
                counts = np.float32(shared[y, x + 1])
                down = first[y + 1, x + 1] - first[y - 1, x + 1]
                down += frame[y + 1, x + 1] - frame[y - 1, x + 1]
                across = first[y, x + 2] - first[y, x] + frame[y, x + 2] - frame[y, x]
                factors[0, x + 1] = counts
                factors[1, x + 1] = counts * down * np.float32(0.25)
                factors[2, x + 1] = counts * across * np.float32(0.25)
                factors[3, x + 1] = counts * (frame[y, x + 1] - first[y, x + 1])
            for i in range(4):
                for j in range(i + 1):
                    for x in range(columns):
                        sums[i, j, x] += factors[i, x] * factors[j, x]
        for i in range(4):
            for j in range(4):
                line = sums[max(i, j), min(i, j)]
                for tile in range(tile_columns):
                    moments[tile_row, tile, i, j] = line[edges[tile] : edges[tile + 1]].sum()


def _with_local(level: _Level, motion: Motion) -> Motion:
    """One Lucas-Kanade step for each tile. A step within its own uncertainty is not taken."""
    tiles = (level.size[0] // TILE, level.size[1] // TILE)
    if min(tiles) < MIN_TILES:
        return motion
    local = np.zeros((2, *tiles), np.float32)
    if motion.local is not None:
        zoom = np.divide(tiles, motion.local.shape[1:])
        for old, new in zip(motion.local, local, strict=True):
            ndimage.zoom(old, zoom, new, order=1, mode="nearest", grid_mode=True)
    places = Motion(motion.size, motion.terms, local).forward.places(whole(motion.size))
    moments = np.empty((*tiles, 4, 4))
    shared = level.shared(places, np.s_[:, :])
    _tile_moments(warped(level.first[None], places)[0], level.frame, shared, moments)
    # Each tile may also have become lighter or darker.
    offsets = moments[..., 0, 3] / moments[..., 0, 0].clip(1)
    moments[..., 3] -= moments[..., 0] * offsets[..., None]
    moments = ndimage.gaussian_filter(moments[..., 1:, 1:], 0.7, mode="nearest", axes=(0, 1))
    normal = moments[..., :2, :2] + 1e-9 * np.eye(2)
    noise = CORRELATED_IN_TILES * moments[..., 2, 2].clip(0) / TILE**2
    damping = noise + LOCAL_DAMPING * np.trace(normal, axis1=2, axis2=3)
    step = np.linalg.solve(normal + damping[..., None, None] * np.eye(2), moments[..., :2, 2:])
    total = np.moveaxis(local, 0, -1) + step[..., 0].clip(-MAX_LOCAL_STEP, MAX_LOCAL_STEP)
    significance = np.einsum("...i,...ij,...j->...", total, normal, total) / (noise + 1e-12)
    total *= (significance**2 / (significance**2 + SIGNIFICANT**2))[..., None]
    return Motion(motion.size, motion.terms, np.moveaxis(total, -1, 0).astype(np.float32))


def register(first: Floats, frame: Floats, clipped: tuple[Floats, Floats] | None) -> Motion:
    """From two smooth gray pictures of one size and brightness.

    `clipped` is the share of each one's pixels that is clipped, where they do not clip alike.
    """
    planes = map(_pyramid, (first, frame, *(clipped or ())))
    levels = []
    for depth, (ours, theirs, *shares) in enumerate(zip(*planes, strict=True)):
        # Far from the answer, the outlines of highlights help. Near it, they are biased.
        limit = MOSTLY if depth else TOUCHED
        levels.append(_Level(ours, theirs, [each < limit for each in shares]))
    terms = np.zeros((2, 6))
    terms[:, 0] = _whole_shift(levels[-1].first, levels[-1].frame)
    motion = Motion(levels[-1].size, terms)
    for level in reversed(levels):
        steps = 20 if level is levels[-1] else 4
        points = POINTS if level is levels[0] else POINTS // 4
        motion = _refined(level, motion.resized(level.size), steps, points)
    for level in reversed(levels[:LOCAL_LEVELS]):
        motion = motion.resized(level.size)
        for _ in range(2):
            motion = _with_local(level, motion)
    return motion
