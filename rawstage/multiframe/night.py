"""Registers frames of the night sky on their stars, and matches their light by gain and offset."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xxhash

from rawstage.core.arrays import Floats, Mask
from rawstage.core.estimation import robust_sigma
from rawstage.core.regions import Size, whole
from rawstage.multiframe.burst import (
    ALL_FITS,
    BLURRED,
    COPY,
    SAMPLED,
    Burst,
    Exposure,
    Frames,
    Shot,
    Shots,
)
from rawstage.multiframe.motion import Motion, grid, inside, warped
from rawstage.multiframe.offsets import Offset, surfaces, tiles_of
from rawstage.multiframe.stars import MIN_STARS, RADIUS, UNCLIPPED, Stars, find_stars, match
from rawstage.runtime import threads

THUMBNAIL = 256  # its longer side, at most
AT_ONCE = 2  # frames being surveyed; more would take more memory than stacking does
CLEARER = 1.15  # than the first frame, for another to set the shape of the sky
SHORT = 16  # frames; more are no bracket
MAX_CLIPPED_RATIO = 1.5  # of clipped stars' light, in frames that may be exposed alike
MEASURED_STARS = 40
MAX_WIDTH = 1.5  # of a frame's stars, over those of the typical frame
NO_STARS = "it shows too few stars"
OTHER_STARS = "its stars are not those of the other frames"
CLIPPED = "its exposure cannot be measured, since the stars that it shares are clipped"
ONE_STAR = "frames that share just one star were only shifted, since it shows no rotation"


class _Survey(NamedTuple):
    stars: Stars
    thumbnail: Floats  # [channels, rows, columns]
    step: int  # the frame's pixels along one of the thumbnail's
    noise: float  # of the sky, as a deviation


class _Match(NamedTuple):
    exposure: Exposure
    offset: Offset
    width: float  # of the stars, over the first frame's
    stars: int  # that it shares with the first frame


def _thumbnail(planes: Floats, shot: Shot, step: int) -> Floats:
    strips = tiles_of(planes, step)
    if shot.cfa is None or shot.is_monochrome:
        return strips.mean(2).mean(-1).repeat(shot.channels // len(planes), 0)
    colors = shot.cfa.colors_in(whole((step, step))) == np.arange(3)[:, None, None]
    shares = (colors / colors.sum((1, 2), keepdims=True)).astype(np.float32)
    return np.einsum("yixj,cij->cyx", strips[0], shares)


def _survey(shot: Shot, planes: Floats, doubted: bool) -> _Survey | None:
    sky = shot.sky(planes)
    stars = find_stars(sky, doubted)
    if stars is None:
        return None
    side = shot.cfa.side if shot.cfa else 1
    step = side * -(-max(shot.size) // (side * THUMBNAIL))
    return _Survey(stars, _thumbnail(planes, shot, step), step, sky.noise)


def _surveys(
    shots: Shots, indexes: Iterable[int], pool: threads.Pool, doubted: bool = False
) -> Iterator[tuple[int, _Survey | None]]:
    """In order. A frame is read while the one before it is surveyed."""

    def task(index: int) -> Callable[[], tuple[int, _Survey | None]]:
        shot = shots(index)
        planes = shot.planes()
        return lambda: (index, _survey(shot, planes, doubted))

    return pool.in_turn(map(task, indexes), AT_ONCE)


def _unclipped(ours: Stars, theirs: Stars) -> Mask:
    return np.maximum(ours.peaks, theirs.peaks) < UNCLIPPED


def _too_clipped(ours: Stars, theirs: Stars, short: bool) -> bool:
    """Most stars are faint. A few frames whose lights mostly clip are a photograph of lamps."""
    count = int(_unclipped(ours, theirs).sum())
    if short and len(ours.peaks) >= MIN_STARS:
        return count < min(len(ours.peaks) / 2, MEASURED_STARS)
    low, high = sorted(each.fluxes.sum() for each in (ours, theirs))
    return count == 0 and high > MAX_CLIPPED_RATIO * low


def _gain_and_width(ours: Stars, theirs: Stars) -> tuple[float, float]:
    """By aperture photometry, which neither the sky nor the seeing changes."""
    usable = _unclipped(ours, theirs) & (ours.fluxes * theirs.fluxes > 0)
    chosen = np.flatnonzero(usable)[:MEASURED_STARS]
    if not len(chosen):
        return 1.0, 1.0
    ours, theirs = ours.only(chosen), theirs.only(chosen)
    ratios = np.log([ours.fluxes / theirs.fluxes, theirs.widths / ours.widths])
    weights = 1 / (ours.errors**2 + theirs.errors**2)
    gain, width = np.quantile(ratios, 0.5, 1, weights=weights, method="inverted_cdf")
    error = robust_sigma(ratios[0] - gain) / np.sqrt(len(chosen))
    return float(np.exp(gain)) if abs(gain) > 2 * error else 1.0, float(np.exp(width))


def _unmatched(first: _Survey, frame: _Survey) -> str:
    few = len(frame.stars.places) < min(MIN_STARS, len(first.stars.places))
    return NO_STARS if few else OTHER_STARS


class _Reference:
    """The first frame's stars and level, under the sky of the clearest frame."""

    def __init__(self, first: _Survey, clearest: _Survey, shot: Shot) -> None:
        self.first = first
        self.size = shot.size
        self.noise = shot.noise
        places = np.array(np.broadcast_arrays(*grid(first.thumbnail.shape[1:])))
        self.points = (places + 0.5) * first.step - 0.5
        self.sky = first.thumbnail
        if clearest is not first and (found := match(first.stars, clearest.stars, self.size)):
            excess, shared = self._excess(clearest, found[0], _gain_and_width(*found[1:])[0])
            guessed = (
                Offset.measured(self.size, self.points, excess, shared).surface().at(*self.points)
            )
            level = guessed.mean((1, 2), keepdims=True)
            self.sky = self.sky + np.where(shared, excess, guessed) - level

    def _excess(self, frame: _Survey, motion: Motion, gain: float) -> tuple[Floats, Mask]:
        """A frame's light over the sky, in the first one's geometry, and where it reaches."""
        places = (motion.undone(self.points) + 0.5) / frame.step - 0.5
        shared = inside(places, self.sky.shape[1:], -0.5)
        return gain * warped(frame.thumbnail, places) - self.sky, shared

    def matched(self, index: int, frame: _Survey, short: bool) -> _Match | str:
        found = match(self.first.stars, frame.stars, self.size)
        if found is None:
            return _unmatched(self.first, frame)
        motion, *stars = found
        if _too_clipped(stars[0], stars[1], short):
            return CLIPPED
        gain, width = _gain_and_width(*stars)
        # A model of the noise cannot tell the sky's light from an unknown black level.
        noise = self.noise.after(1 / gain).times((gain * frame.noise / self.first.noise) ** 2)
        offset = Offset.measured(self.size, self.points, *self._excess(frame, motion, gain))
        return _Match(
            Exposure(index, motion, gain, ALL_FITS, noise), offset, width, len(stars[0].places)
        )


