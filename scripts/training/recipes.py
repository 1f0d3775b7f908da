"""The shape of each shipped model, and how long it trains."""

from dataclasses import dataclass, replace
from typing import Any

from training import demosaicing, denoising, upscaling
from training.network import PassShape


@dataclass(frozen=True)
class Recipe:
    task: Any  # has `network` and `errors`
    passes: tuple[PassShape, ...]
    steps: int
    rate: float
    batch: int
    size: int  # of a patch, in output pixels
    alpha: float = 0.7


NARROW = ((16, 1),)
AGREEMENT = PassShape(2, 2, 8, 1.6, 0, NARROW, prior=True)

RECIPES = {
    "fast": Recipe(
        demosaicing,
        (PassShape(3.2, 4, 16, 2.6, 0, NARROW), PassShape(2.3)),
        steps=40_000,
        rate=0.006,
        batch=12,
        size=48,
    ),
    "standard": Recipe(
        demosaicing,
        (PassShape(3.7, 4, 16, 3, 0, NARROW), PassShape(2, 4, 16, 1.6, 0, NARROW), AGREEMENT),
        steps=114_000,
        rate=0.005,
        batch=12,
        size=56,
    ),
    "best": Recipe(
        demosaicing,
        (
            PassShape(4.2, 4, 48, 3.6, 32, ((48, 1), (40, 3), (40, 3)), corrects=True),
            PassShape(2.3, 8, 48, 2.6, 32, ((48, 1), (40, 3), (48, 3)), corrects=True),
            AGREEMENT,
        ),
        steps=90_000,
        rate=0.003,
        batch=8,
        size=68,
    ),
    "upscale-picture": Recipe(
        upscaling.Pictures,
        (
            PassShape((6.5, -1, -1), 8, 32, (5, -1, -1), 32, ((32, 1), (32, 3), (32, 3)), True),
            PassShape((2.6, -1, -1), 4, 24, (2.6, -1, -1), 24, ((32, 1), (32, 3)), True),
            PassShape((2.3, 4, 4), 2, 8, (2.2, -1, -1), 0, NARROW, prior=True),
        ),
        steps=20_000,
        rate=0.004,
        batch=8,
        size=76,
    ),
    "upscale-sensor": Recipe(
        upscaling.Sensors,
        (
            PassShape((5.3, -1, -1), 8, 16, (4.5, 2, 2), 8, ((32, 1),), True),
            PassShape((2.3, 3.6, 3.6), 2, 8, (2.2, -1, -1), 0, NARROW, prior=True),
        ),
        steps=12_000,
        rate=0.005,
        batch=10,
        size=64,
    ),
    "denoise": Recipe(
        denoising,
        (
            PassShape(4.2, 4, 16, 3.6, 0, ((24, 1),)),
            PassShape(2.3, 2, 16, 2.2, 8, ((24, 1),), corrects=True),
            PassShape(1.5, 2, 8, 1.6, 0, NARROW, prior=True),
        ),
        steps=20_000,
        rate=0.005,
        batch=12,
        size=56,
    ),
}

# What each part of `standard` is worth: short runs, alike in all but that part.
_SHORT = replace(RECIPES["standard"], steps=4000, rate=0.01)
VARIANTS = {
    "one interpolator": replace(_SHORT, passes=(PassShape(4.2),)),
    "banks without BP": replace(
        _SHORT, passes=(*_SHORT.passes[:-1], replace(AGREEMENT, prior=False))
    ),
    "BP, derivative prior off": replace(_SHORT, alpha=0.0),
    "BP, α = 2": replace(_SHORT, alpha=2.0),
    "BP, α = 0.7": _SHORT,
}
