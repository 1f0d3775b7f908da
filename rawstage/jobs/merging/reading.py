"""Reads a burst's frames when they are needed, and keeps the list of those that cannot be."""

import functools
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

from rawstage.errors import FileError, naming
from rawstage.files.read.frames import Frame

STACK = "it is another program's stack"

Read = TypeVar("Read")


class Reader(Generic[Read]):
    """Leaves out the files that are damaged. If half of them are, that is more likely a mistake."""

    def __init__(self, frames: list[Frame], read: Callable[[Frame], Read], held: int) -> None:
        """So many frames are read once. More are read each time, so that memory does not grow."""
        self.frames = frames
        self.left_out = {index: STACK for index, each in enumerate(frames) if each.stacked}
        self.errors: list[str] = []
        self.most_errors = (len(frames) - len(self.left_out) - 1) // 2
        self.room = len(frames) if len(frames) <= held else 1
        self._read = functools.lru_cache(self.room)(lambda index: read(frames[index]))

    def __call__(self, index: int) -> Read:
        with naming(self.frames[index]):
            return self._read(index)

    def can_read(self, index: int) -> bool:
        if index in self.left_out:
            return False
        try:
            self._read(index)
        except FileError as error:
            self.left_out[index] = f"it cannot be read: {error}"
            self.errors.append(f"{self.frames[index].path}: {error}")
        if len(self.errors) > self.most_errors:
            raise FileError(self.errors[0])
        return index not in self.left_out

    def first(self) -> int:
        return next(filter(self.can_read, range(len(self.frames))))


def dimensions(size: Sequence[int]) -> str:
    return f"{size[1]}×{size[0]}"


def unlike(frame: Frame, what: str, theirs: object, first: Frame, ours: object) -> FileError:
    return FileError(f"{frame}: another {what}: {theirs}, where {first.name} has {ours}")
