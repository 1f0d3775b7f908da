"""The model as plain array code: what is trained, and what the kernels are tested against.

Arrays are [batch, planes, rows, columns]. Filters keep only the cells that they cover fully, so
the result is smaller than the input by an equal margin all round. Bytes are held as floats, in
which all their sums are exact.
"""

from types import ModuleType
from typing import cast

import numpy as np

from rawstage.core.arrays import Floats
from rawstage.inference import model as form
from rawstage.inference.cells import Cell
from rawstage.inference.model import (
    BORDER_PAIRS,
    CONTRAST_FLOOR,
    GAMMA,
    INNER_PAIRS,
    MAX_PAIR_COST,
    MIDDLE,
    RATIO_FLOOR,
    SITES,
    TOE,
    TOP,
    ByteLayer,
    Evidence,
    Model,
    Network,
    Pass,
    Prior,
)
from rawstage.inference.primitives import ACROSS, DOWN, Primitives, align, trim
from rawstage.runtime.words import WEIGHT_BITS


def compress(light: Floats, xp: ModuleType = np) -> Floats:
    return xp.sign(light) * ((abs(light) + TOE**GAMMA) ** (1 / GAMMA) - TOE)


def expand(values: Floats, xp: ModuleType = np) -> Floats:
    return xp.sign(values) * ((abs(values) + TOE) ** GAMMA - TOE**GAMMA)


