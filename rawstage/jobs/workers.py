"""Calls functions in worker processes, so that a file that crashes or hangs LibRaw fails alone.

No ready-made pool does that. A fork can hang in LibRaw's OpenMP, and `spawn` reruns any script
that has no `__main__` guard. loky needs neither, but when one of its workers dies, all pending
work fails. Even as a pool for each lane, its workers outlive a parent that was killed, and cannot
say which part of their work has a time limit.
"""

import atexit
import contextlib
import functools
import gc
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeVar

from rawstage.errors import FileError, cause
from rawstage.files import atomic
from rawstage.options import Overrides
from rawstage.runtime.threads import Pool
from rawstage.runtime.turns import TURN

if TYPE_CHECKING:
    from rawstage.core.capture import Capture

Returned = TypeVar("Returned")
SECONDS_TO_DECODE = 60  # and one more for each megabyte
_SECONDS_TO_LEAVE = 2
_KILLED = -9
_OBJECTS_AT_START = 500_000  # more than importing numba makes
_OBJECTS_A_COLLECTION = 20_000
# One heap in huge pages, which keeps what one file frees for the next: fresh pages are slow.
_HEAP = {"hugetlb": 1, "arena_max": 1, "mmap_threshold": 2**25, "trim_threshold": 2**27}
_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",
    "GLIBC_TUNABLES": ":".join(f"glibc.malloc.{name}={value}" for name, value in _HEAP.items()),
}


def _send(stream: IO[bytes], *message: object) -> None:
    stream.write(pickle.dumps(message))
    stream.flush()


def _surroundings() -> tuple[str, dict[str, str]]:
    """The working folder and the environment. Both may change while a worker is kept."""
    try:
        return os.getcwd(), os.environ | _ENVIRONMENT
    except FileNotFoundError:
        return os.sep, os.environ | _ENVIRONMENT


class _Worker:
    def __init__(self) -> None:
        self._hung_for = 0
        self.is_spent = False
        self.process: Any = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__} as module; module.serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # LibRaw prints its own complaints there
            env=os.environ | _ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(sys.path)},
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )

    def dismiss(self) -> None:
        """It removes what it was writing, and leaves."""
        with contextlib.suppress(OSError):
            self.process.stdin.close()

    def close(self, patience: float = _SECONDS_TO_LEAVE) -> None:
        self.dismiss()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(patience)
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()

    def _watch(self, seconds: int, decoded: threading.Event) -> None:
        """Counts one second at a time, so that a pause or a sleep of any length is only one."""
        if not any(decoded.wait(1) for _ in range(seconds)):
            self._hung_for = seconds
            self.process.kill()

    def _why_gone(self) -> str:
        if self.process.returncode == _KILLED and not self._hung_for:
            return "its worker was killed; perhaps memory ran out"
        problem = f"hung for {self._hung_for} s" if self._hung_for else "crashed"
        return f"the decoder {problem} on this file; it is probably damaged"

    def ask(self, work: Callable[[], object], warn: Callable[[str], None]) -> tuple[str, Any]:
        """Gives "result" and the value, or "error" and the cause."""
        decoded = threading.Event()
        try:
            _send(self.process.stdin, work, *_surroundings())
            while True:
                match pickle.load(self.process.stdout):
                    case "decoding", seconds:
                        threading.Thread(None, self._watch, args=(seconds, decoded)).start()
                    case "decoded", _:
                        decoded.set()
                    case "warning", text:
                        warn(text)
                    case "spent", _:
                        self.is_spent = True
                    case kind, value:
                        return kind, value
        except (EOFError, OSError, pickle.UnpicklingError):
            self.close()
            raise FileError(self._why_gone()) from None
        finally:
            decoded.set()


@functools.cache
def _idle(process: int) -> list[_Worker]:
    """Those that any run may take. A forked child needs its own."""
    return []


@atexit.register
def close_idle(keep: int = 0) -> None:
    """A kept worker holds memory, but spares the next call the import of numba."""
    with contextlib.suppress(IndexError):  # another thread was quicker
        while len(_idle(os.getpid())) > keep:
            _idle(os.getpid()).pop(0).close(patience=0)


