"""How one frame lies on another, and pictures warped by that."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rawstage.core.arrays import Floats, Mask, Real
from rawstage.core.regions import Region, Size, whole
from rawstage.isp.geometry import sample
from rawstage.runtime.jit import helper, kernel

PITCH = 8  # of a flow's lattice, in pixels
INVERSIONS = 6  # steps; each shrinks the error by the slope of all but the linear terms
REACH = 2  # of cubic interpolation, in pixels


def grid(size: Size, step: int = 1) -> tuple[Floats, Floats]:
    """The rows and columns of every `step`-th pixel, shaped to broadcast."""
    rows, columns = (np.arange(0, side, step, dtype=np.float32) for side in size)
    return rows[:, None], columns[None]


def inside(places: Floats, size: Size, rim: float = 0) -> Mask:
    rows, columns = places
    down = (rows >= rim) & (rows <= size[0] - 1 - rim)
    return down & (columns >= rim) & (columns <= size[1] - 1 - rim)


@kernel
def _fill_in(lattice: Floats, top: int, left: int, places: Floats) -> None:
    planes, rows, columns = places.shape
    first = left // PITCH
    cells = (left + columns - 1) // PITCH + 1 - first
    line = np.empty((cells, PITCH), np.float32)
    wanted = line.ravel()[left % PITCH :]
    for axis in range(planes):
        for y in range(rows):
            above = lattice[axis, (top + y) // PITCH, first:]
            below = lattice[axis, (top + y) // PITCH + 1, first:]
            down = np.float32((top + y) % PITCH / PITCH)
            for cell in range(cells):
                start = above[cell] + down * (below[cell] - above[cell])
                end = above[cell + 1] + down * (below[cell + 1] - above[cell + 1])
                for x in range(PITCH):
                    line[cell, x] = start + np.float32(x / PITCH) * (end - start)
            target = places[axis, y]
            for x in range(columns):
                target[x] = wanted[x]


@dataclass(frozen=True)
class Flow:
    """Where the pixels of one picture lie in another: known on a lattice, and linear between."""

    lattice: Floats  # [row or column, lattice rows, lattice columns]

    def places(self, region: Region) -> Floats:
        """[row or column, rows, columns], for a region inside the picture."""
        places = np.empty((len(self.lattice), *region.size), np.float32)
        _fill_in(self.lattice, region.top, region.left, places)
        return places

    def bounds(self, region: Region) -> Region:
        """Holds all the places of a region."""
        top, left, bottom, right = (edge // PITCH for edge in region)
        points = self.lattice[:, top : bottom + 2, left : right + 2]
        low = np.floor(points.min((1, 2)))
        high = np.floor(points.max((1, 2))) + 1
        return Region(int(low[0]), int(low[1]), int(high[0]), int(high[1]))


@dataclass(frozen=True)
class Surface:
    """Smooth planes over a picture: quadratics, plus values that are interpolated between tiles."""

    size: Size
    terms: Floats  # [plane, 6], on coordinates from -1 to 1
    local: Floats | None = None  # [plane, tile rows, tile columns]

    def basis(self, rows: Floats, columns: Floats) -> list[Floats]:
        y = (rows + 0.5) * (2 / self.size[0]) - 1
        x = (columns + 0.5) * (2 / self.size[1]) - 1
        return [np.ones_like(y), y, x, y * y, x * x, y * x]

    def at(self, rows: Floats, columns: Floats) -> Floats:
        """[plane, ...]"""
        basis = self.basis(rows, columns)
        planes = np.empty((len(self.terms), *basis[-1].shape), np.float32)
        for index, terms in enumerate(self.terms.tolist()):
            planes[index] = sum(term * each for term, each in zip(terms, basis, strict=True))
            if self.local is not None:
                tile_rows = (basis[1] + 1) * (self.local.shape[1] / 2) - 0.5
                tile_columns = (basis[2] + 1) * (self.local.shape[2] / 2) - 0.5
                planes[index] += sample(self.local[index], tile_rows, tile_columns)
        return planes


@dataclass(frozen=True)
class Motion(Surface):
    """Takes a frame's pixel positions to the first frame's. Its planes are the two shifts."""

    @classmethod
    def none(cls, size: Size) -> "Motion":
        return cls(size, np.zeros((2, 6)))

    @classmethod
    def rigid(cls, size: Size, shift: complex, turn: complex = 1) -> "Motion":
        """A turn about the frame's middle, and then a shift. Rows are the real part."""
        terms = np.array([shift, (turn - 1) * size[0] / 2, 1j * (turn - 1) * size[1] / 2, 0, 0, 0])
        return cls(size, np.array([terms.real, terms.imag]))

    def __call__(self, rows: Floats, columns: Floats) -> Floats:
        """[row or column, ...]"""
        return np.array(np.broadcast_arrays(rows, columns), np.float32) + self.at(rows, columns)

    @property
    def linear(self) -> Floats:
        """The matrix of its rotation and zoom."""
        return np.eye(2) + self.terms[:, 1:3] * 2 / self.size

    def undone(self, wanted: Floats) -> Floats:
        """The frame's places that lie at these of the first frame."""
        inverse = np.linalg.pinv(self.linear).astype(np.float32)
        guess = wanted.astype(np.float32)
        for _ in range(INVERSIONS):
            guess += np.einsum("ij,j...->i...", inverse, wanted - self(*guess))
        return guess

    def resized(self, size: Size) -> "Motion":
        ratio = np.divide(size, self.size)[:, None]
        local = None if self.local is None else (self.local * ratio[..., None]).astype(np.float32)
        return Motion(size, self.terms * ratio, local)

    def turned_over(self) -> "Motion":
        """Of the same frame, turned by 180 degrees."""
        terms = self.terms * [1, -1, -1, 1, 1, 1]
        terms[:, 1:3] -= np.diag(self.size)
        local = None if self.local is None else self.local[:, ::-1, ::-1].copy()
        return Motion(self.size, terms, local)

    def _points(self) -> tuple[Floats, Floats]:
        return grid((self.size[0] + PITCH, self.size[1] + PITCH), PITCH)

    @cached_property
    def forward(self) -> Flow:
        return Flow(self(*self._points()))

    @cached_property
    def backward(self) -> Flow:
        """From the first frame's pixels to this one's."""
        return Flow(self.undone(np.array(np.broadcast_arrays(*self._points()))))


