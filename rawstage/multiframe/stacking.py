"""The weighted mean of a burst's developed frames, in the first frame's geometry and exposure."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rawstage.core.arrays import Bytes, Floats, Pixels
from rawstage.core.cfa import Cfa
from rawstage.core.regions import Region, Size, whole
from rawstage.core.stage import CLIPPING_STARTS, Patch, Stage
from rawstage.multiframe.burst import Exposure, Shot
from rawstage.multiframe.consensus import Consensus
from rawstage.multiframe.filters import convolved, largest_nearby, spread_from
from rawstage.multiframe.motion import REACH, inside, interpolated
from rawstage.runtime.jit import kernel

LEAST_WEIGHT = 1e-9  # the first frame's where it has clipped: it stands if no other fits
OUTLIER_WEIGHT = 1e-6  # where every frame is an outlier, their mean stands
NEARLY_WHITE = 0.8
LEAST_VARIANCE = 1e-16
COLOR_TAPS = np.array([1, 4, 6, 4, 1], np.float32) / 16  # reach every color of any pattern
COLOR_REACH = len(COLOR_TAPS) // 2


@kernel
def _look_up(planes: Pixels, top: int, left: int, places: Floats, result: Pixels) -> None:
    """The nearest pixel of planes whose first is at `top` and `left`."""
    _, height, width = planes.shape
    for channel in range(len(planes)):
        for y in range(places.shape[1]):
            for x in range(places.shape[2]):
                row = min(max(int(places[0, y, x] + np.float32(0.5)) - top, 0), height - 1)
                column = min(max(int(places[1, y, x] + np.float32(0.5)) - left, 0), width - 1)
                result[channel, y, x] = planes[channel, np.uint64(row), np.uint64(column)]


def nearest(planes: NDArray[Any], held: Region, places: Floats) -> NDArray[Any]:
    result = np.empty((len(planes), *places.shape[1:]), planes.dtype)
    _look_up(planes, held.top, held.left, places, result)
    return result


@kernel
def _move_toward(
    planes: Pixels, top: int, left: int, target: Pixels, shares: Floats, rounding: float
) -> None:
    """Moves the planes, from `top` and `left` on, by these shares of the way to the target."""
    for channel in range(len(planes)):
        for y in range(len(shares)):
            row = planes[channel, top + y, left:]
            for x in range(shares.shape[1]):
                old = np.float32(row[x])
                change = (np.float32(target[channel, y, x]) - old) * shares[y, x]
                row[x] = old + change + np.float32(rounding)


@functools.lru_cache(8)
def _sites(cfa: Cfa, region: Region) -> tuple[Floats, Floats]:
    """Where each color is measured, and one over the local share of such pixels."""
    sites = (cfa.colors_in(region) == np.arange(3)[:, None, None]).astype(np.float32)
    return sites, 1 / convolved(sites, COLOR_TAPS)


def _lost_color(patch: Patch, cfa: Cfa) -> Floats:
    """The local mean of each color's own samples, less that of the demosaiced picture.

    The learned models take detail from other colors, which pales a faint or narrow star.
    """
    top, left, _, _ = patch.region
    rows, columns = patch.region.size
    room = Region(
        0, 0, (rows + cfa.side) | 63, (columns + cfa.side) | 63
    )  # so that blocks share it
    sites, shares = (each[:, top % cfa.side :, left % cfa.side :] for each in _sites(cfa, room))
    lost = convolved(sites[:, :rows, :columns] * patch.values, COLOR_TAPS)
    lost *= shares[:, : lost.shape[1], : lost.shape[2]]
    lost -= convolved(patch.values, COLOR_TAPS)
    return lost


class BurstStack(Stage):
    """Each pixel of each frame counts by how well it fits, by its noise, and by its clipping.

    Once the frames are added, this is the first stage of the result, with `pixels` as the source.
    It supplies the clip mask, which marks only what no frame measured.
    """

    def __init__(self, first: Exposure, channels: int, consensus: Consensus | None) -> None:
        """With a `consensus`, it tells what fits. Without, each frame's own weights do."""
        self.first = first
        self.consensus = consensus
        shape = (channels, *first.motion.size)
        self.values = np.zeros(shape, np.float32)
        self.weights = np.zeros(shape[1:], np.float32)  # in frames as quiet as the first
        self.clip_mask: Bytes = np.zeros((3, *shape[1:]), np.uint8)

    @property
    def pixels(self) -> Floats:
        return self.values.transpose(1, 2, 0)

    def add(
        self, exposure: Exposure, shot: Shot, demosaic: Sequence[Stage], weights: Floats
    ) -> None:
        """The first frame must be added first. `weights` is set to that of each of its pixels."""
        shot.through([*demosaic, _Add(self, exposure, shot)], 1).array(weights[..., None])

    def blend(self, patch: Patch, weights: Floats) -> None:
        part = (..., *patch.region.slices)
        self.weights[part] += weights
        shares = weights / self.weights[part]
        top, left, _, _ = patch.region
        _move_toward(self.values, top, left, patch.values, shares, 0.0)
        marks = patch.clip_mask
        if marks is None and self.clip_mask[part].any():
            marks = np.zeros((3, *shares.shape), np.uint8)
        if marks is not None:
            _move_toward(self.clip_mask, top, left, marks, shares, 0.5)

    def fill_holes(self) -> None:
        """Where the first frame clipped and something hid the highlight from the darker ones.

        Such a place would be a gray shadow of that thing, so it gets the highlights around it.
        """
        holes = self.weights < OUTLIER_WEIGHT
        if not holes.any():
            return
        peaks = self.values.max(0)
        white = np.median(peaks[holes])
        known = ~holes & (peaks > white)
        holes &= peaks > NEARLY_WHITE * white  # the others only lie beside what clipped
        if known.any():
            guess = spread_from(self.values, known, holes)
            self.values[:, holes] = np.maximum(guess, self.values[:, holes])
            self.clip_mask[:, holes] = 0

    def apply(self, patch: Patch, region: Region) -> Patch:
        marks = self.clip_mask[:, *region.slices]
        return Patch(region, patch.values, marks.copy() if marks.any() else None)


