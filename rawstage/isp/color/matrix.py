"""The color matrix."""

from typing import Any

import numpy as np

from rawstage.core.arrays import Floats, Real
from rawstage.core.regions import Region
from rawstage.core.stage import Patch, Stage
from rawstage.runtime.jit import helper, kernel

Color = tuple[Any, Any, Any]

MatrixRows = tuple[Color, Color, Color]


def matrix_rows(matrix: Floats) -> Any:
    return tuple(map(tuple, matrix.astype(np.float32)))


@helper
def times(matrix: MatrixRows, red: Real, green: Real, blue: Real) -> Color:
    (a, b, c), (d, e, f), (g, h, i) = matrix
    return (
        a * red + b * green + c * blue,
        d * red + e * green + f * blue,
        g * red + h * green + i * blue,
    )


@kernel
def _transform(rgb: Floats, matrix: MatrixRows) -> None:
    first, second, third = rgb[0], rgb[1], rgb[2]
    for x in range(len(first)):
        first[x], second[x], third[x] = times(matrix, first[x], second[x], third[x])


class Transform(Stage):
    def __init__(self, matrix: Floats) -> None:
        self.matrix = matrix_rows(matrix)

    def apply(self, patch: Patch, region: Region) -> Patch:
        _transform(patch.values.reshape(3, -1), self.matrix)
        return patch
