"""The smooth light by which the sky of each frame differs: a glow, and thin clouds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from rawstage.core.arrays import Floats, Mask
from rawstage.core.estimation import robust_fit, robust_sigma
from rawstage.core.regions import Size
from rawstage.multiframe.motion import Motion, Surface
from rawstage.multiframe.sky import LEAST_NOISE

TILES = 24  # along the longer side of a thumbnail: how finely clouds are followed
LEAST_TILE = 10  # of the thumbnail's pixels, so that a star is no cloud
SIGMAS = 3  # by which a term or a tile must be off, for half of that to be believed
CLIP_SIGMAS = 2  # of the step between neighbors: further from a tile's median is not sky
TERMS = 6  # of a quadratic
MEANS = np.array([0, 0, 0, 1, 1, 0]) / 3  # of all but its first, over the picture


def tiles_of(planes: NDArray[Any], side: int) -> NDArray[Any]:
    """[..., tile rows, side, tile columns, side], without what is left over."""
    rows, columns = (length // side for length in planes.shape[-2:])
    whole_tiles = planes[..., : rows * side, : columns * side]
    return whole_tiles.reshape(*planes.shape[:-2], rows, side, columns, side)


def _believed(values: Floats, errors: Floats) -> Floats:
    return values * (1 - 1 / (1 + (values / (SIGMAS * errors)) ** 4))


class Offset(NamedTuple):
    """As it was measured against a reference, whose noise it holds as well as the frame's."""

    size: Size
    tiles: Size
    values: Floats  # [channel, the terms and then the tiles]
    errors: Floats

    @classmethod
    def measured(cls, size: Size, points: Floats, values: Floats, shared: Mask) -> "Offset":
        """Of [channels, ...] that are known at some of these points. Medians leave out stars."""
        side = min(max(max(shared.shape) // TILES, LEAST_TILE), *shared.shape)
        known = tiles_of(shared, side).all((1, 3))
        known |= not known.any()

        def medians(planes: Floats) -> Floats:
            return np.median(tiles_of(planes, side), (2, 4))

        basis = np.array(Motion.none(size).basis(*medians(points)))[:, known]
        # Few tiles may tell only a slope, or a level.
        count = next(n for n in (TERMS, 3, 1) if np.linalg.matrix_rank(basis[:n], 1e-3) == n)
        basis = basis[:count]
        terms = np.zeros((len(values), TERMS))
        terms[:, :count] = [robust_fit(basis, plane[known]) for plane in medians(values)]
        left = values - Surface(size, terms).at(*points)
        steps = np.diff(left)[:, shared[:, 1:]]
        noise = np.array([[robust_sigma(each) + LEAST_NOISE] for each in steps])
        tiles = tiles_of(left, side)
        middles = np.median(tiles, (2, 4), keepdims=True)
        # A trail would move even the median.
        near = np.abs(tiles - middles) < CLIP_SIGMAS * noise[..., None, None, None]
        clouds = middles[:, :, 0, :, 0] + ((tiles - middles) * near).mean((2, 4))
        _, nearest = ndimage.distance_transform_edt(~known, return_indices=True)
        clouds = clouds[:, *nearest].reshape(len(values), -1)
        spreads = np.ones(TERMS + known.size)
        spreads[:count] = np.linalg.norm(np.linalg.pinv(basis), axis=0)
        # The first term becomes the mean level, which is always matched.
        terms[:, 0] += terms @ MEANS
        spreads[0] = 1e-3
        found, errors = np.array([np.hstack([terms, clouds]), noise / side * spreads], np.float32)
        return cls(size, (known.shape[0], known.shape[1]), found, errors)

    def surface(self) -> Surface:
        """Without what may be only noise, since to take that off would leave the reference's."""
        believed = _believed(self.values, self.errors)
        believed[:, 0] -= believed[:, :TERMS] @ MEANS
        clouds = believed[:, TERMS:].reshape(-1, *self.tiles)
        return Surface(self.size, believed[:, :TERMS], np.ascontiguousarray(clouds))


def surfaces(offsets: Sequence[Offset]) -> list[Surface]:
    """What to take off each frame of a night.

    What all offsets share, and is as small as noise, is the reference's noise. Any of that left in
    them would be the same in every frame, and no number of frames would average it away.
    """
    common = np.median([each.values for each in offsets], 0)
    errors = np.median([each.errors for each in offsets], 0)
    noise = np.where(np.abs(common) < SIGMAS * errors, common, 0)
    return [each._replace(values=each.values - noise).surface() for each in offsets]
