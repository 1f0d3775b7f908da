"""Registers a burst on its first frame, and leaves out the frames that cannot help."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import xxhash

from rawstage.core.arrays import Floats
from rawstage.core.gaussian import gaussian_taps
from rawstage.core.records import Noise
from rawstage.core.regions import Region, Size, whole
from rawstage.core.stage import TOO_CLIPPED, Patch, Stage
from rawstage.errors import InputError
from rawstage.multiframe import subject
from rawstage.multiframe.burst import (
    ALL_FITS,
    BLURRED,
    COPY,
    SAMPLED,
    Burst,
    Exposure,
    Frames,
    Shot,
    Weights,
)
from rawstage.multiframe.comparison import Fit, Overview, compare, completed
from rawstage.multiframe.filters import (
    HALF_SIZE_TAPS,
    convolved,
    largest_nearby,
    stretched,
)
from rawstage.multiframe.motion import Motion, Surface
from rawstage.multiframe.sky import Sky
from rawstage.runtime import threads

MIN_SIDE = 8  # pixels, to be registered
MIN_LIKENESS = 0.6
MIN_WEIGHT = 0.15
MIN_SHARPNESS = 0.88
LARGE = 2_000_000  # pictures with more pixels are registered at half size, as mosaics always are
FULL_SIZE_TAPS = gaussian_taps(0.8, 5)
MAX_AT_ONCE = 4  # frames being registered, each of which takes memory
EMPTY = "it shows nothing"
NOTHING_SEEN = "the frames show nothing to register them on, so none was moved"
HOT_REACH = 3  # pixels, over which demosaicing spreads a hot pixel
HOT_SHARE = 1 / 3  # of the frames, in which it must show


class _Smooth(Stage):
    """The colors, and then the share of them that is clipped."""

    def __init__(self, taps: Floats) -> None:
        self.taps = taps
        self.step = 2 - len(taps) % 2

    def size(self, size: Size) -> Size:
        return size[0] // self.step, size[1] // self.step

    def needs(self, region: Region) -> Region:
        return Region(*(self.step * edge for edge in region)).grown((len(self.taps) - 1) // 2)

    def apply(self, patch: Patch, region: Region) -> Patch:
        clipped = np.zeros((1, *region.size), np.float32)
        if patch.clip_mask is not None:
            marks = patch.clip_mask.max(0, keepdims=True) >= TOO_CLIPPED
            clipped = convolved(marks.astype(np.float32), self.taps)
        return Patch(region, np.concatenate([convolved(patch.values, self.taps), clipped]))


class _Cool(Stage):
    """Takes off what a frame's hot pixels have too much."""

    def __init__(self, sky: Sky) -> None:
        self.hot = sky.hot

    def apply(self, patch: Patch, region: Region) -> Patch:
        return replace(patch, values=patch.values - self.hot[region.slices])


def _overview(shot: Shot, sky: Sky | None) -> Overview:
    """Given its `sky`, without its hot pixels."""
    halved = shot.cfa is not None or shot.size[0] * shot.size[1] > LARGE
    taps = HALF_SIZE_TAPS if halved else FULL_SIZE_TAPS
    stages = [*([_Cool(sky)] if sky else []), *shot.quick_demosaic, _Smooth(taps)]
    pixels = shot.through(stages, shot.channels + 1).array()
    planes = np.ascontiguousarray(pixels.transpose(2, 0, 1), np.float32)
    noise_left = np.full(shot.channels, np.sum(taps**2) ** 2)
    if shot.cfa and not shot.is_monochrome:
        noise_left *= shot.cfa.colors.size / np.bincount(shot.cfa.colors.ravel())
    terms = noise_left * np.array([shot.noise.a, shot.noise.b])[:, : shot.channels]
    a, b = terms.astype(np.float32)[..., None, None]
    return Overview(planes[:-1], planes[-1], a, b, min(float(planes[:-1].max()), 1))


def _judged(fit: Fit | None) -> Fit | str:
    """The fit, or why the frame is left out."""
    if fit is None or fit.likeness < MIN_LIKENESS:
        return "it shows another scene"
    if fit.sharpness < MIN_SHARPNESS:
        return BLURRED
    if fit.weights.mean() < 255 * MIN_WEIGHT:
        return "too little of it fits the first frame"
    return fit


class _Candidate(NamedTuple):
    number: int  # among the frames given
    noise: Noise
    overview: Overview


