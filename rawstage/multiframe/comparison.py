"""Compares a frame with the first: its motion and exposure, and which parts of it still fit."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rawstage.core.arrays import Bytes, Floats, Mask, Sample
from rawstage.core.estimation import robust_fit, robust_sigma
from rawstage.core.regions import whole
from rawstage.multiframe.filters import box, largest_nearby, smoothed
from rawstage.multiframe.flips import either_way_up
from rawstage.multiframe.motion import Motion, Surface, inside, warped
from rawstage.multiframe.registration import TOUCHED, register
from rawstage.multiframe.subject import Subject
from rawstage.runtime.jit import helper, kernel

TOE = np.float32(0.002)  # keeps the slope of the tones finite at black
SAME_EXPOSURE = 1.1  # frames within this ratio are not a bracket
MAX_GAIN = 2.0**14
LIT_SIGMAS, WELL_LIT_SIGMAS = 4, 20  # above black
LEAST_LIGHT = 1e-9
MIN_OVERLAP = 0.2
MIN_POINTS = 30  # for any statistic
POINTS = 200_000  # at most, for statistics
# Two frames may differ, in tones, by the sum of: so many sigmas of noise, a constant for flicker,
# and for aliasing a share of the local contrast.
FIT_SIGMAS = 4.5
FLICKER = 0.004
ALIASING = 0.45
CLIPPING_REACH = 1  # overview pixels
SURELY_SHOWN = 0.7  # of white, which a flat or an early saturation moves
MOVED = 0.03  # tones: an area that differs by this and by several times the usual has changed
MIN_GLOW = 0.03  # a gain that an offset changes by less stands alone
NOISE_DOUBT = 4.0  # how far the variance that is seen may overrule that which is expected
LOWER_QUARTILE = 0.1015  # of the square of a unit normal variable
SPECK = 25  # times the other frame's squared Laplacian, past which one counts for no more
LAPLACIAN_NOISE = 3.0  # the variance of an overview's Laplacian over its own, at most


class Overview(NamedTuple):
    """A frame's colors, smoothed and perhaps halved. The variance of their noise is a · x + b."""

    colors: Floats  # [channels, rows, columns]
    clipped: Floats  # [rows, columns]: the share of each pixel's neighborhood
    a: Floats  # [channels, 1, 1]
    b: Floats
    white: float  # what is clipped is at least about this bright

    def scaled(self, gain: float) -> "Overview":
        if gain == 1:
            return self
        a, b = self.a * gain, self.b * gain**2
        return Overview(self.colors * gain, self.clipped, a, b, self.white * gain)

    def moved(self, places: Floats) -> "Overview":
        clipped = warped(self.clipped[None], places)[0] if self.clipped.any() else self.clipped
        return self._replace(colors=warped(self.colors, places), clipped=clipped)

    def thinned(self) -> "Overview":
        """Some of its pixels, for statistics."""
        return self._replace(colors=_thinned(self.colors), clipped=_thinned(self.clipped))

    def variance(self, colors: Floats) -> Floats:
        return self.a * colors.clip(0) + self.b


@dataclass(frozen=True)
class Fit:
    motion: Motion
    gain: float  # brings the frame to the first one's exposure
    offset: Floats | None  # the terms of a `Surface` to take off after that
    weights: Bytes  # how well each part fits, 0 to 255, on the grid of the frame's own overview
    likeness: float  # correlation with the first frame
    sharpness: float  # fine detail, over the first frame's
    noise_share: float  # the variance of the frames' difference, over that expected


def _thinned(image: NDArray[Sample]) -> NDArray[Sample]:
    step = int((image.shape[-2] * image.shape[-1] / POINTS) ** 0.5) + 1
    return image[..., ::step, ::step]


def _tones(colors: Floats) -> Floats:
    """Photon noise is about even in these."""
    tones = np.maximum(colors, 0)
    tones += TOE
    return np.sqrt(tones, tones)


