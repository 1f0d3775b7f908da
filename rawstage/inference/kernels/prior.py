"""Row kernels around sum-product belief propagation between cells, under the derivative prior."""

import math

from rawstage.core.arrays import Floats, Integers
from rawstage.inference.kernels.filters import largest
from rawstage.inference.model import BORDER_PAIRS, CONTRAST_FLOOR, INNER_PAIRS, MAX_PAIR_COST, SITES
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
    rough_power,
    splat,
    store,
    unchecked,
)

SIDE = len(BORDER_PAIRS[0])


@helper
def _site_mean(memory: Floats, at: Integers, count: int, candidate: int, x: int) -> Vector:
    total = splat(0.0)
    for site in range(SITES):
        total = total + load(memory, at[site * count + candidate] + x)
    return total * (1 / SITES)


@helper
def weigh_row(memory: Floats, at: Integers, width: int, prior: Floats, counts: Counts) -> None:
    """Each candidate's likelihood, from its evidence and the derivatives inside its cell.

    Logits [site, candidate]; likelihoods; the contrast; then for each [candidate, kind, site] the
    prior's term, and the two planes whose difference it is. `prior` is alpha, then strengths.
    """
    count = counts.candidates
    kinds = counts.kinds
    alpha = prior[0]
    likelihoods = SITES * count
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
        top = largest(memory, unchecked(at, likelihoods), count, x)
        for index in range(likelihoods, likelihoods + count):
            store(memory, at[index] + x, rough_exp(load(memory, at[index] + x) - top))


@helper
def link_row(memory: Floats, at: Integers, width: int, prior: Floats, counts: Counts) -> None:
    """How well each candidate fits each of one neighbor's.

    The contrast here and there; border terms [candidate, kind, side] here, then there; links.
    `prior` is alpha, strengths, then the table.
    """
    count = counts.candidates
    kinds = counts.kinds
    alpha = prior[0]
    terms = count * kinds * SIDE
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
                        own = load(memory, at[here + side] + x)
                        step = own - load(memory, at[there + side] + x)
                        cost = multiply_add(rough_power(step, alpha), prior[1 + kind], cost)
                pair = mine * count + theirs
                cost = multiply_add(cost, scale, prior[1 + kinds + pair])
                cost = maximum(minimum(cost, MAX_PAIR_COST), -MAX_PAIR_COST)
                store(memory, at[2 + 2 * terms + pair] + x, rough_exp(0.0 - cost))


@helper
def settle_row(memory: Floats, at: Integers, width: int, counts: Counts) -> None:
    """Normalize a cell's beliefs and pass them to its sites: logits [site, candidate]; beliefs."""
    count = counts.candidates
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
