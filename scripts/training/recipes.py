"""The shape of each shipped model, and how long it trains."""

from dataclasses import dataclass
from types import ModuleType

from training import demosaicing
from training.network import PassShape


@dataclass(frozen=True)
class Recipe:
    task: ModuleType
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
        steps=25_000,
        rate=0.006,
        batch=12,
        size=48,
    ),
    "standard": Recipe(
        demosaicing,
        (PassShape(3.7, 4, 16, 3, 0, NARROW), PassShape(2, 4, 16, 1.6, 0, NARROW), AGREEMENT),
        steps=50_000,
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
}
