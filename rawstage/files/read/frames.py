"""Tells which kind of file a source is, and how many frames it holds."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from rawstage.core.arrays import Pixels
from rawstage.core.capture import Capture
from rawstage.errors import FileError, naming
from rawstage.files.discovery import frame_files
from rawstage.files.read import bare
from rawstage.files.read.contents import (
    TIFF_MAGIC,
    check_could_be_raw,
    has_camera_header,
    head_of,
    length_of,
    opened,
    parsing,
)
from rawstage.files.read.dumps import dump_stack, fills
from rawstage.files.read.fits import fits_stack
from rawstage.options import FrameSources, Overrides, PathName
from rawstage.parsing import checked, frame_sources


@dataclass(frozen=True)
class Frame:
    """One frame of a file. It can stand wherever the file's path can."""

    path: Path
    index: int | None = None  # from 0; None where the file has only the one
    held: Pixels | Capture | None = field(default=None, compare=False)  # then `path` only names it
    role: str = ""  # as a `Stack` has it
    stacked: bool = False  # likewise

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def __str__(self) -> str:
        return str(self.path) if self.index is None else f"{self.path}, frame {self.index + 1}"

    @property
    def name(self) -> str:
        return str(Frame(Path(self.path.name), self.index))


def stack_in(file: BinaryIO, overrides: Overrides) -> bare.Stack | None:
    """The frames of a file that no camera wrote. None for what may be a camera's RAW file."""
    head = head_of(file)
    # An offset skips whatever header there is, and pixels may happen to look like one.
    if overrides.size and (overrides.offset or fills(length_of(file), overrides)):
        return dump_stack(file, overrides)
    if head.startswith(b"\x93NUMPY"):
        return bare.npy_stack(file, overrides)
    if head.startswith(b"SIMPLE  ="):
        return fits_stack(file, overrides)
    if head.startswith(b"XISF0100"):
        raise FileError("XISF cannot be read; save it as FITS")
    if head.startswith(b"\x89PNG"):
        return bare.png_stack(file, overrides)
    if header := bare.PGM_HEADER.match(head):
        return bare.pgm_stack(file, header, overrides)
    if head.startswith(TIFF_MAGIC) and overrides.pattern:
        stack = bare.tiff_stack(file, overrides)
        if stack:
            return stack
    if overrides.size and not has_camera_header(head):
        return dump_stack(file, overrides)
    check_could_be_raw(file)
    return None


def _frames_of(path: PathName, overrides: Overrides) -> list[Frame]:
    """From the headers alone."""
    with opened(path) as file, parsing():
        stack = stack_in(file, overrides)
    if stack is None:
        return [Frame(Path(path))]
    indexes = [None] if stack.length == 1 else range(stack.length)
    return [Frame(Path(path), index, role=stack.role, stacked=stack.stacked) for index in indexes]


def frame_count(path: PathName, overrides: Overrides) -> int:
    return len(_frames_of(path, overrides))


def frames_in(paths: Iterable[PathName], overrides: Overrides) -> list[Frame]:
    frames = []
    for path in paths:
        with naming(path):
            frames += _frames_of(path, overrides)
    return frames


def find_frames(given: FrameSources, overrides: Overrides) -> list[Frame]:
    """In files and folders, or in a caller's arrays and captures."""
    sources = checked("paths", given, frame_sources)
    files = frame_files(sources, bool(overrides.pattern))
    return frames_in(files, overrides) or held_frames(sources)


def held_frames(sources: Iterable[str | Pixels | Capture]) -> list[Frame]:
    held = (each for each in sources if not isinstance(each, str))
    return [Frame(Path(f"frame {number}"), held=each) for number, each in enumerate(held, 1)]
