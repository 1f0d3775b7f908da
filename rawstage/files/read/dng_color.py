"""A DNG's illuminants, matrices and as-shot balance, after chapter 6 of its specification."""

import struct
from dataclasses import replace

import numpy as np

from rawstage.core.arrays import Floats, Matrix
from rawstage.core.camera_color import (
    D65_KELVIN,
    CameraColor,
    Illuminant,
    usable_gains,
    white_preserving,
)
from rawstage.core.spaces import D50, D65, SRGB, Chromaticity, kelvin_of, to_xyz, white_of
from rawstage.files.read.dng_tags import Dng

# EXIF LightSource codes, and their color temperatures.
ILLUMINANTS = {21: D65_KELVIN, 17: 2856, 23: 5003, 20: 5503, 22: 7504, 24: 3200, 18: 4874, 19: 6774}
ILLUMINANTS |= {1: 5500, 2: 4150, 3: 2850, 4: 5500, 9: 5500, 10: 6500, 11: 7500, 12: 6400}
ILLUMINANTS |= {13: 5050, 14: 4150, 15: 3525, 16: 2925}
_D65_CODE = 21
_CUSTOM_CODE = 255
_ILLUMINANT_DATA = {1: 52533, 2: 52534, 3: 52535}
_GIVEN_AS_XY = 0
_MAX_CONDITION = 1e3
_MAX_FORWARD_ERROR = 0.3  # in the white that a forward matrix gives
# The CIE 1931 observer as sums of Gaussians, by Wyman, Sloan and Shirley (2013): for X, Y and Z,
# the height, the center in nanometers, and the width to the left and to the right of it.
_OBSERVER = (
    ((1.056, 599.8, 37.9, 31.0), (0.362, 442.0, 16.0, 26.7), (-0.065, 501.1, 20.4, 26.2)),
    ((0.821, 568.8, 46.9, 40.5), (0.286, 530.9, 16.3, 31.1)),
    ((1.217, 437.0, 11.8, 36.0), (0.681, 459.0, 26.0, 13.8)),
)


def _white_of_spectrum(wavelengths: Floats, powers: Floats) -> Chromaticity:
    visible = np.arange(360, 831)
    light = np.interp(visible, wavelengths, powers)
    xyz = np.zeros(3)
    for channel, lobes in enumerate(_OBSERVER):
        for height, center, left, right in lobes:
            distance = (visible - center) / np.where(visible < center, left, right)
            xyz[channel] += height * np.exp(-(distance**2) / 2) @ light
    x, y, _ = xyz / max(xyz.sum(), 1e-30)
    return x, y


def _custom_white(block: bytes, order: str) -> Chromaticity | None:
    """From IlluminantData: a chromaticity, or a spectrum's first wavelength, step and samples."""
    try:
        kind, samples = struct.unpack_from(order + "HI", block)
        start, count = (2, 2) if kind == _GIVEN_AS_XY else (6, 2 + samples)
        tops, bottoms = np.frombuffer(block, order + "u4", 2 * count, start).reshape(-1, 2).T
        values = tops / np.maximum(bottoms, 1)
        x, y = values[:2]
        if kind != _GIVEN_AS_XY:
            x, y = _white_of_spectrum(values[0] + values[1] * np.arange(samples), values[2:])
    except (struct.error, ValueError):
        return None
    return (x, y) if min(x, y) > 0 and x + y < 1 else None


def _calibration(dng: Dng, index: int) -> Matrix:
    """From the reference camera's RGB to this one's."""
    own = dng.numbers(f"CameraCalibration{index}", 9)
    signed = dng.block("CameraCalibrationSignature") == dng.block("ProfileCalibrationSignature")
    matrix = own.reshape(3, 3) if own is not None and signed else np.eye(3)
    matrix = dng.numbers_or("AnalogBalance", 1, 1, 1)[:, None] * matrix
    is_blank = np.linalg.det(matrix) == 0  # as some writers leave the tags
    return (np.eye(3) if is_blank else matrix)[dng.rgb_planes]


def _with_forward_matrix(dng: Dng, index: int, light: Illuminant) -> Illuminant:
    forward = dng.numbers(f"ForwardMatrix{index}", 9)
    # Next to a hue and saturation table, a forward matrix is only half of a profile, and dull.
    if forward is None or dng.has("ProfileHueSatMapDims") or dng.has("ProfileLookTableDims"):
        return light
    # It is made for the reference camera, balanced by that camera's own neutral.
    neutral = light.xyz_to_camera @ to_xyz(light.white)
    to_reference = white_preserving(np.linalg.inv(_calibration(dng, index)) * neutral)
    to_srgb = np.linalg.solve(SRGB.to_xyz(D50), forward.reshape(3, 3)) @ to_reference
    if np.abs(to_srgb.sum(1) - 1).max() > _MAX_FORWARD_ERROR:
        return light
    return replace(light, to_srgb=white_preserving(to_srgb), forward=True)


def _illuminant(dng: Dng, index: int) -> Illuminant | None:
    stored = dng.numbers(f"ColorMatrix{index}", 9)
    if stored is None:
        return None
    matrix = _calibration(dng, index) @ stored.reshape(3, 3)
    code = dng.integer_or(f"CalibrationIlluminant{index}", _D65_CODE)
    kelvin = ILLUMINANTS.get(code, D65_KELVIN)
    white = D65 if kelvin == D65_KELVIN else white_of(kelvin)
    if code == _CUSTOM_CODE:
        white = _custom_white(dng.block(_ILLUMINANT_DATA[index]), dng.byte_order) or D65
        kelvin = kelvin_of(white)
    if np.linalg.cond(matrix) > _MAX_CONDITION or (matrix @ to_xyz(white)).min() <= 0:
        return None
    return _with_forward_matrix(dng, index, Illuminant.derived(matrix, kelvin, white))


def with_dng_color(dng: Dng, known: CameraColor) -> CameraColor:
    """What the tags say, in place of what is `known` from elsewhere."""
    found = filter(None, (_illuminant(dng, index) for index in _ILLUMINANT_DATA))
    distinct = {light.white: light for light in found}.values()
    illuminants = tuple(sorted(distinct, key=lambda light: light.kelvin))
    color = replace(known, illuminants=illuminants or known.illuminants)
    neutral = dng.numbers("AsShotNeutral", 3)
    if neutral is not None and neutral.min() > 0:
        return replace(color, as_shot=usable_gains(1 / neutral[dng.rgb_planes]))
    white = dng.numbers("AsShotWhiteXY", 2)
    if white is not None and white.min() > 0 and white.sum() < 1:
        return replace(color, as_shot=color.gains_for((white[0], white[1])))
    return color
