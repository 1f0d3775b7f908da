"""Whole runs, through the command line and Python, beside a plain rawpy script."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from synthetic.dng import rationals, write_dng
from synthetic.shrinking import rggb

import rawstage
from benchmarks.scenes import table, with_noise

TIERS = ("fast", "standard", "best")
RAWSTAGE = (sys.executable, "-m", "rawstage")
PLAIN_SCRIPT = """
import sys, pathlib, rawpy, tifffile
source, out = map(pathlib.Path, sys.argv[1:])
out.mkdir()
for path in source.iterdir():
    with rawpy.imread(str(path)) as raw:
        picture = raw.postprocess(use_camera_wb=True, output_bps=16)
    tifffile.imwrite(out / f"{path.stem}.tif", picture)
"""
FOLDERS = {
    "0.3 MP": (1, 480, 640),
    "24 MP": (1, 4000, 6000),
    "100 MP": (1, 8700, 11600),
    "240 MP": (1, 12650, 18976),
    "8 × 24 MP": (8, 4000, 6000),
    "200 × 0.3 MP": (200, 480, 640),
    "1000 × 0.3 MP": (1000, 480, 640),
}
# A camera and lens for which lensfun has all three corrections.
KNOWN_LENS = {
    "make": "Canon",
    "model": "Canon EOS 6D",
    "tags": [(42036, "s", 0, "EF24-105mm f/4L IS USM"), rationals(37386, 24), rationals(33437, 4)],
}


def tiled(raw: Path, rows: int, columns: int) -> np.ndarray:
    mosaic = rggb(rawstage.read(raw))
    mosaic = mosaic[: len(mosaic) // 2 * 2, : mosaic.shape[1] // 2 * 2][:rows, :columns]
    return np.pad(mosaic, ((0, rows - len(mosaic)), (0, columns - mosaic.shape[1])), "wrap")


def best_time(work: Callable[[], object], tidy: Callable[[], object] = lambda: None) -> float:
    """Of three runs; a slow job runs twice."""
    times = []
    while len(times) < (2 if sum(times) > 4 else 3):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
        tidy()
    return min(times)


def command(*words: object, **options) -> None:
    subprocess.run(list(map(str, words)), check=True, capture_output=True, **options)


def peak_memory(*words: object) -> float:
    """In MB, with the workers', and with shared pages counted once."""
    process, peak = psutil.Popen(list(map(str, words)), stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            family = (process, *process.children(recursive=True))
            peak = max(peak, sum(each.memory_full_info().pss for each in family))
        time.sleep(0.02)
    return peak / 2**20


def _fill(folder: Path, raw: Path, count: int, rows: int, columns: int) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    mosaic = tiled(raw, rows, columns)
    for index in range(count):
        write_dng(folder / f"{index}.dng", np.roll(mosaic, 2 * index, 0), **KNOWN_LENS)


def conversions(raw: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        source, out, rows = Path(scratch, "in"), Path(scratch, "out"), {}
        convert, tidy = (*RAWSTAGE, "convert", source, "-o", out), partial(shutil.rmtree, out)
        for name, shape in FOLDERS.items():
            _fill(source, raw, *shape)
            memory = f"{peak_memory(*convert):.0f}"
            tidy()
            runs = [partial(command, sys.executable, "-c", PLAIN_SCRIPT, source, out)]
            runs += [partial(command, *convert, "--quality", "fast"), partial(command, *convert)]
            runs += [partial(rawstage.convert, source, out)]
            rows[name] = [*(best_time(each, tidy) for each in runs), memory]
        table(
            ["", "rawpy script", "`fast`", "`standard`", "`standard` from Python", "peak MB"], rows
        )
        _fill(source, raw, *FOLDERS["24 MP"])
        rows = {}
        for flags in (
            "--quality standard",
            "--quality best",
            "--upscale 2",
            "--denoise 1",
            "--sharpen 1",
            "--fix-hot-pixels",
            "--fix-chromatic-aberration",
            "--fix-lens",
            "--resize 2048",
            "--compression deflate",
            "--format dng",
            "--format dng --compression lossless",
            "--format jpeg",
        ):
            seconds = best_time(partial(command, *convert, *flags.split()), tidy)
            rows[f"`{flags}`"] = [seconds, f"{peak_memory(*convert, *flags.split()):.0f}"]
            tidy()
        table(["24 MP", "seconds", "peak MB"], rows)


def start_and_vectors(raw: Path) -> None:
    code = "import numpy, rawstage, timeit; m = numpy.load('m.npy')\n"
    code += "print(min(timeit.repeat(lambda: rawstage.demosaic(m, 'RGGB'), number=1, repeat=4)))"
    with tempfile.TemporaryDirectory() as scratch:
        np.save(Path(scratch, "m.npy"), tiled(raw, 4000, 6000))
        rows = {"`--help`": [best_time(partial(command, *RAWSTAGE, "--help"))]}
        start, cold = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": scratch}
        command(*RAWSTAGE, "convert", raw, "-o", scratch, env=cold)
        rows["first run, compiling"] = [time.perf_counter() - start]
        avx2 = cold | {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}
        output = subprocess.check_output([sys.executable, "-c", code], cwd=scratch, env=avx2)
        rows["`demosaic` at 24 MP, `standard`, held to AVX2"] = [float(output)]
    table(["", "seconds"], rows)


def merging(raw: Path) -> None:
    """Eight 12 MP frames, each a whole number of cells further on."""
    with tempfile.TemporaryDirectory() as scratch:
        source, out, mosaic = Path(scratch, "in"), Path(scratch, "out"), tiled(raw, 3016, 4016)
        source.mkdir()
        for n in range(8):
            write_dng(source / f"{n}.dng", with_noise(mosaic[2 * n :, 2 * n :][:3000, :4000], n))
        convert = partial(command, *RAWSTAGE, "convert", source, "-o", out, "--upscale", 2)
        rows = {"`convert --upscale 2`": [best_time(convert, partial(shutil.rmtree, out)), ""]}
        start, memory = (
            time.perf_counter(),
            peak_memory(*RAWSTAGE, "merge", source, "-o", out / "a.tif"),
        )
        rows["`merge`"] = [time.perf_counter() - start, f"{memory:.0f}"]
    table(["8 × 12 MP", "seconds", "peak MB"], rows, 1)
