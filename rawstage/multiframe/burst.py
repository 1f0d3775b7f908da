"""Registers a burst on its first frame, and leaves out the frames that cannot help."""

import statistics
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import xxhash

from rawstage.core.arrays import Bytes, Floats, Pixels
from rawstage.core.cfa import Cfa
from rawstage.core.gaussian import gaussian_taps
from rawstage.core.records import Noise
from rawstage.core.regions import Region, Size, whole
from rawstage.core.stage import CLIPPING_STARTS, TOO_CLIPPED, Patch, Stage
from rawstage.errors import InputError
from rawstage.multiframe import subject
from rawstage.multiframe.comparison import SAME_EXPOSURE, Fit, Overview, compare, completed
from rawstage.multiframe.filters import (
    HALF_SIZE_TAPS,
    box,
    convolved,
    largest_nearby,
    smoothed,
    stretched,
)
from rawstage.multiframe.motion import Flow, Motion, Surface
from rawstage.multiframe.sky import Sky, sky_of
from rawstage.runtime import threads
from rawstage.runtime.driver import Rendering

MIN_SIDE = 8  # pixels, to be registered
MIN_LIKENESS = 0.6
MIN_WEIGHT = 0.15
MIN_SHARPNESS = 0.88
LARGE = 2_000_000  # pictures with more pixels are registered at half size, as mosaics always are
FULL_SIZE_TAPS = gaussian_taps(0.8, 5)
MAX_AT_ONCE = 4  # frames being registered, each of which takes memory
BLURRED = "it is blurred"
EMPTY = "it shows nothing"
SAMPLED = 5  # frames, spread over the burst, that tell what it shows
NOTHING_SEEN = "the frames show nothing to register them on, so none was moved"
HOT_REACH = 3  # pixels, over which demosaicing spreads a hot pixel
HOT_SHARE = 1 / 3  # of the frames, in which it must show
COPY = "it is a copy of another frame"


@dataclass(frozen=True, eq=False)
class Shot:
    """One frame as it was read."""

    samples: Rendering  # linear light for a mosaic; a picture's own codes, from 0 to 1
    noise: Noise
    brightness: float  # on any scale that the burst shares
    cfa: Cfa | None = None
    quick_demosaic: Sequence[Stage] = ()

    @property
    def size(self) -> Size:
        return self.samples.shape[0], self.samples.shape[1]

    @property
    def channels(self) -> int:
        return 3 if self.cfa else self.samples.channels

    @property
    def is_monochrome(self) -> bool:
        return self.cfa is not None and self.cfa.is_monochrome

    def through(self, stages: Sequence[Stage], channels: int) -> Rendering:
        return replace(self.samples, stages=[*self.samples.stages, *stages], channels=channels)

    def planes(self) -> Floats:
        """[channels, rows, columns]; a mosaic has one."""
        return (
            self.through([], self.samples.channels if not self.cfa else 1)
            .array()
            .transpose(2, 0, 1)
        )

    def sky(self, planes: Floats | None = None) -> Sky:
        """Give its `planes` if they have been made."""
        return sky_of(self.planes() if planes is None else planes, self.cfa.side if self.cfa else 1)


Shots = Callable[[int], Shot]  # reads the frame of an index, since a night's are too many to hold


class Frames(NamedTuple):
    """Those of a burst. Whether one can be read is known only once that has been tried."""

    shots: Shots
    total: int
    can_read: Callable[[int], bool]

    def readable(self) -> Iterator[int]:
        return filter(self.can_read, range(self.total))


@dataclass(frozen=True)
class Weights:
    """How well each part of a frame fits, from 0 to 255, on any even grid. Packed until used."""

    packed: bytes
    columns: int

    @classmethod
    def of(cls, plane: Bytes) -> "Weights":
        return cls(zlib.compress(plane.tobytes(), 1), plane.shape[1])

    @cached_property
    def plane(self) -> Bytes:
        return np.frombuffer(zlib.decompress(self.packed), np.uint8).reshape(-1, self.columns)


ALL_FITS = Weights.of(np.full((1, 1), 255, np.uint8))


class _Subtract(Stage):
    """Takes a smooth offset for each color off a frame's samples."""

    def __init__(self, offset: Flow, cfa: Cfa | None) -> None:
        self.offset = offset
        self.cfa = cfa

    def apply(self, patch: Patch, region: Region) -> Patch:
        offsets = self.offset.places(region)
        if self.cfa:
            side = self.cfa.side
            square = Region(region.top, region.left, region.top + side, region.left + side)
            for (row, column), color in np.ndenumerate(self.cfa.colors_in(square)):
                offsets[0, row::side, column::side] = offsets[color, row::side, column::side]
        return replace(patch, values=patch.values - offsets[: len(patch.values)])


