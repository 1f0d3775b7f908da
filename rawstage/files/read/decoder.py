"""Reads files in worker processes, so that one that crashes or hangs LibRaw fails alone.

Workers start as `python -m`: a fork can hang in LibRaw's OpenMP, and `spawn` reruns any script
that has no `__main__` guard.
"""

import atexit
import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from typing import IO, TYPE_CHECKING, Any

from rawstage.errors import FileError, cause
from rawstage.options import Overrides

if TYPE_CHECKING:
    from rawstage.core.capture import Capture

_PIPE_BYTES = 2**20 if sys.platform == "linux" else -1


def time_limit(path: str) -> float:
    """A minute, and a second more for each megabyte."""
    return 60 + os.path.getsize(path) / 2**20


def _send(stream: IO[bytes], message: Any) -> None:
    """Arrays follow the pickle as they lie in memory, with no copy made."""
    buffers: list[pickle.PickleBuffer] = []
    head = pickle.dumps(message, 5, buffer_callback=buffers.append)
    pickle.dump((head, [each.raw().nbytes for each in buffers]), stream)
    for each in buffers:
        stream.write(each.raw())
    stream.flush()


def _receive(stream: Any) -> Any:
    import numpy as np

    head, sizes = pickle.load(stream)
    buffers = [np.empty(size, np.uint8) for size in sizes]
    if any(stream.readinto(each) != len(each) for each in buffers):
        raise EOFError
    return pickle.loads(head, buffers=buffers)


class Decoder:
    """One worker process, started again whenever it dies."""

    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        environment |= {"OPENBLAS_NUM_THREADS": "1", "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
        self.process: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", __spec__.name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # LibRaw prints its own complaints there
            env=environment,
            pipesize=_PIPE_BYTES,
        )

    def close(self) -> None:
        self.process.kill()
        with contextlib.suppress(OSError), self.process:
            pass

    def read(self, path: str, *overrides: Any) -> "Capture":
        if self.process.poll() is not None:
            self.close()
            self._start()
        limit = time_limit(path)
        deadline, watchdog = time.monotonic() + limit, threading.Timer(limit, self.process.kill)
        watchdog.daemon = True
        watchdog.start()
        try:
            _send(self.process.stdin, (os.path.abspath(path), *overrides))
            reply = _receive(self.process.stdout)
        except BaseException as error:
            self.close()
            if not isinstance(error, EOFError | OSError | pickle.UnpicklingError):
                raise
            problem = f"hung for {limit:.0f} s" if time.monotonic() >= deadline else "crashed"
            raise FileError(f"the decoder {problem} on this file; it is probably damaged") from None
        finally:
            watchdog.cancel()
        if isinstance(reply, str):
            raise FileError(reply)
        return reply


class Decoders:
    """Workers for any number of threads, kept between files."""

    def __init__(self) -> None:
        self._all: list[Decoder] = []
        self._idle: list[Decoder] = []
        self._lock, self._closed = threading.Lock(), False

    def prepare(self, count: int) -> None:
        with self._lock:
            while len(self._idle) < count:
                self._all.append(Decoder())
                self._idle.append(self._all[-1])

    def read(self, path: str, *overrides: Any) -> "Capture":
        with self._lock:
            if self._closed:
                raise FileError("the run was stopped")
            if not self._idle:
                self._all.append(Decoder())
            decoder = self._idle.pop() if self._idle else self._all[-1]
        try:
            return decoder.read(path, *overrides)
        finally:
            self._idle.append(decoder)

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for decoder in self._all:
            decoder.process.kill()  # a thread that is reading from it then closes it
        while self._idle:
            self._idle.pop().close()


shared = Decoders()
atexit.register(shared.close)


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a stray print must not land among the replies
    from rawstage.files.read.sources import read, read_capture

    requests = os.fdopen(0, "rb")
    while requests.peek(1):
        request = _receive(requests)
        try:
            _send(replies, (read_capture if isinstance(request[1], Overrides) else read)(*request))
        except Exception as error:
            _send(replies, cause(error))


if __name__ == "__main__":
    _serve()
