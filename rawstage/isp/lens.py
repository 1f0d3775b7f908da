"""Undoes a lens's distortion."""

from rawstage.core.arrays import Floats
from rawstage.core.capture import Warp
from rawstage.core.regions import Size
from rawstage.isp.geometry import Resample


class Undistort(Resample):
    def __init__(self, warp: Warp, size: Size, enlarged: float = 1) -> None:
        self.extent, self.radius = size, warp.radius * enlarged
        self.center = [float((each + 0.5) * enlarged - 0.5) for each in warp.center]
        self.coefficients = warp.coefficients.tolist()

    def sources(self, rows: Floats, columns: Floats) -> list[tuple[Floats, Floats]]:
        y, x = (rows - self.center[0]) / self.radius, (columns - self.center[1]) / self.radius
        radial, places = y * y + x * x, []
        for k0, k1, k2, k3, t0, t1 in self.coefficients:
            factor = k0 + radial * (k1 + radial * (k2 + radial * k3)) + 2 * t0 * y + 2 * t1 * x
            down, across = factor * y + t0 * radial, factor * x + t1 * radial
            places.append(
                (self.center[0] + self.radius * down, self.center[1] + self.radius * across)
            )
        return places
