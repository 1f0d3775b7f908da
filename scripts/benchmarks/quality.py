"""Demosaicing quality against time."""

from functools import partial
from pathlib import Path

import numpy as np
from synthetic.dng import mosaic_of

import rawstage
from benchmarks.inputs import QUAD, XTRANS, tiled
from benchmarks.peers import PEERS
from benchmarks.scenes import NOISE, Scene, photo_score, sensor_scores, table, with_noise
from benchmarks.speed import TIERS, best_time
from rawstage.files.write.report import figure

SENSOR = ("sensor", "with noise")


def _plot(rows: dict[str, list[float]], label: str, path: Path) -> None:
    sheet, (panel,) = figure(1)
    for name, (score, *_, seconds) in rows.items():
        panel.semilogx(seconds, score, "o", color="tab:red" if "rawstage" in name else "gray")
        panel.annotate(name.split()[1], (seconds, score), (5, -3), textcoords="offset points")
    panel.set(xlabel="seconds for 24 MP", ylabel=f"dB on {label}", title="rawstage in red")
    panel.margins(0.15)
    sheet.savefig(path)


def demosaicing(
    sets: dict[str, list[np.ndarray]], scenes: list[Scene], raw: Path, plot: Path | None
) -> None:
    large, rows = tiled(raw, 4000, 6000), {}
    for name, peer in PEERS.items():

        def run(mosaic, peer=peer):
            return peer(mosaic)[0]

        scores = [
            max(photo_score(run, each, linear) for linear in (True, False))
            for each in sets.values()
        ]
        rows[name] = [*scores, *sensor_scores(run, scenes), min(peer(large)[1] for _ in range(3))]
    for tier in TIERS:
        ours = partial(rawstage.demosaic, pattern="RGGB", quality=tier)
        scores = [photo_score(ours, each) for each in sets.values()]
        scores += sensor_scores(partial(ours, gains=(1, 1, 1), white=1), scenes)
        rows[f"rawstage {tier}"] = [*scores, best_time(partial(ours, large))]
    table(["", *sets, *SENSOR, "seconds"], rows)
    if plot:
        _plot(rows, next(iter(sets)), plot)


def patterns(scenes: list[Scene], raw: Path) -> None:
    """The other patterns, and denoising for each pattern that has it."""
    large = rawstage.demosaic(tiled(raw, 4000, 6000), "RGGB", "fast")
    cases = {
        "X-Trans": (XTRANS, {}),
        "quad Bayer": (QUAD, {}),
        "Bayer, `--denoise 1`": ("RGGB", {"denoise": 1, "noise": NOISE}),
        "Bayer, `--denoise 1 --quality best`": (
            "RGGB",
            {"denoise": 1, "noise": NOISE, "quality": "best"},
        ),
        "X-Trans, `--denoise 1`": (XTRANS, {"denoise": 1, "noise": NOISE}),
    }
    rows = {}
    for name, (pattern, options) in cases.items():
        ours = partial(rawstage.demosaic, pattern=pattern, white=1, **options)

        def score(spoil, ours=ours, pattern=pattern):
            results = (ours(spoil(mosaic_of(s.truth, pattern)), gains=s.gains) for s in scenes)
            return np.mean([s.score(each) for s, each in zip(scenes, results, strict=True)])

        clean = "" if options else score(np.asarray)
        rows[name] = [clean, score(with_noise), best_time(partial(ours, mosaic_of(large, pattern)))]
    table(["", *SENSOR, "seconds"], rows)
