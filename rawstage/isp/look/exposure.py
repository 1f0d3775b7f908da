"""Exposure from a picture's content."""

import numpy as np

from rawstage.core.arrays import Gains
from rawstage.isp.statistics import Statistics

MIDDLE = 0.1  # the light that every look shows as middle gray
PAPER_WHITE = 0.75
MAX_BRIGHT = 2.0
MAX_STOPS = 10
# Stops from the darkest to the brightest parts. In a scene with less than the first, nothing tells
# white from gray; with more than the second, what is brightest is taken for white.
EVEN, VARIED = 1.0, 3.0


def automatic_gain(statistics: Statistics, gains: Gains) -> float:
    """Brings the average to middle gray, but keeps whites white, and at most a stop past it."""
    luminance = (statistics.colors * gains).mean(-1).clip(1e-9)
    bright = max(statistics.bright(gains), 1e-9)
    gain = min(MIDDLE / np.sqrt(luminance).mean() ** 2, MAX_BRIGHT / bright)
    darkest, brightest = np.log2(np.percentile(luminance, (1, 99)))
    certainty = np.interp(brightest - darkest, (EVEN, VARIED), (0, 1))
    gain *= max(PAPER_WHITE / (bright * gain), 1) ** certainty
    return float(np.clip(gain, 2.0**-MAX_STOPS, 2.0**MAX_STOPS))
