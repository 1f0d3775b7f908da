"""What a look is, and the two fixed ones."""

from dataclasses import dataclass, replace

import numpy as np

from rawstage.core.arrays import Floats, Matrix
from rawstage.core.spaces import SPACES, SRGB, Space
from rawstage.isp.look import curves

LUMINANCE = SRGB.to_xyz()[1]


@dataclass(frozen=True)
class Look:
    """How linear light becomes a picture: a gain, a matrix and a curve, in that order."""

    gain: float
    matrix: Matrix  # on linear sRGB; it keeps gray gray
    curve: Floats  # control points: see `curves`
    vividness: float = 0.0  # how much more the curve lowers the least channel, from −1 to 1
    twist: float = 0.0  # how much it draws hues toward cyan, magenta and yellow, likewise
    space: Space = SRGB  # the primaries on which the curve works, whatever the output's are
    reach: float = 2.0  # how far past sensor white the curve may go on rising
    glow_from: float = 0.6  # the level past which a colored light starts toward white

    def adjusted(self, contrast: float, saturation: float) -> "Look":
        """Both run from −1 to 1."""
        curve = curves.with_contrast(self.curve, 2 ** (0.6 * contrast))
        return replace(self, curve=curve, matrix=saturating(1 + saturation) @ self.matrix)


def saturating(factor: float) -> Matrix:
    """Scales each color's distance from the gray of its luminance."""
    return factor * np.eye(3) + (1 - factor) * LUMINANCE


NEUTRAL = Look(1.0, np.eye(3), curves.FLAT, space=SPACES["rec2020"], reach=1.0, glow_from=1.0)
# The mean of cameras' own curves, set so that a tenth of sensor white is middle gray.
STANDARD = Look(
    1.41, np.eye(3), np.array([0.0, 0.09, 0.138, 0.216, 0.387, 0.56, 0.703, 0.845, 1.0])
)
FIXED_LOOKS = {"standard": STANDARD, "neutral": NEUTRAL}
