"""Compiles kernels with numba."""

import gc
import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from rawstage.runtime.cache import enable_caching

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function, **options: Any) -> Function:
    """A serial kernel that Python calls. It releases the GIL, so threads can run it at once."""
    compiled = numba.njit(**_OPTIONS, **options)(function)
    enable_caching(compiled)
    return cast(Function, compiled)


def lean_kernel(function: Function) -> Function:
    """A kernel that cannot allocate, and so need not count references to each slice it takes."""
    return kernel(function, _nrt=False)


def helper(function: Function) -> Function:
    """A function that only kernels call, and that is inlined into them."""
    options: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(**_OPTIONS, **options)(function))


class _Watcher(event.Listener):
    """Says that there will be a wait, and clears up after each kernel."""

    announced = False

    def on_start(self, compiling: Any) -> None:
        ours = compiling.data["dispatcher"].py_func.__module__.startswith("rawstage.")
        if ours and not self.announced:
            self.announced = True
            logging.getLogger("rawstage").warning(
                "compiling for this machine; later runs skip this"
            )

    def on_end(self, compiling: Any) -> None:
        # Numba leaves tracebacks in cycles. They hold our callers' frames, and so their pixels.
        if not compiling.data["dispatcher"].targetoptions.get("no_cpython_wrapper"):
            gc.collect(1)


event.register("numba:compile", _Watcher())
