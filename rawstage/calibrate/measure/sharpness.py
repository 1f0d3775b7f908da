"""Slanted-edge sharpness, from the mosaic's green samples, so that no demosaicer plays a part."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from rawstage.calibrate.frames import Frames
from rawstage.core.arrays import Floats
from rawstage.core.records import Sharpness
from rawstage.errors import CalibrationError
from rawstage.isp.sensor.planes import blocks, normalized, sites

WINDOW, REACH, STEP = 64, 12, 0.25  # pixels: a window's side, the profile's half width, its bins
MAX_EDGES, MIN_SLANT, MAX_MISFIT = 12, 1.5, 0.06
FREQUENCIES = np.linspace(0, 1, 201)


@dataclass(frozen=True)
class Edge:
    center: tuple[int, int]  # column, row
    degrees: float
    sharpness: Sharpness
    mtf: Floats  # at FREQUENCIES
    distances: Floats
    profile: Floats


def _step(distance: Floats, blur: float) -> Floats:
    """An edge from 0 to 1 through a Gaussian lens and a photosite one pixel wide."""

    def integral(x: Floats) -> Floats:
        z = x / blur
        return x * special.ndtr(z) + blur * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)

    return integral(distance + 0.5) - integral(distance - 0.5)


def _candidates(green: Floats, side: int) -> list[tuple[int, int, float]]:
    """Corners of windows in which the gradient runs one way, strongest first, with that way."""
    down, across = np.gradient(np.sqrt(green.clip(0)))
    quarters = blocks(np.stack([down, across, down**2 + across**2]), side // 4).mean(-1)
    sums = quarters[:, 1:] + quarters[:, :-1]
    sums = sums[:, :, 1:] + sums[:, :, :-1]
    strength = (sums[0] ** 2 + sums[1] ** 2) ** 1.5 / (sums[2] + 1e-12)
    rows, columns = np.unravel_index(np.argsort(-strength, None)[: 6 * MAX_EDGES], strength.shape)
    angles = np.arctan2(sums[0], sums[1])[rows, columns]
    return list(zip(rows * (side // 4 * 2), columns * (side // 4 * 2), angles, strict=True))


def _edge(window: Floats, greens: Floats, angle: float, corner: tuple[int, int]) -> Edge | None:
    (rows, columns), values = np.nonzero(greens), window[greens].astype(float)
    y, x = rows - (len(window) - 1) / 2, columns - (len(window) - 1) / 2
    low, high = np.quantile(values, (0.05, 0.95))
    if high - low < 0.3 * high or high < 0.01 or np.mean(values > 0.97) > 0.01:
        return None

    def distances(angle: float, offset: float, bend: float) -> Floats:
        along = y * np.cos(angle) - x * np.sin(angle)
        return x * np.cos(angle) + y * np.sin(angle) - offset - bend * (along / WINDOW) ** 2

    def misfit(guess: Floats) -> Floats:
        return guess[4] + guess[5] * _step(distances(*guess[:3]), abs(guess[3]) + 1e-3) - values

    start = np.quantile(distances(angle, 0, 0), np.mean(values < (low + high) / 2))
    fit = optimize.least_squares(
        misfit, [angle, start, 0, 1, low, high - low], x_scale="jac", max_nfev=40
    )
    (angle, offset, _, blur, low, height), degrees = fit.x, np.degrees(fit.x[0]) % 90
    distance = distances(*fit.x[:3])
    bins, count = np.floor((distance + REACH) / STEP).astype(int), round(2 * REACH / STEP)
    inside = (bins >= 0) & (bins < count)
    filled = np.bincount(bins[inside], minlength=count)
    straight = np.sqrt(np.mean(fit.fun**2)) < MAX_MISFIT * height
    slanted = min(degrees, 90 - degrees) > MIN_SLANT and np.mean(filled > 0) > 0.9
    if not (straight and slanted and abs(offset) < len(window) / 4 and abs(blur) < REACH / 3):
        return None
    # The fitted step carries the steep part; bins add what it missed, so their width blurs little.
    centers, blur = (np.arange(count) + 0.5) * STEP - REACH, abs(blur) + 1e-3
    missed = np.bincount(bins[inside], -fit.fun[inside] / height, count) / filled.clip(1)
    profile, between = _step(centers, blur) + missed, centers[1:] - STEP / 2
    taper = np.cos(np.pi / 2 * (np.abs(between) / (2 + 4 * blur) - 1).clip(0, 1)) ** 2
    spectrum = np.abs(
        np.exp(-2j * np.pi * np.outer(FREQUENCIES, between)) @ (np.diff(profile) * taper)
    )
    mtf = spectrum / spectrum[0] / np.sinc(FREQUENCIES * STEP)
    if mtf.min() > 0.5:
        return None
    below = int(np.argmax(mtf <= 0.5))
    mtf50 = np.interp(0.5, mtf[[below, below - 1]], FREQUENCIES[[below, below - 1]])
    center = (int(corner[1]) + len(window) // 2, int(corner[0]) + len(window) // 2)
    return Edge(
        center, min(degrees, 90 - degrees), Sharpness(float(mtf50), blur), mtf, centers, profile
    )


def find_edges(frames: Frames) -> list[Edge]:
    edges: list[Edge] = []
    for _, capture in frames:
        mosaic, side = normalized(capture), min(WINDOW, *capture.size) // 4 * 4
        greens = np.equal(capture.require_cfa().colors.ravel(), 1)
        mask, found = np.tile(greens.reshape(2, 2), (side // 2, side // 2)), list[Edge]()
        for top, left, angle in (
            _candidates(sites(mosaic)[greens].mean(0), side) if side > 2 * REACH else ()
        ):
            window = mosaic[top : top + side, left : left + side]
            if len(found) < MAX_EDGES and (edge := _edge(window, mask, angle, (top, left))):
                found.append(edge)
        edges += found
    if not edges:
        raise CalibrationError(
            f"no slanted edge found: it must be straight for {WINDOW} pixels, unclipped, between "
            "even dark and light areas, and 2 to 40 degrees off the pixel grid"
        )
    return edges


def typical(edges: list[Edge]) -> Sharpness:
    mtf50, blur = np.median([(each.sharpness.mtf50, each.sharpness.blur) for each in edges], 0)
    return Sharpness(float(mtf50), float(blur))
