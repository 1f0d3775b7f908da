"""Kernels for one row of cells: filters, evidence features, and the belief-weighted mean.

`at` lists where in `memory` each operand's row starts, in the order that the docstring gives.
"""

import math

from rawstage.inference.model import CONTRAST_FLOOR, RATIO_FLOOR, SITES, Array
from rawstage.inference.vectors import (
    ACCUMULATORS,
    LANES,
    Vector,
    accumulate,
    load,
    maximum,
    multiply_add,
    rough_exp,
    rough_log,
    splat,
    store,
    store_sums,
    zero_sums,
)
from rawstage.jit import helper


@helper
def filter_row(
    memory: Array, at: Array, width: int, weights: Array, taps: int, groups: int, rectify: int
) -> None:
    """Taps, then outputs. Weights are [groups, taps, ACCUMULATORS]."""
    low = 0.0 if rectify else -math.inf
    for x in range(0, width, LANES):
        for group in range(groups):
            sums, first = zero_sums(), group * taps
            for tap in range(taps):
                value = load(memory, at[tap] + x)
                sums = accumulate(sums, value, weights, (first + tap) * ACCUMULATORS)
            store_sums(memory, at, taps + group * ACCUMULATORS, x, sums, low)


@helper
def describe_row(memory: Array, at: Array, width: int, count: int, signed: int) -> None:
    """Responses above, here and below; features; the contrast; a spare row."""
    features = 3 * count
    log_contrast = features + count + signed
    contrast, spare = at[log_contrast + 1], at[log_contrast + 2]
    for index in range(count):
        above, here, below = at[index], at[count + index], at[2 * count + index]
        feature = at[features + index]
        for x in range(0, width, LANES):
            outer = abs(load(memory, above + x)) + abs(load(memory, below + x))
            store(memory, feature + x, outer + abs(load(memory, here + x)))
    for x in range(0, width, LANES):
        total = splat(0.0)
        for index in range(count):
            total = total + load(memory, at[features + index] + x)
        store(memory, spare + x, total)
    for x in range(0, width, LANES):
        total = load(memory, spare + x - 1) + load(memory, spare + x) + load(memory, spare + x + 1)
        level = total * (1 / (9 * count))
        scale = 1.0 / (level + CONTRAST_FLOOR)
        store(memory, contrast + x, level)
        store(memory, at[log_contrast] + x, multiply_add(rough_log(scale), 0.25, -1.0))
        for index in range(signed):
            response = load(memory, at[count + index] + x)
            store(memory, at[features + count + index] + x, response * scale)
        scale = scale * (1 / 9)
        for index in range(count):
            # Stored one cell to the left, where nothing is still to be read.
            cell = at[features + index] + x
            pooled = load(memory, cell - 1) + load(memory, cell) + load(memory, cell + 1)
            store(memory, cell - 1, rough_log(multiply_add(pooled, scale, RATIO_FLOOR)))


@helper
def to_odds(memory: Array, at: Array, first: int, count: int, x: int) -> Vector:
    """Turn log-likelihoods into likelihoods, the largest being 1, and return their sum."""
    top, total = load(memory, at[first] + x), splat(0.0)
    for index in range(first + 1, first + count):
        top = maximum(top, load(memory, at[index] + x))
    for index in range(first, first + count):
        odds = rough_exp(load(memory, at[index] + x) - top)
        store(memory, at[index] + x, odds)
        total = total + odds
    return total


@helper
def mix_row(memory: Array, at: Array, width: int, count: int, values: int, corrects: int) -> None:
    """Logits [site, candidate]; candidates [site, value, candidate]; the estimate [site, value];
    the contrast; corrections [site, value]; a spare row."""
    candidates = SITES * count
    estimate = candidates + SITES * values * count
    contrast = estimate + SITES * values
    scale = at[contrast + 1 + corrects * SITES * values]
    for site in range(SITES):
        for x in range(0, width, LANES):
            store(memory, scale + x, 1.0 / to_odds(memory, at, site * count, count, x))
        for plane in range(site * values, (site + 1) * values):
            first, target = candidates + plane * count, at[estimate + plane]
            for x in range(0, width, LANES):
                mean = splat(0.0)
                for index in range(count):
                    odds = load(memory, at[site * count + index] + x)
                    mean = multiply_add(odds, load(memory, at[first + index] + x), mean)
                mean = mean * load(memory, scale + x)
                if corrects:
                    correction = load(memory, at[contrast + 1 + plane] + x)
                    mean = multiply_add(correction, load(memory, at[contrast] + x), mean)
                store(memory, target + x, mean)
