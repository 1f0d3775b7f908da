"""Row kernels around Gaussian belief propagation on R−G and B−G.

`swapped` is positive in the cells that have red and blue in each other's places.
"""

import math

from rawstage.core.arrays import Floats, Integers
from rawstage.inference.model import (
    ALPHA,
    CONTRAST_DOUBT,
    CONTRAST_FLOOR,
    LINK_STRENGTH,
    MAX_LOG_WEIGHT,
    STEP_SCALE,
)
from rawstage.inference.steps import Counts
from rawstage.runtime.jit import helper
from rawstage.runtime.vectors import (
    LANES,
    Vector,
    exp2,
    load,
    log2,
    maximum,
    minimum,
    multiply_add,
    rough_exp,
    store,
    unchecked,
    where_positive,
)

_LOG2_E = 1 / math.log(2)


@helper
def _log2_weight(verdict: Vector) -> Vector:
    return maximum(minimum(verdict, MAX_LOG_WEIGHT), -MAX_LOG_WEIGHT) * _LOG2_E


@helper
def _colors(memory: Floats, at: Integers, x: int, swapped: Vector) -> tuple[Vector, Vector]:
    first = load(memory, at[0] + x)
    second = load(memory, at[1] + x)
    return where_positive(swapped, second, first), where_positive(swapped, first, second)


@helper
def _store_edge(memory: Floats, at: Integers, x: int, red: Vector, blue: Vector) -> None:
    """The verdict on an edge; its precision, given how the colors change along it."""
    prior = log2(multiply_add(abs(red) + abs(blue), STEP_SCALE / 2, 1.0))
    weight = _log2_weight(load(memory, at[0] + x))
    store(memory, at[1] + x, exp2(multiply_add(prior, ALPHA - 2, weight)) * LINK_STRENGTH)


@helper
def link_color_row(memory: Floats, at: Integers, width: int, parities: Floats, y: int) -> None:
    """Both colors here, and above; the contrast; the verdict on the cell's own color; its belief;
    the edge to the right; the edge from above."""
    swapped = load(parities, y % 2)
    neighbors_swapped = load(parities, 1 - y % 2)
    belief = unchecked(at, 6)
    for x in range(0, width, LANES):
        red, blue = _colors(memory, at, x, swapped)
        doubt = multiply_add(load(memory, at[4] + x) + CONTRAST_FLOOR, CONTRAST_DOUBT, 1.0)
        precision = exp2(_log2_weight(load(memory, at[5] + x))) / (doubt * doubt)
        store(memory, belief[0] + x, precision)
        store(memory, belief[1] + x, precision * red)
        store(memory, belief[2] + x, precision * blue)
        red_right, blue_right = _colors(memory, at, x + 1, neighbors_swapped)
        _store_edge(memory, unchecked(belief, 3), x, red_right - red, blue_right - blue)
        red_above, blue_above = _colors(memory, unchecked(at, 2), x, neighbors_swapped)
        _store_edge(memory, unchecked(belief, 5), x, red_above - red, blue_above - blue)


@helper
def blend_color_row(
    memory: Floats, at: Integers, width: int, parities: Floats, y: int, counts: Counts
) -> None:
    """The belief; the two spread colors; then for each site the verdict on those, and three pairs
    of a plane and its color's spread difference from green, the measured color first."""
    swapped = load(parities, y % 2)
    for x in range(0, width, LANES):
        scale = 1.0 / load(memory, at[0] + x)
        red, blue = _colors(memory, unchecked(at, 1), x, swapped)
        store(memory, at[3] + x, red * scale)
        store(memory, at[4] + x, blue * scale)
    denoises = counts.values == 3
    for site in range(counts.sites):
        own = unchecked(at, 5 + 7 * site)
        for x in range(0, width, LANES):
            weight = 1.0 / (1.0 + rough_exp(minimum(2.0 - load(memory, own[0] + x), 40.0)))
            measured = load(memory, own[1] + x)
            second = load(memory, own[3] + x)
            third = load(memory, own[5] + x)
            # What each plane says the site's green is, given the spread color.
            by_measured = measured - load(memory, own[2] + x)
            by_second = second - load(memory, own[4] + x)
            by_third = third - load(memory, own[6] + x)
            level = by_measured
            if denoises:
                level = (by_measured + by_second + by_third) * (1 / 3)
                store(memory, own[1] + x, multiply_add(level - by_measured, weight, measured))
            store(memory, own[3] + x, multiply_add(level - by_second, weight, second))
            store(memory, own[5] + x, multiply_add(level - by_third, weight, third))
