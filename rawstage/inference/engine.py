"""Runs a model on one tile of cells."""

import functools
import threading

import numpy as np

from rawstage.inference.kernels.beliefs import link_row, settle_row, sweep_field, weigh_row
from rawstage.inference.kernels.operations import describe_row, filter_row, mix_row
from rawstage.inference.model import Array, Model
from rawstage.inference.schedule import Buffer, Kind, Schedule
from rawstage.runtime.jit import helper, kernel
from rawstage.runtime.vectors import LANES, unchecked

COLUMNS, ROWS = 288, 172  # of a tile, halo included; the same on every CPU, so results are too
PITCH = COLUMNS + 16  # room for taps past the ends, and planes spread over the cache's sets
SWEEP_HALO = 1  # cells that only lend their messages to the ones kept

TWO, FOUR = np.array([2, 4])  # typed as any count is, so that each kernel compiles only once

_scratch = threading.local()


@helper
def _choose_row(
    kind: int, memory: Array, at: Array, width: int, prior: Array, counts: tuple[int, int, int]
) -> None:
    count, b, c = counts
    if kind == Kind.WEIGH:
        weigh_row(memory, at, width, prior, count, b)
    elif kind == Kind.LINK:
        link_row(memory, at, width, prior, count, b)
    elif kind == Kind.SETTLE:
        settle_row(memory, at, width, count)
    elif kind == Kind.MIX:
        mix_row(memory, at, width, count, b, c)


@kernel
def _run(
    memory: Array,
    addresses: Array,
    steps: Array,
    operands: Array,
    numbers: Array,
    size: tuple[int, int, int, int],
) -> None:
    rows, columns, spare, pitch = size
    width = (columns + LANES - 1) // LANES * LANES
    at = unchecked(addresses, 0)
    first = 0
    while first < len(steps):
        last = first + 1
        while last < len(steps) and steps[last, 0] != Kind.SWEEP:
            last += 1
        if steps[first, 0] == Kind.SWEEP:
            extent = (steps[first, 1], rows, columns)
            field, count = operands[0, steps[first, 2]], steps[first, 5]
            if count == TWO:
                sweep_field(memory, field, spare, TWO, extent, pitch)
            else:
                sweep_field(memory, field, spare, count, extent, pitch)
        for lead in range(rows):
            for index in range(first, last):
                kind, margin, start, stop, offset, a, b, c = steps[index]
                y = lead - margin
                if y < margin:
                    continue
                base, dy = operands[0, start:stop], operands[1, start:stop]
                ring, stride = operands[2, start:stop], operands[3, start:stop]
                for each in range(len(base)):
                    at[each] = base[each] + ((y + dy[each]) & ring[each]) * stride[each]
                weights = unchecked(numbers, offset)
                if kind == Kind.FILTER:
                    filter_row(memory, at, width, weights, a, b, c)
                elif kind == Kind.DESCRIBE:
                    describe_row(memory, at, width, a, b)
                # A constant count of candidates lets the compiler unroll the usual cases.
                elif a == TWO:
                    _choose_row(kind, memory, at, width, weights, (TWO, b, c))
                elif kind == Kind.MIX and a == FOUR:
                    mix_row(memory, at, width, FOUR, b, c)
                else:
                    _choose_row(kind, memory, at, width, weights, (a, b, c))
        first = last


class Engine:
    """Fill `inputs()`, then `run`. Arrays are [row, plane, column], and each thread has its own."""

    def __init__(self, model: Model) -> None:
        schedule = Schedule(model)
        self.margin = schedule.estimate[0].buffer.margin
        self.halo = self.margin + SWEEP_HALO * (schedule.phase > 0)
        self.tile = (ROWS - 2 * self.halo, COLUMNS - 2 * self.halo)
        self._zero, self._input = schedule.zero.buffer, schedule.inputs[0].buffer
        self._estimate = schedule.estimate[0].buffer
        self._starts: dict[Buffer, int] = {}
        rings, end = {}, PITCH
        for buffer in schedule.buffers:
            # Sweeps take LANES rows at a time, so they may run that far past the last.
            height = ROWS + LANES if buffer.whole else 1 << (buffer.rows - 1).bit_length()
            self._starts[buffer], rings[buffer] = end, -1 if buffer.whole else height - 1
            end += height * buffer.planes * PITCH
        states = max((s.counts[0] for s in schedule.steps if s.kind == Kind.SWEEP), default=0)
        self._spare, self._size = end, end + (COLUMNS + 1) * (states + 2) * states * LANES + PITCH
        steps, operands, numbers = [], list[tuple[int, ...]](), list[float]()
        for step in schedule.steps:
            span = (len(operands), len(operands) + len(step.operands))
            steps.append((step.kind, step.margin, *span, len(numbers), *step.counts, 0, 0)[:8])
            numbers += step.numbers.ravel().tolist()
            for each in step.operands:
                base = self._starts[each.buffer] + each.plane * PITCH + each.dx
                operands.append((base, each.dy, rings[each.buffer], each.buffer.planes * PITCH))
        self._program = (
            np.array(steps, np.int64),
            np.array(operands, np.int64).T.copy(),
            np.array(numbers, np.float32),
        )

    def _memory(self) -> Array:
        if getattr(_scratch, "size", 0) < self._size:
            memory = np.zeros(self._size + 16, np.float32)
            _scratch.memory = memory[-memory.ctypes.data // 4 % 16 :]  # on a cache line
            _scratch.size = self._size
        return _scratch.memory

    def _view(self, buffer: Buffer, rows: int = ROWS) -> Array:
        start = self._starts[buffer]
        return self._memory()[start : start + rows * buffer.planes * PITCH].reshape(rows, -1, PITCH)

    def inputs(self) -> Array:
        return self._view(self._input)

    def run(self, rows: int, columns: int) -> Array:
        """The estimate, valid but for `margin` cells all round."""
        if not (2 * self.margin < rows <= ROWS and 2 * self.margin < columns <= COLUMNS):
            raise ValueError(f"a tile of {rows}×{columns} cells does not fit the engine")
        self._view(self._zero, 1)[0, 0] = 0
        addresses = np.empty(self._program[1].shape[1], np.int64)
        _run(self._memory(), addresses, *self._program, (rows, columns, self._spare, PITCH))
        return self._view(self._estimate)


engine_for = functools.lru_cache(16)(Engine)