class Reference(Primitives):
    """Runs a model with NumPy. The top left cell of the inputs is not a swapped one."""

    def run(self, model: Model, inputs: Floats) -> Floats:
        """The final state: the filtered input planes, then the estimate."""
        state = filtered = inputs[:, : model.filtered]
        carried: list[Floats] = []
        for step in model.passes:
            estimate, carried = self.run_pass(step, model.cell, inputs, state, carried)
            state = self.join(filtered, estimate)
        return state

    def run_pass(
        self, step: Pass, cell: Cell, inputs: Floats, state: Floats, carried: list[Floats]
    ) -> tuple[Floats, list[Floats]]:
        """The estimate, and what the pass carries on to the next."""
        candidates = self.correlate(state, step.banks.reshape(-1, *step.banks.shape[3:]))
        if step.network is not None:
            verdict, hidden, contrast = self.judge(step.network, cell, inputs, state, carried)
            estimate = self.decide(step, cell, *align(candidates, verdict, contrast, inputs))
            return estimate, [hidden[:, : step.network.carries]]
        if step.evidence is not None:
            verdict, hidden, contrast = self.weigh(step.evidence, state, [inputs, *carried])
            estimate, beliefs = self.agree(step, *align(candidates, verdict, contrast, inputs))
            return estimate, [hidden, *beliefs]
        return candidates, []

    # The byte form.

    def activate(self, channels: Floats, layer: ByteLayer, residual: bool = False) -> Floats:
        result = self.rounded(self.sums(channels, layer) / 2**WEIGHT_BITS)
        if residual:
            result = result + trim(channels, result.shape)
        return result.clip(0, TOP)

    def judge(
        self, network: Network, cell: Cell, inputs: Floats, state: Floats, carried: list[Floats]
    ) -> tuple[Floats, Floats, Floats]:
        """The head's output, the last hidden layer, and the local contrast."""
        responses = self.correlate(state, network.detectors)
        contrast = self.pool(abs(responses).mean(1)[:, None])
        level = contrast + CONTRAST_FLOOR
        ratios = trim(responses, level.shape) * (form.RATIO_STEPS / level)
        padding = -(1 + inputs.shape[1]) % form.CONTEXT_ROUNDING
        features = self.join(
            ratios + MIDDLE,
            2 * abs(ratios),
            form.LOG_CONTRAST_STEPS * self.xp.log(level),
            form.INPUT_STEPS * inputs[:, : cell.sites] + form.MEASURED_OFFSET,
            form.INPUT_STEPS * inputs[:, cell.sites :] + form.NOISE_OFFSET,
            *[0 * self.constant(level)] * padding,
        )
        hidden = self.join(self.rounded(features).clip(0, TOP), *carried)
        hidden = self.activate(hidden, network.entry)
        for layer in network.layers[: network.fields_after]:
            hidden = self.activate(hidden, layer, residual=True)
        if network.fields is not None:
            said = self.activate(hidden, network.fields)
            count = said.shape[1] // 3
            odds, along_rows, along_columns = (said[:, n * count :][:, :count] for n in range(3))
            beliefs = self.two_state_beliefs(odds - MIDDLE, along_rows, along_columns)
            hidden = self.join(beliefs + MIDDLE, hidden[:, count:])
        for layer in network.layers[network.fields_after :]:
            hidden = self.activate(hidden, layer, residual=True)
        return self.sums(hidden, network.head) / form.VERDICT_UNIT, hidden, contrast

    def decide(
        self,
        step: Pass,
        cell: Cell,
        candidates: Floats,
        verdict: Floats,
        contrast: Floats,
        inputs: Floats,
    ) -> Floats:
        """The estimate, by a network's verdict."""
        count, sites, values = step.banks.shape[:3]
        batch, _, *size = inputs.shape
        candidates = candidates.reshape(batch, count, sites, values, *size)
        logits = 2 * verdict[:, : count * sites].reshape(batch, count, sites, *size)
        rest = verdict[:, count * sites :]
        estimate = self.choose(candidates, logits).reshape(batch, -1, *size)
        estimate = estimate + rest[:, : sites * values] * contrast / 2
        if not step.spreads_color:
            return estimate
        state = self.join(inputs[:, :sites], estimate)
        return self.spread_color(cell, state, rest[:, sites * values :], self.constant(contrast))

    def spread_color(self, cell: Cell, state: Floats, verdict: Floats, contrast: Floats) -> Floats:
        """Carries sure color into cells that cannot tell, and blends that into the estimate."""
        xp = self.xp
        batch, _, *size = state.shape
        estimate = state[:, cell.sites :].reshape(batch, cell.sites, -1, *size)
        values = estimate.shape[2]
        rgb = state[:, cell.rgb_planes(values).ravel().tolist()].reshape(batch, -1, 3, *size)
        color = rgb.mean(1)[:, ::2] - rgb.mean(1)[:, 1:2]
        if cell.swaps:
            color = self.swapped(color)

        weights = xp.exp((2 * verdict[:, :3]).clip(-form.MAX_LOG_WEIGHT, form.MAX_LOG_WEIGHT))
        precision = weights[:, :1] / (form.CONTRAST_DOUBT * (contrast + CONTRAST_FLOOR) + 1) ** 2
        edges = []
        for axis, weight in ((ACROSS, weights[:, 1:2]), (DOWN, weights[:, 2:3])):
            step = self.constant(abs(xp.roll(color, -1, axis) - color).mean(1)[:, None])
            prior = (form.STEP_SCALE * step + 1) ** (form.ALPHA - 2)
            edges.append(form.LINK_STRENGTH * weight * prior)
        color = self.gaussian_means(color, precision, *edges)

        if cell.swaps:
            color = self.swapped(color)
        color = self.join(color[:, :1], 0 * color[:, :1], color[:, 1:])
        if values == 3:
            level = (rgb - color[:, None]).mean(2)
        else:
            level = state[:, : cell.sites] - color[:, cell.colors.tolist()]
        wanted = color[:, cell.targets(values).ravel().tolist()].reshape(estimate.shape)
        weight = (1 + xp.tanh(verdict[:, 3:, None] - 1)) / 2
        estimate = estimate + weight * (level[:, :, None] + wanted - estimate)
        return estimate.reshape(batch, -1, *size)

    # The float form.

    def agree(
        self, step: Pass, candidates: Floats, verdict: Floats, contrast: Floats, inputs: Floats
    ) -> tuple[Floats, list[Floats]]:
        """The estimate, and each cell's beliefs if the pass has a prior."""
        count, _, values = step.banks.shape[:3]
        batch, _, *size = inputs.shape
        candidates = candidates.reshape(batch, count, SITES * values, *size)
        logits = verdict[:, : count * SITES].reshape(batch, count, SITES, *size)
        beliefs = []
        if step.prior is not None:
            inner, pairs = self.costs(step.prior, inputs, candidates, contrast)
            local = logits.mean(2)
            support = self.propagate(local - inner, *pairs) - inner
            logits = logits + support[:, :, None]
            beliefs.append(self.softmax(local + support))
        candidates = candidates.reshape(batch, count, SITES, values, *size)
        estimate = self.choose(candidates, logits).reshape(batch, -1, *size)
        if verdict.shape[1] > count * SITES:
            estimate = estimate + verdict[:, count * SITES :] * contrast
        return estimate, beliefs

    def weigh(
        self, evidence: Evidence, state: Floats, context: list[Floats]
    ) -> tuple[Floats, Floats, Floats]:
        """The last layer's output, the last hidden layer, and the local contrast."""
        responses = self.correlate(state, evidence.detectors)
        magnitudes = self.pool(abs(responses))
        contrast = magnitudes.mean(1)[:, None]
        scale = 1 / (contrast + CONTRAST_FLOOR)
        hidden = self.join(
            self.log(magnitudes * scale + RATIO_FLOOR),
            trim(responses[:, : evidence.signed], scale.shape) * scale,
            self.log(scale) / 4 - 1,
            *context,
        )
        for layer in evidence.layers[:-1]:
            hidden = self.rectify(self.layer(hidden, layer))
        return self.layer(hidden, evidence.layers[-1]), hidden, contrast

    def costs(
        self, prior: Prior, inputs: Floats, candidates: Floats, contrast: Floats
    ) -> tuple[Floats, list[Floats]]:
        """Each candidate's own cost, then each pair's along rows and along columns."""
        candidates, contrast = self.constant(candidates), self.constant(contrast) + CONTRAST_FLOOR
        planes = [inputs[:, None, index] for index in range(inputs.shape[1])]
        planes += [candidates[:, :, index] for index in range(candidates.shape[2])]
        planes.append(0 * planes[0])
        kinds = [[planes[a] - planes[b] for a, b in sites] for sites in prior.terms.tolist()]

        def penalty(derivatives: list[Floats], scale: Floats) -> Floats:
            return sum((abs(each) + 1e-9) ** prior.alpha for each in derivatives) * scale

        inner = sum(
            strength * penalty([kind[a] - kind[b] for a, b in INNER_PAIRS], contrast**-prior.alpha)
            for strength, kind in zip(prior.strength[0], kinds, strict=True)
        )
        pairs = []
        neighbors = ((np.s_[..., :-1], np.s_[..., 1:]), (np.s_[..., :-1, :], np.s_[..., 1:, :]))
        for (here, there), sides, table in zip(neighbors, BORDER_PAIRS, prior.table, strict=True):
            scale = ((contrast[here] + contrast[there])[:, None] / 2) ** -prior.alpha
            cost = table[:, :, None, None]
            for strength, kind in zip(prior.strength[1], kinds, strict=True):
                steps = [kind[a][here][:, :, None] - kind[b][there][:, None] for a, b in sides]
                cost = cost + strength * penalty(steps, scale)
            pairs.append(cost)
        return cast(Floats, inner), pairs

    def propagate(self, local: Floats, along_rows: Floats, along_columns: Floats) -> Floats:
        """The log product of the messages into each cell, by sweeps along rows, then columns."""
        across = self.sweep(local.swapaxes(-1, -2), along_rows.swapaxes(-1, -2)).swapaxes(-1, -2)
        return across + self.sweep(local + across, along_columns)

    def sweep(self, local: Floats, costs: Floats) -> Floats:
        """Exact sum-product on each column, as the log product of its two messages."""
        likelihoods = list(self.xp.moveaxis(self.softmax(local), -2, 0))
        links = self.xp.moveaxis(self.xp.exp(-costs.clip(-MAX_PAIR_COST, MAX_PAIR_COST)), -2, 0)

        def send(nodes: list[Floats], edges: list[Floats]) -> list[Floats]:
            messages = [self.xp.ones_like(nodes[0])]
            for node, edge in zip(nodes, edges, strict=False):
                message = ((node * messages[-1])[:, :, None] * edge).sum(1)
                messages.append(message / message.sum(1)[:, None])
            return messages

        down = send(likelihoods, list(links))
        up = send(likelihoods[::-1], list(links.swapaxes(2, 3))[::-1])[::-1]
        return self.xp.log(self.xp.stack(down, -2) * self.xp.stack(up, -2))
