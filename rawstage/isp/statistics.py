"""A thin, even sample of a frame, for the few decisions that need the whole picture."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rawstage.core.arrays import Floats
from rawstage.core.cfa import Cfa
from rawstage.core.regions import Region, whole
from rawstage.core.stage import Stage
from rawstage.runtime.driver import Rendering

NEARLY_BALANCED = (0.35, 0.55)  # log gains: below the first none is applied, past the second all
ROWS, COLUMNS = 48, 384  # at most
BRIGHT_PERCENTILE, INNER_BRIGHT, MAX_INNER_STOPS = 99, 2.4, 8


@dataclass(frozen=True)
class Statistics:
    colors: Floats  # [rows, columns, 3]: one linear color for each sampled 2×2 cell
    clip_mask: Floats  # [rows, columns]: the fullest channel's, 0 to 255

    @classmethod
    def of(
        cls,
        source: Floats,
        cfa: Cfa | None,
        stages: Sequence[Stage] = (),
        region: Region | None = None,
    ) -> "Statistics":
        """Of the source after these stages."""
        top, left, bottom, right = region or whole(source.shape)
        side = 2 if cfa else 1
        top, left = top // side * side, left // side * side
        rows, columns = (bottom - top) // side, (right - left) // side
        starts = top + side * ((np.arange(min(rows, ROWS)) + 0.5) * max(rows / ROWS, 1)).astype(int)
        rendering, step = Rendering(source, stages), side * -(-columns // COLUMNS)
        strips = [
            rendering.region(Region(y, left, y + side, left + side * columns)) for y in starts
        ]
        sites = np.array([[s.values[..., x::step] for x in range(side)] for s in strips])
        if cfa:
            weights = np.eye(3, dtype=np.float32)[cfa.colors.ravel()] / np.array(
                [1, 2, 1], np.float32
            )
            colors = np.einsum("rxyc,yxk->rck", sites[:, :, 0], weights.reshape(2, 2, 3))
        else:
            colors = sites[:, 0, :, 0].swapaxes(1, 2)
        clip_mask = np.zeros(colors.shape[:2], np.uint8)
        for row, strip in zip(clip_mask, strips, strict=True):
            if strip.clip_mask is not None:
                row[:] = strip.clip_mask[:, 0, ::step].max(0)
        return cls(colors, clip_mask)

    @cached_property
    def unclipped(self) -> Floats:
        """[n, 3]; everything, if nearly everything is clipped."""
        kept = self.colors[self.clip_mask < 240]
        return kept if len(kept) > self.clip_mask.size / 50 else self.colors.reshape(-1, 3)

    def gray_world(self) -> Floats:
        """The gains that make the average color gray."""
        return _gains_against(self.unclipped.mean(0, float))

    def detail_gains(self) -> Floats:
        """The gains under which the channels vary alike, which is what demosaicing relies on.

        Two guesses are averaged: that the brightest parts are white, and that the largest steps
        which all channels take together are gray. Sensors see green best, and data that looks
        nearly balanced most likely is.
        """
        colors = self.colors.astype(float)
        guesses = [np.log(_gains_against(np.percentile(colors.reshape(-1, 3), 99.5, 0)))]
        steps = np.diff(colors, axis=1).reshape(-1, 3)
        steps = np.abs(steps[np.abs(np.sign(steps).sum(1)) == 3])
        if len(steps):
            weights = (steps / steps.max()).prod(1) ** (2 / 3)
            ratios = np.log(steps[:, 1:2] / steps)
            guesses.append(np.quantile(ratios, 0.5, 0, weights=weights, method="inverted_cdf"))
        guess = np.mean(guesses, 0).clip(0, np.log(8))
        return np.exp(guess * np.interp(np.linalg.norm(guess), NEARLY_BALANCED, (0, 1)))

    def bright(self, gains: Floats) -> float:
        """How bright the balanced highlights are."""
        peaks = np.abs(self.colors * gains.astype(np.float32)).T
        return float(np.percentile(np.maximum.reduce(list(peaks)), BRIGHT_PERCENTILE))

    def model_gains(self, gains: Floats, white: float | None = 1.0) -> Floats:
        """What a model needs, whatever the exposure: balance, with the highlights near 1.

        Given a white level, the scale is a whole number of stops from it, so that the frames of a
        series are treated alike.
        """
        gains = gains / gains[1]
        bright = self.bright(gains) / INNER_BRIGHT
        if white is None:
            return gains / (bright or 1)
        stops = np.log2(white / max(bright, white / 2**MAX_INNER_STOPS))
        return gains * 2.0 ** max(np.floor(stops + 0.5), -MAX_INNER_STOPS) / white


def _gains_against(color: Floats) -> Floats:
    return (color[1] / color).clip(1 / 8, 8) if color.min() > 0 else np.ones(3)
