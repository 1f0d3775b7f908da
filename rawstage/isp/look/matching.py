"""Fits a look to the camera's own preview."""

import functools

import numpy as np

from rawstage.core.arrays import Bytes, Floats, Mask
from rawstage.core.regions import whole
from rawstage.core.spaces import SRGB_CURVE
from rawstage.core.stage import Patch
from rawstage.isp.color.transfer import Encode
from rawstage.isp.look import curves
from rawstage.isp.look.alignment import blurred, overlay
from rawstage.isp.look.looks import STANDARD, Look
from rawstage.isp.look.tone import Tone

MIN_LIKENESS = 0.8  # true pairs give 0.9 or more, and other scenes 0.6 or less
MIN_COLOR = 0.3  # a style that keeps less of our color is monochrome or toned
MAX_MISFIT = 6.0  # ΔE76
MIN_SAMPLES = 100
STEPS = 3

# Nearly CIELAB's L*, a* and b*, from sRGB codes.
OPPONENTS = np.array([[24, 68, 8], [95, -135, 40], [26, 74, -100]], np.float32)
TYPICAL_MISFIT = 3.0  # in those units; samples that are further off count less and less
# How far from the standard look an entry of the matrix, and the log of a step of the curve, are
# expected to be. Where the preview says nothing, as of a color that it lacks, the standard holds.
MATRIX_SPREAD = 0.12
CURVE_SPREAD = 1.5
CURVE_BEND = 1.0
STYLE_SPREAD = 0.3  # of `vividness` and `twist`
MAX_STYLE = 0.8  # from 1 on, they would fold colors over
MATRIX = slice(0, 9)  # where each part of a look lies among the terms of the fit
STYLE = slice(9, 11)
CURVE = slice(11, 11 + curves.DEGREE)
INDEPENDENT_SAMPLES = 300  # neighbors share their errors
NUDGE = 0.01


class UnfitPreview(Exception):
    """Its text says why the preview cannot be matched."""


def _small(light: Floats, columns: int) -> Floats:
    """[3, rows, columns], averaged on roots, as a preview's pixels are on codes."""
    starts = np.arange(columns) * light.shape[1] // columns
    roots = np.sign(light) * np.sqrt(np.abs(light))
    means = np.add.reduceat(roots, starts, 1) / np.diff(starts, append=light.shape[1])[:, None]
    return (means * np.abs(means)).transpose(2, 0, 1).astype(np.float32, order="C")


def _shown(light: Floats, look: Look, white: float) -> Floats:
    """The sRGB codes of [3, n]."""
    patch = Patch(whole((1, light.shape[1])), light.astype(np.float32, order="C"))
    for stage in (Tone(look, white), Encode(SRGB_CURVE)):
        patch = stage.apply(patch, patch.region)
    return patch.values


def _own_color(codes: Floats) -> float:
    """How much color there is, beyond any that follows from lightness alone."""
    opponents = (OPPONENTS @ codes).T
    colors = opponents[:, 1:]
    basis = np.vander(opponents[:, 0] / 100, 4)
    explained = basis @ np.linalg.lstsq(basis, colors, 1e-4)[0]
    return float(np.sqrt(np.mean((colors - explained) ** 2)))


def _rough_gain(light: Floats, codes: Floats, white: float) -> float:
    """At which the standard curve gives the preview's middle tones."""
    grays = np.geomspace(1e-4, 1, 48)
    shown = _shown(np.tile(grays, (3, 1)), STANDARD, white)[1]
    wanted = np.interp(codes[1], shown, grays)
    weights = (codes[1] * (1 - codes[1])) ** 2 + 1e-9
    stops = np.log2(wanted / light[1].clip(1e-5))
    return STANDARD.gain * 2 ** float(np.average(stops, weights=weights))


def _look(terms: Floats, gain: float) -> Look:
    """The terms are departures from the standard look."""
    vividness, twist = terms[STYLE].clip(-MAX_STYLE, MAX_STYLE)
    matrix = STANDARD.matrix + terms[MATRIX].reshape(3, 3)
    curve = curves.from_rises(np.log(np.diff(STANDARD.curve)) + terms[CURVE])
    return Look(gain, matrix, curve, vividness, twist)


