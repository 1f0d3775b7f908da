"""Demosaics and denoises at once: a model that estimates every color, told how noisy each is."""

from types import ModuleType

import numpy as np

from rawstage.core.arrays import Floats, Gains
from rawstage.core.cfa import Cfa
from rawstage.core.records import Noise
from rawstage.core.stage import Patch
from rawstage.inference.engine import COLUMNS, ROWS
from rawstage.inference.model import GAMMA, TOE, Model
from rawstage.isp.demosaic import Demosaic

LEAST_VARIANCE = 1e-9
# Read noise past this share of the curve's straight toe would shift the shadows' mean.
MAX_READ_NOISE = 4 * TOE**GAMMA


def noise_planes(xp: ModuleType, light: Floats, a: Floats, b: Floats) -> Floats:
    """The log of the noise that a model sees, on the scale of its log contrast."""
    deviation = xp.sqrt(a * light.clip(0) + b + LEAST_VARIANCE)
    log_slope = (1 / GAMMA - 1) * xp.log(abs(light) + deviation + TOE**GAMMA)  # of the curve
    return (xp.log(deviation) + log_slope) / -4 - 1


class Denoise(Demosaic):
    """As `Demosaic`, but measured samples change too. `strength` scales the noise's deviation."""

    def __init__(self, model: Model, cfa: Cfa, gains: Gains, noise: Noise, strength: float) -> None:
        a = np.multiply(noise.a, strength**2)
        b = np.multiply(noise.b, strength**2)
        gains = gains * (MAX_READ_NOISE / max((np.sqrt(b) * gains).max(), MAX_READ_NOISE))
        super().__init__(model, cfa, gains)
        # Each is [row, color, column] of a tile, in the cell's own naming of red and blue.
        colors = self.cell.true_colors(np.arange(3), ROWS, COLUMNS)
        self._gains = self.gains[colors]
        self._a = (a * gains).astype(np.float32)[colors]
        self._b = (b * gains**2).astype(np.float32)[colors]

    def _by_color(self, mosaic: Floats) -> Floats:
        """[row, color, column]: the mean in each cell."""
        square = Cfa(self.cell.pattern)
        counts = np.bincount(self.cell.colors).astype(np.float32)
        sums = np.zeros((len(mosaic) // square.side, 3, mosaic.shape[1] // square.side), np.float32)
        for site in square.sites():
            sums[:, site.color] += mosaic[square.pixels_of(site)]
        return sums / counts[:, None]

    def fill(self, patch: Patch, planes: Floats) -> None:
        super().fill(patch, planes)
        light = self._by_color(patch.values[0])
        tile = np.s_[: len(light), :, : light.shape[2]]
        a = self._a[tile]
        b = self._b[tile]
        if patch.gain is not None:
            gain = self._by_color(patch.gain[0])
            a = a * gain
            b = b * gain**2
        planes[:, self.cell.sites :][tile] = noise_planes(np, light * self._gains[tile], a, b)
