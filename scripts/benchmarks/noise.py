"""What it costs that `--denoise` has to find the noise in the picture."""

import numpy as np
from synthetic.dng import mosaic_of

import rawstage
from benchmarks.scenes import NOISE, Scene, table
from rawstage.core.cfa import RGGB
from rawstage.isp.sensor.noise import estimate_noise

LEVELS = {"ISO 100": (2.5e-5, 2e-8), "ISO 1600": NOISE, "ISO 12800": (3.2e-3, 2.5e-5)}


def _figures(scene: Scene, a: float, b: float) -> list[float]:
    clean = mosaic_of(scene.truth)
    mosaic = np.random.default_rng(0).normal(clean, np.sqrt(a * clean + b))
    found = estimate_noise(mosaic, RGGB)
    level = np.median(clean)
    ratio = np.sqrt((found.a[1] * level + found.b[1]) / (a * level + b))
    ways = ({}, {"denoise": 1, "noise": (a, b)}, {"denoise": 1})
    results = (rawstage.demosaic(mosaic, "RGGB", gains=scene.gains, white=1, **way) for way in ways)
    return [*map(scene.score, results), ratio]


def run(scenes: list[Scene]) -> None:
    rows = {
        name: np.mean([_figures(scene, *noise) for scene in scenes], 0)
        for name, noise in LEVELS.items()
    }
    table(["", "not denoised", "told the noise", "finding it", "σ found, over σ added"], rows)
