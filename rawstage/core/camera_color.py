"""What a camera's channels mean: the gains for a white, and the matrix to sRGB."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from rawstage.core.arrays import Floats
from rawstage.core.spaces import D65, SRGB, Chromaticity, kelvin_of, to_xyz

D65_KELVIN = 6504.0


def white_preserving(matrix: Floats) -> Floats:
    return matrix / matrix.sum(1, keepdims=True)


def blend(place: float, places: Any, values: Any) -> Floats:
    """Interpolates between arrays at rising places, and holds the first or last beyond them."""
    return np.tensordot([np.interp(place, places, row) for row in np.eye(len(places))], values, 1)


def usable_gains(gains: object) -> Floats | None:
    """Three gains with green at 1, unless they are missing or absurd."""
    values = np.asarray(gains, float)[:3]
    if len(values) < 3 or not (values.min() > 0 and values.max() < 100 * values.min()):
        return None
    return values / values[1]


@dataclass(frozen=True)
class Illuminant:
    """The camera's response under one illuminant."""

    kelvin: float
    xyz_to_camera: Floats
    to_srgb: Floats  # from balanced camera RGB
    forward: bool = False  # `to_srgb` was given apart, and does not follow from `xyz_to_camera`

    @classmethod
    def derived(cls, xyz_to_camera: Floats, kelvin: float, white: Chromaticity) -> "Illuminant":
        to_camera = white_preserving(xyz_to_camera @ SRGB.to_xyz(white))
        return cls(kelvin, xyz_to_camera, np.linalg.inv(to_camera))

    @classmethod
    def balanced_by(cls, gains: Floats, to_srgb: Floats) -> "Illuminant":
        """Daylight, taken to be the light that these gains balance."""
        return cls(D65_KELVIN, np.linalg.inv(SRGB.to_xyz() @ to_srgb * gains), to_srgb)


@dataclass(frozen=True)
class CameraColor:
    as_shot: Floats | None = None
    illuminants: tuple[Illuminant, ...] = ()  # from warm to cool
    wants_automatic: bool = False  # the camera left the balance to the converter

    def _blend(self, white: Chromaticity, matrices: list[Floats]) -> Floats:
        """Linear in inverse temperature, as the DNG specification has it."""
        return blend(
            -1 / kelvin_of(white), [-1 / light.kelvin for light in self.illuminants], matrices
        )

    def xyz_to_camera(self, white: Chromaticity) -> Floats:
        if not self.illuminants:
            return np.linalg.inv(SRGB.to_xyz())
        return self._blend(white, [light.xyz_to_camera for light in self.illuminants])

    def gains_for(self, white: Chromaticity) -> Floats:
        neutral = self.xyz_to_camera(white) @ to_xyz(white)
        neutral = neutral.clip(neutral.max() / 50)
        return neutral[1] / neutral

    def white_for(self, gains: Floats) -> Chromaticity:
        white = D65
        for _ in range(8 if len(self.illuminants) > 1 else 1):
            xyz = np.linalg.solve(self.xyz_to_camera(white), 1 / gains).clip(1e-6)
            white = (xyz[0] / xyz.sum(), xyz[1] / xyz.sum())
        return white

    def to_srgb(self, gains: Floats) -> Floats:
        """For camera RGB that these gains have balanced. With no matrix, the identity."""
        if not self.illuminants:
            return np.eye(3)
        return self._blend(self.white_for(gains), [light.to_srgb for light in self.illuminants])
