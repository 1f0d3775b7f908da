"""`merge`: one picture from the files of a burst."""

from pathlib import Path
from typing import Any, TypedDict

from rawstage.core.keywords import with_options
from rawstage.errors import InputError
from rawstage.jobs.fusing import FORMATS, find_burst
from rawstage.jobs.material import Counter
from rawstage.jobs.naming import check_free
from rawstage.options import MergeOptions, PathName, Paths, build


class Merged(TypedDict):
    output: str
    frames: int  # that were given
    used: int
    notes: list[str]  # among them, which frames were left out and why


@with_options(MergeOptions)
def merge(paths: Paths, out: PathName, **options: Any) -> Merged:
    """Reconstruct one picture from a burst, a stack or a bracket, in the first frame's geometry.

    Args:
        paths: Files or folders of up to 64 RAW frames, or of finished pictures.
        out: The file to write. Its name gives its format.

    Returns:
        How many frames were used, and notes that name any that were left out.

    Example:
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
