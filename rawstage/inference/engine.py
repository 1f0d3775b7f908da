"""Runs a model on one tile of cells."""

import functools
import threading

import numpy as np

from rawstage.core.arrays import Floats
from rawstage.inference.cells import BAYER, LUMA
from rawstage.inference.kernels.interpreter import STEP, run_steps
from rawstage.inference.model import Model
from rawstage.inference.schedule import Schedule, height_of
from rawstage.inference.steps import Buffer, Kind, Rule
from rawstage.runtime.vectors import CACHE_LINE, LANES, aligned_zeros

# Of a tile, halo included. They are the same on every CPU, so that results are too.
COLUMNS = 288
ROWS = 172
ROWS_OF_LARGER_CELLS = 112  # which have more planes to keep in the cache
PITCH = COLUMNS + 16  # room for taps past the ends, and planes spread over the cache's sets

# Cells past a sweep's margin that only lend their messages to the ones kept.
SWEEP_HALO = {Rule.TWO_STATE: 1, Rule.GAUSSIAN: 2}

_scratch = threading.local()


class Engine:
    """Fill `inputs()`, then `run`. Arrays are [row, plane, column], and each thread has its own."""

    def __init__(self, model: Model) -> None:
        schedule = self._schedule = Schedule(model)
        sweeps = [step for step in schedule.steps if step.kind is Kind.SWEEP]
        self.margin = schedule.estimate.margin
        self.halo = max(
            [self.margin] + [step.margin + SWEEP_HALO[Rule(step.counts.rule)] for step in sweeps]
        )
        self._rows = ROWS if model.cell in (BAYER, LUMA) else ROWS_OF_LARGER_CELLS
        self.tile = (self._rows - 2 * self.halo, COLUMNS - 2 * self.halo)

        starts, end = schedule.layout(self._rows)
        self._starts = {buffer: (1 + start) * PITCH for buffer, start in starts.items()}
        self._spare = (2 + end) * PITCH
        turned = max((2 * step.counts.states + step.counts.edges for step in sweeps), default=0)
        self._size = self._spare + (COLUMNS + 2) * turned * LANES

        steps = []
        operands: list[tuple[int, int, int, int]] = []
        numbers = 0
        for step in schedule.steps:
            span = (len(operands), len(operands) + len(step.operands))
            steps.append((step.kind, step.margin, *span, numbers, *step.counts))
            numbers += step.numbers.size
            for buffer, plane, dy, dx in step.operands:
                ring = -1 if buffer.whole else height_of(buffer, self._rows) - 1
                base = self._starts[buffer] + plane * PITCH + dx
                operands.append((base, dy, ring, buffer.planes * PITCH))
        self._program = (
            np.array(steps, STEP),
            np.array(operands, np.int64).T.copy(),
            np.concatenate([step.numbers.ravel().astype(np.float32) for step in schedule.steps]),
        )

    def _memory(self) -> Floats:
        if getattr(_scratch, "size", 0) < self._size:
            _scratch.memory = aligned_zeros(self._size + CACHE_LINE)
            _scratch.size = self._size
        return _scratch.memory

    def _view(self, buffer: Buffer) -> Floats:
        shape = (height_of(buffer, self._rows), buffer.planes, PITCH)
        start = self._starts[buffer]
        return self._memory()[start : start + shape[0] * shape[1] * PITCH].reshape(shape)

    def inputs(self) -> Floats:
        return self._view(self._schedule.inputs)

    def run(self, rows: int, columns: int) -> Floats:
        """The estimate, valid but for `margin` cells all round."""
        if not (2 * self.margin < rows <= self._rows and 2 * self.margin < columns <= COLUMNS):
            raise ValueError(f"a tile of {rows}×{columns} cells does not fit the engine")
        addresses = np.empty(self._program[1].shape[1], np.int64)
        run_steps(self._memory(), addresses, *self._program, (rows, columns, PITCH), self._spare)
        return self._view(self._schedule.estimate)


engine_for = functools.lru_cache(16)(Engine)
