"""A camera's measurements. Field names are part of the file format: see docs/profile-format.md."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rawstage.core.arrays import Floats
from rawstage.core.regions import Size
from rawstage.errors import require


@dataclass(frozen=True)
class Deferred:
    """A large array that stays on disk until it is needed."""

    load: Callable[[], Floats]


def _check_pixels(pixels: Floats, size: Size) -> None:
    require(pixels.dtype.kind == "i" and pixels.shape[1:] == (2,), "a pixel list is wrong")
    require(((pixels >= 0) & (pixels < size)).all(), "a listed pixel is outside the frame")


def warmth(gains: Any) -> float:
    """Of the light that these gains balance; nearly linear in its inverse temperature."""
    return float(np.log(gains[2] / gains[0]))


@dataclass(frozen=True)
class Dark:
    """Levels are in counts, for the four sites of the mosaic in reading order."""

    master: Deferred  # the mean frame, black level included
    size: Size
    pattern: str
    iso: float | None
    exposure_time: float | None
    frames: int
    black: tuple[float, float, float, float]
    read_noise: tuple[float, float, float, float] | None
    hot: Floats  # [n, 2]: row, column

    def __post_init__(self) -> None:
        _check_pixels(self.hot, self.size)


@dataclass(frozen=True)
class Flat:
    gains: Floats  # [4, rows, columns]: for each site, an even grid of bins over the frame
    size: Size
    pattern: str
    lens: str
    aperture: float | None
    focal_length: float | None
    frames: int
    green_imbalance: float  # the first green over the second, less 1
    dead: Floats  # [n, 2]: row, column

    def __post_init__(self) -> None:
        _check_pixels(self.dead, self.size)
        require(self.gains.ndim == 3 and len(self.gains) == 4, "a flat's shape is wrong")
        require(self.gains.size and self.gains.min() > 0, "a flat's gains are not positive")

    @property
    def rgb_gains(self) -> Floats:
        """Those of red, the first green and blue."""
        return self.gains[[self.pattern.index(letter) for letter in "RGB"]]


@dataclass(frozen=True)
class Noise:
    """Variance = a · signal + b for red, green and blue, where black is 0 and white is 1."""

    a: tuple[float, float, float]
    b: tuple[float, float, float]
    iso: float | None = None
    saturation: float | None = None  # in counts

    def __post_init__(self) -> None:
        require(min(*self.a, *self.b) >= 0, "a noise figure is negative")


@dataclass(frozen=True)
class Chart:
    """The camera's color under one light."""

    gains: tuple[float, float, float]
    to_srgb: Floats  # balanced camera RGB to linear sRGB

    def __post_init__(self) -> None:
        require(
            self.to_srgb.shape == (3, 3) and min(self.gains) > 0,
            "a chart's color is wrong",
        )
        require(abs(np.linalg.det(self.to_srgb)) > 1e-6, "a chart's matrix is singular")

    @property
    def warmth(self) -> float:
        return warmth(self.gains)


@dataclass(frozen=True)
class Sharpness:
    mtf50: float  # cycles a pixel
    blur: float  # the lens's Gaussian sigma in pixels, apart from the photosite's own width

    def __post_init__(self) -> None:
        require(0 <= self.blur < 20, "the blur is out of range")
