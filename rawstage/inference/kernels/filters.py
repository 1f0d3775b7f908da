"""Row kernels: filters in floats and in integers, and the belief-weighted mean of candidates."""

from collections.abc import Callable

import numpy as np

from rawstage.core.arrays import Floats, Integers
from rawstage.inference.model import GROUP, VERDICT_UNIT
from rawstage.inference.steps import Counts
from rawstage.runtime.intrinsics import Emit, Sums, accumulator, sumwise
from rawstage.runtime.jit import helper
from rawstage.runtime.processor import PROCESSOR
from rawstage.runtime.vectors import (
    LANES,
    Vector,
    emit_multiply_add,
    from_integers,
    load,
    maximum,
    multiply_add,
    rough_exp,
    splat,
    store,
    unchecked,
)
from rawstage.runtime.words import (
    add_bytes,
    emit_byte_products,
    emit_short_products,
    emit_widened,
    pack_sums,
    rectify_bytes,
)

# How many outputs are summed at once. Each sum takes two registers.
MANY_REGISTERS = PROCESSOR.registers == 32
BYTE_GROUP = 8 if MANY_REGISTERS else 4
FLOAT_GROUPS = (8, 6, 4) if MANY_REGISTERS else (6, 4)
VERDICT_GAIN = 2  # the head's outputs are stored doubled, as nearly all are used
ONE, TWO, THREE = np.array([1, 2, 3])  # typed as any count is, so that a kernel is typed only once

Finish = Callable[[Floats, Integers, int, Sums, int, Counts], None]
RowKernel = Callable[[Floats, Integers, int, Floats, Counts], None]


def _filter_loop(
    emit: Emit, outputs: int, finish: Finish, operands: int, run: int = 1
) -> RowKernel:
    """Taps, then so many operands for each group, which `finish` is given with the group's sums.

    Weights are [group, the bias then each tap, output]. Each serves a `run` of vectors.
    """
    start, add = accumulator(emit, outputs, run)

    def row(memory: Floats, at: Integers, width: int, weights: Floats, counts: Counts) -> None:
        taps = counts.taps
        groups = counts.groups
        for x in range(0, width, run * LANES):
            for group in range(groups):
                own = unchecked(weights, group * (taps + 1) * outputs)
                sums = start(own, 0)
                for tap in range(taps):
                    sums = add(sums, memory, at[tap] + x, own, (tap + 1) * outputs)
                finish(memory, unchecked(at, taps + group * operands), x, sums, outputs, counts)

    return helper(row)


def _byte_loop(finish: Finish, operands: int) -> RowKernel:
    """As `_filter_loop`. Where the processor sums pairs, the weights are as `in_runs` says."""
    if not PROCESSOR.sums_pairs:
        return _filter_loop(emit_byte_products, BYTE_GROUP, finish, operands)
    start, add = accumulator(emit_byte_products, BYTE_GROUP, 1)
    widen = sumwise(emit_widened)

    @helper
    def run(cells: Floats, at: Integers, tap: int, own: Floats) -> tuple[Sums, int, Floats]:
        """The pairs of the run from this tap on, the next tap, and the weights that follow."""
        end = int(own[0])
        pairs = start(own, BYTE_GROUP)
        own = unchecked(own, 2 * BYTE_GROUP)
        while True:
            pairs = add(pairs, cells, at[tap], own, 0)
            pairs = add(pairs, cells, at[tap + 1], own, BYTE_GROUP)
            own = unchecked(own, 2 * BYTE_GROUP)
            tap += 2
            if tap == end:
                return pairs, end, own

    def row(memory: Floats, at: Integers, width: int, weights: Floats, counts: Counts) -> None:
        taps = counts.taps
        groups = counts.groups
        for x in range(0, width, LANES):
            own = weights
            cells = unchecked(memory, x)
            for group in range(groups):
                pairs, tap, after = run(cells, at, 0, unchecked(own, BYTE_GROUP))
                sums = widen(pairs, start(own, 0))
                while tap < taps:
                    pairs, tap, after = run(cells, at, tap, after)
                    sums = widen(pairs, sums)
                own = after
                finish(memory, unchecked(at, taps + group * operands), x, sums, BYTE_GROUP, counts)

    return helper(row)


