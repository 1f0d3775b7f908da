"""Lets one worker compile, while the others wait and load its kernels.

Compiling takes as much memory as a large picture does, and numba never frees it.
"""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

SECONDS_TO_WAIT = 120  # the one that compiles may have been paused


class Turn:
    """This process's turn to compile. Only a worker takes turns."""

    def __init__(self) -> None:
        self.has_stored = False  # whether it has compiled a kernel, and kept it
        self._must_wait = False
        self._held = contextlib.ExitStack()

    @contextlib.contextmanager
    def taken_if_needed(self) -> Iterator[None]:
        """For one piece of work. Who compiles its first kernel compiles the rest too."""
        self._must_wait = True
        with self._held:
            yield

    def wait_for(self, load: Callable[[], object], folder: Path) -> object:
        """A missing kernel, if another has compiled it meanwhile. Otherwise it is our turn."""
        if not self._must_wait:
            return None
        import filelock

        lock = filelock.FileLock(folder / "turn.lock", SECONDS_TO_WAIT, thread_local=False)
        with contextlib.suppress(OSError, NotImplementedError):  # then each compiles for itself
            self._held.enter_context(lock)
        if loaded := load():
            self._held.close()
        else:
            self._must_wait = False
        return loaded


TURN = Turn()