def _rough_gain(first: Overview, frame: Overview) -> float:
    """Before registration: from the brightest parts of the histograms that both have measured."""
    both = [each.thinned() for each in (first, frame)]
    unclipped = min(float(np.mean(each.clipped < TOUCHED)) for each in both)
    unlit = max(np.mean(each.colors.mean(0) < LIT_SIGMAS * each.b.mean() ** 0.5) for each in both)
    shares = np.interp(np.linspace(0.7, 0.95, 6), [0, 1], [unlit * (unlit < unclipped), unclipped])
    ours, theirs = (np.quantile(each.colors.mean(0), shares).sum() for each in both)
    return float(np.clip(ours / theirs, 1 / MAX_GAIN, MAX_GAIN)) if min(ours, theirs) > 0 else 1.0


def _registered(first: Overview, frame: Overview, rough: float) -> Motion:
    """A bracket's frames are cut off at the lower of their peaks, so that they clip about alike."""
    if max(rough, 1 / rough) < SAME_EXPOSURE:
        return register(_tones(first.colors.mean(0)), _tones(frame.colors.mean(0) * rough), None)
    both = (first.colors, frame.colors * rough)
    ceiling = np.minimum(*(each.max((1, 2), keepdims=True) for each in both))
    ours, theirs = (_tones(np.minimum(each, ceiling).mean(0)) for each in both)
    return register(ours, theirs, (first.clipped, frame.clipped))


def _motion(
    first: Overview, frame: Overview, rough: float, subject: Subject | None
) -> Motion | None:
    def registered(turned: bool) -> Motion:
        part = np.s_[..., ::-1, ::-1] if turned else ...
        own = frame._replace(colors=frame.colors[part], clipped=frame.clipped[part])
        return _registered(first, own, rough)

    gray = frame.colors.mean(0)
    if subject:
        return subject.motion_of(gray, registered)
    return either_way_up(first.colors.mean(0), gray, registered)


def _gain(first: Overview, frame: Overview, usable: Mask, rough: float) -> float:
    """From the brighter half of what both measured. It is 1 unless it clearly is not."""
    ours, theirs = (each.colors.mean(0)[usable] for each in (first, frame))
    if len(ours) < 2 * MIN_POINTS:
        return rough
    # Weighed by their noise, so that choosing the brighter half of an even sky favors neither.
    our_noise, their_noise = (
        each.a.mean() * max(np.median(values), 0) + each.b.mean() + 1e-20
        for each, values in ((first, ours), (frame, theirs))
    )
    level = 2 * np.average([ours, rough * theirs], 0, [rough**2 * their_noise, our_noise])
    noise = np.sqrt(first.b.mean() + rough**2 * frame.b.mean())
    lit = level >= max(np.median(level), LIT_SIGMAS * noise)
    if lit.sum() < MIN_POINTS:
        return 1.0 if 0.5 < rough < 2 else rough
    # What noise took below black still counts, or the darker frame would seem brighter.
    logs = np.log(ours[lit].clip(LEAST_LIGHT) / theirs[lit].clip(LEAST_LIGHT))
    # A dim sky tells little, however much of it there is.
    weights = np.minimum(level[lit], WELL_LIT_SIGMAS * noise + LEAST_LIGHT)
    middle = np.quantile(logs, 0.5, weights=weights, method="inverted_cdf")
    error = 4 * np.median(np.abs(logs - middle)) / np.sqrt(len(logs))
    if abs(middle) < max(3 * error, 0.003):
        return 1.0
    return float(np.clip(np.exp(middle), 1 / MAX_GAIN, MAX_GAIN))


def _with_glow(
    first: Overview, frame: Overview, usable: Mask, gain: float, basis: Floats
) -> tuple[float, Floats | None]:
    """The gain, and each color's terms of a smooth offset if that explains the frame far better."""
    few = (..., slice(None, None, 4), slice(None, None, 4))
    kept = ~largest_nearby(~usable, 4)[few]
    if kept.sum() < 4 * MIN_POINTS:
        return gain, None
    ours, theirs = (
        np.array([smoothed(plane, box(9))[few][kept] for plane in each.colors])
        for each in (first, frame)
    )
    basis = basis[few][:, kept]
    jacobian = np.vstack([theirs.mean(0), basis])
    terms = robust_fit(jacobian, ours.mean(0))
    misses = ours.mean(0) - terms @ jacobian
    plain_misses = ours.mean(0) - gain * theirs.mean(0)
    # Without contrast of its own, a picture is all offset and no gain.
    contrast = np.std(ours.mean(0) - robust_fit(basis, ours.mean(0)) @ basis)
    sure = robust_sigma(misses) < min(robust_sigma(plain_misses) / 2, contrast / 10)
    if not sure or terms[0] <= 0 or abs(np.log(terms[0] / gain)) < MIN_GLOW:
        return gain, None
    return float(terms[0]), np.array([robust_fit(basis, each) for each in terms[0] * theirs - ours])


