"""Turns a model into a list of row operations.

Operations follow one another down a tile, each trailing by its margin, so most planes need only
a ring of a few rows and stay in cache. Only what crosses a sweep is kept for the whole tile.
"""

from dataclasses import dataclass, field
from enum import IntEnum
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from rawstage.inference.model import BORDER_PAIRS, SITES, Array, Evidence, Model, Pass, Prior
from rawstage.runtime.vectors import ACCUMULATORS


class Kind(IntEnum):
    FILTER, DESCRIBE, WEIGH, LINK, SWEEP, SETTLE, MIX = range(7)


@dataclass(eq=False)
class Buffer:
    planes: int
    margin: int  # cells all round that hold nothing valid
    phase: int  # how many sweeps come before it is written
    rows: int = 1  # how many recent rows its readers need
    whole: bool = False


class Operand(NamedTuple):
    buffer: Buffer
    plane: int
    dy: int = 0
    dx: int = 0

    def moved(self, dy: int, dx: int) -> "Operand":
        return Operand(self.buffer, self.plane, self.dy + dy, self.dx + dx)


@dataclass(frozen=True)
class Step:
    kind: Kind
    margin: int
    operands: list[Operand]
    counts: tuple[int, ...]
    numbers: Array = field(default_factory=lambda: np.zeros(0))


def _margin(operands: list[Operand]) -> int:
    return max(operand.buffer.margin for operand in operands)


def _reach(weights: Array) -> int:
    return int(weights.shape[-1]) // 2