@functools.cache
def _prior() -> Floats:
    """The precision of the terms."""
    precision = np.zeros((CURVE.stop, CURVE.stop))
    # Scaling a whole row only shifts the balance, which cameras do freely.
    precision[MATRIX, MATRIX] = np.kron(np.eye(3), np.eye(3) - 0.3) / MATRIX_SPREAD**2
    precision[MATRIX, MATRIX] += 0.1 / MATRIX_SPREAD**2  # the gain is found apart
    precision[STYLE, STYLE] = np.eye(2) / STYLE_SPREAD**2
    bends = np.diff(np.eye(curves.DEGREE), axis=0)
    precision[CURVE, CURVE] = (
        np.eye(curves.DEGREE) / CURVE_SPREAD**2 + bends.T @ bends / CURVE_BEND**2
    )
    return precision


def _fitted(light: Floats, codes: Floats, weights: Floats, white: float) -> Look:
    """By Gauss-Newton steps through the very kernel that will apply the look."""
    gain = _rough_gain(light, codes, white)
    prior = _prior()
    terms = np.zeros(len(prior))
    for _ in range(STEPS):
        nudged = terms + NUDGE * np.eye(len(terms) + 1, len(terms), -1)
        now, *moved = OPPONENTS @ np.stack(
            [_shown(light, _look(each, gain), white) for each in nudged]
        )
        misses = OPPONENTS @ codes - now
        slopes = ((np.array(moved) - now) / NUDGE).reshape(len(terms), -1)
        precisions = weights / np.sqrt(1 + (misses**2).sum(0) / TYPICAL_MISFIT**2)
        precisions *= INDEPENDENT_SAMPLES / TYPICAL_MISFIT**2 / weights.sum()
        weighted = slopes * np.tile(precisions, 3)
        normal = np.einsum("in,jn->ij", weighted, slopes)  # BLAS would start threads
        pull = np.einsum("in,n->i", weighted, misses.ravel())
        terms += np.linalg.solve(normal + prior, pull - prior @ terms)
    return _look(terms, gain)


def match(light: Floats, clipped: Mask, preview: Bytes, aspect: float, white: float) -> Look:
    """The look that takes `light` to the preview. Raises `UnfitPreview` if there is none.

    `light` is linear sRGB [rows, columns, 3] on an even grid over a frame of this aspect, at the
    camera's own balance and exposure, and `white` is as for `Tone`.
    """
    columns = min(round(len(light) * aspect), light.shape[1])
    small = _small(light, columns)
    laid = overlay(np.sqrt(small.clip(0)).mean(0), preview, aspect)
    usable = laid.seen & (_small(1.0 * clipped[..., None], columns)[0] == 0)
    if usable.sum() < MIN_SAMPLES:
        raise UnfitPreview("too little of the picture can be compared with the preview")
    if laid.likeness < MIN_LIKENESS:
        raise UnfitPreview("the preview shows another scene, or too little detail")
    # At edges, the least misalignment changes the color.
    busy = np.abs(laid.colors - blurred(laid.colors, 1.0)).max(0)
    weights = 1 / (1 + (busy[usable] / 0.03) ** 2)
    ours = small[:, usable]
    theirs = laid.colors[:, usable]
    if _own_color(theirs) < MIN_COLOR * _own_color(_shown(ours, STANDARD, white)):
        raise UnfitPreview("the preview is monochrome")
    look = _fitted(ours[:, ::2], theirs[:, ::2], weights[::2], white)
    misses = np.zeros_like(small)
    misses[:, usable] = OPPONENTS @ (theirs - _shown(ours, look, white))
    misfit = np.linalg.norm(blurred(misses, 1.0), axis=0)[usable].mean()
    if misfit > MAX_MISFIT:
        raise UnfitPreview("no curve and matrix give the preview")
    return look