def _noise_share(first: Overview, frame: Overview, usable: Mask) -> float:
    """From the small differences, since edges and moving things differ for other reasons."""
    middle = (first.colors + frame.colors) / 2
    variance = first.variance(middle) + frame.variance(middle) + 1e-20
    squares = ((first.colors - frame.colors) ** 2 / variance)[:, usable]
    return float(np.quantile(squares, 0.25)) / LOWER_QUARTILE


@helper
def _seen_by(clipping: Overview, other: Overview, channel: int, y: int, line: Floats) -> None:
    """A row of the other, but near clipping only the least that this frame should show of it."""
    theirs = other.colors[channel]
    for x in range(len(line)):
        line[x] = theirs[y, x]
    for x in range(len(line)):
        if clipping.clipped[y, x] > TOUCHED:
            rows = slice(max(y - CLIPPING_REACH, 0), y + CLIPPING_REACH + 1)
            columns = slice(max(x - CLIPPING_REACH, 0), x + CLIPPING_REACH + 1)
            least = SURELY_SHOWN * clipping.white
            for near in theirs[rows, columns].flat:
                least = min(least, near)
            line[x] = min(line[x], max(least, clipping.colors[channel, y, x]))


@kernel
def _excess(first: Overview, frame: Overview, tolerance: Floats, sigmas: float) -> Floats:
    """The largest difference in any channel's tones, over `tolerance` plus so many sigmas."""
    excess = np.zeros_like(tolerance)
    zero = np.float32(0)
    our_line = np.empty_like(tolerance[0])
    their_line = np.empty_like(our_line)
    for channel in range(len(first.colors)):
        a = (first.a[channel, 0, 0] + frame.a[channel, 0, 0]) * np.float32(sigmas**2 / 4)
        b = (first.b[channel, 0, 0] + frame.b[channel, 0, 0]) * np.float32(sigmas**2 / 4)
        for y in range(len(excess)):
            _seen_by(frame, first, channel, y, our_line)
            _seen_by(first, frame, channel, y, their_line)
            for x in range(excess.shape[1]):
                ours = max(our_line[x], zero)
                theirs = max(their_line[x], zero)
                difference = np.sqrt(theirs + TOE) - np.sqrt(ours + TOE)
                allowed = tolerance[y, x] + np.sqrt((a * ours + b) / (ours + TOE))
                excess[y, x] = max(excess[y, x], abs(difference) / allowed)
    return excess


def _weights(first: Overview, frame: Overview, gray: Floats, noise_share: float) -> Bytes:
    contrast = largest_nearby(gray, 1) + largest_nearby(-gray, 1)
    sigmas = FIT_SIGMAS * float(np.clip(noise_share, 1 / NOISE_DOUBT, NOISE_DOUBT)) ** 0.5
    excess = _excess(first, frame, FLICKER + ALIASING * contrast, sigmas)
    misfits = (255 - 255 * (2 - excess.clip(1, 2)) ** 2).astype(np.uint8)
    return 255 - largest_nearby(misfits, 2)


def _slope_and_laplacian(plane: Floats) -> tuple[Floats, Floats]:
    """At the pixels that `_thinned` takes."""
    plane = np.pad(plane, 1, "edge")
    sides = (plane[:-2, 1:-1], plane[2:, 1:-1], plane[1:-1, :-2], plane[1:-1, 2:])
    up, down, left, right = map(_thinned, sides)
    laplacian = 4 * _thinned(plane[1:-1, 1:-1]) - up - down - left - right
    return np.hypot(down - up, right - left), laplacian


