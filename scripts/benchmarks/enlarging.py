"""2× from one picture, from one mosaic, and from a burst."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from synthetic.charts import CHARTS
from synthetic.dng import mosaic_of

import rawstage
from benchmarks.scenes import Scene, decibels, encoded, resized, table
from rawstage.core.spaces import SRGB_CURVE
from rawstage.inference.model import Model
from rawstage.isp.statistics import Statistics
from rawstage.isp.upscale import FORMATIONS, Upscale
from rawstage.jobs.compare import sheet
from rawstage.profiles import storage
from rawstage.runtime.driver import Rendering

LUMA = np.array([65.481, 128.553, 24.966]) / 255  # as super-resolution papers score it


def _variant(light: np.ndarray, source: str, gains, beliefs: bool, constraint: bool) -> np.ndarray:
    """A shipped model with parts switched off, and not trained again."""
    *passes, last = storage.generic().models[f"upscale-{source}"].passes
    model = Model((*passes, last if beliefs else replace(last, prior=None)))
    gains = Statistics.of(light, None).model_gains(np.asarray(gains, float), None)
    return Rendering(
        light, [Upscale(model, FORMATIONS[source] if constraint else None, gains)]
    ).array()


def _before_and_after(path: Path) -> None:
    crops = {"input": [], "Lanczos": [], "rawstage": [], "truth": []}
    names = ["small text", "saturated edges", "highlights"]
    for name in names:
        truth = encoded(CHARTS[name]())
        small = resized(truth, 0.5, Image.BICUBIC).clip(0, 1)
        ours = encoded(rawstage.upscale(SRGB_CURVE.decode(small)))
        results = (resized(small, 2, Image.NEAREST), resized(small, 2, Image.LANCZOS), ours, truth)
        for listed, result in zip(crops.values(), results, strict=True):
            listed.append(np.uint8(np.round(255 * result[44:, 44:].clip(0, 1))))
    sheet(crops, names, zoom=3).save(path)


def upscaling(sets: dict[str, list[np.ndarray]], scenes: list[Scene], picture: Path | None) -> None:
    methods = {"Lanczos": None, "rawstage": (True, True), "without BP": (False, True)}
    methods |= {"without the constraint": (True, False)}
    halves = [mosaic_of(resized(each.truth, 0.5, Image.BOX)) for each in scenes]
    halves = [
        rawstage.demosaic(m, "RGGB", gains=s.gains) for m, s in zip(halves, scenes, strict=True)
    ]

    def picture_score(truth: np.ndarray, parts) -> float:
        small = resized(truth, 0.5, Image.BICUBIC).clip(0, 1)
        large = (
            encoded(_variant(SRGB_CURVE.decode(small), "picture", (1, 1, 1), *parts))
            if parts
            else resized(small, 2, Image.LANCZOS)
        )
        return decibels(large @ LUMA, truth @ LUMA, rim=2)

    def sensor_score(scene: Scene, small: np.ndarray, parts) -> float:
        return scene.score(
            _variant(small, "sensor", scene.gains, *parts)
            if parts
            else resized(small, 2, Image.LANCZOS)
        )

    rows = {
        name: [np.mean([picture_score(truth, parts) for truth in each]) for each in sets.values()]
        + [np.mean([sensor_score(*pair, parts) for pair in zip(scenes, halves, strict=True)])]
        for name, parts in methods.items()
    }
    table(["", *sets, "from a mosaic"], rows)
    if picture:
        _before_and_after(picture)
