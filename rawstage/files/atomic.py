"""Files that appear whole or not at all."""

import contextlib
import os
import re
import secrets
import socket
import threading
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import psutil

from rawstage.errors import FileError, cause

_PART = re.compile(r"\.rawstage-(\w+)-(\d+)-\w+\.part")
_unfinished: set[Path] = set()
_starting = threading.RLock()


def _host() -> str:
    return f"{zlib.crc32(socket.gethostname().encode()):x}"


@contextlib.contextmanager
def writing(path: Path, replace: bool = True) -> Iterator[BinaryIO]:
    """A hidden file that takes `path`'s name once the block has run to its end."""
    part = path.with_name(f".rawstage-{_host()}-{os.getpid()}-{secrets.token_hex(4)}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with _starting:
            _unfinished.add(part)
            file = part.open("x+b")
        with file:
            yield file
        if not replace and os.path.lexists(path):
            raise FileError(f"cannot write {path}: another file has that name")
        part.replace(path)
    except OSError as error:
        raise FileError(f"cannot write {path}: {cause(error)}") from error
    finally:
        with contextlib.suppress(OSError):
            part.unlink()
        _unfinished.discard(part)


def abandon() -> None:
    """Remove what this process is writing, before it exits in a hurry."""
    _starting.acquire()  # for good, so that no other thread starts a file
    for part in list(_unfinished):
        with contextlib.suppress(OSError):
            part.unlink()


def sweep(folder: Path) -> None:
    """Remove what killed processes on this machine were writing."""
    for path in folder.glob(".rawstage-*.part"):
        match = _PART.fullmatch(path.name)
        if match and match[1] == _host() and not psutil.pid_exists(int(match[2])):
            with contextlib.suppress(OSError):
                path.unlink()
