"""Kernels for sum-product belief propagation between cells, under the derivative prior.

`at` lists where in `memory` each operand's row starts. A *field* holds, for each row of cells,
`count` likelihood planes, `count` planes for results, then count² link planes toward the next
column and count² toward the next row.
"""

import math

from rawstage.inference.kernels.operations import largest
from rawstage.inference.model import (
    BORDER_PAIRS,
    CONTRAST_FLOOR,
    INNER_PAIRS,
    MAX_PAIR_COST,
    SITES,
    Array,
)
from rawstage.runtime.jit import helper
from rawstage.runtime.vectors import (
    LANES,
    REGISTER,
    Vector,
    exp2,
    load,
    log2,
    maximum,
    minimum,
    multiply_add,
    rough_exp,
    rough_power,
    splat,
    store,
    transpose,
)


@helper
def _site_mean(memory: Array, at: Array, count: int, candidate: int, x: int) -> Vector:
    total = splat(0.0)
    for site in range(SITES):
        total = total + load(memory, at[site * count + candidate] + x)
    return total * (1 / SITES)


@helper
def weigh_row(memory: Array, at: Array, width: int, prior: Array, count: int, kinds: int) -> None:
    """Each candidate's likelihood, from its evidence and the derivatives inside its cell.

    Logits [site, candidate]; likelihoods; the contrast; then for each [candidate, kind, site] the
    prior's term, and the two planes whose difference it is. `prior` is alpha, then strengths.
    """
    likelihoods, alpha = SITES * count, prior[0]
    contrast = likelihoods + count
    for x in range(0, width, LANES):
        scale = exp2(log2(load(memory, at[contrast] + x) + CONTRAST_FLOOR) * -alpha)
        for candidate in range(count):
            cost = splat(0.0)
            for kind in range(kinds):
                first = contrast + 1 + 3 * SITES * (candidate * kinds + kind)
                for term in range(first, first + 3 * SITES, 3):
                    value = load(memory, at[term + 1] + x) - load(memory, at[term + 2] + x)
                    store(memory, at[term] + x, value)
                for pair in range(len(INNER_PAIRS)):
                    a, b = INNER_PAIRS[pair]
                    step = load(memory, at[first + 3 * a] + x) - load(memory, at[first + 3 * b] + x)
                    cost = multiply_add(rough_power(step, alpha), prior[1 + kind], cost)
            logit = _site_mean(memory, at, count, candidate, x) - cost * scale
            store(memory, at[likelihoods + candidate] + x, logit)
        top = largest(memory, at, likelihoods, count, x)
        for index in range(likelihoods, likelihoods + count):
            store(memory, at[index] + x, rough_exp(load(memory, at[index] + x) - top))


SIDE = len(BORDER_PAIRS[0])


@helper
def link_row(memory: Array, at: Array, width: int, prior: Array, count: int, kinds: int) -> None:
    """How well each candidate fits each of one neighbor's.

    The contrast here and there; border terms [candidate, kind, side] here, then there; links.
    `prior` is alpha, strengths, then the table.
    """
    alpha, terms = prior[0], count * kinds * SIDE
    for x in range(0, width, LANES):
        level = multiply_add(load(memory, at[0] + x) + load(memory, at[1] + x), 0.5, CONTRAST_FLOOR)
        scale = exp2(log2(level) * -alpha)
        for mine in range(count):
            for theirs in range(count):
                cost = splat(0.0)
                for kind in range(kinds):
                    here = 2 + (mine * kinds + kind) * SIDE
                    there = 2 + terms + (theirs * kinds + kind) * SIDE
                    for side in range(SIDE):
                        step = load(memory, at[here + side] + x) - load(
                            memory, at[there + side] + x
                        )
                        cost = multiply_add(rough_power(step, alpha), prior[1 + kind], cost)
                pair = mine * count + theirs
                cost = multiply_add(cost, scale, prior[1 + kinds + pair])
                cost = maximum(minimum(cost, MAX_PAIR_COST), -MAX_PAIR_COST)
                store(memory, at[2 + 2 * terms + pair] + x, rough_exp(0.0 - cost))


