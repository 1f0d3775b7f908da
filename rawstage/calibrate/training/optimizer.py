"""Adam in the eigenbasis of each matrix's gradient covariance (SOAP, Vyas et al. 2024).

Neighboring taps see almost the same values, which plain Adam crawls through.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.95
MEMORY = 0.99
BASIS_INTERVAL = 25  # steps between renewals, after the first so many
LONGEST_STEP = 3  # in units of a direction's usual gradient


class RotatedAdam(torch.optim.Optimizer):
    def __init__(self, parameters: Iterable[Tensor]) -> None:
        super().__init__(parameters, {})

    @torch.no_grad()
    def advance(self, rate: float) -> None:
        for parameter in self.param_groups[0]["params"]:
            if parameter.grad is not None:
                direction = _direction(torch.atleast_2d(parameter.grad), self.state[parameter])
                parameter.sub_(direction.view_as(parameter), alpha=rate)


def _direction(gradient: Tensor, state: dict[str, Any]) -> Tensor:
    rows = gradient @ gradient.mT
    columns = gradient.mT @ gradient
    if not state:
        state.update(count=0, mean=torch.zeros_like(gradient), power=torch.zeros_like(gradient))
        state.update(rows=rows, columns=columns)
    state["count"] += 1
    count = state["count"]
    state["rows"].lerp_(rows, 1 - MEMORY)
    state["columns"].lerp_(columns, 1 - MEMORY)
    if count < BASIS_INTERVAL or count % BASIS_INTERVAL == 0:
        _renew_basis(state, "rows", -2)
        _renew_basis(state, "columns", -1)
    left = state["rows basis"]
    right = state["columns basis"]
    state["mean"].lerp_(gradient, 1 - MOMENTUM)
    state["power"].lerp_((left.mT @ gradient @ right).square(), 1 - MEMORY)
    mean = left.mT @ state["mean"] @ right / (1 - MOMENTUM**count)
    spread = (state["power"] / (1 - MEMORY**count)).sqrt() + 1e-8
    return left @ (mean / spread).clamp(-LONGEST_STEP, LONGEST_STEP) @ right.mT


def _renew_basis(state: dict[str, Any], side: str, axis: int) -> None:
    key = f"{side} basis"
    covariance = state[side] / (state[side].abs().amax((-1, -2), keepdim=True) + 1e-30)
    covariance = covariance + 1e-7 * torch.eye(covariance.shape[-1], device=covariance.device)
    if key not in state:
        state[key] = torch.linalg.eigh(covariance.double())[1].flip(-1).float()
        return
    # One step of subspace iteration, strongest direction first, keeps `power` meaningful.
    turned = covariance @ state[key]
    order = (state[key] * turned).sum(-2).argsort(-1, descending=True)
    state[key] = torch.linalg.qr(turned.take_along_dim(order[..., None, :], -1))[0]
    index = order[..., None] if axis == -2 else order[..., None, :]
    state["power"] = state["power"].take_along_dim(index, axis)
