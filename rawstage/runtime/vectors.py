"""SIMD vectors of float32 for numba kernels, on portable LLVM instructions.

A vector is two of the CPU's registers wide. It supports + - * / with vectors and numbers, and
`abs`. Memory access takes a flat element index and checks no bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, codegen
from numba.extending import models, overload, register_model

from rawstage.runtime.cache import config
from rawstage.runtime.jit import helper

intrinsic: Any = extending.intrinsic  # its callers leave out the first argument
Vector = Any
Emit = Callable[..., Any]

_FEATURES = (config.CPU_FEATURES or codegen.get_host_cpu_features()).split(",")
REGISTER = 16 if "+avx512f" in _FEATURES else 8 if "+avx" in _FEATURES else 4
LANES = 2 * REGISTER
# How many vectors of sums stay in registers: AVX-512 and NEON have 32 registers, the rest 16.
ACCUMULATORS = 8 if {"+avx512f", "+neon"} & set(_FEATURES) else 4

_LN2 = 0.69314718
_BIAS = 126.943  # the exponent's, less the mean gap between a logarithm and its straight pieces
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)


class VectorType(types.Type):
    pass


VECTOR = VectorType(f"float32x{LANES}")
register_model(VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(first, second, mask)


def _widen(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == VECTOR:
        return value
    number = context.cast(builder, value, kind, types.float32)
    single = builder.insert_element(_FLOATS(ir.Undefined), number, ir.IntType(32)(0))
    return _shuffle(builder, single, single, [0] * LANES)


def _call(name: str) -> Emit:
    def emit(builder: Any, *values: Any) -> Any:
        signature = ir.FunctionType(_FLOATS, [_FLOATS] * len(values))
        function = cgutils.get_or_insert_function(builder.module, signature, f"{name}.v{LANES}f32")
        return builder.call(function, values)

    return emit


def _lanewise(emit: Emit, arity: int) -> Any:
    """An intrinsic on vectors; a number given in a vector's place fills every lane."""

    def typed(*kinds: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = zip(values, signature.args, strict=True)
            return emit(builder, *(_widen(context, builder, *pair) for pair in pairs))

        return VECTOR(*kinds), generate

    forms = (lambda _, a: typed(a), lambda _, a, b: typed(a, b), lambda _, a, b, c: typed(a, b, c))
    return intrinsic(forms[arity - 1])


def _pick(comparison: str) -> Emit:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


splat = _lanewise(lambda builder, a: a, 1)
sqrt = _lanewise(_call("llvm.sqrt"), 1)
floor = _lanewise(_call("llvm.floor"), 1)
copysign = _lanewise(_call("llvm.copysign"), 2)
multiply_add = _lanewise(_call("llvm.fmuladd"), 3)
maximum = _lanewise(_pick(">"), 2)
minimum = _lanewise(_pick("<"), 2)
where_positive = _lanewise(
    lambda builder, test, a, b: builder.select(
        builder.fcmp_ordered(">", test, _FLOATS(None)), a, b
    ),
    3,
)
_absolute = _lanewise(_call("llvm.fabs"), 1)
# A float's bits, read as a number, are a straight-line approximation of its logarithm.
_bits = _lanewise(lambda builder, a: builder.sitofp(builder.bitcast(a, _INTEGERS), _FLOATS), 1)
_from_bits = _lanewise(lambda builder, a: builder.bitcast(builder.fptosi(a, _INTEGERS), _FLOATS), 1)
_mantissa = _lanewise(
    lambda builder, a: builder.bitcast(
        builder.or_(
            builder.and_(builder.bitcast(a, _INTEGERS), _INTEGERS([0x007FFFFF] * LANES)),
            _INTEGERS([0x3F800000] * LANES),
        ),
        _FLOATS,
    ),
    1,
)


def _define(operation: Any, instruction: str) -> None:
    emit = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b), 2)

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


def _pointer(context: Any, builder: Any, kind: Any, array: Any, index: Any, target: Any) -> Any:
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(array, [index]), target.as_pointer())


