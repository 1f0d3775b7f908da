"""Carries out a schedule's steps on one tile.

A row kernel is given `memory`, and `at`: where in it each operand's row starts, in the order that
the kernel's docstring gives. `numbers` are the step's weights.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rawstage.core.arrays import Floats, Integers
from rawstage.inference.kernels.color import blend_color_row, link_color_row
from rawstage.inference.kernels.features import (
    context_row,
    magnitude_row,
    ratios_row,
    shorten_row,
)
from rawstage.inference.kernels.filters import detect_row, filter_row, head_row, hidden_row, mix_row
from rawstage.inference.kernels.sweeps import sweep_field
from rawstage.inference.steps import Counts, Kind
from rawstage.runtime.jit import helper, lean_kernel
from rawstage.runtime.vectors import CACHE_LINE, LANES, REGISTER, prefetch, unchecked

# A step as the kernels read it: where its operands and numbers are, then its counts.
STEP = np.dtype(
    [(name, np.int64) for name in ("kind", "margin", "start", "stop", "offset", *Counts._fields)]
)
MOST_LEFT_OUT = 16  # columns: a row's last run of vectors then still ends within the pitch


@helper
def _run_row(
    kind: int, memory: Floats, at: Integers, y: int, width: int, numbers: Floats, counts: Counts
) -> None:
    if kind == Kind.FILTER:
        filter_row(memory, at, width, numbers, counts)
    elif kind == Kind.HIDDEN:
        hidden_row(memory, at, width, numbers, counts)
    elif kind == Kind.HEAD:
        head_row(memory, at, width, numbers, counts)
    elif kind == Kind.PREFETCH:
        for tap in range(counts.taps):
            for x in range(0, width, CACHE_LINE):
                prefetch(memory, at[tap] + x)
    elif kind == Kind.MIX:
        mix_row(memory, at, width, counts)
    elif kind == Kind.SHORTEN:
        shorten_row(memory, at, width, counts)
    elif kind == Kind.DETECT:
        detect_row(memory, at, width, numbers, counts)
    elif kind == Kind.MAGNITUDE:
        magnitude_row(memory, at, width, counts)
    elif kind == Kind.RATIOS:
        ratios_row(memory, at, width, numbers[0], counts)
    elif kind == Kind.CONTEXT:
        context_row(memory, at, width, numbers, counts)
    elif kind == Kind.LINK_COLOR:
        link_color_row(memory, at, width, numbers, y)
    elif kind == Kind.BLEND_COLOR:
        blend_color_row(memory, at, width, numbers, y, counts)


@lean_kernel
def run_steps(
    cells: Floats,
    addresses: Integers,
    steps: NDArray[Any],
    operands: Integers,
    numbers: Floats,
    tile: tuple[int, int, int],
    spare: int,
) -> None:
    """`tile` is rows, columns and pitch. Sweeps may use the memory from `spare` on."""
    rows, columns, _ = tile
    memory = unchecked(cells, 0)
    at = unchecked(addresses, 0)
    count = len(addresses)
    first = 0
    while first < len(steps):
        if steps[first].kind == Kind.SWEEP:
            sweep = steps[first]
            sweep_field(memory, operands[0, sweep.start], spare, sweep, sweep.margin, tile)
            first += 1
        last = first
        while last < len(steps) and steps[last].kind != Kind.SWEEP:
            last += 1
        for lead in range(rows):
            for index in range(first, last):
                step = steps[index]
                y = lead - step.margin
                if y < step.margin:
                    continue
                # The margin's columns are left out too, as far as that keeps loads aligned.
                left = min(step.margin, MOST_LEFT_OUT) // REGISTER * REGISTER
                width = (columns - 2 * left + LANES - 1) // LANES * LANES
                base = unchecked(operands, step.start)
                dy = unchecked(base, count)
                ring = unchecked(dy, count)
                stride = unchecked(ring, count)
                for each in range(step.stop - step.start):
                    at[each] = left + base[each] + ((y + dy[each]) & ring[each]) * stride[each]
                _run_row(step.kind, memory, at, y, width, unchecked(numbers, step.offset), step)
        first = last
