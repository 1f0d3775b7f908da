"""Calls functions in worker processes, so that a file that crashes or hangs LibRaw fails alone.

Workers start as `python -m`: a fork can hang in LibRaw's OpenMP, and `spawn` reruns any script
that has no `__main__` guard.
"""

import contextlib
import gc
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from typing import IO, Any, TypeVar

from rawstage.errors import FileError, cause
from rawstage.files import atomic

Returned = TypeVar("Returned")
_PIPE_BYTES = 2**20 if sys.platform == "linux" else -1
_SECONDS_TO_LEAVE = 2
_KILLED = -9
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}


def _send(stream: IO[bytes], message: object) -> None:
    """Arrays follow the pickle as they lie in memory, with no copy made."""
    buffers: list[pickle.PickleBuffer] = []
    head = pickle.dumps(message, 5, buffer_callback=buffers.append)
    pickle.dump((head, [each.raw().nbytes for each in buffers]), stream)
    for each in buffers:
        stream.write(each.raw())
    stream.flush()


def _receive(stream: Any) -> Any:
    head, sizes = pickle.load(stream)
    buffers = []
    for size in sizes:
        import numpy as np  # it asks for huge pages, which fault in faster

        buffers.append(np.empty(size, np.uint8))
        if stream.readinto(buffers[-1]) != size:
            raise EOFError
    return pickle.loads(head, buffers=buffers)


class Worker:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._hung = False
        self.process: Any = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__} as module; module.serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # LibRaw prints its own complaints there
            env=os.environ | _ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(sys.path)},
            pipesize=_PIPE_BYTES,
        )

    def dismiss(self) -> None:
        """It removes what it was writing, and leaves."""
        with contextlib.suppress(OSError):
            self.process.stdin.close()

    def close(self) -> None:
        self.dismiss()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(_SECONDS_TO_LEAVE)
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()

    def _give_up(self) -> None:
        self._hung = True
        self.process.kill()

    def call(self, limit: float, function: Callable[..., Returned], *arguments: object) -> Returned:
        """It has `limit` seconds to return, or to call `lift_limit`."""
        watchdog = threading.Timer(limit, self._give_up)
        watchdog.daemon = True
        watchdog.start()
        try:
            _send(self.process.stdin, (function, arguments))
            while True:
                kind, value = _receive(self.process.stdout)
                if kind == "result":
                    return value
                if kind == "error":
                    raise FileError(value)
                if kind == "warning":
                    self._warn(value)
                else:
                    watchdog.cancel()
        except (EOFError, OSError, pickle.UnpicklingError):
            self.close()
            if self.process.returncode == _KILLED and not self._hung:
                raise FileError("its worker was killed; perhaps memory ran out") from None
            problem = f"hung for {limit:.0f} s" if self._hung else "crashed"
            raise FileError(f"the decoder {problem} on this file; it is probably damaged") from None
        except KeyboardInterrupt:
            self.close()  # or its reply would be taken for the next file's
            raise
        finally:
            watchdog.cancel()


class Workers:
    """For any number of threads. Each is started when it is first needed, and kept."""

    def __init__(self) -> None:
        self._all: list[Worker] = []
        self._idle: list[Worker] = []
        self._warned: set[str] = set()
        self._lock = threading.Lock()
        self._closed = False

    def _warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            logging.getLogger("rawstage").warning(text)

    @contextlib.contextmanager
    def one(self) -> Iterator[Worker]:
        with self._lock:
            if self._closed:
                raise FileError("the run was stopped")
            self._idle = [each for each in self._idle if each.process.poll() is None]
            if not self._idle:
                self._idle.append(Worker(self._warn))
                self._all.append(self._idle[-1])
            worker = self._idle.pop()
        try:
            yield worker
        finally:
            with self._lock:
                self._idle.append(worker)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for worker in self._all:
            worker.dismiss()
        for worker in self._all:
            worker.close()


# ---- In the worker

_replies: IO[bytes]
_replying = threading.Lock()


def _reply(kind: str, value: object = None) -> None:
    with _replying:
        _send(_replies, (kind, value))


def lift_limit() -> None:
    _reply("unlimited")


class _Forwarding(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _reply("warning", record.getMessage())


def _answer(function: Callable[..., object], arguments: tuple[object, ...]) -> None:
    try:
        _reply("result", function(*arguments))
    except Exception as error:
        _reply("error", cause(error))


def serve() -> None:
    """The work runs on another thread, so that this one sees at once when the parent has gone."""
    global _replies
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # the parent decides what they mean
    _replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a stray print must not land among the replies
    gc.set_threshold(20_000)  # or importing numba sets off hundreds of collections
    logging.getLogger("rawstage").addHandler(_Forwarding())
    from rawstage.runtime.threads import Pool

    requests = os.fdopen(0, "rb")
    working = Pool(1)
    try:
        while True:
            working.submit(_answer, *_receive(requests))
    finally:
        atomic.abandon()
        os._exit(0)
