"""Pictures of a checkerboard through a lens that is known."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

BOARD = (9, 6)  # inner corners


@dataclass(frozen=True)
class Camera:
    """A pinhole with radial distortion. Pixel centers lie on whole numbers."""

    size: tuple[int, int] = (480, 640)
    focal: float = 560.0
    center: complex = 325.5 + 235.0j
    k1: float = -0.17
    k2: float = 0.06

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """Where these pixels look, as x + iy on the plane at a distance of 1."""
        seen = (pixels - self.center) / self.focal
        rays = seen
        for _ in range(12):
            squared = rays.real**2 + rays.imag**2
            rays = seen / (1 + squared * (self.k1 + self.k2 * squared))
        return rays

    def photograph(self, degrees, toward: complex = 0, distance: float = 20.0) -> np.ndarray:
        """Gray light from a board that is turned so, with its middle on the ray `toward`."""
        rows, columns = np.indices(self.size, np.float32)
        rays = self.rays(columns + 1j * rows)
        turn = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
        middle = distance * np.array([toward.real, toward.imag, 1])
        to_board = np.linalg.inv(np.column_stack([turn[:, 0], turn[:, 1], middle]))
        x, y, w = np.tensordot(to_board, [rays.real, rays.imag, np.ones(self.size)], 1)
        shade = np.ones(self.size)
        for place, corners in zip((x / w, y / w), BOARD, strict=True):
            # Each edge is a soft step about a pixel wide, so that the picture does not alias.
            squares = place + (corners + 1) / 2
            pixel = np.hypot(*np.gradient(squares))
            shade *= np.tanh(np.sin(np.pi * squares.clip(0, corners + 1)) / (2.5 * pixel))
        return 0.33 + 0.28 * shade

    def lines(self) -> np.ndarray:
        """Gray light from two thin, straight lines, near the top and the bottom of the frame."""
        rows, columns = np.indices(self.size)
        heights = self.rays(columns + 1j * rows).imag
        return sum(0.6 * np.exp(-(((heights - y) * self.focal / 1.5) ** 2)) for y in (-0.38, 0.39))


def crookedness(picture: np.ndarray) -> float:
    """Of `Camera.lines` in linear RGB: how far their centroids stray from straight, in pixels."""
    bends = []
    for half in np.split(picture[:, 4:-4, 1].astype(float), 2):
        middle = np.arange(len(half)) @ half / half.sum(0)
        across = np.arange(len(middle))
        bends.append(np.abs(middle - np.polyval(np.polyfit(across, middle, 1), across)).max())
    return max(bends)


# Turns in degrees, and where the board lies: in the middle, and toward each corner and side.
POSES = [
    ((25, 0, 5), 0j),
    ((0, -30, -8), 0j),
    ((-18, 22, 3), -0.26 - 0.18j),
    ((-20, -20, -4), 0.26 - 0.18j),
    ((18, 24, -3), -0.26 + 0.2j),
    ((22, -18, 4), 0.26 + 0.2j),
    ((0, 30, 90), -0.3 + 0j),
    ((5, -28, 88), 0.3 + 0j),
]
