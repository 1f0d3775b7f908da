"""What is known of a lens's faults: as measured for a profile, or as curves along the radius."""

from dataclasses import dataclass
from typing import NamedTuple

from rawstage.core.arrays import Floats
from rawstage.core.regions import Size
from rawstage.errors import require


@dataclass(frozen=True)
class Lens:
    """One lens at one focal length, in OpenCV's camera model.

    Pixels are those of `Capture.pixels`, unturned and with no warp applied, and the center of the
    first is (0, 0). Field names are part of the file format: see docs/profile-format.md.
    """

    size: Size  # of the frames
    name: str  # as the frames' metadata has it; empty where they have none
    focal_length: float | None  # in millimeters, as the frames' metadata has it
    focal: tuple[float, float]  # fx and fy, in pixels
    center: tuple[float, float]  # the principal point: cx and cy
    distortion: tuple[float, float, float, float, float]  # k1, k2, p1, p2, k3
    error: float  # of the reprojection: the root mean square, in pixels
    frames: int

    def __post_init__(self) -> None:
        require(min(self.focal) > 0, "a lens's focal length is not positive")


class Curve(NamedTuple):
    """Values to interpolate, by the distance from the frame's center in half-diagonals."""

    radii: Floats  # [n], rising
    values: Floats  # [n], or [2, n] for red and blue


class LensCurves(NamedTuple):
    """The faults that one source knows of."""

    # The radius at which the sensor saw a point over its true radius, by the true radius.
    distortion: Curve | None = None
    # The radius of red and of blue over that of green, by the radius on the sensor.
    lateral_color: Curve | None = None
    # The gain that evens it out, by the radius on the sensor.
    vignetting: Curve | None = None
