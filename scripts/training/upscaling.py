"""What the 2× models are asked to do: one for finished pictures, one for demosaiced sensor data."""

import numpy as np
import torch
from torch.nn import functional

from rawstage.core.cfa import RGGB
from rawstage.core.spaces import SRGB_CURVE
from rawstage.inference.cells import MEASURED
from rawstage.inference.model import SITES, Model
from rawstage.inference.reference import align, trim
from rawstage.isp import upscale
from rawstage.isp.demosaic import Demosaic
from rawstage.isp.upscale import FORMATIONS, Formation
from rawstage.profiles import storage
from rawstage.runtime.driver import Rendering
from training.demosaicing import compress, expand, mixed, photograph, sample, seen_error
from training.network import Differentiable, Network, Plane
from training.patches import Pool, blur, to_display

TO_PLANES = torch.tensor(upscale.TO_PLANES).float()


def shrink(large: torch.Tensor, formation: Formation) -> torch.Tensor:
    taps = torch.tensor(formation.taps)
    rim = 2 * formation.reach + 1 - len(taps) // 2
    inner = large[..., rim:-rim, rim:-rim] if rim else large
    return functional.conv2d(
        inner, torch.outer(taps, taps).expand(3, 1, -1, -1), stride=2, groups=3
    )


def constrain(large: torch.Tensor, small: torch.Tensor, formation: Formation) -> torch.Tensor:
    miss = functional.interpolate(
        torch.sub(*align(small, shrink(large, formation))), scale_factor=2
    )
    return trim(large, miss.shape) + miss


def enlarge(model: Model, light: torch.Tensor, formation: Formation) -> torch.Tensor:
    planes = mixed(TO_PLANES, compress(light))
    estimate = Differentiable().run(model, planes)[:, 3:].unflatten(1, (SITES, 3))
    large = functional.pixel_shuffle(estimate.transpose(1, 2).flatten(1, 2), 2)
    if not formation.on_light:
        large = constrain(large, planes, formation)
    large = expand(mixed(TO_PLANES.inverse(), large))
    return constrain(large, light, formation) if formation.on_light else large


class Upscaling:
    @staticmethod
    def network(shapes, alpha: float) -> Network:
        """Luma is refined pass by pass, and the last pass does color too. Gray stays gray."""
        targets = [[(0,)] * SITES] * (len(shapes) - 1) + [[(0, 1, 2)] * SITES]
        terms = [np.array([[(3 + len(each[0]) * n, -1) for n in range(SITES)]]) for each in targets]
        inputs = [Plane(color, (0, 0)) for color in range(3)]
        return Network(shapes, inputs, targets, terms, alpha, separate=True)


class Pictures(Upscaling):
    @staticmethod
    def errors(model: Model, pool: Pool, rng: np.random.Generator, count: int, size: int):
        truth, matrices = pool.draw(rng, count, size)
        truth = to_display(mixed(matrices, truth).clamp(0, 1))
        small = shrink(truth, FORMATIONS["picture"]).clamp(0, 1).numpy()
        small = np.round(small * 255) / 255 if rng.random() < 0.3 else small
        light, gain = torch.from_numpy(SRGB_CURVE.decode(small)), 2 ** rng.uniform(0.9, 1.8)
        result = to_display(enlarge(model, light * gain, FORMATIONS["picture"]) / gain)
        error = mixed(TO_PLANES, torch.sub(*align(result, truth)))
        return error.square().mean((2, 3)) @ torch.tensor([1, 0.15, 0.15])


class Sensors(Upscaling):
    @staticmethod
    def errors(model: Model, pool: Pool, rng: np.random.Generator, count: int, size: int):
        """Needs the profile's standard model, whose mistakes are part of the input."""
        truth, matrices, gains = photograph(pool, rng, count, size)
        for index in np.flatnonzero(rng.random(count) < 0.35):
            truth[index] = blur(blur(truth[index], rng.uniform(0, 0.3)), rng.uniform(0, 0.3))
        planes = sample(shrink(truth, FORMATIONS["sensor"]), rng, noisy=0.3) * gains[:, MEASURED]
        mosaics = functional.pixel_shuffle(planes, 2).flatten(0, 2).numpy()
        stage = Demosaic(storage.generic().models["standard"], RGGB, np.ones(3))
        light = torch.from_numpy(Rendering(mosaics, [stage], threads=1).array())
        light = light.unflatten(0, (count, -1)).permute(0, 3, 1, 2).contiguous()
        return seen_error(enlarge(model, light, FORMATIONS["sensor"]) / gains, truth, matrices)
