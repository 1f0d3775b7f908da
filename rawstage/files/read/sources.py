"""Reads any source into a `Capture`, with the user's overrides."""

from dataclasses import replace

import numpy as np
import rawpy

from rawstage.core.capture import Capture, Levels
from rawstage.errors import FileError
from rawstage.files.read.bare import bare_capture, bare_mosaic
from rawstage.files.read.raw import Source, contents, read_raw
from rawstage.options import Overrides, build


def read(
    source: Source | Capture,
    pattern: str | None = None,
    black: object = None,
    white: float | None = None,
) -> Capture:
    """Read a path, bytes, binary file or open rawpy image. `pattern` is for bare mosaics."""
    return read_capture(
        source, build(Overrides, {"pattern": pattern, "black": black, "white": white})
    )


def read_capture(
    source: Source | Capture, overrides: Overrides, frame: int | None = None
) -> Capture:
    pattern, black, white = overrides
    if isinstance(source, Capture):
        capture = source
    elif isinstance(source, rawpy.RawPy):
        capture = read_raw(source)
    else:
        data = contents(source)
        mosaic = bare_mosaic(data) if pattern or data.startswith(b"\x93NUMPY") else None
        capture = read_raw(data) if mosaic is None else bare_capture(mosaic, pattern, white)
    levels = capture.levels
    if (black is not None or white is not None) and capture.pattern is None:
        note = "passed over the black and white levels given: they are for Bayer mosaics"
        return replace(capture, notes=(*capture.notes, note))
    if black is not None:
        levels = Levels.uniform(black, levels.white)
    if white is not None:
        levels = replace(levels, white=np.array([white], float))
    if not (levels.black.max((1, 2)) < levels.white).all():
        top, bottom = levels.white.min(), levels.black.max()
        raise FileError(f"the white level, {top:g}, is not above the black level, {bottom:g}")
    return replace(capture, levels=levels)
