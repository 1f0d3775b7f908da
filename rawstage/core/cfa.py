"""The color filter array: which color each photosite of a sensor sees."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rawstage.core.arrays import Floats, Integers, Sample
from rawstage.core.regions import Region

RED, GREEN, BLUE = range(3)
BAYER_PATTERNS = ("RGGB", "BGGR", "GRBG", "GBRG")
LEAST_COLOR = 0.02  # by which the sites of a mosaic differ


def shows_color(levels: Floats) -> bool:
    """Whether sites of these mean levels lie under different filters."""
    return bool(np.ptp(levels) > LEAST_COLOR * abs(levels.max()))


class Site(NamedTuple):
    """One photosite of the square that repeats."""

    row: int
    column: int
    color: int


@dataclass(frozen=True)
class Cfa:
    """A square of filters that repeats from the top left pixel of a mosaic."""

    pattern: str  # a letter R, G or B for each site, in reading order

    def __post_init__(self) -> None:
        if not self.pattern or self.side**2 != len(self.pattern) or set(self.pattern) - set("RGB"):
            raise ValueError(f"{self.pattern!r} is not a square of the letters R, G and B")

    @classmethod
    def of(cls, colors: Integers) -> "Cfa":
        """From a square array of RED, GREEN and BLUE."""
        return cls("".join("RGB"[color] for color in colors.ravel()))

    @classmethod
    def repeating(cls, colors: Integers) -> "Cfa":
        """The smallest square that gives the same mosaic as this rectangle of colors."""
        whole_side = math.lcm(*colors.shape)
        square = np.tile(colors, [whole_side // length for length in colors.shape])
        for side in range(1, whole_side):
            repeats = (whole_side // side,) * 2
            if np.array_equal(np.tile(square[:side, :side], repeats), square):
                return cls.of(square[:side, :side])
        return cls.of(square)

    @classmethod
    def named(cls, name: str) -> "Cfa":
        """From what users call it: its letters, or "mono"."""
        return MONOCHROME if name == "mono" else cls.repeating(cls(name).colors)

    @property
    def name(self) -> str:
        return "mono" if self.is_monochrome else self.pattern

    @property
    def side(self) -> int:
        return math.isqrt(len(self.pattern))

    @property
    def is_bayer(self) -> bool:
        return self.pattern in BAYER_PATTERNS

    @property
    def is_monochrome(self) -> bool:
        return self.side == 1

    @cached_property
    def colors(self) -> Integers:
        """[side, side]"""
        return np.array(["RGB".index(letter) for letter in self.pattern]).reshape(self.side, -1)

    def sites(self) -> Iterator[Site]:
        """In reading order."""
        for (row, column), color in np.ndenumerate(self.colors):
            yield Site(row, column, int(color))

    def first(self, color: int) -> tuple[int, int]:
        """The row and column of the first site of this color."""
        return divmod(self.pattern.index("RGB"[color]), self.side)

    def starting_at(self, row: int, column: int) -> "Cfa":
        """The array as a crop sees it, whose top left pixel is this one."""
        return Cfa.of(np.roll(self.colors, (-row, -column), (0, 1)))

    def colors_in(self, region: Region) -> Integers:
        """The color of each pixel of the region."""
        rows, columns = np.ogrid[region.slices]
        return self.colors[rows % self.side, columns % self.side]

    def pixels_of(self, site: Site) -> tuple[slice, slice]:
        """The index of every repeat of a site in a mosaic."""
        return np.s_[site.row :: self.side, site.column :: self.side]

    def planes(self, mosaic: NDArray[Sample]) -> NDArray[Sample]:
        """[site, rows / side, columns / side], leaving out any squares that the edge cuts."""
        rows, columns = (length // self.side * self.side for length in mosaic.shape)
        return np.stack([mosaic[:rows, :columns][self.pixels_of(site)] for site in self.sites()])


RGGB = Cfa("RGGB")
MONOCHROME = Cfa("G")  # no filters: the one site counts as green, which stands for brightness
