"""What the demosaicing models are asked to do."""

from functools import partial

import numpy as np
import torch
from torch.nn.functional import pixel_shuffle, pixel_unshuffle

from rawstage.inference import reference
from rawstage.inference.cells import MEASURED, MISSING, RGB_PLANES
from rawstage.inference.model import Model
from rawstage.inference.reference import align
from training.network import SITE_OFFSETS, Differentiable, Network, Plane
from training.patches import Pool, to_display

OVERSHOOT_WEIGHT = 0.25
COLOR_DIFFERENCES = np.array([[(rgb[color], rgb[1]) for rgb in RGB_PLANES] for color in (0, 2)])


def network(shapes, alpha: float) -> Network:
    inputs = [Plane(*site) for site in zip(MEASURED, SITE_OFFSETS, strict=True)]
    return Network(
        shapes, inputs, [MISSING] * len(shapes), [COLOR_DIFFERENCES] * len(shapes), alpha
    )


compress, expand = partial(reference.compress, xp=torch), partial(reference.expand, xp=torch)


def column(values: np.ndarray) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.float32)[..., None, None]


def photograph(pool: Pool, rng: np.random.Generator, count: int, size: int):
    """True camera RGB, its matrix, and the gains that inference might put on it."""
    truth, matrices = pool.draw(rng, count, size)

    def sometimes(chance: float) -> np.ndarray:
        return rng.random((count, 1)) < chance

    blown = column(sometimes(0.05))
    limits = column(rng.uniform((1.2, 1, 1.2), (2.4, 1, 2.2), (count, 3)))
    truth = truth + blown * ((truth * 3).minimum(limits) - truth)
    stops = rng.uniform(0.4, 1.7, (count, 1)) - sometimes(0.15) * rng.uniform(0, 3, (count, 1))
    stops = stops + rng.normal(0, 0.07, (count, 3)) * (1 + 3 * sometimes(0.1))
    return truth, matrices, column(2**stops)


def sample(truth: torch.Tensor, rng: np.random.Generator, noisy: float) -> torch.Tensor:
    """The four planes of a mosaic, some with noise or with unequal greens."""
    count = len(truth)
    planes = pixel_unshuffle(truth, 2)[:, [4 * color + site for site, color in enumerate(MEASURED)]]
    mismatch = rng.normal(0, 0.01, (count, 1)) * (rng.random((count, 1)) < 0.4)
    planes = planes * column(1 + mismatch * (0, 1, -1, 0))
    gains = rng.uniform((1.2, 1, 1, 1.1), (2.4, 1, 1, 2.2), (count, 4))
    shot = 10 ** rng.uniform(-4.2, -2.5, (count, 1)) * (rng.random((count, 1)) < noisy) * gains
    variance = column(shot) * planes + column(shot**2 * 10 ** rng.uniform(0, 1.3, (count, 1)))
    noise = torch.from_numpy(rng.standard_normal(planes.shape, np.float32))
    return planes + noise * variance.sqrt()


def demosaic(model: Model, planes: torch.Tensor) -> torch.Tensor:
    """Compressed mosaic planes to compressed RGB."""
    state = Differentiable().run(model, planes)
    return pixel_shuffle(state[:, np.transpose(RGB_PLANES).ravel()], 2)


def mixed(matrix: torch.Tensor, rgb: torch.Tensor) -> torch.Tensor:
    return (matrix @ rgb.flatten(2)).unflatten(2, rgb.shape[2:])


def _local_maximum(planes: torch.Tensor) -> torch.Tensor:
    for axis in (2, 3):
        planes = planes.maximum(planes.roll(1, axis)).maximum(planes.roll(-1, axis))
    return planes


def seen_error(result: torch.Tensor, truth: torch.Tensor, matrices: torch.Tensor) -> torch.Tensor:
    """Each patch's mean squared error as a screen would show it, with overshoot counting extra."""
    result, truth = (to_display(mixed(matrices, each)) for each in align(result, truth))
    low, high = (sign * _local_maximum(sign * truth) for sign in (-1, 1))
    overshoot = result - result.detach().clamp(low, high)
    return ((result - truth).square() + OVERSHOOT_WEIGHT * overshoot.square()).mean((1, 2, 3))


def errors(model: Model, pool: Pool, rng: np.random.Generator, count: int, size: int):
    truth, matrices, gains = photograph(pool, rng, count, size)
    planes = compress(sample(truth, rng, noisy=0.08) * gains[:, MEASURED])
    return seen_error(expand(demosaic(model, planes)) / gains, truth, matrices)
