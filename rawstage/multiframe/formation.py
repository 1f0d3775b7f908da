"""How a frame's samples come from a finer picture: motion, lens blur, photosite area and CFA.

The fine picture is made of even squares. A sample is its mean under the lens's Gaussian and a
square photosite, centered wherever motion has put that sample, in the one color that it sees.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rawstage.core.arrays import Bytes, Floats, Integers
from rawstage.runtime.jit import kernel
from rawstage.runtime.sampling import add_to, weighted_sum

PHASE_BITS = 6
PHASES = 2**PHASE_BITS  # positions are rounded to this fraction of a fine pixel


@dataclass(frozen=True)
class Optics:
    """Lengths are in the frames' pixels."""

    scale: float
    blur: float = 0.0  # the lens's Gaussian sigma
    width: float = 1.0  # of a photosite

    @cached_property
    def reach(self) -> float:
        """From a sample's center to that of the farthest fine pixel that it sees."""
        return self.scale * (self.width / 2 + 2.5 * self.blur) + 0.5

    @cached_property
    def weights(self) -> Floats:
        """[phase, tap]: each fine pixel's share in a sample, along one axis."""
        taps = math.ceil(2 * self.reach - 1e-9)
        half = self.scale * self.width / 2
        lens = np.linspace(-2.5, 2.5, 41 if self.blur else 1)
        offsets = (np.arange(PHASES)[:, None] + 0.5) / PHASES + np.arange(taps) - self.reach
        offsets = offsets[..., None] + lens * self.scale * self.blur
        overlaps = np.minimum(offsets + 0.5, half) - np.maximum(offsets - 0.5, -half)
        shares = overlaps.clip(0) @ np.exp(-(lens**2) / 2)
        return (shares / shares.sum(1, keepdims=True)).astype(np.float32)

    def place(self, positions: Floats) -> tuple[Integers, Integers]:
        """For positions in fine pixels: the first pixel seen, and the row of `weights`."""
        steps = np.floor(positions * PHASES + (PHASES * (1 - self.reach) - 0.25)).astype(np.int32)
        return steps >> PHASE_BITS, ~steps & PHASES - 1

    def fine(self, positions: Floats) -> Floats:
        """From the frames' pixels to fine ones."""
        return (positions + 0.5) * self.scale - 0.5


class Footprints(NamedTuple):
    """Which pixels of a flattened picture each sample sees."""

    starts: Integers  # the top left one
    down: Bytes  # the sample's row of `table`, for each axis
    across: Bytes
    table: Floats  # [phase, tap]
    rows: tuple[int, ...]  # offsets from the start; as a tuple, so that their count is compiled in


@kernel
def _project(image: Floats, footprints: Footprints, result: Floats) -> None:
    starts, down, across, table, rows = footprints
    for n in range(len(starts)):
        result[n] = weighted_sum(image, starts[n], rows, table[down[n]], table[across[n]])


@kernel
def _spread(values: Floats, footprints: Footprints, image: Floats) -> None:
    starts, down, across, table, rows = footprints
    for n in range(len(starts)):
        add_to(image, starts[n], rows, table[down[n]], table[across[n]], values[n])


@kernel
def _respond(image: Floats, footprints: Footprints, weights: Floats, result: Floats) -> None:
    starts, down, across, table, rows = footprints
    for n in range(len(starts)):
        vertical = table[down[n]]
        horizontal = table[across[n]]
        value = weights[n] * weighted_sum(image, starts[n], rows, vertical, horizontal)
        add_to(result, starts[n], rows, vertical, horizontal, value)


@kernel
def _pull(
    image: Floats,
    footprints: Footprints,
    values: Floats,
    precisions: Floats,
    doubt: float,
    trusted: Floats,
    result: Floats,
) -> None:
    starts, down, across, table, rows = footprints
    for n in range(len(starts)):
        vertical = table[down[n]]
        horizontal = table[across[n]]
        miss = values[n] - weighted_sum(image, starts[n], rows, vertical, horizontal)
        weight = precisions[n] / (np.float32(1) + precisions[n] * miss * miss * np.float32(doubt))
        trusted[n] = weight
        add_to(result, starts[n], rows, vertical, horizontal, weight * miss)


class Sampling:
    """The linear map from a fine [channels, rows, columns] picture to a list of samples.

    `kept` marks the samples given that lie wholly inside the picture; only those take part.
    """

    def __init__(
        self,
        optics: Optics,
        shape: tuple[int, ...],
        rows: Floats,
        columns: Floats,
        channels: Integers,
    ) -> None:
        self.shape = shape
        _, height, width = shape
        taps = optics.weights.shape[1]
        top, down = optics.place(rows)
        left, across = optics.place(columns)
        self.kept = (top >= 0) & (top <= height - taps) & (left >= 0) & (left <= width - taps)
        starts = (channels.astype(np.int32) * height + top) * width + left
        self._footprints = Footprints(
            starts[self.kept],
            down.astype(np.uint8)[self.kept],
            across.astype(np.uint8)[self.kept],
            optics.weights,
            tuple(range(0, taps * width, width)),
        )

    def project(self, image: Floats) -> Floats:
        result = np.empty(len(self._footprints.starts), np.float32)
        _project(image.ravel(), self._footprints, result)
        return result

    def spread(self, values: Floats, power: int = 1) -> Floats:
        """The transpose of `project`. With a power of 2, the weights are squared."""
        image = np.zeros(self.shape, np.float32)
        footprints = self._footprints._replace(table=self._footprints.table**power)
        _spread(values, footprints, image.ravel())
        return image

    def pull(
        self, image: Floats, values: Floats, precisions: Floats, cutoff: float
    ) -> tuple[Floats, Floats]:
        """`spread(weights * (values - project(image)))` in one pass, and those weights.

        They are Cauchy's: half of the precision, for a miss of `cutoff` standard deviations.
        """
        result = np.zeros(self.shape, np.float32)
        weights = np.empty_like(precisions)
        doubt = 1 / cutoff**2
        _pull(image.ravel(), self._footprints, values, precisions, doubt, weights, result.ravel())
        return result, weights

    def respond(self, image: Floats, weights: Floats, result: Floats) -> None:
        """Sets `result` to `spread(weights * project(image))`, in one pass."""
        result.fill(0)
        _respond(image.ravel(), self._footprints, weights, result.ravel())
