"""Profile files."""

import functools
from collections.abc import Callable
from importlib import resources
from pathlib import Path

from rawstage.errors import FileError, ProfileError, cause
from rawstage.files import archive
from rawstage.inference.model import Model
from rawstage.profiles.format import Profile

FORMAT = "rawstage profile"
VERSION = 2
SUFFIX = ".rsp"
SHIPPED = Path(str(resources.files("rawstage_profiles")))
GENERIC = SHIPPED / f"generic{SUFFIX}"


@functools.lru_cache(32)
def _load(path: Path, stamp: tuple[int, ...]) -> Profile:
    return archive.load(path, FORMAT, VERSION, Profile)


def load(path: Path) -> Profile:
    try:
        status = path.stat()
    except OSError as error:
        raise ProfileError(f"cannot read {path}: {cause(error)}") from error
    return _load(path.absolute(), (status.st_ino, status.st_mtime_ns, status.st_size))


def generic() -> Profile:
    return load(GENERIC)


@functools.cache
def generic_model(name: str) -> Model:
    """Alone, since loading them all would outlast a small file."""
    return archive.load(GENERIC, FORMAT, VERSION, Model, "models", name)


def update(path: Path, change: Callable[[Profile], Profile]) -> Profile:
    """Change a profile, or a new empty one, at once and with no other writer in between."""
    import tempfile

    import filelock
    import xxhash

    path = path.resolve()
    lock = Path(tempfile.gettempdir(), f"rawstage-{xxhash.xxh3_64_hexdigest(bytes(path))}.lock")
    try:
        with filelock.FileLock(lock):
            profile = change(load(path) if path.exists() else Profile())
            archive.save(path, FORMAT, VERSION, profile)
    except OSError as error:
        raise FileError(f"cannot write {path}: {cause(error)}") from error
    return profile
