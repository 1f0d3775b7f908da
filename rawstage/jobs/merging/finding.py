"""Finds the frames of a burst, and tells their kind."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from rawstage.errors import FileError, InputError
from rawstage.files.discovery import PICTURE_SUFFIXES, existing_files, identity, raw_suffixes
from rawstage.files.read.frames import Frame, frames_in, held_frames
from rawstage.jobs.merging.picture_frames import PictureFrames
from rawstage.jobs.merging.raw_frames import RawFrames
from rawstage.options import FrameSources, MergeOptions, Paths
from rawstage.parsing import checked, frame_sources
from rawstage.parsing import paths as path_names


def _frames_of(file: Path, options: MergeOptions) -> list[Frame]:
    try:
        return frames_in([file], options.overrides)
    except FileError:
        return [Frame(file)]  # which is left out with the cause, once it is read


def _raw_frames(files: list[Path], named: Paths, options: MergeOptions) -> list[Frame]:
    """A stack is a frame like any other if it is named, or if there are only stacks."""
    frames = [frame for file in files for frame in _frames_of(file, options)]
    only_stacks = all(each.stacked for each in frames)
    wanted = set(map(identity, files if only_stacks else path_names(named)))
    return [replace(each, stacked=each.stacked and identity(each) not in wanted) for each in frames]


def _frames_in_files(paths: Paths, options: MergeOptions) -> tuple[bool, list[Frame]]:
    """Whether they are RAW, and the frames. A RAW's own JPEG is not one."""
    mosaics = raw_suffixes(bool(options.pattern))
    files = existing_files(paths, mosaics | PICTURE_SUFFIXES)
    raws = [each for each in files if each.suffix.lower() not in PICTURE_SUFFIXES - mosaics]
    stems = {each.with_suffix("") for each in raws or files}
    for each in files:
        if each.with_suffix("") not in stems:
            raise FileError(f"{each}: a finished picture cannot be merged with RAW frames")
    return bool(raws), _raw_frames(raws, paths, options) if raws else list(map(Frame, files))


def find_burst(
    paths: FrameSources, options: MergeOptions
) -> tuple[type[RawFrames | PictureFrames], list[Frame]]:
    """The kind of the frames, and the frames. Arrays of three colors are finished pictures."""
    sources = checked("paths", paths, frame_sources)
    frames = held_frames(sources)
    are_raw = not all(np.shape(each)[2:] == (3,) for each in sources)
    if not frames:
        are_raw, frames = _frames_in_files(sources, options)
    if not frames:
        raise InputError("a burst needs at least one frame")
    return RawFrames if are_raw else PictureFrames, frames
