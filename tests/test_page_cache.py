"""A run gives back the memory of its finished outputs."""

import os
import queue

import pytest

from rawstage.files import page_cache


@pytest.mark.skipif(not hasattr(os, "posix_fadvise"), reason="the system has no such advice")
def test_large_outputs_are_dropped_once_the_next_is_begun(tmp_path, monkeypatch):
    dropped = queue.SimpleQueue()
    monkeypatch.setattr(page_cache, "_finished", [])
    monkeypatch.setattr(os, "posix_fadvise", lambda file, *_: dropped.put(os.fstat(file).st_ino))
    large = page_cache.LEAST_BYTES
    for name, length in {"a": large, "small": 100, "gone": 0, "b": large, "last": large}.items():
        with page_cache.reusing(tmp_path / name):
            if length:
                (tmp_path / name).write_bytes(bytes(length))
    page_cache._background(os.getpid()).submit(dropped.put, "end").result()
    names = {path.stat().st_ino: path.name for path in tmp_path.iterdir()}
    assert [names[each] for each in iter(dropped.get, "end") if each in names] == ["a", "b"]
