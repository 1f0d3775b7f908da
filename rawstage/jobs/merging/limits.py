"""`limits`: the magnification that a camera, or a given burst, can support."""

from pathlib import Path
from typing import TypedDict

import numpy as np

from rawstage.core.arrays import Floats
from rawstage.errors import InputError
from rawstage.files import atomic
from rawstage.files.protection import make_way
from rawstage.files.write.report import drawn, figure
from rawstage.jobs.merging.finding import find_burst
from rawstage.jobs.merging.material import MAX_FUSED
from rawstage.multiframe.formation import Optics
from rawstage.multiframe.limits import SCALES, Limit, largest_supported, limit
from rawstage.options import MergeOptions, PathName, Paths, checked, number


class Limits(TypedDict):
    frames: int
    width: float
    blur: float
    noise: float
    supported_scale: float
    notes: list[str]
    scales: list[Limit]


def _plot(rows: list[Limit], target: Path, overwrite: bool) -> None:
    sheet, (null, condition, error) = figure(3)
    scales = [each["scale"] for each in rows]

    def column(name: str) -> Floats:
        return np.array([each.get(name) for each in rows], float)  # None is not drawn

    null.plot(scales, column("null_space"), "o-")
    null.set(title="Null space", ylabel="share of the unknowns")
    condition.semilogy(scales, column("condition_bound"), "o-", label="lower bound")
    condition.semilogy(scales, column("condition"), "s", label="where finite")
    condition.set(title="Condition number")
    error.plot(scales, column("expected_error"), "o-", label="all frames")
    error.plot(scales, column("single_frame_error"), "o-", label="one frame")
    error.axvline(largest_supported(rows), color="gray", linestyle=":", label="supported")
    error.set(title="Expected error", ylabel="RMS, in levels of 255")
    for panel in (null, condition, error):
        panel.set_xlabel("scale")
    condition.legend()
    error.legend()
    with atomic.writing(target, overwrite) as file:
        file.write(drawn(sheet, target.suffix[1:].lower()))


def limits(
    paths: Paths = (),
    *,
    frames: int = 8,
    width: float = 1.0,
    blur: float | None = None,
    noise: float | None = None,
    bits: int = 8,
    plot: PathName | None = None,
    overwrite: bool = False,
) -> Limits:
    """A table by scale, for the burst in `paths`, or else for `frames` randomly shifted ones.

    `width` is the photosite's and `blur` the lens's Gaussian sigma, both in pixels. `noise` is
    its deviation in levels of 255; rounding to `bits` adds its own. A burst supplies its shifts,
    and its noise and blur unless they are given. `plot` names a PNG, SVG or PDF file to draw.

    >>> rawstage.limits(frames=1)["supported_scale"] < rawstage.limits(frames=8)["supported_scale"]
    True
    """
    options = MergeOptions(blur=blur)
    frames = checked("frames", frames, number(1, MAX_FUSED, int))
    width = checked("width", width, number(0.05, 4))
    bits = checked("bits", bits, number(1, 32, int))
    given = 0.0 if noise is None else checked("noise", noise, number(0, 255)) / 255
    deviation = float(np.hypot(given, 12**-0.5 / (2**bits - 1)))
    kind, files = find_burst(paths, options) if paths else (None, [])
    if plot is not None:
        if Path(plot).suffix.lower() not in (".png", ".svg", ".pdf"):
            raise InputError("name the plot .png, .svg or .pdf")
        make_way(Path(plot), files, overwrite)

    if kind:
        material = kind(files, options).material
        shifts = material.burst.shifts()[:MAX_FUSED]
        blur = material.blur
        notes = material.notes
        if noise is None:
            deviation = material.deviation
    else:
        shifts = np.random.default_rng(0).random((frames, 2))
        shifts[0] = 0
        blur = options.blur or 0.0
        notes = []
    rows = [limit(Optics(scale, blur, width), shifts, deviation) for scale in SCALES]
    if plot is not None:
        _plot(rows, Path(plot), overwrite)
    return Limits(
        frames=len(shifts),
        width=width,
        blur=blur,
        noise=255 * deviation,
        supported_scale=largest_supported(rows),
        notes=notes,
        scales=rows,
    )