class Schedule:
    def __init__(self, model: Model) -> None:
        self.steps: list[Step] = []
        self.buffers: list[Buffer] = []
        self.phase = 0
        # One row each, never rotated: zeros, and a place for what nobody reads.
        self.zero, self.spare = self.planes(2, 0)
        self.inputs = state = self.planes(model.inputs, 0)
        carried: list[Operand] = []
        for step in model.passes:
            self.estimate, carried = self.add_pass(step, state, carried)
            state = self.inputs + self.estimate
        self.inputs[0].buffer.whole = self.estimate[0].buffer.whole = True

    def planes(self, count: int, margin: int) -> list[Operand]:
        self.buffers.append(Buffer(count, margin, self.phase))
        return [Operand(self.buffers[-1], plane) for plane in range(count)]

    def add(self, step: Step) -> None:
        self.steps.append(step)
        for operand in step.operands:
            buffer = operand.buffer
            if buffer is not self.zero.buffer:
                buffer.whole |= buffer.phase != self.phase
                buffer.rows = max(buffer.rows, step.margin - buffer.margin - operand.dy + 1)

    def add_filter(
        self,
        sources: list[Operand],
        weights: Array,
        outputs: list[Operand],
        bias: Array = None,
        rectify: bool = False,
    ) -> None:
        """One step for each run of outputs that read the same taps."""
        unused, reach = -len(outputs) % ACCUMULATORS, _reach(weights)
        margin, waiting = _margin(outputs), iter(outputs + [self.spare] * unused)
        taps = [
            sources[plane].moved(y - reach, x - reach)
            for plane, y, x in np.ndindex(weights.shape[1:])
        ]
        offsets = np.zeros(len(outputs)) if bias is None else bias
        table = np.column_stack([offsets, weights.reshape(len(outputs), -1)])
        groups = np.pad(table, ((0, unused), (0, 0))).reshape(-1, ACCUMULATORS, 1 + len(taps))
        for used, run in groupby(
            groups, lambda group: np.flatnonzero(group[:, 1:].any(0)).tolist()
        ):
            numbers = np.array(list(run))[..., [0, *(1 + tap for tap in used)]].swapaxes(1, 2)
            operands = [taps[tap] for tap in used] + list(
                islice(waiting, len(numbers) * ACCUMULATORS)
            )
            self.add(
                Step(Kind.FILTER, margin, operands, (len(used), len(numbers), rectify), numbers)
            )

    def add_pass(
        self, step: Pass, state: list[Operand], carried: list[Operand]
    ) -> tuple[list[Operand], list[Operand]]:
        count, _, values = step.banks.shape[:3]
        margin = _margin(state) + _reach(step.banks)
        banks = np.moveaxis(step.banks, 0, 2).reshape(-1, *step.banks.shape[3:])
        if step.evidence is None:
            estimate = self.planes(SITES * values, margin)
            self.add_filter(state, banks, estimate)
            return estimate, []
        verdict, hidden, contrast = self.add_evidence(step.evidence, state, self.inputs + carried)
        margin = max(margin, _margin(verdict))
        candidates = self.planes(SITES * values * count, margin)  # [site, value, candidate]
        self.add_filter(state, banks, candidates)
        logits = [verdict[k * SITES + site] for site in range(SITES) for k in range(count)]
        if step.prior is not None:
            hidden = hidden + self.add_prior(step.prior, candidates, logits, contrast)
        estimate, corrections = self.planes(SITES * values, margin), verdict[SITES * count :]
        operands = [*logits, *candidates, *estimate, contrast, *corrections]
        self.add(Step(Kind.MIX, margin, operands, (count, values, bool(corrections))))
        return estimate, hidden

    def add_evidence(
        self, evidence: Evidence, state: list[Operand], context: list[Operand]
    ) -> tuple[list[Operand], list[Operand], Operand]:
        count, margin = len(evidence.detectors), _margin(state) + _reach(evidence.detectors) + 1
        responses = self.planes(count, margin - 1)
        self.add_filter(state, evidence.detectors, responses)
        features = self.planes(count + evidence.signed + 1, margin)
        [contrast] = self.planes(1, margin)
        rows = [response.moved(dy, 0) for dy in (-1, 0, 1) for response in responses]
        operands = [*rows, *features, contrast, self.spare]
        self.add(Step(Kind.DESCRIBE, margin, operands, (count, evidence.signed)))
        outputs = [each.moved(0, -1) for each in features[:count]] + features[count:] + context
        for layer in evidence.layers:
            hidden, margin = outputs, margin + _reach(layer.weights)
            outputs, last = self.planes(len(layer.bias), margin), layer is evidence.layers[-1]
            self.add_filter(hidden, layer.weights, outputs, layer.bias, rectify=not last)
        return outputs, hidden, contrast

    def add_prior(
        self, prior: Prior, candidates: list[Operand], logits: list[Operand], contrast: Operand
    ) -> list[Operand]:
        count, kinds, margin = len(logits) // SITES, len(prior.terms), _margin(candidates)
        pairs = count * count
        grid, terms = (
            self.planes(2 * (count + pairs), margin),
            self.planes(count * kinds * 4, margin),
        )
        operands = [*logits, *grid[:count], contrast]
        for term, (candidate, kind, site) in zip(terms, np.ndindex(count, kinds, 4), strict=True):
            state = [*self.inputs, *candidates[candidate::count], self.zero]
            operands += [term, *(state[plane] for plane in prior.terms[kind, site])]
        numbers = np.r_[prior.alpha, prior.strength[0]]
        self.add(Step(Kind.WEIGH, margin, operands, (count, kinds), numbers))
        for down, sides in enumerate(BORDER_PAIRS):
            # A link to the next row is made once that row exists, and stored with the one above.
            here, there = (-down, 0), (0, 1 - down)
            cells = range(0, len(terms), SITES)
            operands = [contrast.moved(*here), contrast.moved(*there)]
            operands += [terms[cell + site].moved(*here) for cell in cells for site, _ in sides]
            operands += [terms[cell + site].moved(*there) for cell in cells for _, site in sides]
            operands += [link.moved(*here) for link in grid[2 * count + down * pairs :][:pairs]]
            numbers = np.r_[prior.alpha, prior.strength[1], prior.table[down].ravel()]
            self.add(Step(Kind.LINK, margin, operands, (count, kinds), numbers))
        self.phase += 1
        self.add(Step(Kind.SWEEP, margin, grid[:1], (count,)))
        self.add(Step(Kind.SETTLE, margin, logits + grid[:count], (count,)))
        return grid[:count]
