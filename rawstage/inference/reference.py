"""The model as plain array code: what is trained, and what the kernels are tested against.

Arrays are [batch, planes, rows, columns]. Filters keep only the cells that they cover fully, so
the result is smaller than the input by an equal margin all round.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rawstage.inference.model import (
    BORDER_PAIRS,
    CONTRAST_FLOOR,
    GAMMA,
    INNER_PAIRS,
    MAX_PAIR_COST,
    RATIO_FLOOR,
    SITES,
    TOE,
    Array,
    Evidence,
    Layer,
    Model,
    Pass,
    Prior,
)


def compress(light: Array, xp: Array = np) -> Array:
    return xp.sign(light) * ((abs(light) + TOE**GAMMA) ** (1 / GAMMA) - TOE)


def expand(values: Array, xp: Array = np) -> Array:
    return xp.sign(values) * ((abs(values) + TOE) ** GAMMA - TOE**GAMMA)


def trim(array: Array, size: tuple[int, ...]) -> Array:
    """The middle of the last two axes."""
    margin = (array.shape[-1] - size[-1]) // 2
    return array[..., margin:-margin, margin:-margin] if margin else array


def align(*arrays: Array) -> list[Array]:
    smallest = min(array.shape[-2:] for array in arrays)
    return [trim(array, smallest) for array in arrays]


class Reference:
    """Runs a model with NumPy. Training overrides the primitives that come first."""

    xp: Array = np

    def correlate(self, planes: Array, weights: Array) -> Array:
        windows = sliding_window_view(planes, weights.shape[-2:], (2, 3))
        return np.tensordot(windows, weights, ((1, 4, 5), (1, 2, 3))).transpose(0, 3, 1, 2)

    def layer(self, planes: Array, layer: Layer) -> Array:
        return self.correlate(planes, layer.weights) + layer.bias[:, None, None]

    def rectify(self, array: Array) -> Array:
        return array.clip(0)

    def pool(self, planes: Array) -> Array:
        return sliding_window_view(planes, (3, 3), (2, 3)).mean((-2, -1))

    def softmax(self, logits: Array) -> Array:
        odds = np.exp(logits - logits.max(1, keepdims=True))
        return odds / odds.sum(1, keepdims=True)

    def log(self, array: Array) -> Array:
        """For the evidence's features, where the kernels take it roughly."""
        return self.xp.log(array)

    def constant(self, array: Array) -> Array:
        """Marks what training must not differentiate."""
        return array

    def join(self, *arrays: Array) -> Array:
        return self.xp.concatenate(align(*arrays), 1)

    def run(self, model: Model, inputs: Array) -> Array:
        """The final state: the input planes, then the estimate."""
        state, carried = inputs, list[Array]()
        for step in model.passes:
            estimate, carried = self.run_pass(step, inputs, state, carried)
            state = self.join(inputs, estimate)
        return state

    def run_pass(
        self, step: Pass, inputs: Array, state: Array, carried: list[Array]
    ) -> tuple[Array, list[Array]]:
        count, _, values = step.banks.shape[:3]
        candidates = self.correlate(state, step.banks.reshape(-1, *step.banks.shape[3:]))
        if step.evidence is None:
            return candidates, []
        verdict, hidden, contrast = self.weigh(step.evidence, state, [inputs, *carried])
        candidates, verdict, contrast, inputs = align(candidates, verdict, contrast, inputs)
        batch, size = len(inputs), inputs.shape[-2:]
        candidates = candidates.reshape(batch, count, SITES * values, *size)
        logits = verdict[:, : count * SITES].reshape(batch, count, SITES, *size)
        carried = [hidden]
        if step.prior is not None:
            inner, pairs = self.costs(step.prior, inputs, candidates, contrast)
            local = logits.mean(2)
            support = self.propagate(local - inner, *pairs) - inner
            logits = logits + support[:, :, None]
            carried.append(self.softmax(local + support))
        candidates = candidates.reshape(batch, count, SITES, values, *size)
        estimate = self.choose(candidates, logits).reshape(batch, -1, *size)
        if verdict.shape[1] > count * SITES:
            estimate = estimate + verdict[:, count * SITES :] * contrast
        return estimate, carried

    def choose(self, candidates: Array, logits: Array) -> Array:
        return (candidates * self.softmax(logits)[:, :, :, None]).sum(1)

    def weigh(
        self, evidence: Evidence, state: Array, context: list[Array]
    ) -> tuple[Array, Array, Array]:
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
        self, prior: Prior, inputs: Array, candidates: Array, contrast: Array
    ) -> tuple[Array, list[Array]]:
        """Each candidate's own cost, then each pair's along rows and along columns."""
        candidates, contrast = self.constant(candidates), self.constant(contrast) + CONTRAST_FLOOR
        planes = [inputs[:, None, index] for index in range(inputs.shape[1])]
        planes += [candidates[:, :, index] for index in range(candidates.shape[2])] + [0]
        kinds = [[planes[a] - planes[b] for a, b in sites] for sites in prior.terms.tolist()]

        def penalty(derivatives: list[Array], scale: Array) -> Array:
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
        return inner, pairs

    def propagate(self, local: Array, along_rows: Array, along_columns: Array) -> Array:
        """The log product of the messages into each cell, by sweeps along rows, then columns."""
        across = self.sweep(local.swapaxes(-1, -2), along_rows.swapaxes(-1, -2)).swapaxes(-1, -2)
        return across + self.sweep(local + across, along_columns)

    def sweep(self, local: Array, costs: Array) -> Array:
        """Exact sum-product on each column, as the log product of its two messages."""
        likelihoods = list(self.xp.moveaxis(self.softmax(local), -2, 0))
        links = self.xp.moveaxis(self.xp.exp(-costs.clip(-MAX_PAIR_COST, MAX_PAIR_COST)), -2, 0)

        def send(nodes: list[Array], edges: list[Array]) -> list[Array]:
            messages = [self.xp.ones_like(nodes[0])]
            for node, edge in zip(nodes, edges, strict=False):
                message = ((node * messages[-1])[:, :, None] * edge).sum(1)
                messages.append(message / message.sum(1)[:, None])
            return messages

        down = send(likelihoods, list(links))
        up = send(likelihoods[::-1], list(links.swapaxes(2, 3))[::-1])[::-1]
        return self.xp.log(self.xp.stack(down, -2) * self.xp.stack(up, -2))
