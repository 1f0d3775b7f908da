"""Stages that move pixels: lens distortion, pixel aspect and crop."""

from collections.abc import Sequence

import numpy as np

from rawstage.core.arrays import Floats, Pixels, Real
from rawstage.core.regions import Region, Size
from rawstage.core.stage import Patch, Stage
from rawstage.runtime.jit import helper, kernel


@helper
def _cubic_weights(t: Real) -> tuple[Real, Real, Real, Real]:
    """Catmull-Rom, for the samples at -1, 0, 1 and 2."""
    u = np.float32(1) - t
    bend = t * u * np.float32(0.5)
    return -bend * u, u + bend * (u + u - t), t + bend * (t + t - u), -bend * t


@kernel
def _sample(plane: Floats, rows: Floats, columns: Floats, result: Floats) -> None:
    height, width = plane.shape
    for index in range(len(result)):
        y, x = min(max(rows[index], 0), height - 1), min(max(columns[index], 0), width - 1)
        top, left = int(y), int(x)
        down, across = _cubic_weights(np.float32(y - top)), _cubic_weights(np.float32(x - left))
        total = np.float32(0)
        for dy in range(4):
            row, line = np.uint64(min(max(top + dy - 1, 0), height - 1)), np.float32(0)
            for dx in range(4):
                line += across[dx] * plane[row, np.uint64(min(max(left + dx - 1, 0), width - 1))]
            total += down[dy] * line
        result[index] = total


def sample(plane: Pixels, rows: Pixels, columns: Pixels) -> Floats:
    """Cubic interpolation at these positions. Past the edge, the edge repeats."""
    rows, columns = np.broadcast_arrays(rows, columns)
    result = np.empty(rows.shape, np.float32)
    rows, columns = (np.array(each, np.float32).ravel() for each in (rows, columns))
    _sample(np.ascontiguousarray(plane, np.float32), rows, columns, result.ravel())
    return result


class Resample(Stage):
    """Takes each output pixel from wherever `sources` says, inside an image of size `extent`."""

    halo, extent = 3, (0, 0)

    def sources(self, rows: Floats, columns: Floats) -> list[tuple[Floats, Floats]]:
        """For each color, or once for all three."""
        raise NotImplementedError

    def needs(self, region: Region) -> Region:
        rows = np.linspace(region.top, region.bottom, 9)[:, None]
        places = self.sources(rows, np.linspace(region.left, region.right, 17))
        low = [np.clip(min(p[n].min() for p in places), 0, self.extent[n] - 1) for n in (0, 1)]
        high = [np.clip(max(p[n].max() for p in places), 0, self.extent[n] - 1) for n in (0, 1)]
        return Region(*map(int, low + high)).grown(self.halo + 1)

    def apply(self, patch: Patch, region: Region) -> Patch:
        rows, columns = (np.arange(s.start, s.stop, dtype=np.float32) for s in region.slices)
        places = [
            (
                y.clip(0, self.extent[0] - 1) - patch.region.top,
                x.clip(0, self.extent[1] - 1) - patch.region.left,
            )
            for y, x in self.sources(rows[:, None], columns)
        ]
        planes = [sample(plane, *places[n % len(places)]) for n, plane in enumerate(patch.values)]
        nearest = tuple(each.round().astype(int) for each in places[0])
        return patch.successor(region, np.stack(planes), lambda each: each[:, *nearest])


def squared(size: Size, aspect: float) -> Size:
    """The size at which pixels are square, by adding rows or columns."""
    if abs(aspect - 1) <= 0.005:
        return size
    return int(size[0] / min(aspect, 1) + 0.5), int(size[1] * max(aspect, 1) + 0.5)


class Resize(Resample):
    def __init__(self, size: Sequence[int], wanted: Size) -> None:
        self.extent, self.wanted = (size[0], size[1]), wanted

    @property
    def idle(self) -> bool:
        return self.extent == self.wanted

    def size(self, size: Size) -> Size:
        return self.wanted

    def sources(self, rows: Floats, columns: Floats) -> list[tuple[Floats, Floats]]:
        down, across = (self.extent[n] / self.wanted[n] for n in (0, 1))
        return [((rows + 0.5) * down - 0.5, (columns + 0.5) * across - 0.5)]


class Crop(Stage):
    def __init__(self, kept: Region) -> None:
        self.kept = kept

    def size(self, size: Size) -> Size:
        return self.kept.size

    def needs(self, region: Region) -> Region:
        return region.moved(self.kept.top, self.kept.left)

    def apply(self, patch: Patch, region: Region) -> Patch:
        return patch.mapped(region, lambda array: array)
