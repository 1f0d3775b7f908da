"""`merge`: one picture from the files of a burst."""

from pathlib import Path
from typing import Any, TypedDict

from rawstage.errors import InputError
from rawstage.jobs.fusing import FORMATS, find_burst
from rawstage.jobs.material import Counter
from rawstage.jobs.naming import check_free
from rawstage.options import MergeOptions, PathName, Paths, build, sources_output_and


class Merged(TypedDict):
    output: str
    frames: int  # that were given
    used: int
    notes: list[str]  # among them, which frames were left out and why


@sources_output_and(MergeOptions)
def merge(paths: Paths, out: PathName, **options: Any) -> Merged:
    """Reconstruct one picture from a burst, a stack or a bracket, in the first frame's geometry.

    `paths` are files or folders of up to 64 RAW frames or finished pictures. `out` is the file to
    write, and its name gives its format. The keywords are the fields of `MergeOptions`.

    >>> rawstage.merge(["photo.dng"], "merged.tif", scale=1)["used"]
    1
    """
    target = Path(out)
    suffix = target.suffix.lower()
    settings = build(MergeOptions, options)
    kind, files = find_burst(paths, settings)
    if settings.upscale != 1 or settings.format not in ("tiff", FORMATS.get(suffix)):
        raise InputError("merge takes its size from scale, and its format from the output's name")
    settings = kind.options_for(settings, suffix)
    check_free(target, files, settings.overwrite)
    frames = kind(files, settings, Counter(settings.progress))
    notes = frames.write(target)
    used = len(frames.material.burst.exposures)
    return Merged(output=str(target), frames=len(files), used=used, notes=notes)
