"""Measures noise in one ordinary picture, without taking its detail for noise.

Noise is equally strong in every direction of the space of small patches, and detail is not. So
patches are chosen by how little they hold in the directions that detail favors, and measured in
those that it avoids. Noise is independent between the two, so the choice does not bias the figure.
Whatever detail is left can only add to it, so the fit follows the lowest of the measurements.
"""

import functools
import threading
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from rawstage.core.arrays import Floats, Integers
from rawstage.core.cfa import RGGB, Cfa
from rawstage.core.regions import whole
from rawstage.core.stage import CLIPPING_STARTS, Patch
from rawstage.isp.sensor.sampling import strips, windows
from rawstage.runtime import forks
from rawstage.runtime.driver import Rendering

SIDE = 12  # of a patch: whole squares of every pattern
RGB_STEP = 2  # three colors were mostly demosaiced, so that next-door pixels share their noise
STRIPS, WINDOWS = 64, 96  # at most, down and across
MOST_AT_LIMIT = 5  # samples of a patch, at the level where the file cuts noise off

# The 144 directions, from the one with least detail on. The last hold shading and color.
FINE = slice(0, 56)
COARSE = slice(84, 133)

LEVELS = 12  # at most
PATCHES_A_LEVEL = 30
LEAST_PATCHES = 5
PLAIN = 1.2  # coarse variance over fine: up to this, a patch holds only noise
LEAK = 0.4  # past that, the fine variance grows about as this power of the ratio
LEAST_ERROR = 0.03
USUAL_READ_ELECTRONS = 4  # decides between a and b, where the picture has too few levels

# Where there are few patches to learn from, detail is taken to be smooth.
_PLACES = np.indices((SIDE, SIDE)).reshape(2, -1, 1)
_SMOOTH = np.exp(-np.hypot(*(_PLACES - _PLACES.swapaxes(1, 2)))) / SIDE**2

_limiting_blas = threading.Lock()  # so that each caller puts back the limit that the user had


class Points(NamedTuple):
    """Noise at several levels of light."""

    signal: Floats
    variance: Floats
    error: Floats  # of the variance's logarithm


def _as_mosaic(strip: Patch) -> Patch:
    """Of three colors: a Bayer mosaic of pixels that lie far enough apart."""
    thinned = strip.mapped(strip.region, lambda each: each[:, ::RGB_STEP, ::RGB_STEP])
    colors = RGGB.colors_in(whole(thinned.values.shape[1:]))
    return replace(thinned, values=np.take_along_axis(thinned.values, colors[None], 0))


def _patches(leveled: Rendering, step: int) -> Floats:
    """[n, SIDE²], without those that are clipped or blank."""
    found = []
    for strip in strips(leveled, whole(leveled.shape), SIDE * step, STRIPS):
        strip = _as_mosaic(strip) if step > 1 else strip
        patches = windows(strip.values[0], SIDE, WINDOWS).swapaxes(0, 1)
        if strip.clip_mask is not None:
            marks = windows(strip.clip_mask.max((0, 1)), SIDE, WINDOWS).max(1)
            patches = patches[marks < CLIPPING_STARTS]
        found.append(patches.reshape(-1, SIDE * SIDE))
    patches = np.concatenate(found)
    if not len(patches):
        return patches
    at_limit = ((patches == patches.min()) | (patches == patches.max())).sum(1)
    uncut = patches[at_limit <= MOST_AT_LIMIT]
    return uncut if len(uncut) >= PATCHES_A_LEVEL else patches