def _clearest(surveys: list[_Survey], size: Size) -> _Survey:
    """Of those whose stars most others share, the first in which they stand out about best."""
    shared = [sum(bool(match(a.stars, b.stars, size)) for b in surveys) for a in surveys]
    usual = [each for each, count in zip(surveys, shared, strict=True) if count == max(shared)]
    count = min(len(each.stars.places) for each in usual)
    errors = [each.stars.errors[count - 1] for each in usual]
    return usual[int(np.argmax(np.less_equal(errors, CLEARER * min(errors))))]


def _flaw(clearest: _Survey, frame: _Survey, size: Size) -> str | None:
    """Why a frame will not do as the first."""
    found = match(clearest.stars, frame.stars, size)
    if found is None:
        return _unmatched(clearest, frame)
    return BLURRED if _gain_and_width(*found[1:])[1] > MAX_WIDTH else None


def align_night(frames: Frames, tick: Callable[[], None]) -> Burst | None:
    """On the first frame that is any good. None unless the frames show a field of stars."""
    shots, count, can_read = frames
    first = shots(next(frames.readable()))
    size = first.size
    pool = threads.pool(first.samples.threads)
    del first
    if count < 2 or min(size) < 8 * RADIUS:
        return None
    spread = np.unique(np.linspace(0, count - 1, SAMPLED if count > SHORT else 3).astype(int))
    # Where one cannot be read, the next stands in.
    nearest = (next(filter(can_read, range(n, count)), None) for n in spread.tolist())
    surveys = _surveys(shots, (n for n in nearest if n is not None), pool, doubted=True)
    sampled = {index: survey for index, survey in surveys if survey}
    if not sampled:
        return None
    clearest = _clearest(list(sampled.values()), size)
    reference = None
    seen = set[bytes]()

    def judged(index: int, survey: _Survey | None) -> _Match | str:
        nonlocal reference
        tick()
        if survey is None:
            return NO_STARS
        if (digest := xxhash.xxh3_64_digest(survey.thumbnail.tobytes())) in seen:
            return COPY
        seen.add(digest)
        if reference is None and (flaw := _flaw(clearest, survey, size)):
            return flaw
        reference = reference or _Reference(survey, clearest, shots(index))
        return reference.matched(index, survey, count <= SHORT)

    others = _surveys(shots, (n for n in frames.readable() if n not in sampled), pool)
    in_order = heapq.merge(sampled.items(), others, key=lambda pair: pair[0])
    results = {index: judged(index, survey) for index, survey in in_order}
    matches = [each for each in results.values() if isinstance(each, _Match)]
    if len(matches) < 2 or (count <= SHORT and CLIPPED in results.values()):
        return None
    widest = max(MAX_WIDTH * np.median([each.width for each in matches]), matches[0].width)
    left_out = {index: each for index, each in results.items() if isinstance(each, str)}
    left_out |= {each.exposure.index: BLURRED for each in matches if each.width > widest}
    matches = [each for each in matches if each.width <= widest]
    offsets = surfaces([each.offset for each in matches])
    exposures = [replace(a.exposure, offset=b) for a, b in zip(matches, offsets, strict=True)]
    width = float(np.median(clearest.stars.widths[:MEASURED_STARS]))
    return Burst.of(exposures, left_out, width, [ONE_STAR] * any(m.stars == 1 for m in matches))
