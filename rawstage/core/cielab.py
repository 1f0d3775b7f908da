"""CIELAB under D50, and the CIEDE2000 difference."""

import numpy as np

from rawstage.core.arrays import Floats
from rawstage.core.spaces import D50, SRGB, Chromaticity, to_xyz

_EDGE = 6 / 29
_FROM_SRGB = SRGB.to_xyz(D50)


def xyz_to_lab(xyz: Floats) -> Floats:
    ratio = xyz / to_xyz(D50)
    x, y, z = np.where(ratio > _EDGE**3, np.cbrt(ratio), ratio / (3 * _EDGE**2) + 4 / 29).T
    return np.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)], -1)


def srgb_to_lab(linear: Floats) -> Floats:
    return xyz_to_lab(linear @ _FROM_SRGB.T)


def lab_to_xyz(lab: Floats, white: Chromaticity = D50) -> Floats:
    y = (lab[:, 0] + 16) / 116
    roots = np.stack([y + lab[:, 1] / 500, y, y - lab[:, 2] / 200], -1)
    return np.where(roots > _EDGE, roots**3, 3 * _EDGE**2 * (roots - 4 / 29)) * to_xyz(white)


def lab_to_srgb(lab: Floats) -> Floats:
    """Linear, and not clipped."""
    return np.linalg.solve(_FROM_SRGB, lab_to_xyz(lab).T).T


def _vividness(chroma: Floats) -> Floats:
    return np.sqrt(chroma**7 / (chroma**7 + 25.0**7))


def delta_e(first: Floats, second: Floats) -> Floats:
    """Between the rows of two [n, 3] arrays."""
    pair = np.stack([first, second])
    stretch = 1.5 - _vividness(np.hypot(pair[..., 1], pair[..., 2]).mean(0)) / 2
    colors = pair[..., 1] * stretch + 1j * pair[..., 2]
    chromas = np.abs(colors)
    turn = np.angle(colors[1] * colors[0].conj())
    hue = np.where(chromas.all(0), np.angle(colors[0]) + turn / 2, np.angle(colors.sum(0)))
    hue = np.degrees(hue) % 360
    chroma = chromas.mean(0)
    middle = pair[..., 0].mean(0) - 50
    waves = ((-0.17, 1, -30), (0.24, 2, 0), (0.32, 3, 6), (-0.20, 4, -63))
    ripple = 1 + sum(size * np.cos(np.radians(n * hue + phase)) for size, n, phase in waves)
    lightness = (pair[1, :, 0] - pair[0, :, 0]) / (1 + 0.015 * middle**2 / np.sqrt(20 + middle**2))
    outward = (chromas[1] - chromas[0]) / (1 + 0.045 * chroma)
    around = 2 * np.sqrt(chromas.prod(0)) * np.sin(turn / 2) / (1 + 0.015 * chroma * ripple)
    blue = -2 * _vividness(chroma) * np.sin(np.radians(60) * np.exp(-(((hue - 275) / 25) ** 2)))
    return np.sqrt(lightness**2 + outward**2 + around**2 + blue * outward * around)
