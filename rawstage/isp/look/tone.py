"""The tone curve: from the scene's light, which has no upper end, to a display's."""

import functools
from typing import NamedTuple

import numpy as np

from rawstage.core.arrays import Floats, Real
from rawstage.core.regions import Region
from rawstage.core.spaces import SRGB, Space
from rawstage.core.stage import Patch, Stage
from rawstage.isp.color.matrix import Color, MatrixRows, matrix_rows
from rawstage.isp.look import curves
from rawstage.isp.look.looks import Look
from rawstage.runtime.jit import helper, kernel
from rawstage.runtime.ragged import BATCH, in_vectors
from rawstage.runtime.vectors import (
    LANES,
    Vector,
    load,
    maximum,
    minimum,
    multiply_add,
    splat,
    sqrt,
    store,
)

# The flat curve lifts a tenth of white to middle gray, over a slight toe, and takes 1 to 1.
SHOULDER = 0.39
TOE_LOW = 0.012
TOE_HIGH = 0.03
BEND = 1 - SHOULDER * (1 + TOE_HIGH) / (1 + TOE_LOW)

KNEE = 0.35  # above this, light is squeezed so that the brightest just fits
# The share of a bright light that glows in the other channels. Blue mixed with white looks purple,
# so it glows greener.
GLOW = 0.04
BLUE_GLOW = 0.03

TINY = 1e-12

Channels = tuple[Floats, Floats, Floats]

_between = functools.cache(Space.to)


class Terms(NamedTuple):
    """A look's numbers, as the kernel keeps them in registers."""

    there: MatrixRows
    back: MatrixRows
    knee: Real
    squeeze: Real
    white: Real
    glow_from: Real
    vividness: Real
    twist: Real
    shape: tuple[Real, ...]
    has_shape: bool  # which the flat curve can do without
    turns_back: bool  # whether `back` changes anything


@helper
def _curve(lights: Floats, count: int, terms: Terms) -> None:
    """In place."""
    for x in range(0, count, LANES):
        light = minimum(maximum(load(lights, x), 0.0), terms.white)
        excess = maximum(light - terms.knee, 0.0)
        squeezed = excess / multiply_add(excess, terms.squeeze, 1.0)
        store(lights, x, minimum(light, terms.knee) + squeezed)
    for x in range(0, count, LANES):
        light = load(lights, x)
        lifted = light * (light + TOE_LOW)
        linear = multiply_add(light, SHOULDER, SHOULDER * TOE_HIGH)
        flat = lifted / multiply_add(lifted, BEND, linear)
        store(lights, x, sqrt(flat) if terms.has_shape else flat)
    for x in range(0, count if terms.has_shape else 0, LANES):
        place = multiply_add(load(lights, x), 2.0, -1.0)
        root = splat(0.0)
        for coefficient in terms.shape:
            root = multiply_add(root, place, coefficient)
        store(lights, x, root * root)


@helper
def _placed(share: Vector, base: Vector, spread: Vector, twist: Vector) -> Vector:
    """A channel that lay this share of the way from the least to the largest."""
    return multiply_add(spread * share, multiply_add(twist, 1.0 - share, 1.0), base)


@helper
def _times(row: Color, red: Vector, green: Vector, blue: Vector) -> Vector:
    return multiply_add(red, row[0], multiply_add(green, row[1], blue * row[2]))


@helper
def _transform(rgb: Channels, count: int, matrix: MatrixRows) -> None:
    for x in range(0, count, LANES):
        first, second, third = load(rgb[0], x), load(rgb[1], x), load(rgb[2], x)
        for channel in range(3):
            store(rgb[channel], x, _times(matrix[channel], first, second, third))


@helper
def _take_apart(rgb: Channels, count: int, terms: Terms, ends: Channels) -> None:
    """Each channel becomes its share of the way from the least to the largest."""
    tops, bases, beyond = ends
    for x in range(0, count, LANES):
        red, green, blue = load(rgb[0], x), load(rgb[1], x), load(rgb[2], x)
        others = maximum(maximum(red, green), terms.glow_from)
        store(bases, x, maximum(others, blue) - terms.glow_from)  # the glare, for now
        green = multiply_add(maximum(blue - others, 0.0), BLUE_GLOW, green)
        low = minimum(minimum(red, green), blue)
        high = maximum(maximum(red, green), blue)
        scale = 1.0 / (high - low + TINY)
        store(rgb[0], x, (red - low) * scale)
        store(rgb[1], x, (green - low) * scale)
        store(rgb[2], x, (blue - low) * scale)
        store(tops, x, high)
        store(beyond, x, low)
    for x in range(0, count, LANES):
        high, low = load(tops, x), load(beyond, x)
        scale = 1.0 / maximum(high, TINY)
        # A color outside the gamut has further to go, and stays outside for spaces that are wider.
        outside = minimum(low, 0.0) * scale
        dimmest = minimum(multiply_add(load(bases, x), GLOW - outside, low), high)
        store(bases, x, dimmest)
        store(beyond, x, minimum(dimmest, 0.0) * scale)


@helper
def _put_together(rgb: Channels, count: int, terms: Terms, ends: Channels) -> None:
    tops, bases, beyond = ends
    for x in range(0, count, LANES):
        top, base = load(tops, x), load(bases, x)
        purity = (top - base) / (top + TINY)
        base = multiply_add(load(beyond, x), top, base - base * purity * terms.vividness)
        for channel in range(3):
            share = load(rgb[channel], x)
            store(rgb[channel], x, _placed(share, base, top - base, purity * terms.twist))


@kernel
def _tone(rgb: Floats, count: int, terms: Terms) -> None:
    """The curve goes on the largest and least channels; the third keeps its place, and the hue."""
    room = np.empty((3, BATCH), np.float32)
    for first in range(0, count, BATCH):
        batch = rgb[0, first:], rgb[1, first:], rgb[2, first:]
        ends = room[0], room[1], room[2]
        length = min(BATCH, count - first)
        _transform(batch, length, terms.there)
        _take_apart(batch, length, terms, ends)
        for end in range(2):
            _curve(ends[end], length, terms)
        _put_together(batch, length, terms, ends)
        if terms.turns_back:
            _transform(batch, length, terms.back)


class Tone(Stage):
    """Expects exposed linear light in `space`, and takes the level `white` of it to 1.

    Gives the light that a display should show, and leaves clipping and encoding to `Encode`.
    """

    def __init__(self, look: Look, white: float, space: Space = SRGB) -> None:
        white *= look.gain
        knee = min(KNEE, white / 2)
        self.terms = Terms(
            there=matrix_rows(
                look.gain * _between(SRGB, look.space) @ look.matrix @ _between(space, SRGB)
            ),
            back=matrix_rows(_between(look.space, space)),
            knee=Real(knee),
            squeeze=Real(1 / (1 - knee) - 1 / (white - knee)),
            white=Real(white),
            glow_from=Real(look.glow_from),
            vividness=Real(look.vividness),
            twist=Real(look.twist),
            shape=tuple(curves.coefficients(look.curve).astype(Real)),
            has_shape=not np.array_equal(look.curve, curves.FLAT),
            turns_back=look.space != space,
        )

    def apply(self, patch: Patch, region: Region) -> Patch:
        in_vectors(_tone, patch.values.reshape(3, -1), self.terms)
        return patch
