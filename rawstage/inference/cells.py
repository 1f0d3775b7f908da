"""How the cell of a color filter array maps onto a demosaicing model's planes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rawstage.core.arrays import Integers
from rawstage.core.cfa import BLUE, Cfa


@dataclass(frozen=True)
class Cell:
    """The square of pixels that a model treats as one unit. Its *sites* are in reading order."""

    pattern: str
    swaps: bool = False  # whether red and blue trade places in every other cell, as on a chessboard

    @cached_property
    def side(self) -> int:
        return Cfa(self.pattern).side

    @cached_property
    def sites(self) -> int:
        return len(self.pattern)

    @cached_property
    def colors(self) -> Integers:
        """[site]: the color that is measured there."""
        return Cfa(self.pattern).colors.ravel()

    @cached_property
    def cfa(self) -> Cfa:
        """The whole square that repeats, from a cell that is not swapped."""
        own = Cfa(self.pattern).colors
        return Cfa.of(np.block([[own, BLUE - own], [BLUE - own, own]]) if self.swaps else own)

    def phase_in(self, cfa: Cfa) -> tuple[int, int] | None:
        """The row and column at which an unswapped cell starts, if `cfa` is made of this cell."""
        own = self.cfa
        if own.side != cfa.side:
            return None
        corners = np.ndindex(own.side, own.side)
        return next(((y, x) for y, x in corners if cfa.starting_at(y, x) == own), None)

    def targets(self, values: int) -> Integers:
        """[site, value]: the colors that a model estimates, the two missing ones or all three."""
        return np.array(
            [[color for color in range(3) if values == 3 or color != own] for own in self.colors]
        )

    def state_colors(self, values: int) -> Integers:
        """[plane]: of the measured planes, then of an estimate with so many values a site."""
        return np.r_[self.colors, self.targets(values).ravel()] if values else self.colors

    def rgb_planes(self, values: int) -> Integers:
        """[site, 3]: where red, green and blue are, among the measured planes then the estimate."""
        planes = np.arange(self.sites)[:, None].repeat(3, 1)
        estimated = self.sites + np.arange(self.sites * values).reshape(-1, values)
        np.put_along_axis(planes, self.targets(values), estimated, 1)
        return planes

    def true_colors(self, colors: Integers, rows: int, columns: int) -> Integers:
        """[row, plane, column]: what planes of these colors hold in each cell of a tile."""
        row, _, column = np.ogrid[:rows, :1, :columns]
        swapped = self.swaps & ((row + column) % 2 == 1)
        return np.where(swapped, BLUE - colors[:, None], colors[:, None])

    def sources(self, values: int) -> Integers:
        """[row, color, column]: as `rgb_planes`, for each pixel of the square that repeats."""
        row, color, column = np.ogrid[: self.cfa.side, :3, : self.cfa.side]
        site = row % self.side * self.side + column % self.side
        named = self.true_colors(np.arange(3), 2, 2)[row // self.side, color, column // self.side]
        return self.rgb_planes(values)[site, named]


BAYER = Cell("RGGB")
XTRANS = Cell("GGRGGBBRG", swaps=True)
QUAD = Cell("RRGGRRGGGGBBGGBB")
