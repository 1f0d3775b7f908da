"""Schedules a pass that weighs its candidates by evidence in floats, and by a prior."""

import numpy as np

from rawstage.inference.model import BORDER_PAIRS, SITES, Evidence, Pass, Prior
from rawstage.inference.program import Program, reach_of
from rawstage.inference.steps import Counts, Kind, Operand, Rule, Step, margin_of


def add_float_pass(
    program: Program,
    step: Pass,
    inputs: list[Operand],
    state: list[Operand],
    carried: list[Operand],
) -> tuple[list[Operand], list[Operand]]:
    """The estimate, and what the pass carries on to the next."""
    if step.evidence is None:
        return program.add_candidates(step.banks, state, 0), []
    verdict, hidden, contrast = _add_evidence(program, step.evidence, state, inputs + carried)
    candidates = program.add_candidates(step.banks, state, margin_of(verdict))
    if step.prior is not None:
        count = len(step.banks)
        logits = [verdict[index * SITES + site] for site in range(SITES) for index in range(count)]
        hidden = hidden + _add_prior(program, step.prior, inputs, candidates, logits, contrast)
    return program.add_mix(step.banks, candidates, verdict, contrast, 1), hidden


def _add_evidence(
    program: Program, evidence: Evidence, state: list[Operand], context: list[Operand]
) -> tuple[list[Operand], list[Operand], Operand]:
    """The last layer's output, the last hidden layer, and the local contrast."""
    count = len(evidence.detectors)
    margin = margin_of(state) + reach_of(evidence.detectors) + 1
    responses = program.planes(count, margin - 1)
    program.add_filter(state, evidence.detectors, responses)
    features = program.planes(count + evidence.signed + 1, margin)
    [contrast] = program.planes(1, margin)
    rows = [response.moved(dy, 0) for dy in (-1, 0, 1) for response in responses]
    counts = Counts(detectors=count, signed=evidence.signed)
    program.add(Step(Kind.DESCRIBE, margin, [*rows, *features, contrast, program.spare], counts))
    outputs = [each.moved(0, -1) for each in features[:count]] + features[count:] + context
    for layer in evidence.layers:
        hidden = outputs
        margin += reach_of(layer.weights)
        outputs = program.planes(len(layer.bias), margin)
        rectifies = layer is not evidence.layers[-1]
        program.add_filter(hidden, layer.weights, outputs, layer.bias, rectifies)
    return outputs, hidden, contrast


def _add_prior(
    program: Program,
    prior: Prior,
    inputs: list[Operand],
    candidates: list[Operand],
    logits: list[Operand],
    contrast: Operand,
) -> list[Operand]:
    """Adds each cell's support to its logits, [site, candidate], and returns its beliefs."""
    count = len(logits) // SITES
    counts = Counts(candidates=count, kinds=len(prior.terms))
    margin = margin_of(candidates)
    field = program.field(count, count * count, margin)
    terms = program.planes(count * counts.kinds * SITES, margin)
    operands = [*logits, *field.local, contrast]
    places = np.ndindex(count, counts.kinds, SITES)
    for term, (candidate, kind, site) in zip(terms, places, strict=True):
        state = [*inputs, *candidates[candidate::count], program.zero]
        operands += [term, *(state[plane] for plane in prior.terms[kind, site])]
    program.add(Step(Kind.WEIGH, margin, operands, counts, np.r_[prior.alpha, prior.strength[0]]))
    for down, links in enumerate((field.along_rows, field.along_columns)):
        # A link to the next row is made once that row exists, and stored with the one above.
        here = (-down, 0)
        there = (0, 1 - down)
        sides = BORDER_PAIRS[down]
        cells = range(0, len(terms), SITES)
        operands = [contrast.moved(*here), contrast.moved(*there)]
        operands += [terms[cell + site].moved(*here) for cell in cells for site, _ in sides]
        operands += [terms[cell + site].moved(*there) for cell in cells for _, site in sides]
        operands += [link.moved(*here) for link in links]
        numbers = np.r_[prior.alpha, prior.strength[1], prior.table[down].ravel()]
        program.add(Step(Kind.LINK, margin, operands, counts, numbers))
    program.add_sweep(field, Rule.SUM_PRODUCT)
    program.add(Step(Kind.SETTLE, margin, logits + field.local, counts))
    return field.local
