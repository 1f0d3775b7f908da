"""Kernels that go between a fine picture and samples, each of which sees a square of its pixels.

They are most of a merge's work. The compiler does not vectorize squares so small, so each row of
one is spelled out here as a vector.
"""

from functools import reduce
from typing import Any, NamedTuple

from llvmlite import ir
from numba import extending, types

from rawstage.core.arrays import Bytes, Floats, Integers
from rawstage.runtime.jit import kernel

intrinsic: Any = extending.intrinsic  # its callers leave out the first argument


class Footprints(NamedTuple):
    """Which pixels of a flattened picture each sample sees."""

    starts: Integers  # the top left one
    down: Bytes  # the sample's row of `table`, for each axis
    across: Bytes
    table: Floats  # [phase, tap]
    rows: tuple[int, ...]  # offsets from the start; as a tuple, so that their count is compiled in


class _Square:
    """Emits the instructions for one footprint."""

    def __init__(self, context: Any, builder: Any, kinds: Any, values: Any) -> None:
        image, start, rows, down, across = values[:5]
        self.builder = builder
        self.vector = ir.VectorType(ir.FloatType(), len(kinds[2]))

        def data(kind: Any, array: Any) -> Any:
            return context.make_array(kind)(context, builder, array).data

        corner = builder.gep(data(kinds[0], image), [start])
        taps = range(self.vector.count)
        self.rows = [builder.gep(corner, [builder.extract_value(rows, y)]) for y in taps]
        down = data(kinds[3], down)
        self.down = [builder.load(builder.gep(down, [ir.IntType(32)(y)])) for y in taps]
        self.across = self.load(data(kinds[4], across))

    def load(self, pointer: Any) -> Any:
        return self.builder.load(self.builder.bitcast(pointer, self.vector.as_pointer()), align=4)

    def times(self, vector: Any, number: Any) -> Any:
        single = self.builder.insert_element(self.vector(None), number, ir.IntType(32)(0))
        first = ir.VectorType(ir.IntType(32), self.vector.count)(None)
        spread = self.builder.shuffle_vector(single, single, first)
        return self.builder.fmul(vector, spread, flags=["contract"])

    def add(self, first: Any, second: Any) -> Any:
        return self.builder.fadd(first, second, flags=["contract"])


@intrinsic
def _weighted_sum(_: Any, image: Any, start: Any, rows: Any, down: Any, across: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        square = _Square(context, builder, signature.args, values)
        lines = map(square.times, map(square.load, square.rows), square.down)
        products = builder.fmul(reduce(square.add, lines), square.across)
        lanes = (ir.IntType(32)(x) for x in range(square.vector.count))
        return reduce(square.add, (builder.extract_element(products, x) for x in lanes))

    return types.float32(image, types.intp, rows, down, across), generate


@intrinsic
def _add_to(_: Any, image: Any, start: Any, rows: Any, down: Any, across: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        square = _Square(context, builder, signature.args, values)
        line = square.times(square.across, values[-1])
        for row, weight in zip(square.rows, square.down, strict=True):
            total = square.add(square.load(row), square.times(line, weight))
            builder.store(total, builder.bitcast(row, square.vector.as_pointer()), align=4)

    return types.void(image, types.intp, rows, down, across, types.float32), generate


@kernel
def project(image: Floats, footprints: Footprints, result: Floats) -> None:
    starts, down, across, table, rows = footprints
    for n in range(len(starts)):
        result[n] = _weighted_sum(image, starts[n], rows, table[down[n]], table[across[n]])


@kernel
def spread(values: Floats, footprints: Footprints, image: Floats) -> None:
    starts, down, across, table, rows = footprints
    for n in range(len(starts)):
        _add_to(image, starts[n], rows, table[down[n]], table[across[n]], values[n])


@kernel
def respond(image: Floats, footprints: Footprints, weights: Floats, result: Floats) -> None:
    starts, down, across, table, rows = footprints
    for n in range(len(starts)):
        vertical = table[down[n]]
        horizontal = table[across[n]]
        value = weights[n] * _weighted_sum(image, starts[n], rows, vertical, horizontal)
        _add_to(result, starts[n], rows, vertical, horizontal, value)