@helper
def _store_floats(
    memory: Floats, at: Integers, x: int, sums: Sums, outputs: int, counts: Counts
) -> None:
    for index in range(len(sums)):
        store(memory, at[index % outputs] + x + index // outputs * LANES, sums[index])


@helper
def _store_activations(
    memory: Floats, at: Integers, x: int, sums: Sums, outputs: int, counts: Counts
) -> None:
    """Each output plane, and the one that is added to it."""
    for word in range(outputs // GROUP):
        first = GROUP * word
        packed = pack_sums(sums[first], sums[first + 1], sums[first + 2], sums[first + 3])
        residual = load(memory, at[2 * word + 1] + x)
        store(memory, at[2 * word] + x, rectify_bytes(add_bytes(packed, residual)))


@helper
def _store_verdicts(
    memory: Floats, at: Integers, x: int, sums: Sums, outputs: int, counts: Counts
) -> None:
    for index in range(outputs):
        store(memory, at[index] + x, from_integers(sums[index]) * (VERDICT_GAIN / VERDICT_UNIT))


@helper
def _store_sums(
    memory: Floats, at: Integers, x: int, sums: Sums, outputs: int, counts: Counts
) -> None:
    for index in range(outputs):
        store(memory, at[index] + x, from_integers(sums[index]))


detect_row = _filter_loop(emit_short_products, BYTE_GROUP, _store_sums, BYTE_GROUP)
hidden_row = _byte_loop(_store_activations, BYTE_GROUP // 2)
head_row = _byte_loop(_store_verdicts, BYTE_GROUP)
_by_eight = _filter_loop(emit_multiply_add, 8, _store_floats, 8)
_by_six = _filter_loop(emit_multiply_add, 6, _store_floats, 6)
# So few outputs would wait on their loads. A whole tile is a multiple of three vectors wide.
_by_four = _filter_loop(emit_multiply_add, 4, _store_floats, 4, 3 if MANY_REGISTERS else 1)


@helper
def filter_row(memory: Floats, at: Integers, width: int, weights: Floats, counts: Counts) -> None:
    if counts.outputs == 8:
        _by_eight(memory, at, width, weights, counts)
    elif counts.outputs == 6:
        _by_six(memory, at, width, weights, counts)
    else:
        _by_four(memory, at, width, weights, counts)


@helper
def _largest(memory: Floats, at: Integers, count: int, x: int) -> Vector:
    top = load(memory, at[0] + x)
    for index in range(1, count):
        top = maximum(top, load(memory, at[index] + x))
    return top


@helper
def _store_corrected(memory: Floats, at: Integers, x: int, mean: Vector, unit: Vector) -> None:
    store(memory, at[0] + x, mean + load(memory, at[1] + x) * unit)


@helper
def _mix(memory: Floats, at: Integers, width: int, shape: tuple[int, int, int]) -> None:
    count, sites, values = shape
    for site in range(sites):
        logits = unchecked(at, 1 + site * (count + values * (2 + count)))
        firsts = unchecked(logits, count)
        seconds = unchecked(firsts, 2 + count)
        thirds = unchecked(seconds, 2 + count)
        for x in range(0, width, LANES):
            top = _largest(memory, logits, count, x)
            first = second = third = total = splat(0.0)
            for index in range(count):
                odds = rough_exp(load(memory, logits[index] + x) - top)
                total = total + odds
                first = multiply_add(odds, load(memory, firsts[2 + index] + x), first)
                if values > 1:
                    second = multiply_add(odds, load(memory, seconds[2 + index] + x), second)
                if values > 2:
                    third = multiply_add(odds, load(memory, thirds[2 + index] + x), third)
            scale = 1.0 / total
            unit = load(memory, at[0] + x) * (1 / (2 * VERDICT_GAIN))
            _store_corrected(memory, firsts, x, first * scale, unit)
            if values > 1:
                _store_corrected(memory, seconds, x, second * scale, unit)
            if values > 2:
                _store_corrected(memory, thirds, x, third * scale, unit)


@helper
def mix_row(memory: Floats, at: Integers, width: int, counts: Counts) -> None:
    """The contrast; then for each site its logits, and for each of at most three values the
    estimate, its correction and its candidates."""
    # Constant counts let the compiler unroll the usual cases.
    if counts.candidates == TWO and counts.values == TWO:
        _mix(memory, at, width, (TWO, counts.sites, TWO))
    elif counts.candidates == THREE and counts.values == TWO:
        _mix(memory, at, width, (THREE, counts.sites, TWO))
    elif counts.candidates == THREE and counts.values == ONE:
        _mix(memory, at, width, (THREE, counts.sites, ONE))
    else:
        _mix(memory, at, width, (counts.candidates, counts.sites, counts.values))
