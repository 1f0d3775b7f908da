"""Reads files in worker processes, so that one that crashes or hangs LibRaw fails alone."""

import functools
import os
from typing import TYPE_CHECKING

from rawstage.files.workers import Workers
from rawstage.options import Overrides, PathName

if TYPE_CHECKING:
    from rawstage.core.capture import Capture


def time_limit(path: PathName) -> float:
    """A minute, and a second more for each megabyte."""
    return 60 + os.path.getsize(path) / 2**20


def read_here(path: PathName, overrides: Overrides, frame: int | None) -> "Capture":
    from rawstage.files.read.sources import read_capture  # only workers need the readers

    return read_capture(path, overrides, frame)


class Decoders(Workers):
    def read(self, path: PathName, overrides: Overrides, frame: int | None = None) -> "Capture":
        with self.one() as worker:
            return worker.call(time_limit(path), read_here, os.path.abspath(path), overrides, frame)


@functools.cache
def _shared(process: int) -> Decoders:
    return Decoders()


def shared() -> Decoders:
    """Their workers leave when this process does. A forked child gets its own."""
    return _shared(os.getpid())
