"""Makes a fork wait until no other thread is in the middle of a picture.

A child inherits every lock as it was, without the thread that would have released it. NumPy's
BLAS, numba, imports and `functools.cached_property` all take such locks.
"""

import contextlib
import os
import threading
from collections.abc import Iterator

PATIENCE = 60  # seconds that a fork waits; after that it goes ahead

_thread = threading.local()
_changed = threading.Condition()
_working: set[int] = set()
_forking: set[int] = set()


def exempt_this_thread() -> None:
    """For a thread that works on another's behalf: to hold it back would hold that one too."""
    _thread.inside = True


@contextlib.contextmanager
def delayed() -> Iterator[None]:
    """Other threads' forks wait for this block, or decorated function, to end."""
    if getattr(_thread, "inside", False):
        yield
        return
    try:
        with _changed:
            _changed.wait_for(lambda: not _forking)
            _working.add(threading.get_ident())
        _thread.inside = True
        yield
    finally:
        _thread.inside = False
        with _changed:
            _working.discard(threading.get_ident())
            _changed.notify_all()


def _before() -> None:
    with _changed:
        _forking.add(threading.get_ident())
        _changed.wait_for(lambda: _working <= _forking, PATIENCE)


def _in_parent() -> None:
    with _changed:
        _forking.discard(threading.get_ident())
        _changed.notify_all()


def _in_child() -> None:
    global _changed
    _changed = threading.Condition()
    _working.clear()
    _forking.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
