"""The shape of each shipped model, and how it trains."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from rawstage.calibrate.training.loop import Schedule
from rawstage.inference.cells import BAYER, QUAD, XTRANS, Cell
from rawstage.inference.model import Model
from training import demosaicing, upscaling
from training.patches import Drawn, Mix, Pool
from training.shapes import BytePass, FloatPass, demosaicer, enlarger

ERROR_FLOOR = 4e-5  # below this, a patch's error stops counting for more


@dataclass(frozen=True)
class Recipe:
    untrained: Callable[[np.random.Generator], Model]
    errors: Callable[[Model, Drawn, np.random.Generator], torch.Tensor]
    schedule: Schedule
    batch: int = 24
    size: int = 84  # of a patch, in output pixels
    mix: Mix = Mix()

    def loss(self, pool: Pool, model: Model, rng: np.random.Generator) -> torch.Tensor:
        errors = self.errors(model, pool.draw(rng, self.batch, self.size, self.mix), rng)
        return (errors + ERROR_FLOOR).log().mean()


def _demosaicing(cell: Cell, *passes: BytePass, denoises: bool = False, rate: float = 0.004):
    untrained = partial(demosaicer, passes, cell, 3 if denoises else 2)
    errors = demosaicing.denoising if denoises else demosaicing.demosaicing
    return Recipe(untrained, errors, Schedule(93_000, rate))


# Each is: the banks' reach and candidates; the detectors and their reach; the width and depth.
_ONLY = BytePass(3.2, 2, 16, 2.6, 24, 1, fields=8, fields_after=1, spreads_color=True)
_FIRST = BytePass(3.7, 3, 24, 3, 32, 2, fields=8, fields_after=1, spreads_color=True, carries=16)
_SECOND = BytePass(2, 2, 16, 1.6, 32, 3, fields=8, fields_after=1)
_WIDE = {"fields": 16, "spreads_color": True, "carries": 32}
_BEST_FIRST = BytePass(4.2, 4, 48, 3.6, 64, 4, fields_after=2, **_WIDE)
_BEST_SECOND = BytePass(2.3, 2, 32, 2.2, 64, 5, fields_after=2, **_WIDE)
_BEST_THIRD = BytePass(2.3, 2, 32, 2.2, 64, 4)
_XTRANS_FIRST = BytePass(4.2, 2, 32, 4.3, 48, 2, fields_after=1, **_WIDE)
_XTRANS_SECOND = BytePass(1.5, 2, 32, 2.3, 48, 3, fields=8, fields_after=1)
_FURTHER = {"far": True, "depth": 3, "fields_after": 2}

# Each is: the banks' reach and candidates; the detectors, their reach, and how many are signed.
_PICTURE = (
    FloatPass((6.5, -1, -1), 8, 32, (5, -1, -1), 32, ((32, 1), (32, 3), (32, 3)), corrects=True),
    FloatPass((2.6, -1, -1), 4, 24, (2.6, -1, -1), 24, ((32, 1), (32, 3)), corrects=True),
    FloatPass((2.3, 4, 4), 2, 8, (2.2, -1, -1), 0, ((16, 1),), prior=True),
)
_SENSOR = (
    FloatPass((5.3, -1, -1), 8, 16, (4.5, 2, 2), 8, ((32, 1),), corrects=True),
    FloatPass((2.3, 3.6, 3.6), 2, 8, (2.2, -1, -1), 0, ((16, 1),), prior=True),
)
_ENLARGING = Mix(muted=0.16, vivid=0.38, through_matrix=0.55, soft=0)

RECIPES = {
    "fast": _demosaicing(BAYER, _ONLY),
    "standard": _demosaicing(BAYER, replace(_FIRST, reach=3), replace(_SECOND, reach=1.5)),
    "best": _demosaicing(BAYER, _BEST_FIRST, _BEST_SECOND, _BEST_THIRD, rate=0.0025),
    "denoise": _demosaicing(
        BAYER,
        replace(_FIRST, candidates=2, reach=4.2, detector_reach=3.6, **_FURTHER),
        replace(_SECOND, width=48, spreads_color=True),
        denoises=True,
    ),
    "denoise-best": _demosaicing(
        BAYER,
        replace(_BEST_FIRST, candidates=2, far=True),
        replace(_BEST_SECOND, far=True),
        replace(_BEST_THIRD, spreads_color=True),
        denoises=True,
        rate=0.0025,
    ),
    "xtrans": _demosaicing(XTRANS, _XTRANS_FIRST, _XTRANS_SECOND),
    "xtrans-denoise": _demosaicing(
        XTRANS,
        replace(_XTRANS_FIRST, **_FURTHER),
        replace(_XTRANS_SECOND, width=64, spreads_color=True),
        denoises=True,
    ),
    "quad": _demosaicing(
        QUAD,
        BytePass(4.2, 2, 48, 5, 64, 2, fields_after=1, **_WIDE),
        BytePass(1.5, 2, 48, 2.9, 64, 4, fields=8, fields_after=1),
    ),
    "upscale-picture": Recipe(
        partial(enlarger, _PICTURE),
        upscaling.pictures,
        Schedule(20_000, 0.004),
        batch=8,
        size=76,
        mix=_ENLARGING,
    ),
    "upscale-sensor": Recipe(
        partial(enlarger, _SENSOR),
        upscaling.sensors,
        Schedule(12_000, 0.005),
        batch=10,
        size=64,
        mix=replace(_ENLARGING, soft=0.35),
    ),
}
