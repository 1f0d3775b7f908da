"""The training loop: seeded by step, so that a resumed run goes on exactly as it would have."""

import dataclasses
import time
from pathlib import Path

import numpy as np
import torch

from rawstage.files import atomic
from training.optimizer import RotatedAdam
from training.patches import Pool
from training.recipes import Recipe

CHECKPOINT_STEPS, WARM_UP_STEPS, DECAY_SHARE = 1000, 100, 0.7
ERROR_FLOOR = 5e-5  # below this, a patch's error stops counting for more


def to_numpy(value):
    if isinstance(value, torch.Tensor):
        return value.detach().numpy()
    if dataclasses.is_dataclass(value):
        return type(value)(**{name: to_numpy(each) for name, each in vars(value).items()})
    return tuple(map(to_numpy, value)) if isinstance(value, tuple) else value


def save(path: Path, state: dict) -> None:
    with atomic.writing(path) as file:
        torch.save(state, file)


def train(recipe: Recipe, pool: Pool, seed: int, checkpoint: Path):
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(seed)
    network = recipe.task.network(recipe.passes, recipe.alpha)
    optimizer, start = RotatedAdam(network.parameters()), 0
    if checkpoint.exists():
        state = torch.load(checkpoint)
        network.load_state_dict(state["network"])
        optimizer.load_state_dict(state["optimizer"])
        start = state["step"]
    losses, began = [], time.monotonic()
    for step in range(start + 1, recipe.steps + 1):
        rng = np.random.default_rng((seed, step))
        errors = recipe.task.errors(network(), pool, rng, recipe.batch, recipe.size)
        loss = (errors + ERROR_FLOOR).log().mean()
        optimizer.zero_grad()
        loss.backward()
        if torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0).isfinite():
            share = min(step / WARM_UP_STEPS, 1, (1 - step / recipe.steps) / DECAY_SHARE)
            optimizer.advance(recipe.rate * share)
            losses.append(loss.item())
        if step % CHECKPOINT_STEPS == 0 or step == recipe.steps:
            state = {"network": network.state_dict(), "optimizer": optimizer.state_dict()}
            save(checkpoint, state | {"step": step})
            decibels, seconds = -10 * np.mean(losses) / np.log(10), time.monotonic() - began
            print(f"{checkpoint.stem} {step}: {decibels:.2f} dB, {seconds:.0f} s", flush=True)
            losses.clear()
    return network()
