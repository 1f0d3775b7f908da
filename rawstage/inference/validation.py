"""Checks that a model's shapes fit together, since the kernels check no bounds."""

from rawstage.errors import require
from rawstage.inference.model import SITES, Array, Evidence, Model, Prior

MAX_PLANES, MAX_CANDIDATES, MAX_WINDOW, MAX_MARGIN, MAX_PASSES = 512, 16, 9, 24, 12


def _reach(filters: Array, dimensions: int, planes: int) -> int:
    require(filters.ndim == dimensions and filters.size, "a filter has the wrong shape")
    size = filters.shape[-1]
    require(filters.shape[-3:] == (planes, size, size), "a filter does not fit its input")
    require(size % 2 and size <= MAX_WINDOW, "a filter's window is even or too wide")
    require(max(filters.shape) <= MAX_PLANES, "a filter has too many planes")
    require(abs(filters).max() < 1e4, "a weight is too large")
    return int(size) // 2


def _check_evidence(evidence: Evidence, state: int, context: int) -> int:
    reach, count = _reach(evidence.detectors, 4, state) + 1, len(evidence.detectors)
    require(0 <= evidence.signed <= count, "more signed responses than detectors")
    require(2 <= len(evidence.layers) <= MAX_PASSES, "too few or too many layers")
    width = count + evidence.signed + 1 + context
    for layer in evidence.layers:
        reach, width = reach + _reach(layer.weights, 4, width), len(layer.weights)
        require(layer.bias.shape == (width,), "a bias does not fit its layer")
    return reach


def _check_prior(prior: Prior, count: int, planes: int) -> None:
    terms = prior.terms
    require(
        terms.dtype.kind == "i" and terms.shape[1:] == (SITES, 2), "the prior's terms are wrong"
    )
    require(1 <= len(terms) <= 8 and terms.min() >= -1 and terms.max() < planes, "no such plane")
    require(prior.strength.shape == (2, len(terms)), "the prior's strengths do not fit its terms")
    require(prior.table.shape == (2, count, count), "the prior's table does not fit")
    require(0 < prior.alpha <= 1, "the prior's exponent is out of range")


def check_model(model: Model, inputs: int, final_values: int) -> None:
    require(1 <= len(model.passes) <= MAX_PASSES, "too few or too many passes")
    state, carried, margin = inputs, 0, 0
    for step in model.passes:
        reach, (count, sites, values) = _reach(step.banks, 6, state), step.banks.shape[:3]
        require(sites == SITES and count <= MAX_CANDIDATES and values <= 3, "the banks are wrong")
        if step.evidence is None:
            require(count == 1 and step.prior is None, "candidates with no evidence")
            carried = 0
        else:
            reach = max(reach, _check_evidence(step.evidence, state, inputs + carried))
            carried, verdict = (len(layer.bias) for layer in step.evidence.layers[-2:])
            require(verdict in (SITES * count, SITES * (count + values)), "the evidence is wrong")
        state, margin = inputs + SITES * values, margin + reach
        if step.prior is not None:
            _check_prior(step.prior, count, state)
            carried += count
    require(margin <= MAX_MARGIN, "the model reaches too far")
    require(state == inputs + SITES * final_values, "the model estimates the wrong planes")
