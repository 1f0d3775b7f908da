"""What `train` claims and what it truly gains, through simulated cameras."""

import tempfile
import time
from pathlib import Path

import numpy as np
from synthetic.cameras import gain_over_generic, shoot

import rawstage
from benchmarks.scenes import table
from rawstage.core.spaces import SRGB_CURVE

BLURS = (0.3, 0.5, 0.7, 0.9, 1.1)
DEEP_BLURS = (0.9,)
PHOTOS = 8
UNSEEN = 8
CHOICES = {"fast": {"quality": "fast"}, "standard": {}, "denoise": {"denoise": 1}}


def _spread(pictures: list[np.ndarray], count: int) -> list[np.ndarray]:
    chosen = pictures[:: max(len(pictures) // count, 1)][:count]
    return [0.8 * SRGB_CURVE.decode(each) for each in chosen]


def run(learned: list[np.ndarray], unseen: list[np.ndarray], deep: bool) -> None:
    learned = _spread(learned, PHOTOS)
    unseen = _spread(unseen, UNSEEN)
    rows = {}
    for blur in DEEP_BLURS if deep else BLURS:
        with tempfile.TemporaryDirectory() as folder:
            profile = Path(folder, "trained.rsp")
            files = [
                shoot(Path(folder, f"{n}.dng"), each, blur, n) for n, each in enumerate(learned)
            ]
            began = time.process_time()
            claims = rawstage.train(files, profile, deep=deep)
            print(f"blur {blur}: {time.process_time() - began:.0f} CPU seconds", flush=True)
            for name in (name for name in CHOICES if name in claims):
                gains = [
                    gain_over_generic(profile, unseen, each, **CHOICES[name])
                    for each in (blur, BLURS[0])
                ]
                rows[f"{blur}, `{name}`"] = [claims[name]["gain_db"], *gains]
    table(["blur and model", "claimed", "true", f"true at a blur of {BLURS[0]}"], rows)
