"""Full-color truth from a camera's own photos, and mosaics as that camera would sample it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image as Pillow
from scipy import ndimage, special

from rawstage.core.arrays import Floats
from rawstage.core.capture import Capture
from rawstage.core.cfa import RED
from rawstage.core.records import Noise
from rawstage.inference.cells import MEASURED
from rawstage.isp.sensor.planes import blocks, normalized, sites

SHRINK, MARGIN = 3.0, 8


def rggb(capture: Capture) -> Floats:
    """The normalized mosaic, from its first red sample on."""
    top, left = capture.require_cfa().first(RED)
    return normalized(capture)[top:, left:]


def shrunk_planes(mosaic: Floats, shrink: float = SHRINK) -> Floats:
    """An RGGB mosaic's four planes on one common, smaller grid. No demosaicer shapes them."""
    rows, columns = (int((side - 2 * MARGIN) / shrink) for side in mosaic.shape)
    planes = []
    for (y, x), plane in zip(np.ndindex(2, 2), sites(mosaic), strict=True):
        left, top = (MARGIN + 0.5 - x) / 2, (MARGIN + 0.5 - y) / 2
        box = (left, top, left + columns * shrink / 2, top + rows * shrink / 2)
        small = Pillow.fromarray(plane).resize((columns, rows), Pillow.Resampling.LANCZOS, box)
        planes.append(np.asarray(small))
    return np.stack(planes)


def to_rgb(planes: Floats) -> Floats:
    """[..., 4, rows, columns] to [..., 3, rows, columns]."""
    red, green, other, blue = np.moveaxis(planes, -3, 0)
    return np.stack([red, (green + other) / 2, blue], -3)


def blurred(planes: Floats, sigma: float) -> Floats:
    """Through the spectrum, since a sampled Gaussian is too narrow below half a pixel."""
    taps = np.fft.fftshift(
        np.fft.irfft(np.exp(-2 * (np.pi * sigma * np.fft.rfftfreq(15)) ** 2), 15)
    )
    return ndimage.correlate1d(ndimage.correlate1d(planes, taps, -1), taps, -2)


def estimate_blur(mosaic: Floats) -> float:
    """The lens's sigma, from how much of a strong edge's height lies between adjacent greens."""
    green, other = sites(mosaic)[1:3]
    side, steps = min(6, len(green) - 1), np.abs(green[:-1, :-1] - other[:-1, :-1])
    steps = np.maximum(steps, np.abs(green[:-1, :-1] - other[:-1, 1:]))
    highs, lows = ndimage.maximum_filter(green, 5), ndimage.minimum_filter(green, 5)
    steps, heights, tops = blocks(
        np.stack([steps, (highs - lows)[:-1, :-1], highs[:-1, :-1]]), side
    ).max(-1)
    contrast = np.where(tops < 0.95, heights / np.sqrt(tops.clip(0) + 0.01), 0)
    strong = contrast >= np.quantile(contrast, 0.95)
    share = np.quantile(steps[strong] / heights[strong].clip(1e-6), 0.6).clip(0.33, 0.99)
    width = 0.5 / special.ndtri(0.5 + share / 2)
    return float(np.sqrt(max(width**2 - 1 / 12, 0)))


@dataclass(frozen=True)
class Scene:
    """Patches of one photo, [n, 4, side, side], scaled by `gains` as inference would scale them."""

    planes: Floats
    gains: Floats
    to_srgb: Floats
    noise: Noise
    blur: float

    @classmethod
    def cut(
        cls,
        planes: Floats,
        side: int,
        count: int,
        rng: np.random.Generator,
        gains: Floats,
        *rest: Any,
    ) -> "Scene":
        """Detailed, unclipped places are the likeliest."""
        tones = np.sqrt(planes[1].clip(0))
        detail = (
            blocks(np.abs(tones - ndimage.uniform_filter(tones, 3))[None], side).mean(-1).ravel()
        )
        patches = blocks(planes, side).reshape(4, -1, side, side).swapaxes(0, 1)
        chances = (
            detail.astype(float) * np.where((patches > 0.95).mean((1, 2, 3)) > 0.02, 0.01, 1)
            + 1e-12
        )
        chosen = rng.choice(len(chances), min(count, len(chances)), False, chances / chances.sum())
        scaled = patches[chosen] * gains[list(MEASURED), None, None]
        return cls(scaled.astype(np.float32), gains, *rest)

    def exposed(self, rng: np.random.Generator, blur: float, shrink: int) -> tuple[Floats, Floats]:
        """The truth [n, 3, side, side], and its mosaics' planes, from pixels `shrink` wide."""
        truth = to_rgb(blurred(self.planes, blur))
        # Only the slow part of the two greens' difference is the sensor's; the rest is aliasing.
        split = blurred(self.planes[:, 1] - self.planes[:, 2], 2.0) / 2
        seen = np.stack([truth[:, 0], truth[:, 1] + split, truth[:, 1] - split, truth[:, 2]], 1)
        seen = seen.reshape(len(seen), 4, -1, shrink, seen.shape[-1] // shrink, shrink).mean((3, 5))
        planes = np.stack([seen[:, n, n // 2 :: 2, n % 2 :: 2] for n in range(4)], 1)
        a, b = (
            np.take(each, MEASURED)[:, None, None]
            for each in (self.noise.a * self.gains, self.noise.b * self.gains**2)
        )
        noisy = planes + rng.normal(size=planes.shape) * np.sqrt(a * planes.clip(0) + b)
        return truth, noisy.astype(np.float32)
