"""Enlarges finished pictures."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from rawstage.core.picture import Picture
from rawstage.errors import InputError
from rawstage.files import archive
from rawstage.files.discovery import PICTURE_SUFFIXES, find_files
from rawstage.files.metadata.stamp import Stamp, stamped_notes
from rawstage.files.read.pictures import read_picture
from rawstage.jobs.folders.naming import Result, Task, gather, grouped, task_for
from rawstage.jobs.folders.reruns import Attempt, Job, carry_out, new_sources
from rawstage.jobs.pictures import doubling, rendered, visible_color, write_enlarged
from rawstage.options import MergeOptions, PathName, Paths


@dataclass(frozen=True)
class _Enlargement(Job[Picture]):
    options: MergeOptions

    def load(self, task: Task) -> Picture:
        return read_picture(task.source)

    def write(
        self, source: Path, loaded: Picture, target: Path, stamp: Stamp, replacing: bool
    ) -> Result:
        if self.options.prior:
            from rawstage.jobs.merging.picture_frames import enlarge_by_prior

            large, notes = enlarge_by_prior(source, loaded, self.options)
        else:
            color = visible_color(loaded)
            large = rendered(color, doubling(color), self.options.threads)
            notes = []
        notes = [*loaded.notes, *notes]
        stamp = replace(stamp, notes=stamped_notes(notes))
        write_enlarged(loaded, large, target, stamp, replacing, self.options)
        return Result(source, "converted", target, notes=tuple(notes))


def _suffix(path: Path) -> str:
    return path.suffix if path.suffix.lower() in PICTURE_SUFFIXES - {".webp"} else ".png"


def upscale_files(
    paths: Paths,
    out: PathName,
    *,
    prior: PathName | None = None,
    scale: int = 2,
    recursive: bool = False,
    overwrite: bool = False,
    no_location: bool = False,
    no_personal_data: bool = False,
    threads: int | None = None,
    progress: Callable[[Result, int], None] | None = None,
) -> list[Result]:
    """Enlarge TIFF, PNG and JPEG pictures, each in its own format. Reruns are as for `convert`.

    Args:
        paths: Pictures, and folders of them.
        out: The folder to write to.
        prior: A file from `learn_prior`, to infer detail from its examples.
        scale: 2, or with a prior 2, 4 or 8.
        recursive: Go into subfolders, and mirror them in the output.
        overwrite: Replace an earlier output.
        no_location: Leave GPS data and place names out.
        no_personal_data: Leave out all metadata but the camera's model, the lens and the exposure.
        threads: By default, all cores.
        progress: Is given each result, and the total.

    Returns:
        A result for each picture, in their order. A bad file raises nothing.

    Example:
        >>> _ = rawstage.convert("photo.dng", "small", format="jpeg")
        >>> [each.status for each in rawstage.upscale_files("small", "large")]
        ['converted']
    """
    options = MergeOptions(
        scale=scale,
        prior=prior,
        overwrite=overwrite,
        no_location=no_location,
        no_personal_data=no_personal_data,
        threads=threads,
    )
    if options.scale not in ((2, 4, 8) if prior else (2,)):
        raise InputError("scale must be 2, or with a prior 2, 4 or 8")
    described = {
        "scale": scale,
        "no_location": no_location,
        "no_personal_data": no_personal_data,
        "prior": prior and archive.digest(Path(prior)),
    }
    out = Path(out)
    found = new_sources(find_files(paths, PICTURE_SUFFIXES, recursive), out)
    tasks = [task_for(each, out, _suffix(each.path)) for each in found]
    job = _Enlargement(json.dumps(described), options)
    results = (each for group in grouped(tasks) for each in carry_out(group, job, Attempt.make))
    return gather(results, tasks, out, progress)
