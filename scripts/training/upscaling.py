"""What the 2× models are asked to do: one for finished pictures, one for demosaiced sensor data."""

import numpy as np
import torch
from torch.nn import functional

from rawstage.calibrate.training.differentiable import (
    Differentiable,
    inner,
    mixed,
    seen_errors,
    to_display,
)
from rawstage.calibrate.training.planes import to_pixels
from rawstage.core.cfa import RGGB
from rawstage.core.spaces import SRGB_CURVE
from rawstage.inference.cells import BAYER
from rawstage.inference.model import SITES, Model
from rawstage.inference.reference import compress, expand
from rawstage.isp import upscale
from rawstage.isp.upscale import FORMATIONS, Formation
from rawstage.pipeline.vetting import demosaiced
from rawstage.profiles import storage
from training import demosaicing
from training.demosaicing import column, moved
from training.patches import Drawn

TO_PLANES = torch.tensor(upscale.TO_PLANES).float()
PLANE_WEIGHTS = torch.tensor([1, 0.15, 0.15])  # of the errors in luma and the two differences


def shrink(large: torch.Tensor, formation: Formation) -> torch.Tensor:
    taps = torch.tensor(formation.taps).to(large)
    wide = functional.pad(large, (len(taps) // 2 - 1,) * 4, "replicate")
    return functional.conv2d(wide, torch.outer(taps, taps).expand(3, 1, -1, -1), stride=2, groups=3)


def constrain(large: torch.Tensor, small: torch.Tensor, formation: Formation) -> torch.Tensor:
    return large + functional.interpolate(small - shrink(large, formation), scale_factor=2)


def enlarge(model: Model, light: torch.Tensor, formation: Formation) -> torch.Tensor:
    planes = mixed(TO_PLANES.to(light), compress(light, torch))
    large = to_pixels(Differentiable().run(model, planes)[:, 3:].unflatten(1, (SITES, 3)), BAYER)
    if not formation.on_light:
        large = constrain(large, planes, formation)
    large = expand(mixed(TO_PLANES.inverse().to(light), large), torch)
    return constrain(large, light, formation) if formation.on_light else large


def pictures(model: Model, drawn: Drawn, rng: np.random.Generator) -> torch.Tensor:
    """Each patch's error."""
    truth = to_display(mixed(drawn.matrices, drawn.truth).clamp(0, 1))
    small = shrink(truth, FORMATIONS["picture"]).clamp(0, 1).numpy()
    if rng.random() < 0.3:
        small = np.round(small * 255) / 255
    light, truth = moved(model, torch.from_numpy(SRGB_CURVE.decode(small)), truth)
    gain = 2 ** rng.uniform(0.9, 1.8)
    result = to_display(enlarge(model, light * gain, FORMATIONS["picture"]) / gain)
    error = mixed(TO_PLANES.to(truth), inner(result - truth))
    return error.square().mean((2, 3)) @ PLANE_WEIGHTS.to(truth)


def sensors(model: Model, drawn: Drawn, rng: np.random.Generator) -> torch.Tensor:
    """Each patch's error. The mistakes of the generic `standard` model are part of the input."""
    count = len(drawn.truth)
    truth = demosaicing.with_highlights(drawn.truth, rng)
    gains = column(demosaicing.model_gains(rng, count))
    shot = 10 ** rng.uniform(-4.2, -2.5, (count, 1)) * demosaicing.sometimes(rng, count, 0.3)
    shot = shot * demosaicing.white_balance(rng, count)
    read = shot**2 * 10 ** rng.uniform(0, 1.3, (count, 1))
    small = demosaicing.with_noise(shrink(truth, FORMATIONS["sensor"]), shot, read, rng)
    mosaics = demosaicing.sample(small * gains, RGGB, rng).numpy()
    light = torch.from_numpy(demosaiced(storage.generic().models["standard"], mosaics, None))
    light, gains, truth, matrices = moved(model, light, gains, truth, drawn.matrices)
    return seen_errors(enlarge(model, light, FORMATIONS["sensor"]) / gains, truth, matrices)
