"""Keeps a long run from filling the memory with outputs that it has finished.

The system caches all that is written. A folder's gigabytes push other programs' files out, and
every page of them is fresh memory, which a virtual machine can take ten times as long to supply as
a page that was just given back.
"""

import contextlib
import functools
import os
from collections.abc import Iterator
from pathlib import Path

from rawstage.runtime.threads import Pool

LEAST_BYTES = 2**24  # a smaller file is not worth a flush

_finished: list[Path] = []


@functools.cache
def _background(process: int) -> Pool:
    """So that a slow disk holds up no picture. A forked child needs its own."""
    return Pool(1)


def _release(path: Path) -> None:
    with contextlib.suppress(OSError), path.open("rb") as file:
        if os.fstat(file.fileno()).st_size >= LEAST_BYTES:
            os.fdatasync(file.fileno())  # only what is on the disk can be dropped
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


@contextlib.contextmanager
def reusing(path: Path) -> Iterator[None]:
    """Write `path` into the memory of this process's earlier outputs. The last stays cached."""
    with contextlib.suppress(IndexError):
        while True:
            _background(os.getpid()).submit(_release, _finished.pop())
    yield
    if hasattr(os, "posix_fadvise"):
        _finished.append(path.absolute())
