"""The stage that corrects a single frame's enlargement with the samples of the whole burst."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from rawstage.core.arrays import Floats
from rawstage.core.cfa import Cfa
from rawstage.core.records import Noise
from rawstage.core.regions import Region, Size, whole
from rawstage.core.stage import Patch, Stage
from rawstage.multiframe.formation import Optics, Sampling
from rawstage.multiframe.registration import Motion
from rawstage.multiframe.solver import DerivativePrior, derivatives, solve
from rawstage.runtime.driver import Rendering

if TYPE_CHECKING:
    from rawstage.multiframe.recognition import Recognizer

BLOCK, SETTLING = 160, 5  # in the frames' pixels: a block's side, and its halo past the optics
ROUNDS, STEPS = 2, 9
# How far the true derivatives usually are from the single frame's: a share of the local contrast
# and of the noise, for brightness and for color.
CONTRAST_SHARES, NOISE_SHARES = (1.35, 0.4), (0.7, 0.35)
ALIASED = 0.35  # the share of the single frame's derivatives that new samples may overrule
HALF_SURE = 2.0  # new samples for each pixel at which they overrule half of that
# What a sample gets wrong, as shares of the local contrast: through the optics; in any frame but
# the first through motion too; and through fine pixels being squares, at a scale of 1.
OPTICS_ERROR, MOTION_ERROR, PIXEL_ERROR = 0.003, 0.008, 0.24
SMALL = 40_000  # fine pixels; a picture this small can afford to converge further
LEAST_NOISE = 3e-4


@dataclass(frozen=True)
class Exposure:
    """One frame: its leveled values, how it lies on the first, and how far to trust each part."""

    values: Rendering
    cfa: Cfa | None
    motion: Motion
    gain: float = 1.0
    trust: Floats | None = None  # 0 to 255, on any even grid over the frame; None for the first

    def samples(self, region: Region) -> tuple[Floats, ...]:
        """Row and column in the first frame, channel, value and trust, for about this region."""
        corners = np.array(
            self.motion.inverse(
                *np.meshgrid(*(np.linspace(s.start, s.stop, 3) for s in region.slices))
            )
        )
        bounds = np.r_[corners.min((1, 2)), corners.max((1, 2))].astype(int).tolist()
        own = Region(*bounds).grown(2).overlap(whole(self.motion.size))
        if min(own.size) <= 0:
            return tuple(np.zeros(0, kind) for kind in ("f4", "f4", "i4", "f4", "f4"))
        rows, columns = np.ogrid[own.slices]
        values, trust = self.values.region(own).values, np.float32(1)
        if self.trust is not None:
            cells = (
                v * n // side
                for v, n, side in zip(
                    (rows, columns), self.trust.shape, self.motion.size, strict=True
                )
            )
            trust = (
                self.trust[tuple(cells)]
                * np.float32(1 / 255)
                * ((values < 0.98) | (self.gain == 1))
            )
        channels = np.arange(len(values), dtype=np.int32)[:, None, None]
        if self.cfa:
            channels = np.array(self.cfa.colors.ravel(), np.int32)[2 * (rows % 2) + columns % 2]
        places = self.motion(rows.astype(np.float32), columns.astype(np.float32))
        arrays = np.broadcast_arrays(*places, channels, values * np.float32(self.gain), trust)
        return tuple(each[arrays[-1] > 0] for each in arrays)


class Fuse(Stage):
    """`gains` balance the channels, and bring the highlights to about 1."""

    def __init__(
        self,
        exposures: Sequence[Exposure],
        optics: Optics,
        noise: Noise,
        gains: Floats,
        size: Size,
        recognizer: "Recognizer | None" = None,
    ) -> None:
        self.exposures, self.optics, self.recognizer = exposures, optics, recognizer
        self.gains, self.extent = gains.astype(np.float32), size
        self.a, self.b = (np.array(each[: len(gains)], np.float32) for each in (noise.a, noise.b))
        # Whole pixels of the frames, so that recognition sees their grid.
        context = recognizer.context if recognizer else 0
        self.halo = int(np.ceil(optics.reach / optics.scale + SETTLING + context) * optics.scale)
        side = int(np.ceil(min(BLOCK, 480 // optics.scale)) * optics.scale)
        self.block = size if recognizer and recognizer.aligned else (side, side)

    def _constraints(
        self, start: Floats, outer: Region, contrast: Floats
    ) -> tuple[Sampling, Floats, Floats, Floats]:
        """The operator, the samples, their precisions, and each one's share of new information."""
        ratios = np.divide(self.extent, self.exposures[0].motion.size).tolist()
        coarse = Region(*(int(edge / ratio) for edge, ratio in zip(outer, ratios * 2, strict=True)))
        parts = [each.samples(coarse) for each in self.exposures]
        rows, columns, channels, values, trust = (
            np.concatenate(each) for each in zip(*parts, strict=True)
        )
        places = (rows, columns)
        rows, columns = (
            (v + 0.5) * ratio - 0.5 - edge
            for v, ratio, edge in zip((rows, columns), ratios, outer, strict=False)
        )
        sampling = Sampling(self.optics, start.shape, rows, columns, channels)
        counts, kept = [len(each[0]) for each in parts], sampling.kept
        lifts = np.repeat(np.array([each.gain for each in self.exposures], np.float32), counts)[
            kept
        ]
        channels, gains = channels[kept], self.gains[channels[kept]]
        lifts *= gains
        variance = (
            self.a[channels] * lifts * sampling.project(start).clip(0) + self.b[channels] * lifts**2
        )
        moved = MOTION_ERROR + PIXEL_ERROR / self.optics.scale**2
        doubts = np.where(
            np.flatnonzero(kept) < counts[0], *np.array([OPTICS_ERROR, moved], np.float32)
        )
        variance += (doubts * contrast[rows[kept].astype(int), columns[kept].astype(int)]) ** 2
        # A frame shows new detail only as far as its pixels fall between the first one's.
        between = (np.sin(np.pi * np.array(places)[:, kept]) ** 2).sum(0).clip(0, 0.5) * 2
        precisions = trust[kept] / (variance + LEAST_NOISE**2)
        return sampling, values[kept] * gains, precisions, trust[kept] * between

    def apply(self, patch: Patch, region: Region) -> Patch:
        gains, scale = self.gains[:, None, None], self.optics.scale
        start = patch.values * gains
        expected, window = derivatives(start), 2 * round(scale) + 1
        # For each fine pixel. Times the scale, it is the contrast between the frames' pixels.
        slope = np.sqrt(ndimage.uniform_filter((expected**2).mean((0, 1)), window).clip(0))
        level = ndimage.uniform_filter(start.mean(0), window).clip(0)
        noise = np.sqrt(
            (self.a * self.gains).mean() * level + (self.b * self.gains**2).mean() + LEAST_NOISE**2
        )
        sampling, values, precisions, novelty = self._constraints(
            start, patch.region, slope * scale
        )
        news = ndimage.uniform_filter(sampling.spread(novelty).sum(0), 2 * window + 1) * scale**2
        constraints, news = (sampling, values, precisions), news / (news + HALF_SURE)
        shares = np.array([CONTRAST_SHARES, NOISE_SHARES], np.float32)[..., None, None]
        spreads = shares[0] * slope + shares[1] * noise * (2 / scale)
        steps = round(STEPS * max(scale / 2, 1) * (3 if np.prod(self.extent) < SMALL else 1))
        prior = DerivativePrior((1 - ALIASED * news) * expected, spreads)
        result = solve(start, *constraints, prior, ROUNDS, steps)
        if self.recognizer:
            prior = self.recognizer.prior(result, patch.region, self.extent, spreads)
            result = solve(result, *constraints, prior, ROUNDS, 2 * steps)
        return patch.cropped(region, result[region.inside(patch.region)] / gains)
