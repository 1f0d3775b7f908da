"""Rectangles of pixels, and the stages that work on them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Image = NDArray[Any]
Size = tuple[int, int]  # rows, columns


class Region(NamedTuple):
    top: int
    left: int
    bottom: int
    right: int

    @property
    def size(self) -> Size:
        return self.bottom - self.top, self.right - self.left

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def grown(self, halo: int) -> "Region":
        return Region(self.top - halo, self.left - halo, self.bottom + halo, self.right + halo)

    def moved(self, down: int, right: int) -> "Region":
        return Region(self.top + down, self.left + right, self.bottom + down, self.right + right)

    def inside(self, outer: "Region") -> tuple[Any, slice, slice]:
        """The index of this region in an array that holds `outer`."""
        return ..., *self.moved(-outer.top, -outer.left).slices

    def overlap(self, other: "Region") -> "Region":
        top, left = max(self.top, other.top), max(self.left, other.left)
        return Region(top, left, min(self.bottom, other.bottom), min(self.right, other.right))

    def blocks(self, size: Size, block: Size) -> Iterator["Region"]:
        """The blocks that this region touches, of an image cut up from its top left corner."""
        for top in range(self.top // block[0] * block[0], self.bottom, block[0]):
            for left in range(self.left // block[1] * block[1], self.right, block[1]):
                yield Region(top, left, min(top + block[0], size[0]), min(left + block[1], size[1]))


def whole(size: Sequence[int]) -> Region:
    return Region(0, 0, size[0], size[1])


@dataclass(frozen=True)
class Patch:
    """Part of an image on its way through the stages. Arrays are [channel, row, column]."""

    region: Region
    values: Image  # float32, contiguous, and free for a stage to change in place
    # How near red, green and blue are to clipping close by, 0 to 255. None means nowhere near.
    fullness: Image | None = None
    # What flats and gain maps multiplied the values by, which scales their noise. None means 1.
    gain: Image | None = None

    def mapped(self, region: Region, change: Callable[[Image], Image]) -> "Patch":
        arrays = (self.values, self.fullness, self.gain)
        changed: Any = [None if a is None else np.ascontiguousarray(change(a)) for a in arrays]
        return Patch(region, *changed)

    def successor(self, region: Region, values: Image, carry: Callable[[Image], Image]) -> "Patch":
        """New values, with what travels along brought to their geometry by `carry`."""
        fullness, gain = (
            None if each is None else np.ascontiguousarray(carry(each))
            for each in (self.fullness, self.gain)
        )
        return Patch(region, values, fullness, gain)

    def cropped(self, region: Region, values: Image) -> "Patch":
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

    def apply(self, patch: Patch, region: Region) -> Patch:
        """Make `region` of the output from `patch`, which holds `needs(region)`."""
        raise NotImplementedError