@helper
def _sweep(
    memory: Array, planes: tuple[int, ...], count: int, size: tuple[int, int], step: int, pitch: int
) -> None:
    """Exact beliefs, up to scale, on chains side by side. `size` is their length and number.

    `planes` locates the first node's likelihoods, beliefs and links, and room for two messages.
    Nodes lie `step` apart, and a node's planes `pitch` apart.
    """
    (likelihoods, beliefs, links, messages), (length, width) = planes, size
    sending = messages + count * width
    for backward in range(2):
        for x in range(0, count * width, LANES):
            store(memory, messages + x, splat(1.0))
        from_pitch, to_pitch = (pitch, count * pitch) if backward else (count * pitch, pitch)
        for index in range(length):
            for x in range(0, width, LANES):
                node = (length - 1 - index if backward else index) * step + x
                message, total = messages + count * x, splat(0.0)
                for state in range(count):
                    total = total + load(memory, message + state * LANES)
                scale = 1.0 / total
                for state in range(count):
                    cell = node + state * pitch
                    incoming = load(memory, message + state * LANES) * scale
                    product = load(memory, likelihoods + cell) * incoming
                    store(memory, sending + state * LANES, product)
                    if backward:
                        product = load(memory, beliefs + cell) * incoming
                    store(memory, beliefs + cell, product)
                link = links + node - backward * step
                for target in range(count if index < length - 1 else 0):
                    total = splat(0.0)
                    for state in range(count):
                        fit = load(memory, link + state * from_pitch + target * to_pitch)
                        total = multiply_add(load(memory, sending + state * LANES), fit, total)
                    store(memory, message + target * LANES, total)


@helper
def sweep_field(
    memory: Array, field: int, spare: int, count: int, size: tuple[int, ...], pitch: int
) -> None:
    """Replace a field's likelihoods by beliefs: along its rows, then along its columns.

    `size` is the margin, rows and columns. Rows are swept in a turned copy, at `spare`.
    """
    margin, rows, columns = size
    pairs = count * count
    stride, step = (2 * count + 2 * pairs) * pitch, (2 * count + pairs) * LANES
    turned = spare + 2 * count * LANES
    for top in range(margin, rows - margin, LANES):
        for y in range(0, LANES, REGISTER):
            for plane in range(2 * count + pairs):
                for x in range(0, 0 if count <= plane < 2 * count else columns, REGISTER):
                    source = field + (top + y) * stride + plane * pitch + x
                    transpose(memory, source, stride, turned + x * step + plane * LANES + y, step)
        first = turned + margin * step
        planes = (first, first + count * LANES, first + 2 * count * LANES, spare)
        _sweep(memory, planes, count, (columns - 2 * margin, LANES), step, LANES)
        for plane in range(count, 2 * count):
            for y in range(0, LANES, REGISTER):
                for x in range(0, columns, REGISTER):
                    target = field + (top + y) * stride + plane * pitch + x
                    transpose(memory, turned + x * step + plane * LANES + y, step, target, stride)
    first, width = field + margin * stride, (columns + LANES - 1) // LANES * LANES
    planes = (first + count * pitch, first, first + (2 * count + pairs) * pitch, spare)
    _sweep(memory, planes, count, (rows - 2 * margin, width), stride, pitch)


@helper
def settle_row(memory: Array, at: Array, width: int, count: int) -> None:
    """Normalize a cell's beliefs and pass them to its sites: logits [site, candidate]; beliefs."""
    beliefs = SITES * count
    for x in range(0, width, LANES):
        total = splat(1e-35)
        for candidate in range(count):
            total = total + load(memory, at[beliefs + candidate] + x)
        scale = 1.0 / total
        for candidate in range(count):
            belief = maximum(load(memory, at[beliefs + candidate] + x) * scale, 1e-25)
            store(memory, at[beliefs + candidate] + x, belief)
            support = log2(belief) * math.log(2) - _site_mean(memory, at, count, candidate, x)
            for site in range(SITES):
                logit = at[site * count + candidate] + x
                store(memory, logit, load(memory, logit) + support)
