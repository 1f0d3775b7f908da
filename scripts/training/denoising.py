"""What the denoising model is asked to do."""

import numpy as np
import torch
from torch.nn.functional import pixel_shuffle

from rawstage.inference.cells import MEASURED
from rawstage.inference.model import SITES, Model
from rawstage.inference.reference import align
from rawstage.isp.denoise import MAX_READ_NOISE, noise_planes
from training.demosaicing import column, compress, expand, photograph, sample, seen_error
from training.network import SITE_OFFSETS, Differentiable, Network, Plane
from training.patches import Pool, to_display

INPUTS = SITES + 3
NO_COLOR = 3  # planes that only the evidence reads
CAST_WEIGHT = 6  # an error of the mean counts this much more: the eye sees a cast, not grain


def network(shapes, alpha: float) -> Network:
    inputs = [Plane(*site) for site in zip(MEASURED, SITE_OFFSETS, strict=True)]
    inputs += [Plane(NO_COLOR, (0, 0))] * 3
    terms = INPUTS + np.array(
        [[(3 * n + color, 3 * n + 1) for n in range(SITES)] for color in (0, 2)]
    )
    passes = len(shapes)
    return Network(shapes, inputs, [[(0, 1, 2)] * SITES] * passes, [terms] * passes, alpha)


def errors(model: Model, pool: Pool, rng: np.random.Generator, count: int, size: int):
    truth, matrices, gains = photograph(pool, rng, count, size)
    balance = column(rng.uniform((1.1, 1, 1), (2.5, 1, 2.3), (count, 3)))
    shot = column(10 ** rng.triangular(-5, -2.8, -1.6, (count, 1))) * balance
    read = shot**2 * column(10 ** rng.uniform(-0.5, 1.6, (count, 1)))
    gains = gains * (MAX_READ_NOISE / (read.sqrt() * gains).amax(1, keepdim=True)).clamp(max=1)
    planes = sample(truth, rng, noisy=0)
    noise = torch.from_numpy(rng.standard_normal(planes.shape, np.float32))
    planes = planes + noise * (shot[:, MEASURED] * planes + read[:, MEASURED]).sqrt()
    planes = planes * gains[:, MEASURED]
    light = torch.stack([planes[:, 0], planes[:, 1:3].mean(1), planes[:, 3]], 1)
    levels = noise_planes(torch, light, shot * gains, read * gains**2)
    state = Differentiable().run(model, torch.cat([compress(planes), levels], 1))
    estimate = state[:, INPUTS:].unflatten(1, (SITES, 3)).transpose(1, 2).flatten(1, 2)
    result, truth = align(expand(pixel_shuffle(estimate, 2)) / gains, truth)
    means = (to_display(matrices @ each.mean((2, 3))[..., None]) for each in (result, truth))
    return seen_error(result, truth, matrices) + CAST_WEIGHT * torch.sub(*means).square().mean(
        (1, 2)
    )
