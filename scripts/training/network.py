"""Trainable parameters behind a `Model`, arranged so that flat color always stays flat."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from rawstage.inference.model import SITES, Evidence, Layer, Model, Pass, Prior
from rawstage.inference.reference import Reference

SITE_OFFSETS = np.array([(-0.5, -0.5), (-0.5, 0.5), (0.5, -0.5), (0.5, 0.5)])


@dataclass(frozen=True)
class Plane:
    color: int
    offset: tuple[float, float]  # from the cell's center, in output pixels


@dataclass(frozen=True)
class PassShape:
    """Reaches are distances in output pixels: one for all planes, or one for each color."""

    reach: float | tuple[float, ...]
    candidates: int = 1
    detectors: int = 0
    detector_reach: float | tuple[float, ...] = 0
    signed: int = 0
    layers: tuple[tuple[int, int], ...] = ()  # (width, size)
    corrects: bool = False
    prior: bool = False


class Differentiable(Reference):
    xp = torch

    def correlate(self, planes, weights):
        return functional.conv2d(planes, weights)

    def layer(self, planes, layer):
        # Padding wastes less of a small patch; the loss leaves out the rim that it disturbs.
        planes = planes.to(torch.bfloat16, memory_format=torch.channels_last)
        weights, bias = layer.weights.bfloat16(), layer.bias.bfloat16()
        return functional.conv2d(planes, weights, bias, padding=weights.shape[-1] // 2)

    def weigh(self, evidence, state, context):
        verdict, hidden, contrast = super().weigh(evidence, state, context)
        return verdict.to(torch.float32, memory_format=torch.contiguous_format), hidden, contrast

    def rectify(self, array):
        return array.relu()

    def pool(self, planes):
        count = planes.shape[1]
        return functional.conv2d(planes, torch.full((count, 1, 3, 3), 1 / 9), groups=count)

    def softmax(self, logits):
        return logits.softmax(1)

    def constant(self, array):
        return array.detach()


class Filters(nn.Module):
    """Groups of filters, each with a round window, whose learned part sums to 0 in each color."""

    def __init__(self, planes: list[Plane], centers: np.ndarray, reach, count: int, spread: float):
        super().__init__()
        colors = np.array([plane.color for plane in planes])
        cells = np.stack(np.mgrid[-4:5, -4:5], -1) * 2
        places = np.array([plane.offset for plane in planes])[:, None, None] + cells
        distance = np.linalg.norm(places - centers[:, None, None, None], axis=-1)
        inside = distance <= np.r_[np.broadcast_to(reach, 3), -1][colors][:, None, None]
        cut = np.argmax(inside.any((0, 1, 2)))
        distance, inside = (each[..., cut : 9 - cut, cut : 9 - cut] for each in (distance, inside))
        self.window = inside.shape[1:]
        of_color = inside[:, None] & (colors == np.arange(3)[:, None])[..., None, None]
        of_color = of_color.reshape(len(centers), 3, -1)
        distance, inside = (each.reshape(len(centers), 1, -1) for each in (distance, inside))
        near = of_color * np.exp(-3 * distance**2)
        self.means = torch.tensor(near / near.sum(-1, keepdims=True).clip(1e-300)).float()
        envelope = inside / (1 + 0.1 * distance**2)
        share = of_color * envelope / (of_color * envelope).sum(-1, keepdims=True).clip(1e-9)
        basis = (np.eye(inside.shape[-1]) - of_color.swapaxes(1, 2) @ share) * envelope.mT
        used = np.argsort(~inside[:, 0], kind="stable")[:, : inside.sum(-1).max()]
        self.basis = torch.tensor(np.take_along_axis(basis, used[..., None], 1)).float()
        self.free = nn.Parameter(torch.randn(len(centers), count, used.shape[1]) * spread)

    def forward(self) -> torch.Tensor:
        return self.free @ self.basis


class PassParameters(nn.Module):
    def __init__(self, shape: PassShape, state, targets, context: int, terms, separate: bool):
        super().__init__()
        self.shape, self.terms, self.targets = shape, terms, torch.tensor(targets)
        count, values = shape.candidates, len(targets[0])
        self.banks = Filters(state, SITE_OFFSETS, shape.reach, count * values, 0.02)
        colors = torch.tensor([plane.color for plane in state])
        self.mixing = ((colors == self.targets[..., None]) | (not separate))[..., None, None]
        corrected = (self.targets.ravel() == 0) | (not separate)
        self.verdicts = torch.cat([torch.ones(SITES * count), corrected][: 1 + shape.corrects])
        self.carries = 0
        if count == 1:
            return
        self.detectors = Filters(
            state, np.zeros((1, 2)), shape.detector_reach, shape.detectors, 0.3
        )
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        width = shape.detectors + shape.signed + 1 + context
        verdict = SITES * (count + values * shape.corrects)
        for outputs, size in (*shape.layers, (verdict, 1)):
            inputs = width * size**2
            self.weights.append(torch.randn(outputs, inputs) * (1.5 / inputs) ** 0.5)
            self.biases.append(torch.zeros(outputs))
            self.carries, width = width + count * shape.prior, outputs
        self.weights[-1].data[SITES * count :] = 0
        if shape.prior:
            self.log_strength = nn.Parameter(torch.full((2, len(terms)), -0.6))
            self.table = nn.Parameter(-0.3 * torch.eye(count).repeat(2, 1, 1))

    def forward(self, alpha: float) -> Pass:
        shape = self.shape
        start = self.banks.means.take_along_dim(self.targets[..., None], 1)
        banks = self.banks().unflatten(1, (shape.candidates, -1)).transpose(0, 1) + start
        banks = banks.unflatten(-1, self.banks.window) * self.mixing
        if shape.candidates == 1:
            return Pass(banks)
        sizes = [size for _, size in shape.layers] + [1]
        *hidden, last = (
            Layer(weights.view(len(bias), -1, size, size), bias)
            for weights, bias, size in zip(self.weights, self.biases, sizes, strict=True)
        )
        last = Layer(last.weights * self.verdicts[:, None, None, None], last.bias * self.verdicts)
        detectors = self.detectors()[0].unflatten(-1, self.detectors.window)
        evidence = Evidence(detectors, shape.signed, (*hidden, last))
        if not shape.prior:
            return Pass(banks, evidence)
        prior = Prior(self.terms, (4 * self.log_strength).exp(), 4 * self.table, alpha)
        return Pass(banks, evidence, prior)


class Network(nn.Module):
    """`targets` lists, for each pass and site, the colors that it estimates, and `terms` each
    pass's prior's. With `separate`, colors are not mixed, and only the first is corrected.
    """

    def __init__(self, shapes, inputs: list[Plane], targets, terms, alpha: float, separate=False):
        super().__init__()
        self.alpha, self.passes = alpha, nn.ModuleList()
        state, carried = inputs, 0
        for shape, colors, kinds in zip(shapes, targets, terms, strict=True):
            self.passes.append(
                PassParameters(shape, state, colors, len(inputs) + carried, kinds, separate)
            )
            carried = self.passes[-1].carries
            state = inputs + [
                Plane(color, offset)
                for offset, site in zip(SITE_OFFSETS, colors, strict=True)
                for color in site
            ]

    def forward(self) -> Model:
        return Model(tuple(each(self.alpha) for each in self.passes))
