"""What deblurring does where there is only grain, without its model."""

import numpy as np

from rawstage.core.arrays import Floats, Gains, Real
from rawstage.core.cfa import GREEN
from rawstage.core.regions import Region
from rawstage.core.stage import Patch, Stage
from rawstage.isp.detail.luma import Conditions, luma_of
from rawstage.isp.smoothness import Smooth
from rawstage.runtime.jit import kernel

# Of the way to a 3×3 binomial mean. Fitted to the model on flat noise, whatever the blur, this
# leaves a difference of a tenth of the grain.
SOFTENING = 0.38
ONLY_NOISE = 1.5  # times its variance, of which demosaiced green has 0.7


def only_grain(conditions: Conditions) -> Smooth:
    """Where the model would find nothing but noise, and faint noise at that."""
    noise = conditions.noise.times(ONLY_NOISE)
    faint = Smooth.to_the_eye(conditions.gains[GREEN])
    return Smooth(min(float(noise.a[GREEN]), faint.a), min(float(noise.b[GREEN]), faint.b))


@kernel
def _calmed(rgb: Floats, luma: Floats, shares: Floats) -> Floats:
    """Less a pixel all round."""
    rows, columns = luma.shape
    result = np.empty((3, rows - 2, columns - 2), np.float32)
    line = np.empty(columns, np.float32)
    for y in range(rows - 2):
        above, own, below = luma[y], luma[y + 1], luma[y + 2]
        for x in range(columns):
            line[x] = (above[x] + own[x] + own[x] + below[x]) * Real(1 / 16)
        for color in range(3):
            source, target, share = rgb[color, y + 1], result[color, y], shares[color]
            for x in range(columns - 2):
                mean = line[x] + line[x + 1] + line[x + 1] + line[x + 2]
                target[x] = source[x + 1] + share * (mean - own[x + 1])
    return result


class Calm(Stage):
    """Expects linear camera RGB, and takes a fifth off the grain of its luma."""

    halo = 1

    def __init__(self, gains: Gains) -> None:
        self.gains = gains.astype(np.float32)

    def apply(self, patch: Patch, region: Region) -> Patch:
        luma = luma_of(patch.values, self.gains)
        return patch.cropped(region, _calmed(patch.values, luma, SOFTENING / self.gains))
