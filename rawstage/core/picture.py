"""A finished picture, as a TIFF, PNG or JPEG holds it."""

from dataclasses import dataclass, field

from rawstage.core.arrays import Pixels
from rawstage.core.tags import Tags


@dataclass(frozen=True)
class Picture:
    pixels: Pixels  # [rows, columns, 1 to 4]: gray or RGB, then alpha if the count is even
    icc: bytes | None = None
    orientation: int = 1
    tags: Tags = field(default_factory=dict)
    png_chunks: tuple[tuple[bytes, bytes], ...] = ()  # PNG's other ways to say what values mean
    notes: tuple[str, ...] = ()  # for the user: metadata that could not be read

    @property
    def color(self) -> Pixels:
        return self.pixels[..., : 3 if self.pixels.shape[2] > 2 else 1]

    @property
    def alpha(self) -> Pixels | None:
        return None if self.pixels.shape[2] % 2 else self.pixels[..., -1:]

    @property
    def white(self) -> float:
        return 1.0 if self.pixels.dtype.kind == "f" else 256.0**self.pixels.itemsize - 1
