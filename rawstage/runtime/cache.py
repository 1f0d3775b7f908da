"""Keeps compiled kernels in the user's cache folder."""

import contextlib
import functools
import os
import pickle
from pathlib import Path
from typing import Any

import numba
import platformdirs
import xxhash

config: Any = numba.config  # its settings are made at import, out of a type checker's sight
_UNUSABLE = (OSError, EOFError, pickle.UnpicklingError)


@functools.cache
def source_digest() -> str:
    """Of every source: numba misses an edit to a helper or a constant in another file."""
    digest = xxhash.xxh3_64()
    for path in sorted(Path(__file__).parent.parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()


def _folder() -> str:
    base = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("rawstage")
    return os.path.join(base, f"kernels-{source_digest()}")


@functools.cache
def _quick_cache() -> type:
    """Numba's own cache first imports all that compiling needs, which outlasts a small file.

    This leans on its private classes, and raises if they have changed.
    """
    from numba.core.caching import FunctionCache
    from numba.core.runtime import rtsys

    initialize = rtsys.initialize
    load = FunctionCache._load_overload

    class QuickCache(FunctionCache):
        def load_overload(self, signature: Any, context: Any) -> Any:
            initialize(context)
            with contextlib.suppress(*_UNUSABLE):
                return load(self, signature, context)

        def save_overload(self, signature: Any, compiled: Any) -> None:
            with contextlib.suppress(*_UNUSABLE):  # a full disk
                super().save_overload(signature, compiled)

    return QuickCache


def _attach(dispatcher: Any) -> None:
    try:
        dispatcher._cache = _quick_cache()(dispatcher.py_func)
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
