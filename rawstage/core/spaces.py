"""RGB color spaces, white points and the matrices between them."""

from dataclasses import dataclass

import numpy as np

from rawstage.core.arrays import Floats

Chromaticity = tuple[float, float]
D50 = (0.3457, 0.3585)
D65 = (0.3127, 0.3290)
_BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)


def to_xyz(white: Chromaticity) -> Floats:
    return np.array([white[0], white[1], 1 - white[0] - white[1]]) / white[1]


def adaptation(source: Chromaticity, target: Chromaticity) -> Floats:
    """XYZ under one white to XYZ under another, by the Bradford transform."""
    ratio = (_BRADFORD @ to_xyz(target)) / (_BRADFORD @ to_xyz(source))
    return np.linalg.solve(_BRADFORD, ratio[:, None] * _BRADFORD)


def white_of(kelvin: float) -> Chromaticity:
    """A black body up to 4000 K (Kim et al.'s fit), CIE daylight from 5000 K, a blend between."""
    t = 1000 / kelvin
    x = np.polyval([-0.2661239, -0.2343589, 0.8776956, 0.179910], t)
    warm = [-1.1063814, -1.34811020, 2.18555832, -0.20219683]
    less_warm = [-0.9549476, -1.37418593, 2.09137015, -0.16748867]
    body = np.array([x, np.polyval(warm if kelvin < 2222 else less_warm, x)])
    noon = [-4.6070, 2.9678, 0.09911, 0.244063]
    shade = [-2.0064, 1.9018, 0.24748, 0.237040]
    x = np.polyval(noon if kelvin <= 7000 else shade, t)
    daylight = np.array([x, np.polyval([-3, 2.87, -0.275], x)])
    x, y = body + np.clip(kelvin / 1000 - 4, 0, 1) * (daylight - body)
    return float(x), float(y)


def kelvin_of(white: Chromaticity) -> float:
    """Correlated color temperature, by McCamy's formula."""
    slope = (white[0] - 0.3320) / max(white[1] - 0.1858, 1e-3)
    return float(np.polyval([-449, 3525, -6823.3, 5520.33], np.clip(slope, -1.5, 1)))


@dataclass(frozen=True)
class Transfer:
    """Light to code: slope · x below `knee`, else (1 + offset) · x^(1 / gamma) − offset."""

    gamma: float
    offset: float = 0.0
    slope: float = 0.0
    knee: float = 0.0

    def encode(self, light: Floats) -> Floats:
        curved = (1 + self.offset) * light.clip(0) ** (1 / self.gamma) - self.offset
        return np.where(light < self.knee, light * self.slope, curved)

    def decode(self, code: Floats) -> Floats:
        curved = ((code.clip(0) + self.offset) / (1 + self.offset)) ** self.gamma
        return np.where(code < self.knee * self.slope, code / (self.slope or 1), curved)


LINEAR = Transfer(1.0)
SRGB_CURVE = Transfer(2.4, 0.055, 12.92, 0.0031308)


@dataclass(frozen=True)
class Space:
    title: str
    primaries: tuple[Chromaticity, Chromaticity, Chromaticity]
    white: Chromaticity
    transfer: Transfer

    def to_xyz(self, white: Chromaticity = D65) -> Floats:
        columns = np.column_stack([to_xyz(primary) for primary in self.primaries])
        native = columns * np.linalg.solve(columns, to_xyz(self.white))
        return adaptation(self.white, white) @ native

    def to(self, other: "Space") -> Floats:
        return np.linalg.solve(other.to_xyz(), self.to_xyz())


SRGB = Space("sRGB", ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06)), D65, SRGB_CURVE)
SPACES = {
    "srgb": SRGB,
    "display-p3": Space("Display P3", ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06)), D65, SRGB_CURVE),
    "adobe-rgb": Space(
        "Adobe RGB compatible", ((0.64, 0.33), (0.21, 0.71), (0.15, 0.06)), D65, Transfer(563 / 256)
    ),
    "prophoto": Space(
        "ROMM RGB (ProPhoto)",
        ((0.7347, 0.2653), (0.1596, 0.8404), (0.0366, 0.0001)),
        D50,
        Transfer(1.8, 0, 16, 1 / 512),
    ),
    "rec2020": Space(
        "Rec. 2020",
        ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),
        D65,
        Transfer(1 / 0.45, 0.0993, 4.5, 0.0181),
    ),
}
