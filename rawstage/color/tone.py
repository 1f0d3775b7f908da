"""From balanced linear light to the values that a file stores: matrix, tone and transfer curves."""

from typing import Any

import numpy as np

from rawstage.color.spaces import Transfer
from rawstage.inference.vectors import (
    LANES,
    Vector,
    exp2,
    load,
    log2,
    maximum,
    minimum,
    multiply_add,
    store,
    where_positive,
)
from rawstage.jit import Real, helper, kernel
from rawstage.regions import Image, Patch, Region, Stage
from rawstage.survey import Survey

# The curve lifts a card exposed at a tenth of white to middle gray, over a slight toe.
SHOULDER, TOE_LOW, TOE_HIGH = 0.39, 0.012, 0.03
MIDDLE, MAX_AUTO_STOPS = 0.1, 10


Color = tuple[Any, Any, Any]
Matrix = tuple[Color, Color, Color]


def _rows(matrix: Image) -> Any:
    return tuple(map(tuple, matrix.astype(np.float32)))


@helper
def _times(matrix: Matrix, red: Real, green: Real, blue: Real) -> Color:
    (a, b, c), (d, e, f), (g, h, i) = matrix
    return (
        a * red + b * green + c * blue,
        d * red + e * green + f * blue,
        g * red + h * green + i * blue,
    )


@kernel
def _transform(rgb: Image, matrix: Matrix) -> None:
    first, second, third = rgb[0], rgb[1], rgb[2]
    for x in range(len(first)):
        first[x], second[x], third[x] = _times(matrix, first[x], second[x], third[x])


@helper
def _curve(x: Real, bend: Real) -> Real:
    lifted = x * (x + np.float32(TOE_LOW))
    return lifted / (np.float32(SHOULDER) * (x + np.float32(TOE_HIGH)) + bend * lifted)


@kernel
def _tone(rgb: Image, there: Matrix, back: Matrix, white: Real, bend: Real) -> None:
    """The curve goes on the largest and least channels; the third keeps its place, and the hue."""
    first, second, third, zero = rgb[0], rgb[1], rgb[2], np.float32(0)
    for x in range(len(first)):
        red, green, blue = _times(there, first[x], second[x], third[x])
        red, green = min(max(red, zero), white), min(max(green, zero), white)
        blue = min(max(blue, zero), white)
        low, high = min(red, green, blue), max(red, green, blue)
        base = _curve(low, bend)
        slope = (_curve(high, bend) - base) / (high - low + np.float32(1e-12))
        red, green = base + (red - low) * slope, base + (green - low) * slope
        first[x], second[x], third[x] = _times(back, red, green, base + (blue - low) * slope)


@helper
def _encoded(light: Vector, curve: Image) -> Vector:
    power, offset, slope, knee = curve[0], curve[1], curve[2], curve[3]
    light = minimum(maximum(light, 0.0), 1.0)
    curved = multiply_add(exp2(log2(light) * power), 1 + offset, -offset)
    return minimum(where_positive(light - knee, curved, light * slope), 1.0)


@kernel
def _encode(values: Image, curve: Image) -> None:
    end = len(values) // LANES * LANES
    for x in range(0, end, LANES):
        store(values, x, _encoded(load(values, x), curve))
    rest = np.zeros(LANES, np.float32)
    for x in range(end, len(values)):
        rest[x - end] = values[x]
    store(rest, 0, _encoded(load(rest, 0), curve))
    for x in range(end, len(values)):
        values[x] = rest[x - end]


def automatic_gain(survey: Survey, gains: Image) -> float:
    """Brings the average to middle gray, but pushes the highlights at most a stop past white."""
    luminance = (survey.colors * gains).mean(-1).clip(0)
    average = np.sqrt(luminance).mean() ** 2
    wanted = min(MIDDLE / (average + 1e-9), 2 / (survey.bright(gains) + 1e-9))
    return float(np.clip(wanted, 2.0**-MAX_AUTO_STOPS, 2.0**MAX_AUTO_STOPS))


class Transform(Stage):
    def __init__(self, matrix: Image) -> None:
        self.matrix = _rows(matrix)

    def apply(self, patch: Patch, region: Region) -> Patch:
        _transform(patch.values.reshape(3, -1), self.matrix)
        return patch


class Tone(Stage):
    """A fixed, camera-like curve that takes `white` to 1, in a working space of its own."""

    def __init__(self, to_working: Image, white: float = 1.0) -> None:
        self.matrices = _rows(to_working), _rows(np.linalg.inv(to_working))
        self.white = np.float32(white)
        self.bend = np.float32(1 - SHOULDER * (white + TOE_HIGH) / (white * (white + TOE_LOW)))

    def apply(self, patch: Patch, region: Region) -> Patch:
        _tone(patch.values.reshape(3, -1), *self.matrices, self.white, self.bend)
        return patch


class Encode(Stage):
    """Clips to 0..1 and applies a transfer curve."""

    def __init__(self, transfer: Transfer) -> None:
        curve = (1 / transfer.gamma, transfer.offset, transfer.slope, transfer.knee)
        self.curve = np.array(curve, np.float32)

    def apply(self, patch: Patch, region: Region) -> Patch:
        _encode(patch.values.reshape(-1), self.curve)
        return patch
