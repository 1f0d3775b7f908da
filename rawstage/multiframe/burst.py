"""The frames of a burst or a night, and how each is to be merged."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rawstage.core.arrays import Bytes, Floats, Integers, Pixels
from rawstage.core.cfa import BLUE, GREEN, RED, Cfa
from rawstage.core.records import Noise
from rawstage.core.regions import Region, Size
from rawstage.core.stage import CLIPPING_STARTS, Patch, Stage
from rawstage.multiframe.comparison import SAME_EXPOSURE
from rawstage.multiframe.filters import box, smoothed, stretched
from rawstage.multiframe.motion import Flow, Motion, Surface
from rawstage.multiframe.sky import Sky, sky_of
from rawstage.runtime.driver import Rendering
from rawstage.runtime.jit import kernel

BLURRED = "it is blurred"
SAMPLED = 5  # frames, spread over the burst, that tell what it shows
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


@kernel
def _subtract_by_color(mosaic: Floats, offsets: Floats, colors: Integers) -> None:
    """`colors` are those of the mosaic's first rows, and repeat below."""
    for y in range(len(mosaic)):
        row = colors[y % len(colors)]
        for x in range(len(row)):
            red, green, blue = offsets[RED, y, x], offsets[GREEN, y, x], offsets[BLUE, y, x]
            mosaic[y, x] -= red if row[x] == RED else blue if row[x] == BLUE else green


class _Subtract(Stage):
    """Takes a smooth offset for each color off a frame's samples."""

    def __init__(self, offset: Flow, cfa: Cfa | None) -> None:
        self.offset = offset
        self.cfa = cfa

    def apply(self, patch: Patch, region: Region) -> Patch:
        offsets = self.offset.places(region)
        if self.cfa:
            first_rows = region._replace(bottom=region.top + self.cfa.side)
            _subtract_by_color(patch.values[0], offsets, self.cfa.colors_in(first_rows))
        else:
            patch.values[:] -= offsets[: len(patch.values)]
        return patch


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

    def discount_clipped(self, weights: Floats, clip_mask: Bytes) -> None:
        """In place. What the darkest frame clipped is still the best that there is."""
        if not self.darkest:
            weights *= (1 - clip_mask.max(0) / np.float32(CLIPPING_STARTS)).clip(0)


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


def picture_noise(picture: Pixels, white: float) -> Noise:
    """From the quietest tenth of a [rows, columns, channels] picture's finest detail."""
    gray = picture[:1024, :1024].mean(-1, np.float32) / np.float32(white)
    squares = (np.diff(np.diff(gray, 2, 0), 2, 1) / 6) ** 2
    variance = 0.0
    if squares.size > 4000:
        variance = float(np.quantile(smoothed(squares, box(7)), 0.1)) * 1.5
    rounding = (0.4 / 255) ** 2
    return Noise.uniform(0, variance + rounding)