class _Move(Stage):
    """Moves a frame onto the first."""

    def __init__(self, exposure: Exposure, margin: int = 0) -> None:
        self.exposure = exposure
        self.flow = exposure.motion.backward
        self.extent: Size = exposure.motion.size
        self.margin = margin

    def _outer(self, region: Region) -> Region:
        return region.grown(self.margin).overlap(whole(self.extent))

    def needs(self, region: Region) -> Region:
        return self.flow.bounds(self._outer(region)).held_in(self.extent).grown(REACH)

    def _moved(self, patch: Patch, places: Floats) -> Floats:
        values = interpolated(patch.values, patch.region, places)
        values *= np.float32(self.exposure.gain)
        return values


class Vote(_Move):
    """Gives a frame's brightness to a consensus. What it returns is of no use."""

    def __init__(self, consensus: Consensus, exposure: Exposure) -> None:
        super().__init__(exposure)
        self.consensus = consensus

    def apply(self, patch: Patch, region: Region) -> Patch:
        places = self.flow.places(region)
        gray = self._moved(Patch(patch.region, patch.values.mean(0, keepdims=True)), places)
        seen = inside(places, self.extent, -0.5)
        if patch.clip_mask is not None and not self.exposure.darkest:
            seen &= nearest(patch.clip_mask, patch.region, places).max(0) < CLIPPING_STARTS
        self.consensus.vote(region, gray[0], seen)
        return Patch(region, gray)


class _Add(_Move):
    """Blends a frame into the stack, and returns its weights."""

    def __init__(self, stack: BurstStack, exposure: Exposure, shot: Shot) -> None:
        super().__init__(exposure, stack.consensus.halo if stack.consensus else 0)
        self.stack = stack
        self.cfa = None if shot.is_monochrome else shot.cfa
        self.noise, self.first_noise = (
            [float(terms.mean()) for terms in each.noise_after_gain]
            for each in (exposure, stack.first)
        )

    def needs(self, region: Region) -> Region:
        return super().needs(region).grown(COLOR_REACH if self.stack.consensus else 0)

    def _by_noise(self, region: Region) -> Floats:
        """The first frame's variance over this one's, at the level of the stack so far."""
        level = self.stack.values[:, *region.slices].mean(0).clip(0)
        first, own = (a * level + (b + LEAST_VARIANCE) for a, b in (self.first_noise, self.noise))
        return first / own

    def apply(self, patch: Patch, region: Region) -> Patch:
        exposure = self.exposure
        outer = self._outer(region)
        places = self.flow.places(outer)
        values = self._moved(patch, places)
        seen = inside(places, self.extent, -0.5)
        if consensus := self.stack.consensus:
            outliers, stars = consensus.outliers_and_stars(outer, values.mean(0), seen, *self.noise)
            weights = np.where(outliers, np.float32(OUTLIER_WEIGHT), np.float32(1))
            if self.cfa:
                lost = Patch(patch.region.grown(-COLOR_REACH), _lost_color(patch, self.cfa))
                # In plain sky it would be only noise, and around a hot pixel a colored ring.
                values += self._moved(lost, places) * (
                    stars & ~largest_nearby(outliers, COLOR_REACH)
                )
        else:
            weights = nearest(exposure.weights_in(patch.region)[None], patch.region, places)[0]
        places, values, weights = (
            np.ascontiguousarray(each[region.inside(outer)])
            for each in (places, values, weights * seen)
        )
        if self.noise != self.first_noise:
            weights *= self._by_noise(region)
        clip_mask = None
        if patch.clip_mask is not None:
            clip_mask = nearest(patch.clip_mask, patch.region, places)
            exposure.discount_clipped(weights, clip_mask)
        if exposure.index == self.stack.first.index:
            weights += LEAST_WEIGHT
        self.stack.blend(Patch(region, values, clip_mask), weights)
        return Patch(region, weights[None])