@helper
def _cubic(a: Real, b: Real, c: Real, d: Real, t: Real) -> Real:
    """Catmull-Rom, at `t` of the way from b to c."""
    bend = (b + b - a - c) + t * (a - d + np.float32(3) * (c - b))
    return b + t * (c - b + (np.float32(1) - t) * np.float32(0.5) * bend)


@kernel
def _interpolate(planes: Floats, corner: Floats, places: Floats, result: Floats) -> None:
    """Motion is smooth, so long runs of a row read the same four rows, and those vectorize.

    `corner` is the place of the planes' first pixel.
    """
    width = result.shape[2]
    within = np.empty((2, width), np.float32)
    for y in range(result.shape[1]):
        for axis in range(2):
            origin = corner[axis]
            last = np.float32(planes.shape[1 + axis] - REACH - 0.01)  # so that every tap is held
            for x in range(width):
                within[axis, x] = min(max(places[axis, y, x] - origin, np.float32(1)), last)
        start = 0
        while start < width:
            rows = within[0, start:]
            columns = within[1, start:]
            top = int(rows[0])
            left = int(columns[0])
            count = 1
            while count < len(rows):
                if int(rows[count]) != top or int(columns[count]) != left + count:
                    break
                count += 1
            for channel in range(len(planes)):
                a = planes[channel, top - 1, left - 1 :]
                b = planes[channel, top, left - 1 :]
                c = planes[channel, top + 1, left - 1 :]
                d = planes[channel, top + 2, left - 1 :]
                target = result[channel, y, start:]
                for x in range(count):
                    t = columns[x] - np.floor(columns[x])
                    target[x] = _cubic(
                        _cubic(a[x], a[x + 1], a[x + 2], a[x + 3], t),
                        _cubic(b[x], b[x + 1], b[x + 2], b[x + 3], t),
                        _cubic(c[x], c[x + 1], c[x + 2], c[x + 3], t),
                        _cubic(d[x], d[x + 1], d[x + 2], d[x + 3], t),
                        rows[x] - np.float32(top),
                    )
            start += count


def interpolated(planes: Floats, held: Region, places: Floats) -> Floats:
    """At these places, from [channels, ...] of the region `held`, whose rim is REACH wide."""
    corner = np.array(held[:2], np.float32)
    if places[1, 0, 0] > places[1, 0, -1]:  # upside down, where no run would be longer than 1
        planes = np.ascontiguousarray(planes[..., ::-1])
        places = np.array([places[0], -places[1]])
        corner[1] = 1 - held.right
    result = np.empty((len(planes), *places.shape[1:]), np.float32)
    _interpolate(planes, corner, places, result)
    return result


def warped(planes: Floats, places: Floats) -> Floats:
    """Whole [channels, rows, columns] at these places. Past the edge, the edge repeats."""
    padded = np.pad(planes, ((0, 0), (REACH, REACH), (REACH, REACH)), "edge")
    return interpolated(padded, whole(planes.shape[1:]).grown(REACH), places)
