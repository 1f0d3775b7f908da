"""Finds the stars of a frame, and the same stars in another frame at any rotation.

astroalign does this too, but it requires sep, which is under the LGPL. It also takes hot pixels
for stars, and fits no more than a similarity, which is too little for a wide lens.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from scipy.spatial import KDTree

from rawstage.core.arrays import Floats, Integers, Mask
from rawstage.core.estimation import cauchy_weights, regularized_fit, robust_sigma
from rawstage.core.regions import Size, whole
from rawstage.multiframe.filters import HALF_SIZE_SIGMA, HALF_SIZE_TAPS, largest_nearby, smoothed
from rawstage.multiframe.motion import PITCH, Flow, Motion
from rawstage.multiframe.sky import Sky

RADIUS = 5  # of a star's aperture, in pixels at half size
LEAST_SIGMA = 1e-5
STAR_SIGMAS = 6  # by which a star stands out
DARK_SIGMAS, MAX_DARK = 3, 0.02  # stars only add light, so little of a sky's detail is dark
FLAT = 4  # a variance at half size, past which a peak tells no place: a planet, or a clipped star
MIN_STARS = 5  # for a pattern that cannot be chance
MAX_STARS, MAX_PEAKS = 300, 2000
UNCLIPPED = 0.7  # of white
LEAST_STARLIGHT = 0.5  # of all that stands out, where there are fewer; the rest is another subject
LEAST_ALONE = 0.4  # of a sky's brightest peaks; in photographs it is under 0.3
MAX_TEXTURE = 0.5  # of an empty sky's detail, over a pixel's noise; white noise gives 0.15
FEW_STARS = 12  # any rougher picture may have so many spots
PATTERN_STARS, NEIGHBORS = 60, 5  # so many of the brightest are each paired with their nearest
NEAR = 2.0  # pixels, within which two stars are the same
UNMOVED = 0.3  # pixels
LEAST_ERROR = 0.03  # of a star's place, in pixels
LEAST_SHARED = 0.75  # of a few stars' light, for them to be the same ones
TURN_COST, SHIFT_COST = 0.0025, 0.025  # against that: for a radian, and for half of the diagonal
TURN_SIGMAS = 3  # a smaller turn of a few stars is taken for their errors
NARROWER = 0.85  # than stars that move, for what stays to be the sensor's own
ROUNDS = 8  # of matching and fitting; each reaches further into a distorted field
# How far each star that is found lets a term depart from the rigid one, as a share of the size.
DISTORTION = np.array([1, 2e-4, 2e-4, 1e-4, 1e-4, 1e-4])


class Stars(NamedTuple):
    """The brightest first."""

    places: Floats  # [star, row or column]
    errors: Floats  # of the places, in pixels
    fluxes: Floats
    widths: Floats  # the Gaussian's sigma, along its longer axis
    peaks: Floats  # the brightest pixel

    def only(self, chosen: Integers | Mask | slice) -> "Stars":
        return Stars._make(each[chosen] for each in self)


def _windows(plane: Floats, rows: Integers, columns: Integers, reach: int) -> Floats:
    return sliding_window_view(plane, (2 * reach + 1,) * 2)[rows - reach, columns - reach]


def _gaussians(cores: Floats) -> tuple[Floats, Floats]:
    """The middles of [n, 3, 3] peaks, and their variance along the longer axis."""
    logs = np.log(cores.clip(LEAST_SIGMA**2))
    lines = np.array([logs[:, :, 1], logs[:, 1]])
    bends = (2 * lines[..., 1] - lines[..., 0] - lines[..., 2]).clip(1e-3)
    twist = (logs[:, 0, 0] + logs[:, 2, 2] - logs[:, 0, 2] - logs[:, 2, 0]) / 4
    least_bend = bends.mean(0) - np.hypot((bends[0] - bends[1]) / 2, twist)
    return ((lines[..., 2] - lines[..., 0]) / (2 * bends)).T, 1 / least_bend.clip(1e-3)


def _flat_top(half: Floats, row: int, column: int) -> Floats | None:
    """From a peak to the centroid of all above half of its height. None if it is not the top."""
    corner = np.maximum([row - 2 * RADIUS, column - 2 * RADIUS], 0)
    window = half[corner[0] : row + 2 * RADIUS + 1, corner[1] : column + 2 * RADIUS + 1]
    above = window - half[row, column] / 2
    labels, _ = ndimage.label(above > 0)
    peak = row - corner[0], column - corner[1]
    above *= labels == labels[peak]
    if above.argmax() != np.ravel_multi_index(peak, above.shape):
        return None
    return np.subtract(ndimage.center_of_mass(above), peak)


def find_stars(frame: Sky, doubted: bool) -> Stars | None:
    """None without any. If it is `doubted` to be a night sky, they must be most of what shows."""
    gray, noise, _ = frame
    half = smoothed(gray, HALF_SIZE_TAPS)
    lattice = ndimage.median_filter(half[::PITCH, ::PITCH], 5, mode="nearest")
    sky = Flow(np.pad(lattice, (0, 1), "edge")[None]).places(whole(half.shape))[0]
    half -= sky
    detail = half[::3, ::3]
    sigma = max(robust_sigma(detail), LEAST_SIGMA)
    dark = (detail + DARK_SIGMAS * sigma).clip(None, 0)
    if doubted and np.sum(dark**2) > MAX_DARK * np.sum(detail**2):
        return None
    is_peak = (half > STAR_SIGMAS * sigma) & (half == largest_nearby(half, 1))
    rows, columns = np.argwhere(is_peak[RADIUS:-RADIUS, RADIUS:-RADIUS]).T + RADIUS
    if not len(rows):
        return None

    brightest = np.argsort(-half[rows, columns])[:MAX_PEAKS]
    rows, columns = rows[brightest], columns[brightest]

    windows = _windows(half, rows, columns, RADIUS)
    distances = np.hypot(*np.indices(windows.shape[1:]) - RADIUS)
    windows -= np.median(windows[:, distances >= RADIUS], 1)[:, None, None]
    heights = windows[:, RADIUS, RADIUS].clip(sigma)
    middles, variances = _gaussians(_windows(half, rows, columns, 1))
    # A trail or an edge goes on past the aperture.
    alone = windows[:, np.rint(distances) == RADIUS].max(1, initial=0) < heights / 2
    for n in np.flatnonzero(alone & (variances > FLAT))[:MAX_STARS]:
        middle = _flat_top(half, rows[n], columns[n])
        alone[n] = middle is not None
        middles[n] = 0 if middle is None else middle
    stars = Stars(
        places=2 * (np.column_stack([rows, columns]) + middles) + 0.5,
        errors=np.hypot(2 * np.sqrt(variances) * sigma / heights, LEAST_ERROR),
        fluxes=windows[:, distances < RADIUS].sum(1),
        widths=np.sqrt((4 * variances - HALF_SIZE_SIGMA**2).clip(0.1)),
        peaks=_windows(gray, 2 * rows, 2 * columns, 2).max((1, 2)) - sky[rows, columns],
    )
    least = FEW_STARS if doubted and sigma > MAX_TEXTURE * noise else 1
    if alone.sum() < least or (doubted and alone[:MAX_STARS].mean() < LEAST_ALONE):
        return None
    if doubted and alone.sum() < MIN_STARS:
        light = half.sum(where=half > STAR_SIGMAS * sigma)
        # A planet's disk would pass for a star in only some of the frames.
        points = alone & (stars.fluxes < 2 * np.pi * FLAT * heights)
        if stars.fluxes[points].sum() < LEAST_STARLIGHT * light:
            return None
    # In a rich field the brightest all clip, and tell neither the gain nor the focus.
    return stars.only(alone & (np.cumsum(alone & (stars.peaks < UNCLIPPED)) <= MAX_STARS))


def _pairs(places: Floats) -> tuple[Floats, Floats]:
    """As complex numbers: bright stars, and the step from each to a neighbor."""
    places = places[:PATTERN_STARS]
    _, nearest = KDTree(places).query(places, min(NEIGHBORS + 1, len(places)))
    points = places[:, 0] + 1j * places[:, 1]
    starts = points.repeat(nearest.shape[1] - 1)
    return starts, points[nearest[:, 1:]].ravel() - starts


def _rigid(first: Floats, frame: Floats, size: Size) -> Motion | None:
    """Each two pairs of one length vote for the turn and shift that lay one on the other."""
    if min(len(first), len(frame)) < MIN_STARS:
        return None
    (our_starts, our_steps), (starts, steps) = _pairs(first), _pairs(frame)
    lengths = np.abs(our_steps)[:, None]
    ours, theirs = np.nonzero(np.abs(lengths - np.abs(steps)) < NEAR / 2 + 0.005 * lengths)
    if not len(ours):
        return None
    turns = np.exp(1j * (np.angle(our_steps[ours]) - np.angle(steps[theirs])))
    middle = complex(size[0] - 1, size[1] - 1) / 2
    shifts = our_starts[ours] + turns * (middle - starts[theirs]) - middle
    votes = np.column_stack([shifts, turns * abs(middle) / 2]).view(float)
    agreeing = KDTree(votes).query_ball_point(votes, NEAR + 0.005 * abs(middle))
    winners = max(agreeing, key=len)
    return Motion.rigid(size, shifts[winners].mean(), turns[winners].mean())


def _among_few(first: Stars, frame: Stars, size: Size) -> tuple[Motion, Stars, Stars] | None:
    """Tries each star on each, and each pair on each pair, for the most light laid on its like."""
    middle = complex(size[0] - 1, size[1] - 1) / 2
    ours, theirs = (each.places @ [1, 1j] - middle for each in (first, frame))
    a, b, c, d = np.indices((len(ours), len(theirs)) * 2).reshape(4, -1)
    steps = ours[c] - ours[a], theirs[d] - theirs[b]  # of a star to itself, 0: no turn
    tried = (a <= c) & ((a == c) == (b == d)) & (np.abs(np.diff(np.abs(steps), axis=0))[0] < NEAR)
    turns = np.exp(1j * (np.angle(steps[0]) - np.angle(steps[1])))[tried]
    shifts = (ours[a] + ours[c])[tried] / 2 - turns * (theirs[b] + theirs[d])[tried] / 2
    moved = shifts[:, None] + turns[:, None] * theirs
    same = np.abs(ours[:, None] - moved[:, None]) < NEAR  # [try, our star, their star]
    fluxes = np.outer(*(each.fluxes.clip(LEAST_SIGMA) for each in (first, frame)))
    shared = np.sum(same * np.sqrt(fluxes / fluxes.sum()), (1, 2))
    best = np.argmax(shared - TURN_COST * np.abs(turns - 1) - SHIFT_COST * np.abs(shifts / middle))
    a, b = np.nonzero(same[best])
    if shared[best] < LEAST_SHARED or 2 * len(a) < min(len(ours), len(theirs)):
        return None

    weights = 1 / (first.errors[a] ** 2 + frame.errors[b] ** 2)
    our_middle, their_middle = (np.average(each, weights=weights) for each in (ours[a], theirs[b]))
    moment = np.sum(weights * (ours[a] - our_middle) * np.conj(theirs[b] - their_middle))
    turn = 1.0 if turns[best].real > 0 else -1.0
    if abs(np.angle(moment * turn)) * abs(moment) ** 0.5 > TURN_SIGMAS:
        turn = moment / abs(moment)
    return Motion.rigid(size, our_middle - turn * their_middle, turn), first.only(a), frame.only(b)


def _fitted(first: Stars, frame: Stars, rigid: Motion) -> tuple[Motion, Stars, Stars]:
    """The motion near a rigid one, and the stars of each frame that it lays on one another."""
    tree = KDTree(first.places)
    motion = rigid
    for _ in range(ROUNDS):
        distances, nearest = tree.query(motion(*frame.places.T).T)
        found = distances < NEAR
        ours, theirs = first.only(nearest[found]), frame.only(found)
        if found.sum() < 2:
            break
        errors = np.hypot(ours.errors, theirs.errors)
        errors *= max(robust_sigma(distances[found] / errors) / 2, 1)
        weights = cauchy_weights(distances[found], 3, errors**2)
        jacobian = np.array(rigid.basis(*theirs.places.T))
        misses = ours.places.T - rigid(*theirs.places.T)
        precision = np.diag((DISTORTION * max(rigid.size) * len(weights)) ** -2)
        change = regularized_fit(jacobian, misses, weights, precision)
        motion = Motion(rigid.size, rigid.terms + change.T)
    return motion, ours, theirs


def match(first: Stars, frame: Stars, size: Size) -> tuple[Motion, Stars, Stars] | None:
    """The frame's motion, and the stars that both show, in one order."""
    # What stays on its pixel may be the sensor's own, and counts only if nothing else matches.
    distances = np.linalg.norm(first.places[:, None] - frame.places, axis=-1)
    moved = distances.min(1) > UNMOVED, distances.min(0) > UNMOVED
    moving = first.only(moved[0]), frame.only(moved[1])
    by_chance = distances.size * np.pi * NEAR**2 / (size[0] * size[1])
    least = MIN_STARS - 1 + 4 * by_chance
    if rigid := _rigid(moving[0].places, moving[1].places, size):
        found = _fitted(first, frame, rigid)
        if len(found[1].places) > least:
            return found
    few = [first, frame]
    if moved[0].any() and moved[1].any():
        usual = min(np.median(each.widths) for each in moving)
        few = [
            each.only(has_moved | (each.widths > NARROWER * usual))
            for each, has_moved in zip(few, moved, strict=True)
        ]
    if max(len(each.places) for each in few) <= FEW_STARS:
        return _among_few(few[0], few[1], size)
    found = _fitted(first, frame, Motion.none(size))
    return found if len(found[1].places) > max(MIN_STARS - 1, len(first.places) / 3) else None
