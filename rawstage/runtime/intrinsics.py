"""The type of a vector in numba and LLVM, and the means to write operations on it."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

from rawstage.core.arrays import Real
from rawstage.runtime.processor import PROCESSOR

REGISTER = PROCESSOR.register
LANES = 2 * REGISTER
FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTEGERS = ir.VectorType(ir.IntType(32), LANES)

Value = Any  # of llvmlite, which has no annotations
Emit = Callable[..., Value]  # writes instructions, given a builder and their operands
intrinsic: Any = extending.intrinsic  # its callers leave out the first argument


class Vector(Protocol):
    """LANES lanes of 32 bits, as a kernel sees them: floats, unless an operation says otherwise."""

    def __add__(self, other: "Lanes", /) -> "Vector": ...
    def __sub__(self, other: "Lanes", /) -> "Vector": ...
    def __mul__(self, other: "Lanes", /) -> "Vector": ...
    def __truediv__(self, other: "Lanes", /) -> "Vector": ...
    def __radd__(self, other: "Number", /) -> "Vector": ...
    def __rsub__(self, other: "Number", /) -> "Vector": ...
    def __rmul__(self, other: "Number", /) -> "Vector": ...
    def __rtruediv__(self, other: "Number", /) -> "Vector": ...
    def __abs__(self) -> "Vector": ...


Number = float | Real
Lanes = Vector | Number  # a number fills every lane


class Lanewise(Protocol):
    def __call__(self, *operands: Lanes) -> Vector: ...


class VectorType(types.Type):
    pass


VECTOR = VectorType(f"float32x{LANES}")
register_model(VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, FLOATS))


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *operands: Value) -> Value:
    signature = ir.FunctionType(result, [each.type for each in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands)


def shuffle(builder: ir.IRBuilder, first: Value, second: Value, order: Sequence[int]) -> Value:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), list(order))
    return builder.shuffle_vector(first, second, mask)


def broadcast(builder: ir.IRBuilder, number: Value) -> Value:
    single = builder.insert_element(FLOATS(ir.Undefined), number, ir.IntType(32)(0))
    return shuffle(builder, single, single, [0] * LANES)


def pointer(
    context: Any, builder: ir.IRBuilder, kind: types.Type, place: Sequence[Value], to: ir.Type
) -> Value:
    """To an element of an array, or of what `unchecked` made of one: `place` is it and an index."""
    array, index = place
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(array, [index]), to.as_pointer())


def lanewise(emit: Emit, arity: int) -> Lanewise:
    """An operation on vectors for kernels to call."""

    def typed(*kinds: types.Type) -> Any:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Value:
            def widened(value: Value, kind: types.Type) -> Value:
                if kind == VECTOR:
                    return value
                return broadcast(builder, context.cast(builder, value, kind, types.float32))

            return emit(builder, *map(widened, values, signature.args))

        return VECTOR(*kinds), generate

    forms = (
        lambda _, a: typed(a),
        lambda _, a, b: typed(a, b),
        lambda _, a, b, c: typed(a, b, c),
        lambda _, a, b, c, d: typed(a, b, c, d),
    )
    return intrinsic(forms[arity - 1])


Sums = tuple[Vector, ...]
Accumulate = Callable[[Sums, Vector, Any, int], Sums]


def _weights(context: Any, builder: ir.IRBuilder, kind: Any, values: Any, count: int) -> Value:
    first = pointer(context, builder, kind, values, ir.FloatType())
    for offset in range(count):
        yield broadcast(builder, builder.load(builder.gep(first, [ir.IntType(32)(offset)])))


def sums_of(count: int) -> Callable[[Any, int], Sums]:
    """An operation that starts so many sums, each from one number of an array."""
    kind = types.UniTuple(VECTOR, count)

    def typed(_: Any, numbers: Any, index: Any) -> Any:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Value:
            sums = list(_weights(context, builder, numbers, values, count))
            return context.make_tuple(builder, kind, sums)

        return kind(numbers, types.intp), generate

    return intrinsic(typed)


def accumulator(multiply_add: Emit) -> Accumulate:
    """An operation that adds to each of some sums a vector times that sum's own weight."""

    def typed(_: Any, sums: Any, vector: Any, numbers: Any, index: Any) -> Any:
        def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Value:
            totals = cgutils.unpack_tuple(builder, values[0])
            weights = _weights(context, builder, numbers, values[2:], len(totals))
            pairs = zip(weights, totals, strict=True)
            added = [multiply_add(builder, values[1], weight, total) for weight, total in pairs]
            return context.make_tuple(builder, sums, added)

        return sums(sums, VECTOR, numbers, types.intp), generate

    return intrinsic(typed)
