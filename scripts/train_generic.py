#!/usr/bin/env python3
"""Train models of the generic profile from a folder of pictures. Needs the `train` extra.

A run is seeded, and picks up from its last checkpoint when started again.
"""

import argparse
import dataclasses
import time
from pathlib import Path

import numpy as np
import torch
from training.optimizer import RotatedAdam
from training.patches import Pool
from training.recipes import RECIPES, Recipe

from rawstage.files import atomic
from rawstage.profile import storage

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
    return to_numpy(network())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path, help="a folder of lossless full-color pictures")
    parser.add_argument("--raw", type=Path, nargs="*", default=[], help="Bayer RAW files too")
    parser.add_argument("--models", nargs="+", choices=RECIPES, default=list(RECIPES))
    parser.add_argument("--profile", type=Path, default=storage.GENERIC)
    parser.add_argument("--checkpoints", type=Path, default=Path("checkpoints"))
    parser.add_argument("--steps", type=int, help="in place of each recipe's own")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    pool_file = args.checkpoints / "pool.pt"
    if not pool_file.exists():
        save(pool_file, vars(Pool.gather(args.pictures, args.raw, args.seed)))
    pool = Pool(**torch.load(pool_file, mmap=True))
    for name in args.models:
        recipe = dataclasses.replace(RECIPES[name], steps=args.steps or RECIPES[name].steps)
        model = train(recipe, pool, args.seed, args.checkpoints / f"{name}.pt")
        card = f"generic: {recipe.steps} steps of {recipe.batch} patches, seed {args.seed}"
        storage.update(
            args.profile,
            lambda old, name=name, model=model, card=card: dataclasses.replace(
                old, models=old.models | {name: model}, card=old.card | {name: card}
            ),
        )


if __name__ == "__main__":
    main()
