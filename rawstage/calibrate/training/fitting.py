"""Adapts a model's banks by the soft form of Tappen, Russell and Freeman's training loop.

With the beliefs held fixed, a pass is linear in its taps. So each step takes the beliefs from the
current model, and solves one pass's taps by least squares: flat color stays flat, and a ridge
pulls toward the generic taps.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rawstage.inference.cells import Cell
from rawstage.inference.model import SITES, Array, Model, Pass
from rawstage.inference.reference import Reference, trim

ROUNDS, STEPS = 2, (1.0, 0.4)  # a step is cut short if the whole of it does harm
RIDGE, ERROR_FLOOR = 2e-3, 3e-5
CHUNK = 24  # patches at a time


@dataclass(frozen=True)
class Problem:
    """Patches to learn from. All arrays are [n, planes, rows, columns], under the model's curve."""

    inputs: Array
    input_colors: tuple[int, ...]
    # The colors that a pass with this many values a site estimates, [site][value].
    colors: Callable[[int], Array]
    # From the final state: what it lacks, [n, site, color, rows, columns], and each patch's error.
    judge: Callable[[Array], tuple[Array, Array]]


class _Recorder(Reference):
    """Keeps what each pass read, and its beliefs."""

    def __init__(self) -> None:
        self.states: list[Array] = []
        self.beliefs: list[Array] = []

    def run_pass(
        self, step: Pass, cell: Cell, inputs: Array, state: Array, carried: list[Array]
    ) -> tuple[Array, list[Array]]:
        self.states.append(state)
        self.beliefs.append(np.ones((len(state), 1, SITES, *state.shape[2:]), np.float32))
        return super().run_pass(step, cell, inputs, state, carried)

    def choose(self, candidates: Array, logits: Array) -> Array:
        self.beliefs[-1] = self.softmax(logits)
        return super().choose(candidates, logits)


@dataclass(frozen=True)
class _Trial:
    model: Model
    runs: list[_Recorder]
    lacking: Array
    errors: Array

    @classmethod
    def of(cls, model: Model, problem: Problem) -> "_Trial":
        chunks = [problem.inputs[n : n + CHUNK] for n in range(0, len(problem.inputs), CHUNK)]
        runs = [_Recorder() for _ in chunks]
        states = [run.run(model, chunk) for run, chunk in zip(runs, chunks, strict=True)]
        return cls(model, runs, *problem.judge(np.concatenate(states)))

    @property
    def loss(self) -> float:
        return float(np.log(self.errors + ERROR_FLOOR).mean())


def _solve(trial: _Trial, index: int, generic: Array, problem: Problem) -> Array:
    """The change to pass `index`'s banks that best makes up what the result lacks."""
    passes, size = trial.model.passes, trial.lacking.shape[-2:]
    banks, colors = passes[index].banks, list(problem.input_colors)
    colors += list(np.ravel(problem.colors(passes[index - 1].banks.shape[2]))) if index else []
    weights = (trial.errors + ERROR_FLOOR).astype(np.float32) ** -0.5
    change, count = np.zeros_like(banks), len(banks)
    for site, value in np.ndindex(banks.shape[1:3]):
        used = generic[:, site, value].any(0)
        planes, rows, columns = np.nonzero(used)
        same = np.equal.outer(*[np.take(colors, planes)] * 2)
        zero_sum = (np.eye(len(same)) - same / same.sum(1)).astype(np.float32)
        normal, wanted = np.zeros((count * len(same),) * 2), np.zeros(count * len(same))
        color = problem.colors(banks.shape[2])[site][value]
        for number, run in enumerate(trial.runs):
            part = slice(number * CHUNK, (number + 1) * CHUNK)
            windows = sliding_window_view(run.states[index], used.shape[1:], (2, 3))
            taps = trim(np.moveaxis(windows, (4, 5), (2, 3)), size)[:, planes, rows, columns]
            taps = zero_sum @ taps.reshape(len(taps), len(same), -1) * weights[part, None, None]
            beliefs = trim(run.beliefs[index][:, :, site], size).reshape(len(taps), count, 1, -1)
            features = (beliefs * taps[:, None]).reshape(len(taps), len(wanted), -1)
            features = features.swapaxes(0, 1).reshape(len(wanted), -1)
            normal += features @ features.T
            wanted += (
                features @ (trial.lacking[part, site, color] * weights[part, None, None]).ravel()
            )
        ridge = RIDGE * np.trace(normal) / len(normal) + 1e-12
        wanted += ridge * (generic - banks)[:, site, value][:, used].ravel()
        step = np.linalg.solve(normal + ridge * np.eye(len(normal)), wanted).reshape(count, -1)
        change[:, site, value, used] = step @ zero_sum
    return change


def adapt(generic: Model, problem: Problem, tick: Callable[[], None] = lambda: None) -> Model:
    """`tick` is called ROUNDS times for each pass."""
    trial = _Trial.of(generic, problem)
    for index in list(range(len(generic.passes))) * ROUNDS:
        passes = list(trial.model.passes)
        step, change = passes[index], _solve(trial, index, generic.passes[index].banks, problem)
        for share in STEPS:
            passes[index] = replace(step, banks=step.banks + np.float32(share) * change)
            if (moved := _Trial.of(Model(tuple(passes)), problem)).loss < trial.loss:
                trial = moved
                break
        tick()
    return trial.model
