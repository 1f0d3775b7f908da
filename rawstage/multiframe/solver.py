"""Solves the reconstruction constraints under a prior on derivatives.

It minimizes Σ (sample − its prediction)² / variance + Σ |(derivative − expected) / spread|^α, by
reweighted least squares and conjugate gradients. Brightness and color have separate weights.
"""

from dataclasses import dataclass

import numpy as np

from rawstage.core.arrays import Floats
from rawstage.multiframe.formation import Sampling
from rawstage.runtime.jit import kernel

ALPHA = 0.7
OUTLIER_SIGMAS = 8.0


@dataclass(frozen=True)
class DerivativePrior:
    """Derivatives are [axis, channels, rows, columns], each toward the next row or column."""

    expected: Floats
    spreads: Floats  # [brightness or color, rows, columns]: the usual departure from `expected`
    alpha: float = ALPHA


def derivatives(image: Floats) -> Floats:
    result = np.zeros((2, *image.shape), np.float32)
    np.subtract(image[..., 1:, :], image[..., :-1, :], result[0, ..., :-1, :])
    np.subtract(image[..., 1:], image[..., :-1], result[1, ..., :-1])
    return result


@kernel
def _pull(steps: Floats, weights: Floats, result: Floats) -> None:
    """Add the gradient of the weighted squares of `steps`, whose weights are [kind, axis, ...]."""
    _, channels, rows, columns = steps.shape
    mean = np.empty(columns, np.float32)
    for axis in range(2):
        for y in range(rows - 1 + axis):
            light, color = weights[0, axis, y], weights[1, axis, y]
            mean[:] = 0
            for channel in range(channels):
                step = steps[axis, channel, y]
                for x in range(columns):
                    mean[x] += step[x] * np.float32(1 / channels)
            for channel in range(channels):
                step, here = steps[axis, channel, y], result[channel, y]
                there = result[channel, y + 1 - axis, axis:]
                for x in range(columns - axis):
                    here[x] -= color[x] * step[x] + (light[x] - color[x]) * mean[x]
                for x in range(columns - axis):
                    there[x] += color[x] * step[x] + (light[x] - color[x]) * mean[x]


def _weights(departures: Floats, prior: DerivativePrior) -> Floats:
    light = departures.mean(1)
    sizes = np.stack([light**2, ((departures - light[:, None]) ** 2).mean(1)])
    variances = prior.spreads[:, None] ** 2
    return (1 + sizes / variances) ** np.float32(prior.alpha / 2 - 1) / variances


def _dot(first: Floats, second: Floats) -> float:
    return (
        float(np.einsum("i,i->", first.ravel(), second.ravel())) + 1e-30
    )  # BLAS would start threads


def solve(
    start: Floats,
    sampling: Sampling,
    values: Floats,
    precisions: Floats,
    prior: DerivativePrior,
    rounds: int,
    steps: int,
) -> Floats:
    """After the first round, samples that the picture cannot explain count for less."""
    image = start.copy()
    for number in range(rounds):
        misses, departures = values - sampling.project(image), prior.expected - derivatives(image)
        trust = precisions / (1 + (number > 0) * precisions * misses**2 / OUTLIER_SIGMAS**2)
        weights, residual = _weights(departures, prior), sampling.spread(trust * misses)
        _pull(departures, weights, residual)
        # Preconditioned by the diagonal, in brightness and color apart.
        data = sampling.spread(trust, 2).mean(0)
        behind = np.roll(weights[:, 0], 1, 1) + np.roll(weights[:, 1], 1, 2)
        light, color = 1 / (data + weights.sum(1) + behind)
        direction, before = np.zeros_like(image), 1.0
        for _ in range(steps):
            guided = residual * color + residual.mean(0) * (light - color)
            now = _dot(residual, guided)
            direction *= now / before
            direction += guided
            response = sampling.spread(trust * sampling.project(direction))
            _pull(derivatives(direction), weights, response)
            length, before = now / _dot(direction, response), now
            image += length * direction
            residual -= length * response
    return image
