"""Demosaicing quality against time."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from synthetic.dng import mosaic_of

import rawstage
from benchmarks.peers import PEERS
from benchmarks.scenes import Scene, photo_score, sensor_scores, table, with_noise
from benchmarks.speed import TIERS, best_time, tiled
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
    with tempfile.TemporaryDirectory() as folder:
        paths = (s.dng(Path(folder, "a.dng"), with_noise(mosaic_of(s.truth))) for s in scenes)
        results = (rawstage.develop(path, measure=True, denoise=1) for path in paths)
        score = np.mean([scene.score(each) for scene, each in zip(scenes, results, strict=True)])
    print(f"\nWith noise, denoised: {score:.2f}")
    if plot:
        _plot(rows, next(iter(sets)), plot)
