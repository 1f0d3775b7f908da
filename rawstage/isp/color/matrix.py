"""The color matrix."""

from typing import cast

import numpy as np

from rawstage.core.arrays import Floats, Matrix, Real
from rawstage.core.regions import Region
from rawstage.core.stage import Patch, Stage
from rawstage.runtime.jit import helper, kernel

Color = tuple[Real, Real, Real]
MatrixRows = tuple[Color, Color, Color]


def matrix_rows(matrix: Matrix) -> MatrixRows:
    """As numbers, which a kernel keeps in registers."""
    return cast(MatrixRows, tuple(map(tuple, matrix.astype(np.float32))))


@helper
def times(matrix: MatrixRows, red: Real, green: Real, blue: Real) -> Color:
    first, second, third = matrix
    return (
        first[0] * red + first[1] * green + first[2] * blue,
        second[0] * red + second[1] * green + second[2] * blue,
        third[0] * red + third[1] * green + third[2] * blue,
    )


@kernel
def _transform(rgb: Floats, matrix: MatrixRows) -> None:
    first, second, third = rgb[0], rgb[1], rgb[2]
    for x in range(len(first)):
        first[x], second[x], third[x] = times(matrix, first[x], second[x], third[x])


class Transform(Stage):
    """Expects linear RGB, and multiplies each pixel by a matrix. Nothing is clipped."""

    def __init__(self, matrix: Matrix) -> None:
        self.matrix = matrix_rows(matrix)

    def apply(self, patch: Patch, region: Region) -> Patch:
        _transform(patch.values.reshape(3, -1), self.matrix)
        return patch
