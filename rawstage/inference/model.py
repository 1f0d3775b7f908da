"""The trained numbers that steer inference.

Notation: a *cell* is a square of output pixels, and its *sites* are those pixels in reading order.
A model works on *planes* that hold one value a cell. Each pass reads the *state* (the measured
planes, then the previous pass's estimate) and writes a new estimate, `values` planes for each site
in turn. Filters are shaped [outputs..., planes, size, size]; a zero is a tap that the kernels skip.

A pass weighs its candidates in one of two forms: by a `Network` in bytes, or by `Evidence` in
floats and a `Prior`. The second is that of the 2× models and of all models in version 1 profiles.
"""

from dataclasses import dataclass

from rawstage.core.arrays import Floats, Integers
from rawstage.inference.cells import BAYER, Cell

# Models see sign(x) · ((|x| + TOE^GAMMA)^(1 / GAMMA) − TOE) of balanced light x, about 1 at white.
GAMMA = 2.5
TOE = 0.1
CONTRAST_FLOOR = 2e-4
NOISE_PLANES = 3  # a denoising model's last inputs: how noisy red, green and blue are

# The byte form.
GROUP = 4  # channels that are read together, as one 32-bit word
TOP = 127  # activations are 0 to this
MIDDLE = 64  # the activation that stands for 0 where a value has a sign
VERDICT_UNIT = 4096  # the head's sum that stands for 1
CONTEXT_ROUNDING = 8  # context features are padded with zeros to a multiple of this
RATIO_STEPS = 16  # activation steps for a response as large as the contrast
LOG_CONTRAST_STEPS = -12
INPUT_STEPS = 48
MEASURED_OFFSET = 16
NOISE_OFFSET = 59
# Gaussian belief propagation.
ALPHA = 0.7  # the derivative prior's exponent
MAX_LOG_WEIGHT = 9.0
CONTRAST_DOUBT = 30  # how fast a cell's own color grows unsure with its contrast
LINK_STRENGTH = 8
STEP_SCALE = 200  # a step in color far under 1 / STEP_SCALE is no edge

# The float form, whose cells are 2×2.
SITES = 4
RATIO_FLOOR = 0.05
MAX_PAIR_COST = 12.0  # keeps products of messages far from underflow
# Neighboring sites inside a cell, and across its right and lower sides.
INNER_PAIRS = ((0, 1), (2, 3), (0, 2), (1, 3))
BORDER_PAIRS = (((1, 0), (3, 2)), ((2, 0), (3, 1)))


@dataclass(frozen=True)
class ByteLayer:
    """Output = Σ weights · activations + bias. A hidden layer's is then rounded, in 128ths."""

    weights: Integers  # int8 [outputs, taps, GROUP]
    bias: Integers  # int32 [outputs]
    taps: Integers  # [taps, 3]: a group of channels, and how many cells down and right it is read

    @property
    def reach(self) -> int:
        return int(abs(self.taps[:, 1:]).max())


@dataclass(frozen=True)
class Network:
    """Says how likely each candidate is at each site, in 8-bit integers.

    `entry` reads, in order: each detector's response over the *contrast* (their mean magnitude over
    3×3 cells); the magnitudes of those; the log contrast and the input planes, padded; and the
    channels that the previous pass carries. Each of `layers` adds to its own input.

    `fields` gives the log odds of some two-state fields, then their edges' strengths along rows,
    then along columns. Their beliefs replace the first channels.

    `head` gives [candidates, sites] logits, then a correction [sites, values]. If the pass spreads
    color, there follow how sure the cell's own color is, how well it holds along the row and along
    the column, and each site's weight for the spread color.
    """

    detectors: Floats  # [detectors, planes, size, size], blind to flat color
    entry: ByteLayer
    layers: tuple[ByteLayer, ...]
    head: ByteLayer
    fields: ByteLayer | None = None
    fields_after: int = 0  # how many of `layers` come before the fields
    carries: int = 0  # how many of the last hidden channels the next pass reads


@dataclass(frozen=True)
class Layer:
    weights: Floats  # [outputs, inputs, size, size]
    bias: Floats  # [outputs]


@dataclass(frozen=True)
class Evidence:
    """Says how likely each candidate is at each site, in floats.

    The first layer reads, in order: the log of each detector's magnitude, averaged over 3×3 cells
    and divided by the mean of them all (the *contrast*); the first `signed` responses over the
    contrast; the log contrast; the input planes; and what the previous pass carried (its last
    hidden layer, then its cell beliefs if it has a prior). The last layer gives [candidates, sites]
    log-likelihoods, then optionally a correction to the estimate, in units of contrast.
    """

    detectors: Floats  # [detectors, planes, size, size], blind to flat color
    signed: int
    layers: tuple[Layer, ...]


@dataclass(frozen=True)
class Prior:
    """Neighbors agree when Σ strength · |derivative / contrast| ** alpha is small."""

    terms: Integers  # [kinds, sites, 2]: one state plane minus another, or minus nothing (-1)
    strength: Floats  # [2, kinds]: inside a cell, between cells
    table: Floats  # [2, candidates, candidates]: a further cost, along rows and along columns
    alpha: float


@dataclass(frozen=True)
class Pass:
    banks: Floats  # [candidates, sites, values, planes, size, size]
    evidence: Evidence | None = None  # a lone candidate needs none
    prior: Prior | None = None
    network: Network | None = None  # in place of both

    @property
    def spreads_color(self) -> bool:
        """Whether it ends with Gaussian belief propagation on R−G and B−G."""
        count, sites, values = self.banks.shape[:3]
        return self.network is not None and len(self.network.head.bias) > sites * (count + values)


@dataclass(frozen=True, eq=False)
class Model:
    passes: tuple[Pass, ...]
    cell: Cell = BAYER

    @property
    def values(self) -> int:
        """How many planes a site has in the result."""
        return int(self.passes[-1].banks.shape[2])

    @property
    def filtered(self) -> int:
        """How many of the input planes are part of the state."""
        return int(self.passes[0].banks.shape[3])

    @property
    def inputs(self) -> int:
        """A network that denoises is told the noise, but its filters do not read it."""
        told = self.passes[0].network is not None and self.values == 3
        return self.filtered + (NOISE_PLANES if told else 0)
