"""The threads that kernels run on. All callers share them, so that none crowds out the rest."""

import functools
import os
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import Any, ParamSpec, TypeVar

from rawstage.runtime import forks

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")
_LARGEST_KEPT = 31 * 2**20  # bytes


def available() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _settle(future: Future[Returned], work: Callable[[], Returned]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)


class Pool(Executor):
    """Takes work in order. Unlike `ThreadPoolExecutor`, it goes on once the main thread has ended.

    No thread starts until there is work for it. Those of a `helping` pool work for a caller that
    waits for them.
    """

    def __init__(self, threads: int, helping: bool = False) -> None:
        self._helping = helping
        self._size = max(threads, 1)  # or its work would wait forever
        self._started: list[threading.Thread] = []
        self._starting = threading.Lock()
        self._work = queue.SimpleQueue[Callable[[], None] | None]()
        self._closed = False

    def submit(self, function: Callable[..., Returned], /, *args: Any, **kwargs: Any) -> Future:
        future = Future[Returned]()
        work = functools.partial(function, *args, **kwargs)
        self._work.put(functools.partial(_settle, future, work))
        with self._starting:
            if len(self._started) < self._size:
                self._started.append(threading.Thread(None, self._serve, "rawstage", daemon=True))
                self._started[-1].start()
        return future

    def in_turn(self, tasks: Iterable[Callable[[], Returned]], at_once: int) -> Iterator[Returned]:
        """Their results, in order. Unlike `map`, it takes a task only when there is room for it."""
        pending = deque[Future[Returned]]()
        for task in tasks:
            pending.append(self.submit(task))
            del task  # or what it holds would outlast it
            if len(pending) == at_once:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def _serve(self) -> None:
        if self._helping:
            forks.exempt_this_thread()
        while (work := self._work.get()) and not self._closed:
            work()
            del work  # or the last picture would stay in memory

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._closed = cancel_futures
        for _ in self._started:
            self._work.put(None)
        if wait:
            for thread in self._started:
                thread.join()


@functools.cache
def _pool(threads: int, process: int) -> Pool:
    # glibc hands a block's memory back to the system, which is slow to supply it again, until it
    # has seen a far larger allocation freed. This one is never touched.
    bytes(_LARGEST_KEPT)
    return Pool(threads, helping=True)


def pool(threads: int | None = None) -> Pool:
    # A forked child inherits its parent's pool, but not the threads in it.
    return _pool(threads or available(), os.getpid())


def apart(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Makes a function that uses OpenMP, as LibRaw does, run on a thread of its own.

    OpenMP's helpers belong to the thread that first needed them, and end with it. Were that the
    caller's, a child forked from it would wait forever for helpers that it does not have.
    """

    @functools.wraps(function)
    def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        with forks.delayed(), Pool(1, helping=True) as own:
            return own.submit(function, *args, **kwargs).result()

    return run
