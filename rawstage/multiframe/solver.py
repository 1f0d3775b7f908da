"""Solves the reconstruction constraints under a prior on derivatives.

It minimizes Σ (sample − its prediction)² / variance + Σ |(derivative − expected) / spread|^α, by
reweighted least squares and conjugate gradients. Brightness and color have separate weights.

The kernels take pictures as [channels, pixels], in runs that stay in the fastest cache.
"""

from dataclasses import dataclass

import numpy as np

from rawstage.core.arrays import Floats
from rawstage.multiframe.formation import Sampling
from rawstage.runtime.jit import helper, kernel

ALPHA = 0.7
OUTLIER_SIGMAS = 8.0
RUN = 1024
BRIGHTNESS, COLOR = range(2)


@dataclass(frozen=True)
class DerivativePrior:
    """Derivatives are [axis, channels, rows, columns], each toward the next row or column."""

    expected: Floats | None  # None for those of the picture that the solver starts from
    spreads: Floats  # [brightness or color, rows, columns]: the usual departure from `expected`
    alpha: float = ALPHA


def derivatives(image: Floats) -> Floats:
    result = np.zeros((2, *image.shape), np.float32)
    np.subtract(image[..., 1:, :], image[..., :-1, :], result[0, ..., :-1, :])
    np.subtract(image[..., 1:], image[..., :-1], result[1, ..., :-1])
    return result


@helper
def _mix(run: Floats, count: int, brightness: Floats, color: Floats) -> None:
    """Weighs the channels' mean by `brightness` and the rest by `color`. The last row is spare."""
    channels = len(run) - 1
    shared = run[channels]
    share = np.float32(1 / channels)
    for x in range(count):
        shared[x] = run[0, x]
    for channel in range(1, channels):
        for x in range(count):
            shared[x] += run[channel, x]
    for x in range(count):
        shared[x] *= (brightness[x] - color[x]) * share
    for channel in range(channels):
        for x in range(count):
            run[channel, x] = run[channel, x] * color[x] + shared[x]


@kernel
def _pull(ahead: Floats, behind: Floats, offset: int, weights: Floats, result: Floats) -> None:
    """Adds the gradient of the weighted squares of `ahead`, `offset` pixels on, less `behind`."""
    channels, pixels = result.shape
    run = np.empty((channels + 1, RUN), np.float32)
    for start in range(0, pixels - offset, RUN):
        count = min(RUN, pixels - offset - start)
        for channel in range(channels):
            there = ahead[channel, start + offset :]
            here = behind[channel, start:]
            for x in range(count):
                run[channel, x] = there[x] - here[x]
        _mix(run, count, weights[BRIGHTNESS, start:], weights[COLOR, start:])
        for channel in range(channels):
            there = result[channel, start + offset :]
            here = result[channel, start:]
            for x in range(count):
                here[x] -= run[channel, x]
            for x in range(count):
                there[x] += run[channel, x]


@kernel
def _precondition(residual: Floats, weights: Floats, guided: Floats) -> None:
    channels, pixels = residual.shape
    run = np.empty((channels + 1, RUN), np.float32)
    for start in range(0, pixels, RUN):
        count = min(RUN, pixels - start)
        for channel in range(channels):
            source = residual[channel, start:]
            for x in range(count):
                run[channel, x] = source[x]
        _mix(run, count, weights[BRIGHTNESS, start:], weights[COLOR, start:])
        for channel in range(channels):
            target = guided[channel, start:]
            for x in range(count):
                target[x] = run[channel, x]


@kernel
def _add_scaled(target: Floats, factor: float, values: Floats) -> None:
    for channel in range(len(target)):
        for x in range(target.shape[1]):
            target[channel, x] += np.float32(factor) * values[channel, x]


@kernel
def _squares(ahead: Floats, behind: Floats, offset: int, sizes: Floats) -> None:
    """Of the same differences as in `_pull`: their mean's square, and their variance."""
    channels, pixels = ahead.shape
    brightness = sizes[BRIGHTNESS]
    color = sizes[COLOR]
    share = np.float32(1 / channels)
    for channel in range(channels):
        there = ahead[channel, offset:]
        for x in range(pixels - offset):
            step = there[x] - behind[channel, x]
            brightness[x] += step * share
            color[x] += step * step * share
    for x in range(pixels):
        brightness[x] *= brightness[x]
        color[x] = max(color[x] - brightness[x], np.float32(0))


def _flat(image: Floats) -> Floats:
    return image.reshape(*image.shape[:-2], -1)


def _dot(first: Floats, second: Floats) -> float:
    """With einsum, since BLAS would start threads."""
    return float(np.einsum("ij,ij->", first, second)) + 1e-30


def _weights(sizes: Floats | None, prior: DerivativePrior) -> Floats:
    """[axis, brightness or color, pixels], from the squared departures where there are any."""
    weights = np.stack([1 / prior.spreads**2] * 2, dtype=np.float32)
    weights[0, :, -1] = 0
    weights[1, :, :, -1] = 0
    weights = _flat(weights)
    if sizes is not None:
        sizes *= weights
        sizes += 1
        np.log(sizes, sizes)  # a power, which NumPy vectorizes only for AVX-512
        sizes *= np.float32(prior.alpha / 2 - 1)
        weights *= np.exp(sizes, sizes)
    return weights


def solve(
    start: Floats,
    sampling: Sampling,
    values: Floats,
    precisions: Floats,
    prior: DerivativePrior,
    rounds: int,
    steps: int,
) -> Floats:
    """After the first round, samples that the picture cannot explain get Cauchy weights."""
    offsets = (start.shape[2], 1)  # to the next row, and to the next column
    change = np.zeros_like(_flat(start))
    wanted = None if prior.expected is None else _flat(prior.expected - derivatives(start))
    data = _flat(sampling.spread(precisions, 2)).mean(0)
    guided = np.empty_like(change)
    response = np.empty_like(change)
    for number in range(rounds):
        # Each derivative's departure is that of `change` ahead, less `behind`.
        behind = [change, change] if wanted is None else change + wanted
        picture = _flat(start) + change if number else start
        cutoff = OUTLIER_SIGMAS if number else np.inf
        residual, trusted = sampling.pull(picture, values, precisions, cutoff)
        residual = _flat(residual)
        departs = number > 0 or wanted is not None
        sizes = np.zeros((2, 2, change.shape[1]), np.float32) if departs else None
        if sizes is not None:
            for axis, offset in enumerate(offsets):
                _squares(change, behind[axis], offset, sizes[axis])
        weights = _weights(sizes, prior)
        diagonal = data + weights[0] + weights[1]
        for axis, offset in enumerate(offsets):
            diagonal[:, offset:] += weights[axis, :, :-offset]
            if departs:
                _pull(change, behind[axis], offset, -weights[axis], residual)
        np.reciprocal(diagonal, diagonal)

        direction = np.zeros_like(change)
        before = 1.0
        for _ in range(steps):
            _precondition(residual, diagonal, guided)
            now = _dot(residual, guided)
            _add_scaled(guided, now / before, direction)
            direction, guided = guided, direction
            sampling.respond(direction, trusted, response)
            for axis, offset in enumerate(offsets):
                _pull(direction, direction, offset, weights[axis], response)
            length = now / _dot(direction, response)
            _add_scaled(change, length, direction)
            _add_scaled(residual, -length, response)
            before = now
    return start + change.reshape(start.shape)
