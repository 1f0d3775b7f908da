"""Adam in the eigenbasis of each matrix's gradient covariance (SOAP, Vyas et al. 2024).

Neighboring taps see almost the same values, which plain Adam crawls through.
"""

import torch

MOMENTUM, MEMORY, BASIS_INTERVAL = 0.95, 0.99, 25


class RotatedAdam(torch.optim.Optimizer):
    def __init__(self, parameters) -> None:
        super().__init__(parameters, {"lr": 0.0})

    @torch.no_grad()
    def advance(self, rate: float) -> None:
        for parameter in self.param_groups[0]["params"]:
            if parameter.grad is not None:
                gradient = torch.atleast_2d(parameter.grad)
                direction = self._direction(gradient, self.state[parameter])
                parameter.sub_(direction.view_as(parameter), alpha=rate)

    def _direction(self, gradient: torch.Tensor, state: dict) -> torch.Tensor:
        if not state:
            state.update(count=0, mean=torch.zeros_like(gradient), power=torch.zeros_like(gradient))
            state.update(rows=gradient @ gradient.mT, columns=gradient.mT @ gradient)
        count = state["count"] = state["count"] + 1
        state["rows"].lerp_(gradient @ gradient.mT, 1 - MEMORY)
        state["columns"].lerp_(gradient.mT @ gradient, 1 - MEMORY)
        if count < BASIS_INTERVAL or count % BASIS_INTERVAL == 0:
            self._renew_basis(state, "rows", -2)
            self._renew_basis(state, "columns", -1)
        left, right = state["rows basis"], state["columns basis"]
        state["mean"].lerp_(gradient, 1 - MOMENTUM)
        state["power"].lerp_((left.mT @ gradient @ right).square(), 1 - MEMORY)
        spread = (state["power"] / (1 - MEMORY**count)).sqrt() + 1e-8
        return left @ (left.mT @ state["mean"] @ right / spread) @ right.mT / (1 - MOMENTUM**count)

    @staticmethod
    def _renew_basis(state: dict, side: str, axis: int) -> None:
        covariance, key = state[side], f"{side} basis"
        covariance = covariance / (covariance.abs().amax((-1, -2), keepdim=True) + 1e-30)
        covariance = covariance + 1e-7 * torch.eye(covariance.shape[-1])
        if key not in state:
            state[key] = torch.linalg.eigh(covariance.double())[1].flip(-1).float()
            return
        # One step of subspace iteration, strongest direction first, keeps `power` meaningful.
        turned = covariance @ state[key]
        order = (state[key] * turned).sum(-2).argsort(-1, descending=True)
        state[key] = torch.linalg.qr(turned.take_along_dim(order[..., None, :], -1))[0]
        index = order[..., None] if axis == -2 else order[..., None, :]
        state["power"] = state["power"].take_along_dim(index, axis)
