"""Keeps compiled kernels in the user's cache folder."""

import contextlib
import fnmatch
import functools
import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import platformdirs
import xxhash
from numba.core.environment import Environment

from rawstage.runtime.turns import TURN

config: Any = numba.config  # its settings are made at import, out of a type checker's sight
CHECKSUM_BYTES = 16


@functools.cache
def source_digest() -> str:
    """Of every source: numba misses an edit to a helper or a constant in another file."""
    digest = xxhash.xxh3_64()
    for folder, subfolders, names in os.walk(Path(__file__).parent.parent):
        subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
        for name in sorted(fnmatch.filter(names, "*.py")):
            digest.update(Path(folder, name).read_bytes())
    return digest.hexdigest()


def _folder() -> str:
    base = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("rawstage")
    return os.path.join(base, f"kernels-{source_digest()}")


def _without_idle_environments(part: object) -> object:
    """Inlined functions use no Python objects, but loading their environments would import half of
    numba's compiler."""
    if type(part) is not tuple:
        return part
    return tuple(each for each in part if not isinstance(each, Environment) or each.consts)


class _Shelf:
    """One kernel's machine code, in a file for each signature and processor.

    Numba's own files have no checksum, so damaged code would be run. They also share an index, in
    which two processes that compile at once can give two signatures the same file.
    """

    def __init__(self, folder: str, name: str) -> None:
        self.folder = Path(folder)
        self.name = name

    def _path(self, key: object) -> Path:
        digest = xxhash.xxh3_64_hexdigest(repr((numba.__version__, key)).encode())
        return self.folder / f"{self.name}.{digest}.kernel"

    def load(self, key: object) -> object:
        stored = self._path(key).read_bytes()
        body = stored[CHECKSUM_BYTES:]
        if xxhash.xxh3_128_digest(body) != stored[:CHECKSUM_BYTES]:
            return None
        return pickle.loads(body)

    def save(self, key: object, code: tuple[object, ...]) -> None:
        """Whoever reads it half written sees the checksum fail, and compiles."""
        from numba.core.serialize import dumps

        body = dumps(tuple(map(_without_idle_environments, code)))
        self._path(key).write_bytes(xxhash.xxh3_128_digest(body) + body)
        TURN.has_stored = True


@functools.cache
def _checked_cache() -> type:
    """This leans on numba's private classes, and raises if they have changed."""
    from numba.core.caching import FunctionCache
    from numba.core.runtime import rtsys

    initialize = rtsys.initialize
    load = FunctionCache._load_overload

    class CheckedCache(FunctionCache):
        _cache_file: Any

        def __init__(self, function: Callable[..., object]) -> None:
            super().__init__(function)
            del self._cache_file  # raises if numba no longer keeps its files there
            self._cache_file = _Shelf(self.cache_path, self._impl.filename_base)

        def load_overload(self, signature: object, context: object) -> object:
            stored = functools.partial(self._stored, signature, context)
            return stored() or TURN.wait_for(stored, Path(_folder()))

        def _stored(self, signature: object, context: object) -> object:
            """Numba's own first imports all that compiling needs, which is slow."""
            with contextlib.suppress(Exception):  # whatever cannot be loaded is compiled
                initialize(context)
                return load(self, signature, context)
            return None

        def save_overload(self, signature: object, compiled: object) -> None:
            with contextlib.suppress(Exception):  # a full disk must not cost the picture
                super().save_overload(signature, compiled)

    return CheckedCache


def _attach(dispatcher: Any) -> None:
    try:
        dispatcher._cache = _checked_cache()(dispatcher.py_func)
    except (ImportError, AttributeError, TypeError):
        dispatcher.enable_caching()


def enable_caching(dispatcher: Any) -> None:
    before = config.CACHE_DIR
    config.CACHE_DIR = _folder()
    try:
        with contextlib.suppress(RuntimeError):  # nothing is writable: compile on every run
            _attach(dispatcher)
    finally:
        config.CACHE_DIR = before
