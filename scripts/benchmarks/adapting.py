"""What `train` gains on one camera, leaving each photo out in turn."""

from pathlib import Path

import numpy as np

import rawstage
from benchmarks.scenes import table
from rawstage.calibrate.training.banks import NAMES, adapt_banks, photo_scene
from rawstage.profiles.format import Profile


def run(paths: list[Path]) -> None:
    scenes = [
        photo_scene(rawstage.read(each), Profile(), np.random.default_rng(0)) for each in paths
    ]
    rows = {}
    for index, path in enumerate(paths):
        outcomes = adapt_banks(scenes[:index] + scenes[index + 1 :], [scenes[index]])
        rows[path.stem] = [outcomes[name].gain for name in NAMES]
    table(["dB gained on", *NAMES], rows | {"mean": np.mean(list(rows.values()), 0)})
