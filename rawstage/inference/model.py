"""The trained numbers that steer inference.

Notation: a *cell* is a 2×2 block of output pixels, its four *sites* in reading order. A model
works on *planes* that hold one value a cell. Each pass reads the *state* (the input planes, then
the previous pass's estimate) and writes a new estimate, `values` planes for each site in turn.
Filters are shaped [outputs..., planes, size, size]; a zero is a tap that the kernels skip.
"""

from dataclasses import dataclass
from typing import Any

Array = Any  # NumPy in the product, PyTorch while training

SITES = 4
# Models see sign(x) · ((|x| + TOE^GAMMA)^(1 / GAMMA) − TOE) of balanced light x, about 1 at white.
GAMMA, TOE = 2.5, 0.1
CONTRAST_FLOOR = 2e-4
RATIO_FLOOR = 0.05
MAX_PAIR_COST = 12.0  # keeps products of messages far from underflow

# Neighboring sites inside a cell, and across its right and lower sides.
INNER_PAIRS = ((0, 1), (2, 3), (0, 2), (1, 3))
BORDER_PAIRS = (((1, 0), (3, 2)), ((2, 0), (3, 1)))


@dataclass(frozen=True)
class Layer:
    weights: Array  # [outputs, inputs, size, size]
    bias: Array  # [outputs]


@dataclass(frozen=True)
class Evidence:
    """Says how likely each candidate is at each site.

    The first layer reads, in order: the log of each detector's magnitude, averaged over 3×3 cells
    and divided by the mean of them all (the *contrast*); the first `signed` responses over the
    contrast; the log contrast; the input planes; and what the previous pass carried (its last
    hidden layer, then its cell beliefs if it has a prior). The last layer gives [candidates, sites]
    log-likelihoods, then optionally a correction to the estimate, in units of contrast.
    """

    detectors: Array  # [detectors, planes, size, size], blind to flat color
    signed: int
    layers: tuple[Layer, ...]


@dataclass(frozen=True)
class Prior:
    """Neighbors agree when Σ strength · |derivative / contrast| ** alpha is small."""

    terms: Array  # [kinds, sites, 2]: one state plane minus another, or minus nothing (-1)
    strength: Array  # [2, kinds]: inside a cell, between cells
    table: Array  # [2, candidates, candidates]: a further cost, along rows and along columns
    alpha: float


@dataclass(frozen=True)
class Pass:
    banks: Array  # [candidates, sites, values, planes, size, size]
    evidence: Evidence | None = None  # a lone candidate needs none
    prior: Prior | None = None


@dataclass(frozen=True, eq=False)
class Model:
    passes: tuple[Pass, ...]

    @property
    def inputs(self) -> int:
        return int(self.passes[0].banks.shape[3])
