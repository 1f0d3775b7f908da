"""Compiles kernels with numba, and keeps the machine code in the user's cache folder."""

import contextlib
import functools
import logging
import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
import xxhash
from numba.core import caching, event
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])
Real = Any  # a float32 in a kernel, where arithmetic must not widen to double
config: Any = numba.config  # its settings are made at import, out of a type checker's sight
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


@functools.cache
def _cache_folder() -> str:
    """Named for all kernel sources, since numba misses edits to a helper in another file."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    digest = xxhash.xxh3_64_hexdigest(b"".join(text for text in sources if b".jit import" in text))
    base = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("rawstage")
    return os.path.join(base, f"kernels-{digest}")


class _Cache(caching.FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's own first imports all that compiling needs, which takes longer than a small file.
        rtsys.initialize(context)
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):  # a full disk
            super().save_overload(signature, compiled)


def kernel(function: Function) -> Function:
    """A serial kernel that Python calls. It releases the GIL, so threads can run it at once."""
    compiled = numba.njit(**_OPTIONS)(function)
    before, config.CACHE_DIR = config.CACHE_DIR, _cache_folder()
    with contextlib.suppress(RuntimeError):  # nothing is writable: compile on every run
        compiled._cache = _Cache(function)
    config.CACHE_DIR = before
    return cast(Function, compiled)


def helper(function: Function) -> Function:
    """A function that only kernels call, and that is inlined into them."""
    options: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(**_OPTIONS, **options)(function))


class _Announcer(event.Listener):
    announced = False

    def on_start(self, compiling: Any) -> None:
        ours = compiling.data["dispatcher"].py_func.__module__.startswith("rawstage.")
        if ours and not self.announced:
            self.announced = True
            logging.getLogger("rawstage").warning(
                "compiling for this machine; later runs skip this"
            )

    def on_end(self, compiling: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