def _free_worker() -> _Worker:
    with contextlib.suppress(IndexError):
        while (worker := _idle(os.getpid()).pop()).process.poll() is not None:
            worker.close()
        return worker
    return _Worker()


class Workers:
    """Those that one run has at work, for any number of threads."""

    def __init__(self) -> None:
        self._busy: set[_Worker] = set()
        self._warned: set[str] = set()
        self._lock = threading.Lock()
        self._closed = False

    def _warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            logging.getLogger("rawstage").warning(text)

    def call(self, function: Callable[..., Returned], *arguments: object) -> Returned:
        """Whatever goes wrong there is raised here as a `FileError`."""
        with self._lock:
            if self._closed:
                raise FileError("the run was stopped")
            worker = _free_worker()
            self._busy.add(worker)
        kind, value = worker.ask(functools.partial(function, *arguments), self._warn)
        if worker.is_spent:
            worker.close()  # and `_free_worker` passes it over
        with self._lock:
            if not self._closed:
                self._busy.remove(worker)
                _idle(os.getpid()).append(worker)
        if kind == "error":
            raise FileError(value)
        return value

    def close(self) -> None:
        """Stops those that are still at work."""
        with self._lock:
            self._closed = True
        for worker in self._busy:
            worker.dismiss()
        for worker in self._busy:
            worker.close()


# ---- In the worker

_replies: IO[bytes]
_replying = threading.Lock()


def _reply(kind: str, value: object = None) -> None:
    with _replying:
        _send(_replies, kind, value)


def read_in_time(path: Path, overrides: Overrides, frame: int | None) -> "Capture":
    """Once in a call. Only decoding has a time limit: compiling and large pictures take theirs."""
    from rawstage.files.read.sources import read_capture

    _reply("decoding", SECONDS_TO_DECODE + path.stat().st_size // 2**20)
    with Pool(1) as meanwhile:  # numba takes about as long to import as a file to decode
        meanwhile.submit(__import__, "rawstage.jobs.preparation")
        try:
            return read_capture(path, overrides, frame)
        finally:
            _reply("decoded")


class _Forwarding(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _reply("warning", record.getMessage())


@contextlib.contextmanager
def _amid(folder: str, environment: dict[str, str]) -> Iterator[None]:
    os.environ.clear()
    os.environ.update(environment)
    with contextlib.suppress(PermissionError):  # then it was inherited, as under `sudo -u`
        os.chdir(folder)
    try:
        yield
    finally:
        if os.name == "nt":  # which cannot remove a folder that a process is in
            os.chdir(os.sep)


def _answer(work: Callable[[], object], folder: str, environment: dict[str, str]) -> None:
    try:
        with _amid(folder, environment), TURN.taken_if_needed():
            result = work()
        if TURN.has_stored:  # a fresh worker can load that, in far less memory
            _reply("spent")
        _reply("result", result)
    except Exception as error:
        _reply("error", cause(error))
    if gc.get_threshold()[0] == _OBJECTS_AT_START:
        gc.freeze()  # what the imports have made stays, and need not be searched
        gc.set_threshold(_OBJECTS_A_COLLECTION)


def _take_over(descriptor: int, mode: str) -> IO[bytes]:
    """A standard stream, with nothing left in its place.

    A stray print must not land among the replies. And on Windows, OpenBLAS looks at the standard
    input as it loads, and would wait forever behind our own read (numpy#24290).
    """
    stream = os.fdopen(os.dup(descriptor), mode)
    with open(os.devnull, mode) as nothing:
        os.dup2(nothing.fileno(), descriptor)
    return stream


def serve() -> None:
    """The work runs on another thread, so that this one sees at once when the parent has gone."""
    global _replies
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)  # the parent decides what they mean
    requests = _take_over(0, "rb")
    _replies = _take_over(1, "wb")
    gc.set_threshold(_OBJECTS_AT_START)
    logging.getLogger("rawstage").addHandler(_Forwarding())
    working = Pool(1)
    try:
        while True:
            working.submit(_answer, *pickle.load(requests))
    finally:
        atomic.abandon()
        os._exit(0)
