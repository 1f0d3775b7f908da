"""Chains stages over an image, block by block on threads, into an array or a stream of bands.

Stages run back to back on each block while it is in cache. Where a stage needs a halo from a
costly one, the chain is cut into segments, and the earlier one's blocks are shared.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from rawstage.core.arrays import Pixels
from rawstage.core.orientation import orient, orient_region, undoing
from rawstage.core.regions import Region, Size, whole
from rawstage.core.stage import Patch, Stage
from rawstage.runtime import forks
from rawstage.runtime import threads as thread_pools
from rawstage.runtime.pixels import write_pixels

DEFAULT_BLOCK = (128, 512)
BLOCKS_AHEAD = 12  # for each thread

_Step = tuple[Stage, Region, Region]  # with what it needs, and what it makes


class _Segment:
    """Stages that run back to back on each block. This is the Python that threads take turns at."""

    def __init__(self, source: "Pixels | _Segment") -> None:
        self.source: Pixels | _Segment
        self.size: Size  # of the result
        if isinstance(source, _Segment):
            self.source = source
            self.size = source.size
        else:
            self.source = np.atleast_3d(source).transpose(2, 0, 1)
            self.size = source.shape[:2]
        self.block: Size | None = None
        # From the last stage to the first, with the bounds of its input unless it is pointwise.
        self._backward: list[tuple[Stage, Region | None]] = []

    def append(self, stage: Stage) -> "_Segment":
        if self.block and not stage.pointwise:
            return _Segment(self).append(stage)
        self._backward.insert(0, (stage, None if stage.pointwise else whole(self.size)))
        self.size = stage.size(self.size)
        self.block = self.block or stage.block
        return self

    def blocks(self, region: Region) -> Iterator[Region]:
        return region.blocks(self.size, self.block or DEFAULT_BLOCK)

    def route(self, region: Region) -> tuple[Region, list[_Step]]:
        """What must be read to make this region, and the steps from there."""
        steps: list[_Step] = []
        for stage, bounds in self._backward:
            if bounds is None:
                steps.append((stage, region, region))
            else:
                needed = stage.needs(region)
                steps.append((stage, needed, region))
                region = needed.overlap(bounds)
        return region, steps[::-1]

    def make(self, region: Region, parts: list[Future[Patch]]) -> Patch:
        read, steps = self.route(region)
        if isinstance(self.source, _Segment):
            _, needed, _ = steps[0]
            patch = Patch.assembled(needed, [part.result() for part in parts])
        else:
            patch = Patch(read, self.source[:, *read.slices].astype(np.float32, order="C"))
        known = read
        for stage, needed, made in steps:
            if patch.region != needed:
                patch = Patch.assembled(needed, [patch])
            if known != needed:
                stage.fill_edges(patch, known)
            patch = stage.apply(patch, made)
            known = made
        return patch

    def sources(self, region: Region) -> list[tuple["_Segment", Region]]:
        if not isinstance(self.source, _Segment):
            return []
        return [(self.source, block) for block in self.source.blocks(self.route(region)[0])]


class _Sharing:
    """Makes each block of an earlier segment once, and drops it after its last reader."""

    def __init__(self, pool: Executor) -> None:
        self.pool = pool
        self.readers = Counter[tuple[_Segment, Region]]()
        self.blocks: dict[tuple[_Segment, Region], Future[Patch]] = {}

    def expect(self, segment: _Segment, block: Region) -> None:
        for key in segment.sources(block):
            self.readers[key] += 1
            if self.readers[key] == 1:
                self.expect(*key)

    def claim(self, segment: _Segment, block: Region) -> list[Future[Patch]]:
        """The pool takes work in order, so whatever a block waits for is already running."""
        parts = []
        for key in segment.sources(block):
            if key not in self.blocks:
                source, place = key
                self.blocks[key] = self.pool.submit(source.make, place, self.claim(*key))
            self.readers[key] -= 1
            parts.append(self.blocks[key] if self.readers[key] else self.blocks.pop(key))
        return parts


@dataclass
class Rendering:
    """An image, the stages to run on it, and how to store and turn the result."""

    source: Pixels
    stages: Sequence[Stage]
    dtype: DTypeLike = np.float32
    flip: int = 0
    threads: int | None = None
    channels: int = 3
    # The part of the turned result to keep. Its blocks are made whole, so that no pixel differs.
    window: Region | None = None

    def __post_init__(self) -> None:
        self._last = _Segment(self.source)
        for stage in self.stages:
            if not stage.idle:
                self._last = self._last.append(stage)
        size = self._last.size
        turned = orient_region(whole(size), size, self.flip)
        self._window = self.window or turned
        self._kept = orient_region(self._window, turned.size, undoing(self.flip))
        self.shape = (*self._window.size, self.channels)

    def region(self, region: Region) -> Patch:
        """Part of the unturned result, made on this thread. For stages that need no grid."""
        return self._last.make(region, [])

    @forks.delayed()
    def array(self, out: Pixels | None = None) -> NDArray[Any]:
        """The whole result, in `out` if that is given: C-contiguous, of this shape and type."""
        result = np.empty(self.shape, self.dtype) if out is None else out
        deque(self._run(lambda top, bottom: result[top:bottom]), 0)
        return result

    def bands(self) -> Iterator[NDArray[Any]]:
        """Full-width bands from the top down. Each is valid until the next is asked for."""
        free: list[Pixels] = []

        def allocate(top: int, bottom: int) -> Pixels:
            if free and len(free[-1]) == bottom - top:
                return free.pop()
            return np.empty((bottom - top, *self.shape[1:]), self.dtype)

        for band in self._run(allocate):
            yield band
            free[:] = [band]

    def _finish(
        self, block: Region, parts: list[Future[Patch]], band: NDArray[Any], left: int
    ) -> None:
        values = self._last.make(block, parts).values[block.overlap(self._kept).inside(block)]
        if self.flip:
            values = orient(values.transpose(1, 2, 0), self.flip).transpose(2, 0, 1)
        write_pixels(np.ascontiguousarray(values), band, left)

    def _place(self, block: Region) -> Region:
        """Where what is kept of it lies in the result."""
        turned = orient_region(block, self._last.size, self.flip)
        return turned.overlap(self._window).moved(-self._window.top, -self._window.left)

    def _run(self, allocate: Callable[[int, int], Pixels]) -> Iterator[NDArray[Any]]:
        pool = thread_pools.pool(self.threads)
        places = sorted((self._place(block), block) for block in self._last.blocks(self._kept))
        sharing = _Sharing(pool)
        for _, block in places:
            sharing.expect(self._last, block)
        limit = BLOCKS_AHEAD * (self.threads or thread_pools.available())
        pending = deque[tuple[Pixels, list[Future[None]]]]()

        def collect() -> Pixels:
            for task in reversed(pending[0][1]):  # the last ends last, so this wakes but once
                task.result()
            return pending.popleft()[0]

        try:
            for rows, group in groupby(places, lambda pair: (pair[0].top, pair[0].bottom)):
                band = allocate(*rows)
                work = [(b, sharing.claim(self._last, b), band, place.left) for place, b in group]
                pending.append((band, [pool.submit(self._finish, *each) for each in work]))
                del work
                while (len(pending) - 1) * len(pending[0][1]) >= limit:
                    yield collect()
            while pending:
                yield collect()
        finally:
            for _, tasks in pending:
                for task in tasks:
                    task.cancel()
