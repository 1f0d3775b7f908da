"""SIMD vectors of float32 for numba kernels, on portable LLVM instructions.

A vector is two of the CPU's registers wide. It supports + - * / with vectors and numbers, and
`abs`. Memory access takes a flat element index and checks no bounds.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import overload

from rawstage.core.arrays import Floats
from rawstage.runtime.intrinsics import (
    FLOATS,
    INTEGERS,
    LANES,
    REGISTER,
    VECTOR,
    Emit,
    Value,
    Vector,
    call,
    intrinsic,
    lanewise,
    pointer,
    shuffle,
)
from rawstage.runtime.jit import helper

Array = TypeVar("Array")

CACHE_LINE = 16  # floats

_LN2 = 0.69314718


def aligned_zeros(count: int) -> Floats:
    """Floats that start at a cache line, so that no vector lies across two."""
    memory = np.zeros(count + CACHE_LINE, np.float32)
    return memory[-memory.ctypes.data // memory.itemsize % CACHE_LINE :][:count]


def _named(name: str) -> Emit:
    return lambda builder, *values: call(builder, f"llvm.{name}.v{LANES}f32", FLOATS, *values)


def _pick(comparison: str) -> Emit:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _where_positive(builder: ir.IRBuilder, test: Value, a: Value, b: Value) -> Value:
    return builder.select(builder.fcmp_ordered(">", test, FLOATS(None)), a, b)


def _between_one_and_two(builder: ir.IRBuilder, value: Value) -> Value:
    fraction = builder.and_(builder.bitcast(value, INTEGERS), INTEGERS([0x007FFFFF] * LANES))
    return builder.bitcast(builder.or_(fraction, INTEGERS([0x3F800000] * LANES)), FLOATS)


emit_multiply_add = _named("fmuladd")

splat = lanewise(lambda builder, a: a, 1)
sqrt = lanewise(_named("sqrt"), 1)
floor = lanewise(_named("floor"), 1)
copysign = lanewise(_named("copysign"), 2)
multiply_add = lanewise(emit_multiply_add, 3)
maximum = lanewise(_pick(">"), 2)
minimum = lanewise(_pick("<"), 2)
where_positive = lanewise(_where_positive, 3)
# The lanes' bits, read as integers. For a float, that is a straight-line approximation of its log.
from_integers = lanewise(lambda builder, a: builder.sitofp(builder.bitcast(a, INTEGERS), FLOATS), 1)
_from_bits = lanewise(lambda builder, a: builder.bitcast(builder.fptosi(a, INTEGERS), FLOATS), 1)
_mantissa = lanewise(_between_one_and_two, 1)
_absolute = lanewise(_named("fabs"), 1)


def _define(operation: Callable[..., object], instruction: str) -> None:
    emit = lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b), 2)

    def implement(a: Any, b: Any) -> Any:
        def run(a: Any, b: Any) -> Vector:
            return emit(a, b)

        return run if VECTOR in (a, b) else None

    overload(operation, jit_options={"forceinline": True})(implement)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
overload(abs, jit_options={"forceinline": True})(
    lambda a: (lambda a: _absolute(a)) if a == VECTOR else None
)


def _unchecked(_: Any, array: Any, start: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Value:
        return pointer(context, builder, array, values, context.get_data_type(array.dtype))

    return types.CPointer(array.dtype)(array, types.intp), generate


def _load(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Value:
        return builder.load(pointer(context, builder, array, values, FLOATS), align=4)

    return VECTOR(array, types.intp), generate


def _store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        builder.store(values[2], pointer(context, builder, array, values[:2], FLOATS), align=4)

    return types.void(array, types.intp, VECTOR), generate


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        place = pointer(context, builder, array, values, ir.IntType(8))
        for_reading, second_level, as_data = map(ir.IntType(32), (0, 2, 1))
        call(builder, "llvm.prefetch.p0", ir.VoidType(), place, for_reading, second_level, as_data)

    return types.void(array, types.intp), generate


def _transpose(_: Any, array: Any, source: Any, stride: Any, target: Any, new_stride: Any) -> Any:
    row_type = ir.VectorType(ir.FloatType(), REGISTER)
    half = REGISTER // 2
    zipped = [lane + side * REGISTER for lane in range(REGISTER) for side in (0, 1)]

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        def pointers(start: Value, step: Value) -> list[Value]:
            indexes = [builder.add(start, builder.mul(step, step.type(n))) for n in range(REGISTER)]
            return [pointer(context, builder, array, (values[0], i), row_type) for i in indexes]

        rows = [builder.load(each, align=4) for each in pointers(*values[1:3])]
        for _ in range(half.bit_length()):
            rows = [
                shuffle(builder, rows[index], rows[index + half], order)
                for index in range(half)
                for order in (zipped[:REGISTER], zipped[REGISTER:])
            ]
        for row, place in zip(rows, pointers(*values[3:5]), strict=True):
            builder.store(row, place, align=4)

    return types.void(array, *[types.intp] * 4), generate


# The array from an index on, as a bare pointer, whose indexing has no test for negatives.
unchecked: Callable[[Array, int], Array] = intrinsic(_unchecked)
load: Callable[[Floats, int], Vector] = intrinsic(_load)
store: Callable[[Floats, int, Vector], None] = intrinsic(_store)
prefetch: Callable[[Array, int], None] = intrinsic(_prefetch)  # harmless at any index
# Copies a square of REGISTER × REGISTER lanes within an array, rows becoming columns, given the
# start and the stride of the source, then of the target.
transpose: Callable[[Floats, int, int, int, int], None] = intrinsic(_transpose)


@helper
def log2(x: Vector) -> Vector:
    """For x > 0; within 2e-5."""
    t = _mantissa(x) - 1.0
    curve = multiply_add(multiply_add(t, -0.0442437, 0.1470188), t, -0.2665363)
    curve = multiply_add(curve, t, 0.4418359)
    return multiply_add(
        multiply_add(t, 0.0 - t, t), curve, multiply_add(from_integers(x), 2.0**-23, -127.0)
    )


@helper
def exp2(x: Vector) -> Vector:
    """For -40 < x < 128; within a relative 1e-5."""
    x = maximum(x, -40.0)
    whole = floor(x)
    t = x - whole
    curve = multiply_add(multiply_add(t, 0.013534, 0.052011), t, 0.241443)
    curve = multiply_add(multiply_add(curve, t, 0.693004), t, 1.000003)
    return curve * _from_bits(multiply_add(whole, 2.0**23, 127 * 2.0**23))


@helper
def rough_power(x: Vector, power: float) -> Vector:
    """For x > 0 and a small power; within 4%."""
    return _from_bits(multiply_add(from_integers(x), power, (1 - power) * 126.95 * 2.0**23))


@helper
def rough_exp(x: Vector) -> Vector:
    """For x < 80, within 0.3%: beliefs that are 4% off cost half a decibel.

    Never so small that products become subnormal.
    """
    x = maximum(multiply_add(x, 1 / _LN2, 127.0), 87.0)
    t = x - floor(x)
    return _from_bits(multiply_add(multiply_add(t, 0.34, -0.34), t, x) * 2.0**23)
