"""Enlarges finished pictures."""

import json
from collections.abc import Callable, Generator
from dataclasses import replace
from functools import partial
from pathlib import Path

from rawstage.errors import InputError
from rawstage.files import archive
from rawstage.files.discovery import PICTURE_SUFFIXES, find_files
from rawstage.files.metadata.stamp import Stamp
from rawstage.files.read.pictures import read_picture
from rawstage.jobs.naming import (
    Result,
    Task,
    carry_out,
    gather,
    grouped_tasks,
    inputs_among_targets,
    new_sources,
)
from rawstage.jobs.pictures import doubling, rendered, visible_color, write_enlarged
from rawstage.options import MergeOptions, PathName, Paths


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
            from rawstage.jobs.fusing import enlarge_by_prior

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