@dataclass(frozen=True)
class Exposure:
    """How one frame is merged."""

    index: int  # among the frames given
    motion: Motion
    gain: float  # brings it to the first frame's exposure
    weights: Weights
    noise: Noise  # as the burst confirms it
    offset: Surface | None = None  # to take off after the gain, in the first frame's geometry
    darkest: bool = True  # no other frame reaches further into the highlights

    def opened(self, shot: Shot) -> tuple["Exposure", Shot]:
        """A copy that takes its caches with it when it goes, and the shot without its offset."""
        own = replace(self, motion=replace(self.motion), weights=replace(self.weights))
        if self.offset is None:
            return own, shot
        offset = Flow(self.offset.at(*own.motion.forward.lattice) / np.float32(self.gain))
        samples = shot.through([_Subtract(offset, shot.cfa)], shot.samples.channels)
        return own, replace(shot, samples=samples)

    @property
    def noise_after_gain(self) -> tuple[Floats, Floats]:
        """`a` and `b` for each color."""
        noise = self.noise.after(self.gain)
        a, b = np.array([noise.a, noise.b], np.float32)
        return a, b

    def weights_in(self, region: Region) -> Floats:
        """From 0 to 1, for the frame's own pixels."""
        return stretched(self.weights.plane, self.motion.size, region) / 255

    @property
    def unclipped(self) -> Floats:
        """A sample's weight, by its clip mask. The darkest frame's is the best that there is."""
        if self.darkest:
            return np.ones(256, np.float32)
        return (1 - np.arange(256, dtype=np.float32) / CLIPPING_STARTS).clip(0)


@dataclass(frozen=True)
class Burst:
    exposures: list[Exposure]
    left_out: dict[int, str]  # why, by index
    star_width: float | None  # in pixels, if the frames show a field of stars
    notes: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        exposures: list[Exposure],
        left_out: dict[int, str],
        star_width: float | None = None,
        notes: Sequence[str] = (),
    ) -> "Burst":
        largest = max(each.gain for each in exposures)
        marked = [replace(each, darkest=each.gain * SAME_EXPOSURE > largest) for each in exposures]
        return cls(marked, dict(sorted(left_out.items())), star_width, notes)

    @property
    def headroom(self) -> float:
        """The level at which the darkest frame clips, over the first one's."""
        largest = max(each.gain for each in self.exposures)
        return 1.0 if self.exposures[0].darkest else largest

    @property
    def is_bracket(self) -> bool:
        return not all(each.darkest for each in self.exposures)

    def shifts(self) -> Floats:
        """[frames, 2]: how far each frame's center lies from the first one's."""
        middle = (np.array(self.exposures[0].motion.size, np.float32)[:, None] - 1) / 2
        return np.array([(each.motion(*middle) - middle)[:, 0] for each in self.exposures])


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


def picture_noise(picture: Pixels, white: float) -> Noise:
    """From the quietest tenth of a [rows, columns, channels] picture's finest detail."""
    gray = picture[:1024, :1024].mean(-1, np.float32) / np.float32(white)
    squares = (np.diff(np.diff(gray, 2, 0), 2, 1) / 6) ** 2
    variance = 0.0
    if squares.size > 4000:
        variance = float(np.quantile(smoothed(squares, box(7)), 0.1)) * 1.5
    rounding = (0.4 / 255) ** 2
    return Noise.uniform(0, variance + rounding)


def _judged(fit: Fit | None) -> Fit | str:
    """The fit, or why the frame is left out."""
    if fit is None or fit.likeness < MIN_LIKENESS:
        return "it shows another scene"
    if fit.sharpness < MIN_SHARPNESS:
        return BLURRED
    if fit.weights.mean() < 255 * MIN_WEIGHT:
        return "too little of it fits the first frame"
    return fit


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

    def compare(self, frames: Iterable[tuple[int, Shot]], darker: bool) -> None:
        """`darker` frames fill in the first one's highlights, for later ones to be held to."""
        count = self.first.samples.threads
        at_once = min(count or threads.available(), MAX_AT_ONCE)
        compared = partial(compare, self.reference, self.subject)
        frames = iter(frames)
        while batch := list(islice(frames, at_once)):
            tasks = []
            for index, shot in batch:
                sky = None if self.hot is None else shot.sky()
                overview = _overview(shot, sky)
                if sky:
                    self.hot += sky.hot != 0
                digest = xxhash.xxh3_64_digest(overview.colors.data)
                if digest in self.seen:
                    self.left_out[index] = COPY
                    self.tick()
                else:
                    tasks.append((index, shot.noise, overview))
                self.seen.add(digest)
            fits = threads.pool(count).map(compared, [each[2] for each in tasks])
            for (index, noise, overview), fit in zip(tasks, map(_judged, fits), strict=True):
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
