"""Whether a mosaic's shadows are so noisy that the models' curve would shift their mean.

Averaging under a curve loses light where noise is as large as the signal, and no stacking brings it
back. A pedestal cures that, but costs detail, so it is only as high as the shadows need.
"""

from typing import NamedTuple

import numpy as np

from rawstage.core.arrays import Gains
from rawstage.isp.sensor.sampling import windows
from rawstage.isp.statistics import Statistics

RUN = 16  # samples of one site in a row, over which noise is measured
RUNS = 24  # at most, in each strip
DARKEST_SHARE = 0.05
# Detail adds to the deviation of most runs, so the quietest tell. In pure noise, this quantile of
# their deviations is this share of the true one.
QUIET_QUANTILE = 0.1
QUIET_SHARE = 0.64

CLEAR_DEVIATIONS = 3.5  # how far above black the shadows must be
MAX_DEVIATION = 0.03  # of balanced light, once there is a pedestal


class NoiseFloor(NamedTuple):
    """The darkest parts of a mosaic, in its own units."""

    level: float = 0.0
    deviation: float = 0.0

    @classmethod
    def of(cls, statistics: Statistics) -> "NoiseFloor":
        _, _, side, width = statistics.samples.shape
        length = min(width // side, RUN)
        if length < 3:
            return cls()
        pieces = windows(statistics.samples, length * side, RUNS).reshape(-1, length, side)
        runs = pieces.swapaxes(1, 2).reshape(-1, length)
        count = max(int(DARKEST_SHARE * len(runs)), 1)
        darkest = runs[np.argpartition(runs.sum(1), count - 1)[:count]].astype(float)
        # A second difference has six times the variance of the noise, and none of a slope.
        variances = np.sort(np.mean(np.diff(darkest, 2) ** 2, 1)) / 6
        deviation = np.sqrt(variances[int(QUIET_QUANTILE * count)]) / QUIET_SHARE
        return cls(float(darkest.mean(1).max()), float(deviation))

    def lifted(self, gains: Gains) -> tuple[Gains, float]:
        """The gains to use in place of these, and the pedestal to add after them."""
        shortfall = CLEAR_DEVIATIONS * self.deviation - self.level
        if not self.deviation or shortfall <= 0:
            return gains, 0.0
        gains = gains * min(1, MAX_DEVIATION / (self.deviation * gains.max()))
        return gains, float(shortfall * gains.max())


NO_NOISE_FLOOR = NoiseFloor()
