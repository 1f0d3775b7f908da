"""The reference model under PyTorch, and the error that training lowers."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rawstage.calibrate.training.planes import to_pixels, to_planes
from rawstage.core.spaces import SRGB_CURVE
from rawstage.inference.model import GROUP, Model
from rawstage.inference.reference import Reference, compress, expand
from rawstage.isp.denoise import noise_planes

Array = Any  # a tensor, where the reference and the model's records name NumPy's arrays

RIM = 8  # pixels all round a patch that padding disturbs most, and that are not scored
NEGATIVE_SLOPE = 0.3  # of the display curve below black, over its slope just above
OVERSHOOT_WEIGHT = 0.25


def _padded(planes: Tensor, reach: int) -> Tensor:
    wide = functional.pad(planes, (reach,) * 4, "reflect")
    return wide.contiguous(memory_format=torch.channels_last)


class Differentiable(Reference):
    """Every step pads its input, since a patch is hardly wider than a deep model's margin."""

    xp = torch

    def correlate(self, planes: Array, weights: Array) -> Array:
        return functional.conv2d(_padded(planes, weights.shape[-1] // 2), weights)

    def sums(self, channels: Array, layer: Array) -> Array:
        """As one dense convolution, which is faster to differentiate than many slices."""
        groups, *offsets = layer.taps.astype(int).T
        stride = int(np.gcd.reduce(offsets, None)) or 1
        down, right = (np.array(offsets) + layer.reach) // stride
        size = 2 * layer.reach // stride + 1
        shape = (len(layer.bias), size, size, channels.shape[1] // GROUP, GROUP)
        places = torch.as_tensor(np.ravel_multi_index((down, right, groups), shape[1:4]))
        dense = channels.new_zeros(shape).flatten(1, 3)
        dense = dense.index_add(1, places.to(channels.device), layer.weights)
        weights = dense.view(*shape[:3], -1).permute(0, 3, 1, 2)
        channels = channels.contiguous(memory_format=torch.channels_last)
        return functional.conv2d(channels, weights, layer.bias, 1, layer.reach, stride)

    def rounded(self, array: Array) -> Array:
        """The gradient passes straight through."""
        result = array + 0.5
        result.detach().floor_()
        return result

    def pool(self, planes: Array) -> Array:
        return functional.avg_pool2d(planes, 3, 1, 1, count_include_pad=False)

    def softmax(self, logits: Array) -> Array:
        return logits.softmax(1)

    def constant(self, array: Array) -> Array:
        return array.detach()

    def messages(self, rule: Array, local: Array, edges: Array, axis: int) -> Array:
        """Both directions as one batch, since PyTorch's time here goes by the number of steps."""
        nodes = local.movedim(axis, 0)
        links = edges.movedim(axis, 0)[:-1]
        nodes, links = (torch.cat([each, each.flip(0)], 1).contiguous() for each in (nodes, links))
        sent = [torch.zeros_like(nodes[0])]
        for node, link in zip(nodes, links, strict=False):
            sent.append(rule(sent[-1] + node, link))
        ahead, behind = torch.stack(sent).chunk(2, 1)
        return (ahead + behind.flip(0)).movedim(0, axis)

    def swapped(self, colors: Array) -> Array:
        odd = torch.as_tensor(np.indices(colors.shape[-2:]).sum(0) % 2 == 1, device=colors.device)
        return torch.where(odd, colors.flip(1), colors)


def demosaic(model: Model, mosaics: Array, noise: tuple[Array, ...] = ()) -> Array:
    """[n, rows, columns] of balanced light, from an unswapped cell on, to [n, 3, rows, columns].

    A denoising model needs the `noise`: a and b of variance = a · light + b, each [n, 3, 1, 1].
    """
    cell = model.cell
    reference = Differentiable()
    light: Array = to_planes(mosaics, cell)
    inputs = compress(light, torch)
    if model.inputs > cell.sites:
        sites = (np.flatnonzero(cell.colors == color).tolist() for color in range(3))
        levels: Array = torch.stack([light[:, each].mean(1) for each in sites], 1)
        levels = reference.swapped(levels) if cell.swaps else levels
        inputs = reference.join(inputs, noise_planes(torch, levels, *noise))
    state: Array = reference.run(model, inputs)
    rgb = state[:, cell.rgb_planes(model.values).ravel().tolist()].unflatten(1, (-1, 3))
    if cell.swaps:
        rgb = reference.swapped(rgb.flatten(0, 1)).view_as(rgb)
    return expand(to_pixels(rgb, cell), torch)


def mixed(matrices: Tensor, rgb: Tensor) -> Tensor:
    return (matrices @ rgb.flatten(2)).unflatten(2, rgb.shape[2:])


def to_display(light: Tensor) -> Tensor:
    """The sRGB curve, continued past both ends so that overshoot has a cost."""
    curve = SRGB_CURVE
    toe = functional.leaky_relu(light, NEGATIVE_SLOPE) * curve.slope
    rest = (1 + curve.offset) * light.clamp(curve.knee) ** (1 / curve.gamma) - curve.offset
    return torch.where(light < curve.knee, toe, rest)


def inner(patches: Tensor) -> Tensor:
    return patches[..., RIM:-RIM, RIM:-RIM]


def seen_errors(result: Tensor, truth: Tensor, matrices: Tensor) -> Tensor:
    """Each patch's mean squared error as a screen shows it, with overshoot counting extra."""
    result, truth = (to_display(mixed(matrices, inner(each))) for each in (result, truth))
    low = -functional.max_pool2d(-truth, 3, 1, 1)
    high = functional.max_pool2d(truth, 3, 1, 1)
    overshoot = result - result.detach().clamp(low, high)
    return ((result - truth).square() + OVERSHOOT_WEIGHT * overshoot.square()).mean((1, 2, 3))
