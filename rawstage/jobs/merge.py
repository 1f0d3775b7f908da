"""`merge`: one picture from the files of a burst."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from rawstage.core.picture import Picture
from rawstage.core.stage import Stage
from rawstage.errors import InputError
from rawstage.files.metadata.stamp import Stamp
from rawstage.isp.geometry import Resize
from rawstage.jobs.fusing import Counter, fusing, merged_picture
from rawstage.jobs.material import Material, burst_files, material_of
from rawstage.jobs.naming import check_free
from rawstage.jobs.output import write_output
from rawstage.jobs.pictures import write_enlarged
from rawstage.jobs.prior import declared
from rawstage.options import MergeOptions, PathName, Paths, build, sources_output_and
from rawstage.pipeline.order import render, steps_for
from rawstage.pipeline.plan import Plan

CLEAN = 0.005  # with less noise than this, denoising gains nothing
FORMATS: dict[str, Any] = {
    ".tif": "tiff",
    ".tiff": "tiff",
    ".dng": "dng",
    ".jpg": "jpeg",
    ".jpeg": "jpeg",
}
FOR_PICTURES = {
    "scale",
    "prior",
    "blur",
    "threads",
    "overwrite",
    "no_location",
    "progress",
    "format",
}


def _write_raw(
    material: Material, options: MergeOptions, target: Path, counter: Stage
) -> list[str]:
    plan = material.first
    assert isinstance(plan, Plan)
    size, fuse, notes = fusing(material, options, plan.model_gains)
    # The burst corrects a guess from the first frame. That guess is best without its noise.
    denoise = options.denoise or float(
        len(material.burst.exposures) > 1 and material.deviation > CLEAN
    )
    upscale = 2 if options.scale > 1 else 1
    guess = replace(
        plan,
        options=replace(options, denoise=denoise, upscale=upscale),
        noise=material.noise if denoise else None,
        scale=upscale,
    )
    guessing = steps_for(guess)
    capture = plan.capture
    if options.prior is not None:
        capture = replace(
            capture, metadata=replace(capture.metadata, tags=declared(capture.metadata.tags))
        )
    plan = replace(plan, capture=capture, scale=options.scale, notes=(*plan.notes, *notes))
    steps = steps_for(plan)._replace(
        demosaic=guessing.demosaic,
        upscale=[*guessing.upscale, Resize(guess.enlarged(capture.size), size), *fuse, counter],
    )
    write_output(plan, options, target, Stamp("burst", ""), options.overwrite, render(plan, steps))
    return list(dict.fromkeys(plan.notes))


@sources_output_and(MergeOptions)
def merge(paths: Paths, out: PathName, **options: Any) -> dict[str, Any]:
    """Reconstruct the file `out` from a burst, in the first frame's geometry.

    The keywords are the fields of `MergeOptions`. The result names any frames that were left out.
    """
    target, settings = Path(out), build(MergeOptions, options)
    files, finished = burst_files(paths, settings)
    suffix = target.suffix.lower()
    if suffix not in ({*FORMATS, ".png"} - {".dng"} if finished else FORMATS):
        raise InputError(f"name the output .tif, .jpg or {'.png' if finished else '.dng'}")
    if settings.upscale != 1 or settings.format not in ("tiff", FORMATS.get(suffix)):
        raise InputError("merge takes its size from scale, and its format from the output's name")
    defaults = vars(MergeOptions())
    changed = {name for name, value in vars(settings).items() if value != defaults[name]}
    if finished and (unfit := sorted(changed - FOR_PICTURES)):
        raise InputError(f"{unfit[0]} is for RAW frames, not finished pictures")
    settings = settings if finished else replace(settings, format=FORMATS[suffix])
    check_free(target, files, settings.overwrite)
    counter = Counter(settings.progress, len(files))
    material = material_of(files, finished, settings, counter.tick)
    if isinstance(material.first, Picture):
        color, notes = merged_picture(material, settings, counter)
        write_enlarged(
            material.first,
            color,
            target,
            Stamp("burst", "", "; ".join(notes)),
            settings.overwrite,
            settings,
        )
    else:
        notes = _write_raw(material, settings, target, counter)
    return {
        "output": str(target),
        "frames": len(files),
        "used": len(material.burst.exposures),
        "notes": notes,
    }