def _sharpness(grays: list[Floats], usable: Mask, variances: list[Floats]) -> float:
    """Each is given the other's noise too, so that the quieter does not pass for the softer."""
    slopes, laplacians = zip(*map(_slope_and_laplacian, grays), strict=True)
    slope = np.add(*slopes)
    busy = usable & (slope >= np.quantile(slope[usable], 0.7))
    our_noise, their_noise = (LAPLACIAN_NOISE * each[busy].mean() for each in variances)
    floor = (our_noise + their_noise) / 2 + 1e-9
    squares = np.array([each[busy] for each in laplacians]) ** 2
    # A speck that only one of them has would outweigh a soft subject.
    ours, theirs = np.minimum(squares, SPECK * (squares[::-1] + floor)).mean(1)
    our_noise, their_noise = min(our_noise, ours), min(their_noise, theirs)
    return float(np.sqrt((theirs + our_noise + floor) / (ours + their_noise + floor)))


def _steady(grays: list[Floats], usable: Mask) -> Mask:
    """Without the areas that differ most, where someone may have walked by."""
    difference = np.abs(smoothed((_thinned(grays[0]) - _thinned(grays[1])) * usable, box(9)))
    difference = largest_nearby(difference, 4)
    return usable & (difference <= MOVED + 3 * np.quantile(difference[usable], 0.4))


def _likeness(grays: list[Floats], usable: Mask, variance: float) -> float:
    ours, theirs = (_thinned(each)[usable] for each in grays)
    (a, both), (_, b) = np.cov(ours, theirs) + 4 * variance + 1e-5
    return float(both / np.sqrt(a * b))


def compare(first: Overview, subject: Subject | None, frame: Overview) -> Fit | None:
    """None if the two have too little in common to be compared."""
    rough = _rough_gain(first, frame)
    motion = _motion(first, frame, rough, subject)
    if motion is None:
        return None
    places = motion.forward.places(whole(motion.size))
    shared = inside(places, motion.size, -0.5)
    first = first.moved(places)
    clipped = np.maximum(first.clipped, frame.clipped)
    usable = _thinned(shared) & (_thinned(largest_nearby(clipped, 1)) < TOUCHED)
    if shared.mean() < MIN_OVERLAP:
        return None
    if usable.sum() < MIN_POINTS:  # nearly all is white, as in a page of text
        usable = _thinned(shared)

    gain = _gain(first.thinned(), frame.thinned(), usable, rough)
    basis = np.array(motion.basis(*_thinned(places)))
    gain, offset = _with_glow(first.thinned(), frame.thinned(), usable, gain, basis)
    frame = frame.scaled(gain)
    if offset is not None:
        glow = Surface(motion.size, offset).at(*places)
        # The light that is taken off leaves its noise.
        noise = frame.b + frame.a * glow.mean((1, 2), keepdims=True).clip(0)
        frame = frame._replace(colors=frame.colors - glow, b=noise)
    thin = (first.thinned(), frame.thinned())
    noise_share = _noise_share(*thin, usable)
    grays = [_tones(each.colors.mean(0)) for each in (first, frame)]
    weights = _weights(first, frame, grays[0], noise_share) * shared

    level = thin[0].colors
    per_tone = min(noise_share, 1) / (4 * len(level) * (level.mean(0).clip(0) + TOE))
    variances = [each.variance(level).mean(0) * per_tone for each in thin]
    usable = _steady(grays, usable)
    likeness = _likeness(grays, usable, float(np.add(*variances)[usable].mean()))
    sharpness = _sharpness(grays, usable, variances)
    return Fit(motion, gain, offset, weights, likeness, sharpness, noise_share)


def completed(first: Overview, darker: Overview, fit: Fit) -> Overview:
    """The first frame, with what it clipped filled in from a darker one."""
    places = fit.motion.backward.places(whole(fit.motion.size))
    darker = darker.scaled(fit.gain).moved(places)
    fitting = warped(fit.weights[None].astype(np.float32), places)[0] > 128
    taken = fitting & (first.clipped > TOUCHED)
    colors = np.where(taken, darker.colors, first.colors)
    return first._replace(colors=colors, clipped=np.where(taken, darker.clipped, first.clipped))
