"""Demosaics and denoises at once: a model that estimates every color, told how noisy each is."""

import numpy as np

from rawstage.core.arrays import Floats
from rawstage.core.cfa import Cfa
from rawstage.core.records import Noise
from rawstage.core.stage import Patch
from rawstage.inference.model import GAMMA, SITES, TOE, Array, Model
from rawstage.isp.demosaic import Demosaic

LEAST_VARIANCE = 1e-9
# Read noise past this share of the curve's straight toe would shift the shadows' mean.
MAX_READ_NOISE = 4 * TOE**GAMMA


def noise_planes(xp: Array, light: Array, a: Array, b: Array) -> Array:
    """The log of the noise that a model sees, on the scale of its log contrast."""
    deviation = xp.sqrt(a * light.clip(0) + b + LEAST_VARIANCE)
    return xp.log(deviation) / -4 + xp.log(abs(light) + deviation + TOE**GAMMA) * 0.15 - 1


class Denoise(Demosaic):
    def __init__(self, model: Model, cfa: Cfa, gains: Floats, noise: Noise, strength: float):
        a, b = np.multiply(noise.a, strength**2), np.multiply(noise.b, strength**2)
        gains = gains * min(1, MAX_READ_NOISE / (np.sqrt(b) * gains + 1e-12).max())
        super().__init__(model, cfa, gains)
        self.a, self.b = (each.astype(np.float32)[:, None] for each in (a * gains, b * gains**2))

    def fill(self, patch: Patch, planes: Floats) -> None:
        super().fill(patch, planes)

        def by_color(mosaic: Floats) -> Floats:
            green = (mosaic[::2, 1::2] + mosaic[1::2, ::2]) / 2
            return np.stack([mosaic[::2, ::2], green, mosaic[1::2, 1::2]], 1)

        light = by_color(patch.values[0]) * self.gains[:, None]
        gain = 1 if patch.gain is None else by_color(patch.gain[0])
        levels = noise_planes(np, light, self.a * gain, self.b * gain**2)
        planes[: len(light), SITES:, : light.shape[2]] = levels
