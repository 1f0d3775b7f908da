"""Checks that a model's shapes fit together, since the kernels check no bounds."""

import numpy as np

from rawstage.core.arrays import Floats
from rawstage.errors import require
from rawstage.inference.cells import BAYER, Cell
from rawstage.inference.model import (
    CONTEXT_ROUNDING,
    GROUP,
    SITES,
    ByteLayer,
    Evidence,
    Model,
    Network,
    Pass,
    Prior,
)

MAX_PLANES = 512
MAX_CANDIDATES = 16
MAX_WINDOW = 9
MAX_MARGIN = 32
MAX_PASSES = 12
MAX_LAYERS = 12
MAX_TERMS = 8
MAX_WEIGHT = 1e4
MAX_BIAS = 2**22  # with the most taps, sums then stay far inside 32 bits


def _reach(filters: Floats, dimensions: int, planes: int) -> int:
    require(filters.ndim == dimensions and filters.size, "a filter has the wrong shape")
    size = filters.shape[-1]
    require(filters.shape[-3:] == (planes, size, size), "a filter does not fit its input")
    require(size % 2 and size <= MAX_WINDOW, "a filter's window is even or too wide")
    require(max(filters.shape) <= MAX_PLANES, "a filter has too many planes")
    require(abs(filters).max() < MAX_WEIGHT, "a weight is too large")
    return int(size) // 2


def _check_evidence(evidence: Evidence, state: int, context: int) -> int:
    reach = _reach(evidence.detectors, 4, state) + 1
    count = len(evidence.detectors)
    require(0 <= evidence.signed <= count, "more signed responses than detectors")
    require(2 <= len(evidence.layers) <= MAX_LAYERS, "too few or too many layers")
    width = count + evidence.signed + 1 + context
    for layer in evidence.layers:
        reach += _reach(layer.weights, 4, width)
        width = len(layer.weights)
        require(layer.bias.shape == (width,), "a bias does not fit its layer")
    return reach


def _check_prior(prior: Prior, count: int, planes: int) -> None:
    terms = prior.terms
    require(
        terms.dtype.kind == "i" and terms.shape[1:] == (SITES, 2), "the prior's terms are wrong"
    )
    require(1 <= len(terms) <= MAX_TERMS, "the prior has too few or too many terms")
    require(terms.min() >= -1 and terms.max() < planes, "no such plane")
    require(prior.strength.shape == (2, len(terms)), "the prior's strengths do not fit its terms")
    require(prior.table.shape == (2, count, count), "the prior's table does not fit")
    require(0 < prior.alpha <= 1, "the prior's exponent is out of range")


def _check_byte_layer(layer: ByteLayer, channels: int) -> int:
    """Returns how many outputs it has."""
    weights, bias, taps = layer.weights, layer.bias, layer.taps
    require(weights.dtype == np.int8, "a layer's weights are not bytes")
    require(bias.dtype.kind == taps.dtype.kind == "i", "a layer holds other than integers")
    require(bias.ndim == 1 and taps.shape[1:] == (3,), "a layer has the wrong shape")
    require(weights.shape == (len(bias), len(taps), GROUP), "a layer's parts do not fit")
    require(weights.size and max(weights.shape) <= MAX_PLANES, "a layer is empty or too wide")
    require(bias.min() > -MAX_BIAS and bias.max() < MAX_BIAS, "a bias is too large")
    groups, offsets = taps[:, 0], taps[:, 1:].astype(float)
    require(groups.min() >= 0 and groups.max() < channels // GROUP, "a layer reads no such channel")
    require(abs(offsets).max() <= MAX_WINDOW // 2, "a layer reaches too far")
    return len(bias)


def _check_network(network: Network, state: int, inputs: int, carried: int) -> int:
    """Returns its reach."""
    reach = _reach(network.detectors, 4, state) + 1
    context = 1 + inputs + -(1 + inputs) % CONTEXT_ROUNDING
    width = _check_byte_layer(network.entry, 2 * len(network.detectors) + context + carried)
    counts = [len(network.detectors), width, network.carries]
    require(0 <= network.carries <= width, "a pass carries more channels than it has")
    require(0 <= network.fields_after <= len(network.layers) <= MAX_LAYERS, "no such layer")
    for layer in network.layers:
        require(_check_byte_layer(layer, width) == width, "a layer changes the width")
    _check_byte_layer(network.head, width)
    if network.fields is not None:
        fields, rest = divmod(_check_byte_layer(network.fields, width), 3)
        require(not rest and fields <= width and not network.fields.reach, "the fields are wrong")
        counts.append(fields)
    require(not any(count % GROUP for count in counts), "channels do not come in whole groups")
    return reach + sum(layer.reach for layer in (network.entry, *network.layers, network.head))


def _check_byte_passes(model: Model) -> int:
    """Returns their margin."""
    sites = state = model.cell.sites
    carried = margin = 0
    for step in model.passes:
        network = step.network
        if network is None or step.evidence or step.prior:
            raise ValueError("the passes are not all of one form")
        reach = _check_banks(step, sites, state)
        margin += max(reach, _check_network(network, state, model.inputs, carried))
        count, _, values = step.banks.shape[:3]
        require(values == model.values, "the passes estimate different planes")
        spreading = len(network.head.bias) - sites * (count + values)
        require(spreading in (0, 3 + sites), "the head does not fit the banks")
        state = sites + sites * values
        carried = network.carries
    return margin


def _check_float_passes(model: Model) -> int:
    """Returns their margin."""
    require(model.cell == BAYER, "only a network can work on this cell")
    inputs = state = model.inputs
    carried = margin = 0
    for step in model.passes:
        require(step.network is None, "the passes are not all of one form")
        reach = _check_banks(step, SITES, state)
        count, _, values = step.banks.shape[:3]
        if step.evidence is None:
            require(count == 1 and step.prior is None, "candidates with no evidence")
            carried = 0
        else:
            reach = max(reach, _check_evidence(step.evidence, state, inputs + carried))
            carried, verdict = (len(layer.bias) for layer in step.evidence.layers[-2:])
            require(verdict in (SITES * count, SITES * (count + values)), "the evidence is wrong")
        state = inputs + SITES * values
        margin += reach
        if step.prior is not None:
            _check_prior(step.prior, count, state)
            carried += count
    return margin


def _check_banks(step: Pass, sites: int, state: int) -> int:
    """Returns their reach."""
    reach = _reach(step.banks, 6, state)
    count, own_sites, values = step.banks.shape[:3]
    require(own_sites == sites and count <= MAX_CANDIDATES and values <= 3, "the banks are wrong")
    return reach


def check_model(model: Model, inputs: int, values: int, cell: Cell = BAYER) -> None:
    """Raises ValueError unless it reads so many planes, and ends with so many values a site."""
    require(1 <= len(model.passes) <= MAX_PASSES, "too few or too many passes")
    require(all(step.banks.ndim == 6 for step in model.passes), "a filter has the wrong shape")
    require(model.cell == cell, "the model is for another color filter array")
    require(model.inputs == inputs, "a filter does not fit its input")
    require(model.values == values, "the model estimates the wrong planes")
    check = _check_byte_passes if model.passes[0].network else _check_float_passes
    require(check(model) <= MAX_MARGIN, "the model reaches too far")
