"""A simulated camera with a lens of any softness, whose true pictures are known."""

from pathlib import Path

import numpy as np
from scipy import ndimage

import rawstage
from rawstage.core.spaces import SRGB_CURVE
from synthetic.dng import GAINS, TO_SRGB, mosaic_of, write_dng

NOISE = (3e-5, 4e-8)  # variance = a · signal + b: a large sensor at base ISO
RIM = 10


def through_lens(scene: np.ndarray, blur: float) -> np.ndarray:
    return ndimage.gaussian_filter(scene, (blur, blur, 0))


def shoot(path: Path, scene: np.ndarray, blur: float, seed: int = 0) -> Path:
    """A DNG of a scene in linear sRGB. `blur` is the lens's Gaussian sigma in pixels."""
    light = mosaic_of(through_lens(scene, blur) @ np.linalg.inv(TO_SRGB).T / GAINS)
    deviation = np.sqrt(NOISE[0] * light.clip(0) + NOISE[1])
    return write_dng(path, np.random.default_rng(seed).normal(light, deviation))


def gain_over_generic(profile: Path, scenes: list[np.ndarray], blur: float, **options) -> float:
    """Mean dB by which conversions with a profile are nearer to the true pictures."""

    def decibels(source: Path, chosen: Path | str, truth: np.ndarray) -> float:
        result = rawstage.develop(source, profile=chosen, linear=True, depth=32, **options)
        error = SRGB_CURVE.encode(result.clip(0, 1)) - SRGB_CURVE.encode(truth.clip(0, 1))
        return -10 * np.log10(np.mean(error[RIM:-RIM, RIM:-RIM] ** 2))

    gains = []
    for scene in scenes:
        source = shoot(profile.with_name("unseen.dng"), scene, blur, seed=1000)
        truth = through_lens(scene, blur)
        gains.append(decibels(source, profile, truth) - decibels(source, "generic", truth))
    return float(np.mean(gains))