class _Registrar:
    """Compares frames with the first, a few at a time."""

    def __init__(self, first: Shot, tick: Callable[[], None]) -> None:
        self.tick = tick
        self.first = first
        # With little else to see, hot pixels would hold the frames in place.
        sky = first.sky() if min(first.size) >= subject.MIN_SIDE else None
        sky = sky if sky and subject.is_mostly_empty(sky) else None
        self.reference = _overview(first, sky)
        self.subject = subject.Subject.of(self.reference.colors.mean(0)) if sky else None
        self.hot = (sky.hot != 0).astype(np.uint16) if sky else None  # in how many frames
        self.seen = {xxhash.xxh3_64_digest(self.reference.colors.data)}
        self.exposures: list[Exposure] = []
        self.noise_shares: list[float] = []
        self.left_out: dict[int, str] = {}

    @property
    def is_blind(self) -> bool:
        return self.subject is not None and not self.subject.is_seen

    def _originals(self, frames: Iterable[tuple[int, Shot]]) -> Iterator[_Candidate]:
        """Leaves out those that are copies."""
        for index, shot in frames:
            sky = None if self.hot is None else shot.sky()
            overview = _overview(shot, sky)
            if sky:
                self.hot += sky.hot != 0
            digest = xxhash.xxh3_64_digest(overview.colors.data)
            if digest in self.seen:
                self.left_out[index] = COPY
                self.tick()
            else:
                self.seen.add(digest)
                yield _Candidate(index, shot.noise, overview)

    def compare(self, frames: Iterable[tuple[int, Shot]], darker: bool) -> None:
        """`darker` frames fill in the first one's highlights, for later ones to be held to."""
        count = self.first.samples.threads
        at_once = min(count or threads.available(), MAX_AT_ONCE)
        reference = self.reference

        def judged(frame: _Candidate) -> tuple[_Candidate, Fit | str]:
            return frame, _judged(compare(reference, self.subject, frame.overview))

        tasks = (partial(judged, each) for each in self._originals(frames))
        for (index, noise, overview), fit in threads.pool(count).in_turn(tasks, at_once):
            self.tick()
            if isinstance(fit, str):
                self.left_out[index] = fit
                continue
            motion = fit.motion.resized(self.first.size)
            weights = Weights.of(fit.weights)
            offset = None if fit.offset is None else Surface(motion.size, fit.offset)
            self.exposures.append(Exposure(index, motion, fit.gain, weights, noise, offset))
            self.noise_shares.append(fit.noise_share)
            if darker:
                self.reference = completed(self.reference, overview, fit)

    def without_hot_pixels(self, exposures: list[Exposure]) -> list[Exposure]:
        """The frames were compared without them, so their weights do not yet leave them out."""
        if self.hot is None or not self.hot.any():
            return exposures
        size = self.reference.clipped.shape
        # They do not show while the subject lies on them.
        near = largest_nearby(self.hot >= max(HOT_SHARE * self.hot.max(), 2), HOT_REACH)
        cool = stretched(near, size, whole(size)) == 0
        return [
            replace(each, weights=Weights.of(replace(each.weights).plane * cool))
            for each in exposures
        ]


def _others_see(frames: Frames, tick: Callable[[], None]) -> bool:
    """Whether most frames show something. In a few, that may be a satellite."""
    spread = np.unique(np.linspace(1, frames.total - 1, SAMPLED).astype(int)).tolist()
    blind = [_Registrar(frames.shots(n), tick).is_blind for n in filter(frames.can_read, spread)]
    return 2 * sum(blind) < len(blind)


def align_burst(frames: Frames, tick: Callable[[], None], noise_guessed: bool) -> Burst:
    """With `noise_guessed`, the shots' noise is from single pictures, where texture inflates it.

    `tick` is called for each frame after the first.
    """
    shots, indexes = frames.shots, frames.readable()
    start = next(indexes)
    first = shots(start)
    own = Exposure(start, Motion.none(first.size), 1.0, ALL_FITS, first.noise)
    if frames.total == 1:
        return Burst.of([own], {})
    if min(first.size) < MIN_SIDE:
        raise InputError(f"frames must be {MIN_SIDE} pixels or more each way")
    registrar = _Registrar(first, tick)
    empty = {}
    if registrar.is_blind and _others_see(frames, tick):
        while registrar.is_blind:
            tick()
            empty[start], start = EMPTY, next(indexes)
            first = shots(start)
            registrar = _Registrar(first, tick)
    exposures = [replace(own, index=start, noise=first.noise)]
    darker = defaultdict[int, list[int]](list)  # by stops

    def as_bright() -> Iterator[tuple[int, Shot]]:
        for index in indexes:
            shot = shots(index)
            stops = round(np.log2((first.brightness + 1e-9) / (shot.brightness + 1e-9)))
            if stops > 0:
                darker[stops].append(index)
            else:
                yield index, shot

    registrar.compare(as_bright(), darker=False)
    for stops in sorted(darker):
        registrar.compare(((index, shots(index)) for index in darker[stops]), darker=True)
    exposures += sorted(registrar.exposures, key=lambda each: each.index)
    if noise_guessed and registrar.noise_shares:
        share = min(statistics.median(registrar.noise_shares), 1)
        exposures = [replace(each, noise=each.noise.times(share)) for each in exposures]
    if len(exposures) > 1:
        exposures = registrar.without_hot_pixels(exposures)
    notes = [NOTHING_SEEN] * registrar.is_blind
    return Burst.of(exposures, empty | registrar.left_out, notes=notes)
