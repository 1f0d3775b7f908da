"""What a stage is, and the patches that it works on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rawstage.core.arrays import Bytes, Floats, Integers
from rawstage.core.regions import Region, Size

# The clip mask says how near a sample close by is to clipping, from 0 at 80% of saturation.
CLIPPING_STARTS = 215  # from here on, a value may have lost something
TOO_CLIPPED = 240  # from here on, it says nothing of the scene's color
CLIPPED = 255

Rearrangement = Callable[[NDArray[Any]], NDArray[Any]]  # moves pixels, and keeps their type


@dataclass(frozen=True)
class Patch:
    """Part of an image on its way through the stages. Arrays are [channel, row, column]."""

    region: Region
    values: Floats  # float32, contiguous, and free for a stage to change in place
    clip_mask: Bytes | None = None  # for red, green and blue; None means 0
    # What flats and gain maps multiplied the values by, which scales their noise. None means 1.
    gain: Floats | None = None

    @classmethod
    def assembled(cls, region: Region, parts: Sequence["Patch"]) -> "Patch":
        """What no part covers is left for `Stage.fill_edges`."""

        def join(name: str, neutral: int) -> Any:
            pieces = [(part.region, a) for part in parts if (a := getattr(part, name)) is not None]
            if not pieces:
                return None
            joined = np.empty((len(pieces[0][1]), *region.size), pieces[0][1].dtype)
            if len(pieces) < len(parts):
                joined.fill(neutral)
            for place, piece in pieces:
                shared = place.overlap(region)
                joined[shared.inside(region)] = piece[shared.inside(place)]
            return joined

        return cls(region, join("values", 0), join("clip_mask", 0), join("gain", 1))

    def successor(self, region: Region, values: Floats, carry: Rearrangement) -> "Patch":
        """New values, with what travels along brought to their geometry by `carry`."""
        clip_mask = None if self.clip_mask is None else np.ascontiguousarray(carry(self.clip_mask))
        gain = None if self.gain is None else np.ascontiguousarray(carry(self.gain))
        return Patch(region, values, clip_mask, gain)

    def mapped(self, region: Region, change: Rearrangement) -> "Patch":
        return self.successor(region, np.ascontiguousarray(change(self.values)), change)

    def within(self, region: Region) -> "Patch":
        if region == self.region:
            return self
        return self.mapped(region, lambda each: each[region.inside(self.region)])

    def cropped(self, region: Region, values: Floats) -> "Patch":
        return self.successor(region, values, lambda each: each[region.inside(self.region)])


class Stage:
    """One step of the pipeline: a function from a region of its input to one of its output."""

    halo = 0  # input pixels that it reads all round; past the image's edge they are mirrored
    scale = 1
    block: Size | None = None  # the grid that it must be run on, if its result depends on that

    @property
    def idle(self) -> bool:
        """Whether it would change nothing, and so can be left out."""
        return False

    def size(self, size: Size) -> Size:
        return size[0] * self.scale, size[1] * self.scale

    def needs(self, region: Region) -> Region:
        return Region(*(edge // self.scale for edge in region)).grown(self.halo)

    @property
    def pointwise(self) -> bool:
        return not self.halo and self.scale == 1 and type(self).needs is Stage.needs

    def stand_ins(self, missing: Integers, known: range, axis: int) -> Integers:
        """For rows or columns past the image's edge: those that they are to copy.

        They are mirrored about the outermost one, which keeps a Bayer pattern.
        """
        last = len(known) - 1
        return known.start + last - abs(last - (missing - known.start) % max(2 * last, 1))

    def fill_edges(self, patch: Patch, known: Region) -> None:
        """In place, all round the part of the patch that lies in the image."""
        for axis in (1, 0):
            start, stop = patch.region[axis::2]
            inner = range(*known[axis::2])
            if len(inner) == stop - start:
                continue
            missing = np.array([*range(start, inner.start), *range(inner.stop, stop)])
            sources = self.stand_ins(missing, inner, axis)
            for array in (patch.values, patch.clip_mask, patch.gain):
                if array is not None:
                    lines = array.swapaxes(0, 1 + axis)
                    lines[missing - start] = lines[sources - start]

    def apply(self, patch: Patch, region: Region) -> Patch:
        """Make `region` of the output from `patch`, which holds `needs(region)`."""
        raise NotImplementedError