@intrinsic
def unchecked(_: Any, array: Any, start: Any) -> Any:
    """The array from `start` on, as a bare pointer, whose indexing has no test for negatives."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _pointer(
            context, builder, array, values[0], values[1], context.get_data_type(array.dtype)
        )

    return types.CPointer(array.dtype)(array, types.intp), generate


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(
            _pointer(context, builder, array, values[0], values[1], _FLOATS), align=4
        )

    return VECTOR(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(
            values[2], _pointer(context, builder, array, values[0], values[1], _FLOATS), align=4
        )

    return types.void(array, types.intp, VECTOR), generate


@intrinsic
def accumulate(_: Any, sums: Any, vector: Any, weights: Any, index: Any) -> Any:
    """Each of a tuple of sums, plus the vector times that sum's own weight."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        totals, vector, array, start = values
        first = _pointer(context, builder, weights, array, start, ir.FloatType())
        for offset in range(ACCUMULATORS):
            weight = builder.load(builder.gep(first, [start.type(offset)]))
            weight = _widen(context, builder, weight, types.float32)
            total = builder.extract_value(totals, offset)
            total = _call("llvm.fmuladd")(builder, vector, weight, total)
            totals = builder.insert_value(totals, total, offset)
        return totals

    return sums(sums, VECTOR, weights, types.intp), generate


@intrinsic
def zero_sums(_: Any) -> Any:
    kind = types.UniTuple(VECTOR, ACCUMULATORS)
    return kind(), lambda context, *_: context.get_constant_null(kind)


@intrinsic
def store_sums(
    _: Any, array: Any, indexes: Any, first: Any, shift: Any, sums: Any, low: Any
) -> Any:
    """Store sum `i`, raised to at least `low`, at `indexes[first + i] + shift`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        memory, table, start, shift, totals, low = values
        entries = _pointer(context, builder, indexes, table, start, start.type)
        low = _widen(context, builder, low, types.float32)
        for offset in range(ACCUMULATORS):
            index = builder.add(builder.load(builder.gep(entries, [start.type(offset)])), shift)
            total = _pick(">")(builder, builder.extract_value(totals, offset), low)
            builder.store(total, _pointer(context, builder, array, memory, index, _FLOATS), align=4)

    return types.void(array, indexes, types.intp, types.intp, sums, types.float32), generate


@intrinsic
def transpose(_: Any, array: Any, source: Any, stride: Any, target: Any, new_stride: Any) -> Any:
    """Copy a square of REGISTER × REGISTER values within the array, rows becoming columns."""
    row_type, half = ir.VectorType(ir.FloatType(), REGISTER), REGISTER // 2
    zipped = [lane + side * REGISTER for lane in range(REGISTER) for side in (0, 1)]

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def pointers(start: Any, step: Any) -> list[Any]:
            indexes = [builder.add(start, builder.mul(step, step.type(n))) for n in range(REGISTER)]
            return [_pointer(context, builder, array, values[0], i, row_type) for i in indexes]

        rows = [builder.load(pointer, align=4) for pointer in pointers(*values[1:3])]
        for _ in range(half.bit_length()):
            rows = [
                _shuffle(builder, rows[index], rows[index + half], order)
                for index in range(half)
                for order in (zipped[:REGISTER], zipped[REGISTER:])
            ]
        for row, pointer in zip(rows, pointers(*values[3:5]), strict=True):
            builder.store(row, pointer, align=4)

    return types.void(array, *[types.intp] * 4), generate


@helper
def log2(x: Vector) -> Vector:
    """For x > 0; within 2e-5."""
    t = _mantissa(x) - 1.0
    curve = multiply_add(multiply_add(t, -0.0442437, 0.1470188), t, -0.2665363)
    curve = multiply_add(curve, t, 0.4418359)
    return multiply_add(
        multiply_add(t, 0.0 - t, t), curve, multiply_add(_bits(x), 2.0**-23, -127.0)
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
def rough_log(x: Vector) -> Vector:
    """The natural logarithm of x > 0, within 0.04."""
    return multiply_add(_bits(x), _LN2 * 2.0**-23, -_BIAS * _LN2)


@helper
def rough_exp(x: Vector) -> Vector:
    """For x < 80, within 0.3%: beliefs that are 4% off cost half a decibel.

    Never so small that products become subnormal.
    """
    x = maximum(multiply_add(x, 1 / _LN2, 127.0), 87.0)
    t = x - floor(x)
    return _from_bits(multiply_add(multiply_add(t, 0.34, -0.34), t, x) * 2.0**23)


@helper
def rough_power(x: Vector, exponent: float) -> Vector:
    """|x| ** exponent in three instructions, within 5%, for exponents up to 1."""
    return _from_bits(multiply_add(_bits(abs(x)), exponent, (1 - exponent) * _BIAS * 2.0**23))
