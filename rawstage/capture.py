"""One exposure as read from a file: sensor counts, and everything known about them."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rawstage.color.camera import CameraColor
from rawstage.profile.records import Camera, Noise
from rawstage.regions import Image, Region, Size

MAX_PIXELS = 512_000_000


@dataclass(frozen=True)
class Levels:
    black: Image  # [channels, rows, columns]: a pattern that repeats from the top left
    white: Image  # [channels]
    row_black: Image | None = None  # added to the pattern; the mean is 0
    column_black: Image | None = None

    @classmethod
    def uniform(cls, black: Any, white: Any, channels: int = 1) -> "Levels":
        """`black` is one number, or one for each site of a 2×2 pattern."""
        pattern = np.reshape(np.asarray(black, float), (2, 2) if np.size(black) == 4 else (1, 1))
        return cls(np.stack([pattern] * channels), np.broadcast_to(white, channels).astype(float))


@dataclass(frozen=True)
class GainMap:
    """A grid of gains, interpolated over every `pitch`-th pixel of `area`."""

    gains: Image  # [1 or 3 colors, rows, columns]
    origin: tuple[float, float]  # where the first point lies, in pixels
    spacing: tuple[float, float]
    area: Region
    pitch: Size = (1, 1)


@dataclass(frozen=True)
class Warp:
    """Lens distortion, in the terms of DNG's WarpRectilinear."""

    coefficients: Image  # [1 or 3 colors, 6]: four radial, two tangential
    center: tuple[float, float]  # row, column
    radius: float


@dataclass(frozen=True)
class Metadata:
    camera: Camera = field(default_factory=Camera)
    lens: str = ""
    iso: float | None = None
    exposure_time: float | None = None
    aperture: float | None = None
    focal_length: float | None = None
    tags: dict[str, Any] = field(default_factory=dict)  # what outputs keep, by EXIF name


@dataclass(frozen=True)
class Capture:
    pixels: Image  # a mosaic, or [rows, columns, 3] for a sensor that is not Bayer
    pattern: str | None  # such as "RGGB"
    levels: Levels
    color: CameraColor = field(default_factory=CameraColor)
    metadata: Metadata = field(default_factory=Metadata)
    flip: int = 0
    pixel_aspect: float = 1.0  # width over height
    crop: Region | None = None
    baseline_exposure: float = 0.0
    noise: Noise | None = None
    gain_maps: tuple[GainMap, ...] = ()
    bad_pixels: Image = field(default_factory=lambda: np.zeros((0, 2), int))
    warp: Warp | None = None
    notes: tuple[str, ...] = ()

    @property
    def size(self) -> Size:
        return self.pixels.shape[0], self.pixels.shape[1]
