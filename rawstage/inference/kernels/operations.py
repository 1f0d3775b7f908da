"""Kernels for one row of cells: filters, evidence features, and the belief-weighted mean.

`at` lists where in `memory` each operand's row starts, in the order that the docstring gives.
"""

import math

from rawstage.inference.model import CONTRAST_FLOOR, RATIO_FLOOR, SITES, Array
from rawstage.runtime.jit import helper
from rawstage.runtime.vectors import (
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


@helper
def filter_row(
    memory: Array, at: Array, width: int, weights: Array, taps: int, groups: int, rectify: int
) -> None:
    """Taps, then outputs. Weights are [groups, a bias and the taps, ACCUMULATORS]."""
    low = 0.0 if rectify else -math.inf
    for x in range(0, width, LANES):
        for group in range(groups):
            first = group * (taps + 1) + 1
            sums = accumulate(zero_sums(), splat(1.0), weights, (first - 1) * ACCUMULATORS)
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
    for x in range(0, width, LANES):
        total = splat(0.0)
        for index in range(count):
            column = abs(load(memory, at[index] + x)) + abs(load(memory, at[count + index] + x))
            column = column + abs(load(memory, at[2 * count + index] + x))
            store(memory, at[features + index] + x, column)
            total = total + column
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
def largest(memory: Array, at: Array, first: int, count: int, x: int) -> Vector:
    top = load(memory, at[first] + x)
    for index in range(first + 1, first + count):
        top = maximum(top, load(memory, at[index] + x))
    return top


@helper
def mix_row(memory: Array, at: Array, width: int, count: int, values: int, corrects: int) -> None:
    """Logits [site, candidate]; candidates [site, value, candidate]; the estimate [site, value];
    the contrast; corrections [site, value]. There are at most three values."""
    estimate = SITES * count * (1 + values)
    contrast = estimate + SITES * values
    for site in range(SITES):
        logits, own, targets = (
            site * count,
            (SITES + site * values) * count,
            estimate + site * values,
        )
        for x in range(0, width, LANES):
            top = largest(memory, at, logits, count, x)
            first = second = third = total = splat(0.0)
            for index in range(count):
                odds = rough_exp(load(memory, at[logits + index] + x) - top)
                total = total + odds
                first = multiply_add(odds, load(memory, at[own + index] + x), first)
                if values > 1:
                    second = multiply_add(odds, load(memory, at[own + count + index] + x), second)
                if values > 2:
                    third = multiply_add(odds, load(memory, at[own + 2 * count + index] + x), third)
            scale = 1.0 / total
            store(memory, at[targets] + x, first * scale)
            if values > 1:
                store(memory, at[targets + 1] + x, second * scale)
            if values > 2:
                store(memory, at[targets + 2] + x, third * scale)
    for plane in range(corrects * SITES * values):
        target, correction = at[estimate + plane], at[contrast + 1 + plane]
        for x in range(0, width, LANES):
            change = load(memory, correction + x) * load(memory, at[contrast] + x)
            store(memory, target + x, load(memory, target + x) + change)
