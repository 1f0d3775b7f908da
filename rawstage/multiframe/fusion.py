"""The stage that corrects an enlarged stack with the samples of the whole burst."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rawstage.core.arrays import Bytes, Floats
from rawstage.core.cfa import GREEN, Cfa
from rawstage.core.gaussian import gaussian_taps
from rawstage.core.regions import Region, Size, whole
from rawstage.core.stage import Patch, Stage
from rawstage.multiframe.burst import Exposure, Shot
from rawstage.multiframe.filters import box, convolved, smoothed, stretched
from rawstage.multiframe.formation import Optics, Sampling
from rawstage.multiframe.solver import DerivativePrior, derivatives, solve
from rawstage.multiframe.stacking import BurstStack
from rawstage.runtime.jit import kernel

if TYPE_CHECKING:
    from rawstage.multiframe.recognition import Recognizer

BLOCK = 160  # its side, in the frames' pixels
MAX_BLOCK = 480  # in fine pixels
SETTLING = 3  # a block's halo past the optics, in the frames' pixels
ROUNDS = 2
STEPS = 3  # in each round, at a scale of 2 and with no blur
SOFT_STEPS = 2  # under a blur that is put back, which leaves little to correct
SMALL = 40_000  # fine pixels; a picture this small can afford to converge fully
FULL_STEPS = 27  # for those, and twice as many for a recognition prior
# How far the true derivatives usually are from the guess's at a scale of 2: a share of the local
# contrast and of the noise, for brightness and for color.
CONTRAST_SHARES = (1.35, 0.4)
NOISE_SHARES = (0.7, 0.5)
UNENLARGED = 0.3  # what is left of the first at a scale of 1
LEAST_ENLARGING = 0.02  # and of the second
NOISE_IN_SLOPE = 3.0  # the squared slope that noise alone rarely passes, over its variance
# What a sample gets wrong, as shares of the local contrast: through the optics; in any frame but
# the first through motion too; and through fine pixels being squares, at a scale of 1.
OPTICS_ERROR = 0.003
MOTION_ERROR = 0.008
PIXEL_ERROR = 0.24
LEAST_NOISE = 3e-4


class Samples(NamedTuple):
    """Of all the frames, in one list."""

    rows: Floats  # in the fine pixels of a guess
    columns: Floats
    channels: Bytes
    values: Floats
    precisions: Floats


class _Part(NamedTuple):
    """Of one frame."""

    values: Floats  # [planes, rows, columns]
    channels: Bytes  # [planes, side, columns]: repeats down the rows
    places: Floats  # [row or column, rows, columns], in the fine pixels of a guess
    weights: Floats  # [rows, columns]
    gains: Floats  # by channel, as are the terms of the noise after them
    a: Floats
    b: Floats


@kernel
def _append(part: _Part, guess: Floats, misfits: Floats, samples: Samples, count: int) -> int:
    """Lists the samples on the guess, each weighed by its noise and the model's misfit."""
    values, channels, places, weights, gains, a, b = part
    height, width = misfits.shape
    end = np.uint64(count)
    for plane in range(len(values)):
        for y in range(values.shape[1]):
            colors = channels[plane, y % channels.shape[1]]
            for x in range(values.shape[2]):
                row = places[0, y, x]
                column = places[1, y, x]
                if 0 <= row < height - 1 and 0 <= column < width - 1 and weights[y, x] > 0:
                    near_row = np.uint32(row + np.float32(0.5))
                    near_column = np.uint32(column + np.float32(0.5))
                    channel = colors[x]
                    level = max(guess[channel, near_row, near_column], np.float32(0))
                    variance = a[channel] * level + b[channel] + misfits[near_row, near_column]
                    samples.rows[end] = row
                    samples.columns[end] = column
                    samples.channels[end] = channel
                    samples.values[end] = values[plane, y, x] * gains[channel]
                    samples.precisions[end] = weights[y, x] / variance
                    end += np.uint64(1)
    return int(end)


def _channels(cfa: Cfa | None, patch: Patch) -> Bytes:
    """As `_Part` has them."""
    planes, _, columns = patch.values.shape
    if cfa is None or cfa.is_monochrome:
        return np.arange(planes, dtype=np.uint8).reshape(-1, 1, 1).repeat(columns, 2)
    top, left, _, right = patch.region
    return cfa.colors_in(Region(top, left, top + cfa.side, right)).astype(np.uint8)[None]


