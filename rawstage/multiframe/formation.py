"""How a frame's samples come from a finer picture: motion, lens blur, photosite area and CFA.

The fine picture is made of even squares. A sample is its mean under the lens's Gaussian and a
square photosite, centered wherever motion has put that sample, in the one color that it sees.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rawstage.core.arrays import Bytes, Floats, Integers
from rawstage.runtime.jit import kernel

PHASES = 64  # positions are rounded to this fraction of a fine pixel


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
        taps, half = math.ceil(2 * self.reach - 1e-9), self.scale * self.width / 2
        lens = np.linspace(-2.5, 2.5, 41 if self.blur else 1)
        offsets = (np.arange(PHASES)[:, None] + 0.5) / PHASES + np.arange(taps) - self.reach
        offsets = offsets[..., None] + lens * self.scale * self.blur
        overlaps = np.minimum(offsets + 0.5, half) - np.maximum(offsets - 0.5, -half)
        shares = overlaps.clip(0) @ np.exp(-(lens**2) / 2)
        return (shares / shares.sum(1, keepdims=True)).astype(np.float32)

    def place(self, positions: Floats) -> tuple[Integers, Bytes]:
        """For positions in fine pixels: the first pixel seen, and the row of `weights`."""
        steps = np.floor((positions - self.reach) * PHASES + PHASES - 0.25).astype(np.int32)
        return steps // PHASES, (PHASES - 1 - steps % PHASES).astype(np.uint8)

    def fine(self, positions: Floats) -> Floats:
        """From the frames' pixels to fine ones."""
        return (positions + 0.5) * self.scale - 0.5


@kernel
def _project(
    image: Floats, stride: int, table: Floats, starts: Floats, phases: Floats, result: Floats
) -> None:
    taps = np.uint64(table.shape[1])
    for index in range(len(starts)):
        down, across, total = table[phases[0, index]], table[phases[1, index]], np.float32(0)
        for y in range(taps):
            first, line = np.uint64(starts[index] + y * stride), np.float32(0)
            for x in range(taps):
                line += across[x] * image[first + x]
            total += down[y] * line
        result[index] = total


@kernel
def _spread(
    values: Floats, stride: int, table: Floats, starts: Floats, phases: Floats, image: Floats
) -> None:
    taps = np.uint64(table.shape[1])
    for index in range(len(starts)):
        down, across = table[phases[0, index]], table[phases[1, index]]
        for y in range(taps):
            first, line = np.uint64(starts[index] + y * stride), values[index] * down[y]
            for x in range(taps):
                image[first + x] += across[x] * line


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
        channels: Floats,
    ) -> None:
        self.shape, self.table, taps = shape, optics.weights, optics.weights.shape[1]
        (top, down), (left, across) = optics.place(rows), optics.place(columns)
        self.kept = (top >= 0) & (top <= shape[1] - taps) & (left >= 0) & (left <= shape[2] - taps)
        self._starts = ((channels * shape[1] + top) * shape[2] + left)[self.kept].astype(np.int32)
        self._phases = np.stack([down[self.kept], across[self.kept]])

    def project(self, image: Floats) -> Floats:
        result = np.empty(len(self._starts), np.float32)
        _project(image.ravel(), self.shape[2], self.table, self._starts, self._phases, result)
        return result

    def spread(self, values: Floats, power: int = 1) -> Floats:
        """The transpose of `project`. With a power of 2, the weights are squared."""
        image, table = np.zeros(self.shape, np.float32), self.table**power
        _spread(values, self.shape[2], table, self._starts, self._phases, image.ravel())
        return image
