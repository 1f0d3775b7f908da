"""From light to the code values of a color space."""

from typing import cast

import numpy as np

from rawstage.core.arrays import Floats, Real
from rawstage.core.regions import Region
from rawstage.core.spaces import Transfer
from rawstage.core.stage import Patch, Stage
from rawstage.runtime.jit import helper, kernel
from rawstage.runtime.vectors import (
    LANES,
    Vector,
    exp2,
    load,
    log2,
    maximum,
    minimum,
    multiply_add,
    store,
    where_positive,
)

CurveTerms = tuple[Real, Real, Real, Real]  # power, offset, slope and knee, as in `Transfer`


@helper
def _encoded(light: Vector, curve: CurveTerms) -> Vector:
    power, offset, slope, knee = curve
    light = minimum(maximum(light, 0.0), 1.0)
    curved = multiply_add(exp2(log2(light) * power), 1 + offset, -offset)
    return minimum(where_positive(light - knee, curved, light * slope), 1.0)


@kernel
def _encode(values: Floats, curve: CurveTerms) -> None:
    end = len(values) // LANES * LANES
    for x in range(0, end, LANES):
        store(values, x, _encoded(load(values, x), curve))
    rest = np.zeros(LANES, np.float32)
    for x in range(end, len(values)):
        rest[x - end] = values[x]
    store(rest, 0, _encoded(load(rest, 0), curve))
    for x in range(end, len(values)):
        values[x] = rest[x - end]


class Encode(Stage):
    """Expects light as a display should give it. Clips to 0..1, and applies a transfer curve."""

    def __init__(self, transfer: Transfer) -> None:
        curve = (1 / transfer.gamma, transfer.offset, transfer.slope, transfer.knee)
        self.curve = cast(CurveTerms, tuple(map(Real, curve)))

    def apply(self, patch: Patch, region: Region) -> Patch:
        _encode(patch.values.reshape(-1), self.curve)
        return patch