class Fuse(Stage):
    """Expects the stack at the result's `size`, and leaves its clip mask as it is.

    `gains` balance the channels, and bring the highlights to about 1. `undone` is the sigma, in the
    frames' pixels, of a blur that the stack has lost and that `optics` do not have. It is put back
    to compare with the samples, which takes a fraction of the time of wider optics.
    """

    def __init__(
        self,
        stack: BurstStack,
        frames: list[tuple[Exposure, Shot]],
        optics: Optics,
        gains: Floats,
        size: Size,
        recognizer: "Recognizer | None" = None,
        undone: float = 0,
    ) -> None:
        self.stack = stack
        self.frames = frames
        self.optics = optics
        self.extent = size
        self.recognizer = recognizer
        first = frames[0][1]
        self.solved = slice(GREEN, GREEN + 1) if first.is_monochrome else slice(None)
        self.gains = gains.astype(np.float32)[self.solved]
        self.ratios = np.divide(size, first.size).astype(np.float32)
        # Whole pixels of the frames, so that recognition sees their grid.
        context = recognizer.context if recognizer else 0
        self.halo = int(np.ceil(optics.reach / optics.scale + SETTLING + context) * optics.scale)
        self.rim = int(np.ceil(3 * undone * optics.scale))
        self.halo += self.rim
        self.softening = gaussian_taps(undone * optics.scale, 2 * self.rim + 1) if undone else None
        side = int(np.ceil(min(BLOCK, MAX_BLOCK // optics.scale)) * optics.scale)
        self.block = size if recognizer and recognizer.aligned else (side, side)
        # The wider a sample's footprint, the more there is to undo, and the more steps that takes.
        footprint = optics.scale * (1 + 2 * optics.blur)
        steps = FULL_STEPS if size[0] * size[1] < SMALL else SOFT_STEPS if undone else STEPS
        self.steps = round(steps * max(footprint / 2, 1))
        self.enlarging = min(footprint - 1, 1)

    def _noise(self, exposure: Exposure) -> tuple[Floats, Floats]:
        a, b = (each[self.solved][: len(self.gains)] for each in exposure.noise_after_gain)
        return a * self.gains, b * self.gains**2 + np.float32(LEAST_NOISE**2)

    def _part(self, exposure: Exposure, shot: Shot, fine: Region) -> _Part | None:
        """What falls on about this region of the result."""
        ratios = self.ratios.tolist() * 2
        coarse = Region(*(int(edge / ratio) for edge, ratio in zip(fine, ratios, strict=True)))
        own = exposure.motion.backward.bounds(coarse.overlap(whole(shot.size)))
        own = own.overlap(whole(shot.size))
        if min(own.size) <= 0:
            return None
        patch = shot.samples.region(own)
        weights = exposure.weights_in(own)
        if patch.clip_mask is not None:
            exposure.discount_clipped(weights, patch.clip_mask)
        places = exposure.motion.forward.places(own)
        for plane, ratio, edge in zip(places, ratios, fine, strict=False):
            plane *= ratio
            plane += ratio / 2 - 0.5 - edge
        gains = self.gains * np.float32(exposure.gain)
        channels = _channels(shot.cfa, patch)
        return _Part(patch.values, channels, places, weights, gains, *self._noise(exposure))

    def _constraints(self, guess: Patch, contrast: Floats) -> tuple[Sampling, Floats, Floats]:
        """The operator, the samples and their precisions."""
        parts = [self._part(*each, guess.region) for each in self.frames]
        room = sum(part.values.size for part in parts if part)
        samples = Samples(*(np.empty(room, kind) for kind in ("f4", "f4", "u1", "f4", "f4")))
        unmoved = (OPTICS_ERROR * contrast) ** 2
        moved = ((MOTION_ERROR + PIXEL_ERROR / self.optics.scale**2) * contrast) ** 2
        count = 0
        for index, part in enumerate(parts):
            if part:
                count = _append(part, guess.values, moved if index else unmoved, samples, count)
        samples = Samples._make(each[:count] for each in samples)
        shape = guess.values.shape
        sampling = Sampling(self.optics, shape, samples.rows, samples.columns, samples.channels)
        return sampling, samples.values[sampling.kept], samples.precisions[sampling.kept]

    def _spreads(self, guess: Patch, slope: Floats, window: Floats) -> Floats:
        level = smoothed(guess.values.mean(0), window).clip(0)
        a, b = self._noise(self.stack.first)
        frames = stretched(self.stack.weights, self.extent, guess.region).clip(2**-16)
        variance = (a.mean() * level + b.mean()) / frames
        # Unenlarged, the stack is right but for its edges. Fitting its flat parts would add noise.
        detail = np.sqrt((slope**2 - NOISE_IN_SLOPE * (1 - self.enlarging) * variance).clip(0))
        detail *= UNENLARGED + (1 - UNENLARGED) * self.enlarging
        noise = np.sqrt(variance) * (2 / self.optics.scale * max(self.enlarging, LEAST_ENLARGING))
        shares = np.array([CONTRAST_SHARES, NOISE_SHARES], np.float32)[..., None, None]
        return shares[0] * detail + shares[1] * noise

    def apply(self, patch: Patch, region: Region) -> Patch:
        gains = self.gains[:, None, None]
        guess = sharp = Patch(patch.region, patch.values[self.solved] * gains)
        if self.softening is not None:
            guess = Patch(patch.region.grown(-self.rim), convolved(sharp.values, self.softening))
        window = box(2 * round(self.optics.scale) + 1)
        steps = derivatives(guess.values).reshape(-1, *guess.region.size)
        # For each fine pixel. Times the scale, it is the contrast between the frames' pixels.
        slope = np.sqrt(smoothed(np.einsum("kyx,kyx->yx", steps, steps) / len(steps), window))
        constraints = self._constraints(guess, slope * self.optics.scale)
        spreads = self._spreads(guess, slope, window)
        prior = DerivativePrior(None, spreads)
        result = solve(guess.values, *constraints, prior, ROUNDS, self.steps)
        if self.recognizer:
            prior = self.recognizer.prior(result, guess.region, self.extent, spreads)
            result = solve(result, *constraints, prior, ROUNDS, max(2 * self.steps, FULL_STEPS))
        values = np.empty((len(patch.values), *region.size), np.float32)
        if self.softening is not None:
            # The correction goes back through the blur, as it would through the optics.
            change = np.array([smoothed(each, self.softening) for each in result - guess.values])
            result = sharp.values[guess.region.inside(sharp.region)] + change
        values[:] = result[region.inside(guess.region)] / gains
        return patch.cropped(region, values)
