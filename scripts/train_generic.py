#!/usr/bin/env python3
"""Train models of the generic profile from a folder of pictures. Needs the `train` extra.

A run is seeded, and picks up from its last checkpoint when started again.
"""

import argparse
import dataclasses
from pathlib import Path

import torch
from training.loop import save, to_numpy, train
from training.patches import Pool
from training.recipes import RECIPES

from rawstage.profiles import storage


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
    pool_file = args.checkpoints / "pool.pt"
    if not pool_file.exists():
        save(pool_file, vars(Pool.gather(args.pictures, args.raw, args.seed)))
    pool = Pool(**torch.load(pool_file, mmap=True))
    for name in args.models:
        recipe = dataclasses.replace(RECIPES[name], steps=args.steps or RECIPES[name].steps)
        model = to_numpy(train(recipe, pool, args.seed, args.checkpoints / f"{name}.pt"))
        card = f"generic: {recipe.steps} steps of {recipe.batch} patches, seed {args.seed}"
        storage.update(
            args.profile,
            lambda old, name=name, model=model, card=card: dataclasses.replace(
                old, models=old.models | {name: model}, card=old.card | {name: card}
            ),
        )


if __name__ == "__main__":
    main()
