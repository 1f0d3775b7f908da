"""Reads any source into a `Capture`, with the user's overrides."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import rawpy

from rawstage.core.arrays import Pixels
from rawstage.core.camera_color import UNCOLORED
from rawstage.core.capture import Capture, Levels
from rawstage.core.keywords import with_options
from rawstage.core.regions import whole
from rawstage.errors import FileError, InputError
from rawstage.files.metadata.reading import with_sidecars
from rawstage.files.read.bare import Stack, bare_capture, given_cfa, given_white
from rawstage.files.read.contents import Stored, all_of, opened, parsing
from rawstage.files.read.damage import check_for_holes
from rawstage.files.read.frames import Frame, stack_in
from rawstage.files.read.raw import Source, read_open_image, read_raw
from rawstage.options import Array, Overrides
from rawstage.parsing import as_array, checked, number
from rawstage.settings import build


def _passed_over(capture: Capture, options: str, reason: str) -> Capture:
    return capture.noting(f"passed over {options}: {reason}")


def _with_levels(capture: Capture, overrides: Overrides) -> Capture:
    if not capture.has_counts:
        return _passed_over(capture, "the levels given", "LibRaw has applied the file's own")
    levels = capture.levels
    in_counts = max(np.max(overrides.black or 0), given_white(overrides) or 0) > 1
    if in_counts and capture.metadata.rig.processed and capture.pixels.max() <= 1:
        return _passed_over(capture, "the levels given", "a stacker has scaled the frame to 1")
    if overrides.black is not None:
        black = np.array(overrides.black, float)
        side = capture.cfa.side if capture.cfa else 1
        if black.size not in (1, side**2):
            sites = f"one for each of the {side**2} sites" if side > 1 else "no more"
            raise FileError(f"give one black level, or {sites}: not {black.size}")
        black = black.reshape((side, side) if black.size > 1 else (1, 1))
        levels = Levels(np.stack([black] * len(levels.white)), levels.white)
    if white := given_white(overrides):
        levels = replace(levels, white=np.full(len(levels.white), white))
    return replace(capture, levels=levels)


def _with_settings(capture: Capture, overrides: Overrides) -> Capture:
    """A file's own stay, so that a dark is never taken for one of another setting."""
    for name, label in (("iso", "the ISO"), ("exposure_time", "the exposure time")):
        given, stated = getattr(overrides, name), getattr(capture.metadata, name)
        if given and not stated:
            capture = replace(capture, metadata=replace(capture.metadata, **{name: given}))
        elif given and given != stated:
            capture = _passed_over(capture, f"{label} given", f"the frame states {stated:g}")
    return capture


def _overridden(capture: Capture, overrides: Overrides) -> Capture:
    capture = _with_settings(capture, overrides)
    if overrides.pattern and capture.cfa:
        capture = replace(capture, cfa=given_cfa(overrides))
    elif overrides.pattern:
        reason = "this is no mosaic of red, green and blue"
        capture = _passed_over(capture, "the pattern given", reason)
    if overrides.black is not None or given_white(overrides):
        capture = _with_levels(capture, overrides)
    if capture.cfa and capture.cfa.is_monochrome:
        capture = replace(capture, color=UNCOLORED)
        if overrides.matrix is not None:
            capture = _passed_over(capture, "the matrix given", "the sensor is monochrome")
    elif overrides.matrix is not None:
        to_srgb = np.array(overrides.matrix).reshape(3, 3)
        capture = replace(capture, color=capture.color.with_matrix(to_srgb))
    black = capture.levels.black.max((1, 2))
    white = capture.levels.white
    if not (black < white).all():
        raise FileError(
            f"the white level, {white.min():g}, is not above the black level, {black.max():g}"
        )
    return capture


def _frame_of(stack: Stack, index: int | None) -> Capture:
    if index is None and stack.length != 1:
        raise FileError(
            f"holds {stack.length} frames: convert writes them all, and read takes one with frame="
        )
    if index is not None and index >= stack.length:
        raise FileError(f"there is no frame={index}: they count from 0 to {stack.length - 1}")
    return stack.capture(index or 0)


def _from_file(source: Stored, overrides: Overrides, frame: int | None) -> Capture:
    with opened(source) as file, parsing():
        stack = stack_in(file, overrides) or Stack(1, lambda _: read_raw(all_of(file), overrides))
        capture = _frame_of(stack, frame)
    if not stack.checked:
        area = capture.crop or whole(capture.size)
        check_for_holes(capture.pixels[area.slices])
    if isinstance(source, str | os.PathLike):
        capture = with_sidecars(capture, Path(source))
    return capture if stack.headerless else _without_layout(capture, overrides)


def _without_layout(capture: Capture, overrides: Overrides) -> Capture:
    if not overrides.layout:
        return capture
    return _passed_over(capture, ", ".join(overrides.layout), "this is no headerless dump")


def _from_array(array: Pixels, overrides: Overrides) -> Capture:
    try:
        return _overridden(_without_layout(bare_capture(array, overrides), overrides), overrides)
    except FileError as error:  # in Python, the options have no dashes
        raise InputError(str(error).replace("--", "")) from None


def read_capture(
    source: Source | Capture, overrides: Overrides, frame: int | None = None
) -> Capture:
    """`frame` counts from 0. Without it, a file of several frames is refused."""
    if isinstance(source, Frame) and source.held is not None:
        source = source.held
    if isinstance(source, list | Array):
        return _from_array(as_array(source), overrides)
    if isinstance(source, Capture):
        capture = _without_layout(source, overrides)
    elif isinstance(source, rawpy.RawPy):
        capture = _without_layout(read_open_image(source, overrides), overrides)
    else:
        index = source.index if isinstance(source, Frame) else frame
        capture = _from_file(source, overrides, index)
    return _overridden(capture, overrides)


@with_options(Overrides)
def read(source: Source | Capture, frame: int | None = None, **options: Any) -> Capture:
    """Read the sensor's counts, with all that is known of them. `develop` takes the result.

    Args:
        source: A path, bytes, a binary file, an open rawpy image, or an array: a mosaic of
            [rows, columns], or linear camera RGB of [rows, columns, 3].
        frame: Which one to read of a file that holds several, counting from 0.

    Returns:
        A capture. Its `pixels` are in counts, from `levels.black` to `levels.white`.

    Example:
        >>> mosaic = np.full((48, 64), 1000, np.uint16)
        >>> capture = rawstage.read(mosaic, pattern="GRBG", black=64, white=4095)
        >>> capture.size, capture.pattern
        ((48, 64), 'GRBG')
    """
    overrides = build(Overrides, options)
    if frame is not None:
        frame = checked("frame", frame, number(0, 1e9, int))
    capture = read_capture(source, overrides, frame)
    # Some pixels are a view of the file's bytes, which the caller could not change.
    return replace(capture, pixels=np.require(capture.pixels, requirements=["WRITEABLE"]))
