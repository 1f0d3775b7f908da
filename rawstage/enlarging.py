"""Enlarges finished pictures."""

import json
from collections.abc import Callable, Generator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rawstage.color.spaces import SRGB_CURVE
from rawstage.color.tone import Encode
from rawstage.driver import Rendering
from rawstage.errors import InputError
from rawstage.files import archive, atomic, exif
from rawstage.files.discovery import PICTURE_SUFFIXES, find_files
from rawstage.files.pictures import Picture, read_picture, write_picture
from rawstage.files.stamp import Stamp
from rawstage.geometry import Resize
from rawstage.inference.upscale import FORMATIONS, Upscale
from rawstage.options import MergeOptions, PathName, Paths
from rawstage.profile import storage
from rawstage.regions import Image, Patch, Region, Stage
from rawstage.survey import Survey
from rawstage.targets import (
    Result,
    Task,
    carry_out,
    gather,
    grouped_tasks,
    inputs_among_targets,
    new_sources,
)

BLEED = 6  # pixels


class _Decode(Stage):
    """To linear RGB. Floats count as linear already."""

    def __init__(self, dtype: Any) -> None:
        codes = np.linspace(0, 1, 256**dtype.itemsize) if dtype.kind == "u" else None
        self.table = None if codes is None else SRGB_CURVE.decode(codes).astype(np.float32)

    def apply(self, patch: Patch, region: Region) -> Patch:
        values = patch.values if self.table is None else self.table[patch.values.astype(np.uint16)]
        return Patch(region, values.repeat(3 // len(values), 0))


class _Gray(Stage):
    def apply(self, patch: Patch, region: Region) -> Patch:
        return Patch(region, patch.values[1:2])


def doubling(pixels: Image) -> list[Stage]:
    """Stages that double a gray or RGB picture, leaving values from 0 to 1 in its own encoding."""
    decode = _Decode(pixels.dtype)
    gains = Survey.of(pixels, None, [decode]).inner_gains(np.ones(3), None)
    model = storage.generic().models["upscale-picture"]
    stages = [decode, Upscale(model, FORMATIONS["picture"], gains)]
    stages += [_Gray()] * (pixels.shape[2] == 1)
    return stages + [Encode(SRGB_CURVE)] * (pixels.dtype.kind == "u")


def rendered(pixels: Image, stages: list[Stage], threads: int | None) -> Image:
    """In the type, and with the channels, of `pixels`."""
    dtype = pixels.dtype if pixels.dtype.kind == "u" else np.float32
    rendering = Rendering(pixels, stages, dtype, threads=threads, channels=pixels.shape[2])
    return rendering.array().astype(pixels.dtype, copy=False)


def visible_color(picture: Picture) -> Image:
    """With whatever hides under full transparency replaced by the colors beside it."""
    color, alpha = picture.color, picture.alpha
    if alpha is None or alpha.all():
        return color
    color, known = color.copy(), alpha[..., 0] > 0
    sides: Any = (np.s_[1:], np.s_[:-1], np.s_[:, 1:], np.s_[:, :-1])
    for _ in range(BLEED):
        for here, there in zip(sides, (sides[1], sides[0], sides[3], sides[2]), strict=True):
            fill = known[there] & ~known[here]
            color[here][fill] = color[there][fill]
            known[here] |= fill
    return color


def write_enlarged(
    picture: Picture,
    color: Image,
    target: Path,
    stamp: Stamp,
    replacing: bool,
    options: MergeOptions,
) -> None:
    """Write the picture with new, larger color, and its alpha enlarged to match."""
    if (alpha := picture.alpha) is not None:
        resize = Resize([2 * side for side in alpha.shape], (color.shape[0], color.shape[1]))
        color = np.concatenate(
            [color, rendered(alpha, [*doubling(alpha), resize], options.threads)], 2
        )
    tags = exif.without_location(picture.tags) if options.no_location else picture.tags
    if options.prior is not None:
        from rawstage.multiframe.recognition import declared

        tags = declared(tags)
    with atomic.writing(target, replacing) as file:
        write_picture(file, replace(picture, pixels=color, tags=tags), target.suffix, stamp.xmp())


def upscale_files(
    paths: Paths,
    out: PathName,
    *,
    prior: PathName | None = None,
    scale: int = 2,
    recursive: bool = False,
    overwrite: bool = False,
    no_location: bool = False,
    threads: int | None = None,
    progress: Callable[[Result, int], None] | None = None,
) -> list[Result]:
    """Enlarge TIFF, PNG and JPEG pictures into the folder `out`, each in its own format.

    Names, reruns and results are as for `convert`. A `prior` from `learn_prior` infers detail from
    its examples, and allows a `scale` of 4 or 8.
    """
    options = MergeOptions(scale=scale, prior=prior, no_location=no_location, threads=threads)
    if options.scale not in ((2, 4, 8) if prior else (2,)):
        raise InputError("scale must be 2, or with a prior 2, 4 or 8")
    described = {
        "scale": scale,
        "no_location": no_location,
        "prior": prior and archive.digest(Path(prior)),
    }

    def enlarge(task: Task, target: Path, stamp: Stamp, replacing: bool) -> tuple[None, list[str]]:
        picture, notes = read_picture(task.source), list[str]()
        if prior:
            from rawstage.merging import enlarge_by_prior

            large, notes = enlarge_by_prior(task.source, picture, options)
        else:
            large = rendered(color := visible_color(picture), doubling(color), options.threads)
        write_enlarged(
            picture, large, target, replace(stamp, notes="; ".join(notes)), replacing, options
        )
        return None, notes

    def suffix(path: Path) -> str:
        return path.suffix if path.suffix.lower() in PICTURE_SUFFIXES - {".webp"} else ".png"

    found = new_sources(find_files(paths, PICTURE_SUFFIXES, recursive, Path(out)), Path(out))
    groups = grouped_tasks(found, Path(out), suffix)

    def results() -> Generator[Result, None, None]:
        inputs = inputs_among_targets(groups)
        for task in (task for group in groups for task in group):
            yield carry_out(task, json.dumps(described), overwrite, inputs, partial(enlarge, task))

    return gather(results(), found, Path(out), progress)
