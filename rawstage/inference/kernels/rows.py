"""Rows on their way into and out of a model: its gamma-like curve, and its planes of sites."""

from rawstage.inference.model import GAMMA, TOE, Array
from rawstage.runtime.jit import helper
from rawstage.runtime.vectors import (
    LANES,
    Vector,
    copysign,
    exp2,
    load,
    log2,
    multiply_add,
    sqrt,
    store,
)

_LIFT = TOE**GAMMA


@helper
def _compress(light: Vector) -> Vector:
    lifted = abs(light) + _LIFT
    root = exp2(log2(lifted) * (1 / GAMMA))
    # One Newton step, so that expanding gives the light back to rounding error.
    root = multiply_add(root, 1 - 1 / GAMMA, lifted / (root * sqrt(root) * GAMMA))
    return copysign(root - TOE, light)


@helper
def compress_row(row: Array, width: int, gain: float) -> None:
    """In place. The row needs room for a whole last vector."""
    for x in range(0, width, LANES):
        store(row, x, _compress(load(row, x) * gain))


@helper
def expand_row(row: Array, width: int, gain: float) -> None:
    for x in range(0, width, LANES):
        value = load(row, x)
        lifted = abs(value) + TOE
        store(row, x, copysign(lifted * lifted * sqrt(lifted) - _LIFT, value) * (1 / gain))


@helper
def deinterleave(row: Array, even: Array, odd: Array) -> None:
    for x in range(len(row) // 2):
        even[x], odd[x] = row[2 * x], row[2 * x + 1]


@helper
def interleave(even: Array, odd: Array, row: Array) -> None:
    for x in range(len(row) // 2):
        row[2 * x], row[2 * x + 1] = even[x], odd[x]
    if len(row) % 2:
        row[-1] = even[len(row) // 2]
