"""Lightens or darkens the shadows and the highlights."""

import numpy as np

from rawstage.core.arrays import Floats, Real
from rawstage.core.regions import Region
from rawstage.core.spaces import Space
from rawstage.core.stage import Patch, Stage
from rawstage.runtime.jit import helper, kernel

# The luminances at which each control has half its effect, where middle gray is 0.1.
SHADOW_LEVEL = 0.022
HIGHLIGHT_LEVEL = 0.45
MAX_STOPS = 1.6  # up to 3, a brighter pixel stays the brighter

ZERO = Real(0)
ONE = Real(1)


@helper
def _gain(luminance: Real, shadows: Real, highlights: Real) -> Real:
    square = luminance * luminance
    dark = Real(SHADOW_LEVEL**2) / (square + Real(SHADOW_LEVEL**2))
    bright = square / (square + Real(HIGHLIGHT_LEVEL**2))
    return (ONE + (shadows - ONE) * dark) * (ONE + (highlights - ONE) * bright)


@kernel
def _relight(rgb: Floats, weights: Floats, shadows: Real, highlights: Real) -> None:
    red, green, blue = rgb[0], rgb[1], rgb[2]
    of_red, of_green, of_blue = weights
    for x in range(len(red)):
        luminance = of_red * red[x] + of_green * green[x] + of_blue * blue[x]
        gain = _gain(max(luminance, ZERO), shadows, highlights)
        red[x] *= gain
        green[x] *= gain
        blue[x] *= gain


class Relight(Stage):
    """Expects exposed linear light in `space`. Both controls run from −1 to 1.

    Each pixel's gain follows from its own luminance alone, so there can be no halos, and hue stays.
    """

    def __init__(self, shadows: float, highlights: float, space: Space) -> None:
        self.shadows = Real(2 ** (MAX_STOPS * shadows))
        self.highlights = Real(2 ** (MAX_STOPS * highlights))
        self.weights = space.to_xyz()[1].astype(Real)

    def of_gray(self, level: float) -> float:
        gray = np.full((3, 1), level, Real)
        _relight(gray, self.weights, self.shadows, self.highlights)
        return float(gray[1, 0])

    def apply(self, patch: Patch, region: Region) -> Patch:
        _relight(patch.values.reshape(3, -1), self.weights, self.shadows, self.highlights)
        return patch
