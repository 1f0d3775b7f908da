"""The threads that kernels run on. All callers share them, so that none crowds out the rest."""

import functools
import os
from concurrent.futures import ThreadPoolExecutor


def available() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "rawstage")


def pool(threads: int | None = None) -> ThreadPoolExecutor:
    # A forked child inherits its parent's pool, but not the threads in it.
    return _pool(threads or available(), os.getpid())
