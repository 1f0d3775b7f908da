"""False color, zipper, maze and overshoot on the test charts."""

from pathlib import Path

import numpy as np
from scipy import ndimage
from synthetic.charts import CHARTS
from synthetic.dng import GAINS, TO_SRGB, mosaic_of

import rawstage
from benchmarks.peers import PEERS
from benchmarks.scenes import table
from rawstage.core.spaces import SRGB_CURVE
from rawstage.jobs.compare import sheet

KINDS = ("false color", "zipper", "maze", "overshoot")
LEVEL, RIM = 0.45, 8  # where the charts' white lies in the sensor's range


def exposure(name: str) -> tuple[np.ndarray, np.ndarray]:
    """The chart as balanced camera RGB, and its mosaic."""
    truth = np.minimum(LEVEL * CHARTS[name]() @ np.linalg.inv(TO_SRGB).T, GAINS / GAINS.max())
    mosaic = mosaic_of(truth)
    if name == "noisy shadows":
        gains = mosaic_of(np.broadcast_to(GAINS, truth.shape))
        deviation = np.sqrt(1e-4 * gains * mosaic + 1e-7 * gains**2)
        mosaic = (mosaic + np.random.default_rng(0).normal(0, deviation)).clip(0)
    if name == "unequal greens":
        mosaic[0::2, 1::2] *= 1.01
        mosaic[1::2, 0::2] *= 0.99
    return truth, mosaic


def shown(balanced: np.ndarray) -> np.ndarray:
    return 255 * SRGB_CURVE.encode((np.minimum(balanced / LEVEL, 1) @ TO_SRGB.T).clip(0, 1))


def measure(result: np.ndarray, truth: np.ndarray) -> list[float]:
    """RMS, in levels of 255: the error in color; the error that alternates along a row or column;
    the error in brightness that is not a checkerboard or smooth; what leaves the true local range.
    """
    result, truth = shown(result), shown(truth)
    error = result - truth
    light = error.mean(-1)
    wave = np.array([1, -4, 6, -4, 1]) / 16
    zipper = np.hypot(*(ndimage.correlate1d(error, wave, axis) for axis in (0, 1)))
    checkerboard = ndimage.correlate1d(ndimage.correlate1d(light, wave, 0), wave, 1)
    maze = light - checkerboard - ndimage.gaussian_filter(light, 1.5)
    low, high = (
        each(truth, (3, 3, 1)) for each in (ndimage.minimum_filter, ndimage.maximum_filter)
    )
    parts = (error - light[..., None], zipper, maze, result - result.clip(low, high))
    return [float(np.sqrt(np.mean(each[RIM:-RIM, RIM:-RIM] ** 2))) for each in parts]


def run(picture: Path | None = None) -> None:
    methods = {
        n.split()[1]: lambda m, n=n: PEERS[n](m)[0] for n in PEERS if n.endswith(("AMaZE", "RCD"))
    }
    for tier in ("fast", "standard", "best"):
        methods[tier] = lambda m, tier=tier: rawstage.demosaic(m, "RGGB", tier, (1, 1, 1), 1)
    crops = {name: [] for name in ("truth", *methods)}
    rows = {}
    for chart in CHARTS:
        truth, mosaic = exposure(chart)
        results = {name: method(mosaic) for name, method in methods.items()}
        cells = (" / ".join(f"{v:.1f}" for v in measure(each, truth)) for each in results.values())
        rows[chart] = list(cells)
        for name, each in ({"truth": truth} | results).items():
            crops[name].append(shown(each)[48:112, 56:120].round().astype(np.uint8))
    table([" / ".join(KINDS), *methods], rows)
    if picture:
        sheet(crops, list(CHARTS), zoom=3).save(picture)