def _bands(patches: Floats, cfa: Cfa) -> tuple[Floats, Floats]:
    """Signal and variance, each as [fine or coarse, n], for the patches that vary at all."""
    colors = cfa.colors_in(whole((SIDE, SIDE))).ravel()
    sites = colors == np.unique(colors)[:, None]  # [color, sample]
    averaging = sites / sites.sum(1, keepdims=True)
    details = patches.astype(float)
    means = details @ averaging.T
    details -= means @ sites
    sizes = np.sqrt(np.einsum("ns,ns->n", details, details))
    varying = sizes > 1e-6 * np.abs(means) @ sites.sum(1) / SIDE
    means = means[varying].clip(0)
    sizes = sizes[varying]
    shapes = details if varying.all() else details[varying]
    shapes /= sizes[:, None]
    prior = _SMOOTH + len(shapes) * sites.T @ averaging
    signal = np.empty((2, len(shapes)))
    variance = np.empty_like(signal)
    for half in range(2):  # directions are learned on the other half, or they would fit the noise
        others = shapes[1 - half :: 2]
        directions = np.linalg.eigh(others.T @ others + prior).eigenvectors
        for index, band in enumerate((directions[:, FINE], directions[:, COARSE])):
            signal[index, half::2] = means[half::2] @ (sites @ np.mean(band**2, 1))
            shares = shapes[half::2] @ band
            variance[index, half::2] = np.einsum("nd,nd->n", shares, shares) / band.shape[1]
    return signal, variance * sizes**2


def by_level(signal: Floats, usual_size: int, most_groups: int) -> list[Integers]:
    """Indexes, in groups of like signal. They are finest in the shadows, where b is decided."""
    count = int(np.clip(len(signal) // usual_size, 1, most_groups))
    cuts = np.linspace(0, 1, count + 1)[1:-1] ** 1.5 * len(signal)
    return np.split(np.argsort(signal), cuts.astype(int))


def _points(signal: Floats, variance: Floats, knee: float) -> Points:
    """One for each level. Within it, variance is taken to grow as the signal plus `knee`."""
    fine, coarse = variance / (signal + knee)
    points = []
    for group in by_level(signal[0], PATCHES_A_LEVEL, LEVELS):
        group = group[np.argsort(coarse[group])]
        running = np.cumsum(fine[group]) / np.arange(1, len(group) + 1)
        ratios = coarse[group] / (PLAIN * running + 1e-300)
        last = np.flatnonzero(ratios <= 1).max(initial=LEAST_PATCHES - 1)
        detail = max(ratios[last], 1)
        level = signal[0, group[: last + 1]].mean()
        chance = 2 / (FINE.stop * (last + 1))
        error = np.sqrt(chance + LEAST_ERROR**2 + np.log(detail) ** 2)
        points.append((level, running[last] * (level + knee) / detail**LEAK, error))
    return Points(*np.transpose(points))


@functools.cache
def _libraries() -> ThreadpoolController:
    """Finding them takes as long as measuring a small picture."""
    return ThreadpoolController()


def photo_points(leveled: Rendering, cfa: Cfa | None) -> Points | None:
    """Of a mosaic or of three colors, with black at 0. None if too little of it can be measured."""
    step = 1 if cfa else RGB_STEP
    if min(leveled.shape[:2]) < SIDE * step:
        return None
    patches = _patches(leveled, step)
    # On a busy machine, BLAS's threads wait on one another, and take a hundred times as long.
    with forks.delayed(), _limiting_blas, _libraries().limit(limits=1, user_api="blas"):
        signal, variance = _bands(patches, cfa or RGGB)
    if signal.shape[1] < LEAST_PATCHES:
        return None
    knee = np.quantile(signal[0], 0.1) + np.sqrt(np.median(variance))
    a, b = fit_floor(_points(signal, variance, knee))
    return _points(signal, variance, b / a)


def fit_floor(points: Points) -> tuple[float, float]:
    """The a and b for which a · signal + b runs along the bottom of the points."""
    signal, variance, error = points
    knees = max(signal.max(), np.sqrt(variance.min())) * np.geomspace(1e-5, 30, 90)  # b over a
    slopes = np.log(variance / (signal + knees[:, None]))  # [knee, point]: the log of a
    tried = slopes.min(1)[:, None] + np.linspace(-0.1, 1, 111)
    excess = (slopes[:, None] - tried[..., None]) / error
    loss = np.log(np.prod(1 + excess.clip(0) ** 2, -1)) + (excess.clip(max=0) ** 2).sum(-1)
    log_electrons = (np.log(knees)[:, None] - tried) / 2
    loss += (log_electrons - np.log(USUAL_READ_ELECTRONS)) ** 2 / 4
    knee, slope = np.unravel_index(loss.argmin(), loss.shape)
    a = float(np.exp(tried[knee, slope]))
    return a, a * float(knees[knee])
