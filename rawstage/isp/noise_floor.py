"""Whether a mosaic's shadows are so noisy that the models' curve would shift their mean.

Averaging under a curve loses light where noise is as large as the signal, and no stacking brings it
back. A pedestal cures that, but costs detail, so it is only as high as the shadows need.
"""

from typing import NamedTuple

import numpy as np

from rawstage.core.arrays import Floats, Gains
from rawstage.isp.sensor.sampling import windows
from rawstage.isp.statistics import Statistics

RUN = 16  # samples of one site in a row, over which noise is measured
RUNS = 24  # at most, in each strip
LEAST_SHARE = 0.03  # of the runs, that must reach black
LIKENESS = 0.5  # a correlation that one pair of runs in twenty has by chance
MOST_ALIKE = 0.25  # of the pairs, in noise

CLEAR_DEVIATIONS = 4  # how far above black the shadows must be
MAX_DEVIATION = 0.03  # of balanced light, once there is a pedestal


def _alike(runs: Floats, neighbors: Floats) -> bool:
    """Whether the sites side by side vary together, as detail makes them and noise does not."""
    own, other = (each - each.mean(1, keepdims=True) for each in (runs, neighbors))
    shared = (own * other).sum(1) ** 2
    is_alike = shared > LIKENESS**2 * (own**2).sum(1) * (other**2).sum(1)
    return bool(is_alike.mean() > MOST_ALIKE)


class NoiseFloor(NamedTuple):
    """Where a mosaic's noise reaches black, in its own units. Zero if it does not."""

    level: float = 0.0
    deviation: float = 0.0

    @classmethod
    def of(cls, statistics: Statistics) -> "NoiseFloor":
        _, _, side, width = statistics.samples.shape
        length = min(width // side, RUN)
        if length < 3:
            return cls()
        pieces = windows(statistics.samples, length * side, RUNS).reshape(-1, length, side)
        runs = np.ascontiguousarray(pieces.T)  # [site, sample, piece]
        lowest = runs.min(1)
        site, piece = np.nonzero((lowest <= 0) & (runs.max(1) > lowest))
        if len(site) < LEAST_SHARE * lowest.size:
            return cls()
        dark = runs[site, :, piece].astype(float)
        if _alike(dark, runs[site - 1, :, piece].astype(float)):
            return cls()
        # A second difference has six times the variance of the noise, and none of a slope.
        variance = np.median(np.mean(np.diff(dark, 2) ** 2, 1)) / 6
        return cls(float(np.median(dark.mean(1))), float(np.sqrt(variance)))

    def lifted(self, gains: Gains) -> tuple[Gains, float]:
        """The gains to use in place of these, and the pedestal to add after them."""
        shortfall = CLEAR_DEVIATIONS * self.deviation - self.level
        if not self.deviation or shortfall <= 0:
            return gains, 0.0
        gains = gains * min(1, MAX_DEVIATION / (self.deviation * gains.max()))
        return gains, float(shortfall * gains.max())


NO_NOISE_FLOOR = NoiseFloor()
