"""A weighted sum of 4×4 pixels in a dozen instructions, for kernels that warp pictures.

Numba vectorizes along loops, which here would take slow gathers. A row of the square is one load.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

_ROW = ir.VectorType(ir.FloatType(), 4)
_ORDER = ir.VectorType(ir.IntType(32), 4)
intrinsic: Any = extending.intrinsic  # its callers leave out the first argument


@intrinsic
def weighted_square(
    _: Any, pixels: Any, corner: Any, stride: Any, weights: Any, down: Any, across: Any
) -> Any:
    """Of the square at the flat index `corner`, by two rows of the [n, 4] `weights`. Unchecked."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def load(argument: int, index: Any) -> Any:
            array = context.make_array(signature.args[argument])(context, builder, values[argument])
            pointer = builder.bitcast(builder.gep(array.data, [index]), _ROW.as_pointer())
            return builder.load(pointer, align=4)

        def shuffled(vector: Any, order: list[int]) -> Any:
            return builder.shuffle_vector(vector, vector, _ORDER(order))

        multiply_add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_ROW, [_ROW] * 3), "llvm.fmuladd.v4f32"
        )
        _, start, step, _, *rows = values
        vertical, horizontal = (load(3, builder.mul(row, row.type(4))) for row in rows)
        total = builder.fmul(load(0, start), shuffled(vertical, [0] * 4))
        for row in range(1, 4):
            start = builder.add(start, step)
            weight = shuffled(vertical, [row] * 4)
            total = builder.call(multiply_add, [load(0, start), weight, total])
        total = builder.fmul(total, horizontal)
        for order in ([2, 3, 0, 1], [1, 0, 3, 2]):
            total = builder.fadd(total, shuffled(total, order))
        return builder.extract_element(total, ir.IntType(32)(0))

    index = types.intp
    return types.float32(pixels, index, index, weights, index, index), generate
