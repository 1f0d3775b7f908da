"""`merge`: one picture from the files of a burst."""

from pathlib import Path
from typing import Any, TypedDict

from rawstage.core.keywords import with_options
from rawstage.errors import InputError
from rawstage.files.protection import make_way, named_inputs
from rawstage.jobs.merging.finding import find_burst
from rawstage.jobs.merging.material import FrameReport
from rawstage.jobs.merging.raw_frames import FITS_OUTPUTS
from rawstage.options import FrameSources, MergeOptions, PathName, format_named
from rawstage.settings import build


class Merged(TypedDict):
    output: str
    frames: int  # that were given
    used: int
    notes: list[str]  # among them, which frames were left out and why
    each_frame: list[FrameReport]


@with_options(MergeOptions)
def merge(paths: FrameSources, out: PathName, **options: Any) -> Merged:
    """Reconstruct one picture from a burst, a stack or a bracket, in the first frame's geometry.

    Args:
        paths: Files or folders of RAW frames, or of finished pictures. Or arrays, with
            frames along the first axis: mosaics, or pictures of [rows, columns, 3].
        out: The file to write. Its name gives its format.

    Returns:
        How many frames were used, and for each its shift and weight, or why it was left out.

    Example:
        >>> rawstage.merge(["photo.dng"], "merged.tif", scale=1)["used"]
        1
    """
    target = Path(out)
    suffix = target.suffix.lower()
    named = format_named(suffix) or "tiff"
    if format_named(options.get("format", named)) not in ("tiff", named):
        raise InputError("merge takes its format from the output's name")
    if suffix in FITS_OUTPUTS:  # for astronomy programs, which expect light
        options["linear"] = options.get("linear") or not options.get("measure")
        options["depth"] = options.get("depth") or 32
    settings = build(MergeOptions, options | {"format": named})
    if settings.upscale != 1:
        raise InputError("merge takes its size from scale, not upscale")
    kind, files = find_burst(paths, settings)
    kind.check(settings, suffix)
    inputs = [*files, *filter(None, [settings.prior]), *named_inputs(settings)]
    make_way(target, inputs, settings.overwrite)
    frames = kind(files, settings)
    notes = frames.write(target)
    used = len(frames.material.burst.exposures)
    reports = frames.material.reports()
    return Merged(output=str(target), frames=len(files), used=used, notes=notes, each_frame=reports)
