"""The tone curve: from the scene's light, which has no upper end, to a display's."""

import functools
from typing import NamedTuple

from rawstage.core.arrays import Floats, Real
from rawstage.core.regions import Region
from rawstage.core.spaces import SRGB, Space
from rawstage.core.stage import Patch, Stage
from rawstage.isp.color.matrix import Color, MatrixRows, matrix_rows
from rawstage.isp.look import curves
from rawstage.isp.look.looks import Look
from rawstage.runtime.jit import helper, kernel
from rawstage.runtime.ragged import in_vectors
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


@helper
def _curve(light: Vector, terms: Terms) -> Vector:
    light = minimum(maximum(light, 0.0), terms.white)
    excess = maximum(light - terms.knee, 0.0)
    light = minimum(light, terms.knee) + excess / multiply_add(excess, terms.squeeze, 1.0)
    lifted = light * (light + TOE_LOW)
    flat = lifted / multiply_add(lifted, BEND, multiply_add(light, SHOULDER, SHOULDER * TOE_HIGH))
    place = multiply_add(sqrt(flat), 2.0, -1.0)
    root = splat(0.0)
    for coefficient in terms.shape:
        root = multiply_add(root, place, coefficient)
    return root * root


@helper
def _placed(share: Vector, base: Vector, spread: Vector, twist: Vector) -> Vector:
    """A channel that lay this share of the way from the least to the largest."""
    return multiply_add(spread * share, multiply_add(twist, 1.0 - share, 1.0), base)


@helper
def _times(row: Color, red: Vector, green: Vector, blue: Vector) -> Vector:
    return multiply_add(red, row[0], multiply_add(green, row[1], blue * row[2]))


@kernel
def _tone(rgb: Floats, count: int, terms: Terms) -> None:
    """The curve goes on the largest and least channels; the third keeps its place, and the hue."""
    for x in range(0, count, LANES):
        first, second, third = load(rgb[0], x), load(rgb[1], x), load(rgb[2], x)
        red = _times(terms.there[0], first, second, third)
        green = _times(terms.there[1], first, second, third)
        blue = _times(terms.there[2], first, second, third)
        others = maximum(maximum(red, green), terms.glow_from)
        glare = maximum(others, blue) - terms.glow_from
        green = multiply_add(maximum(blue - others, 0.0), BLUE_GLOW, green)
        low = minimum(minimum(red, green), blue)
        high = maximum(maximum(red, green), blue)
        # A color outside the gamut has further to go, and stays outside for spaces that are wider.
        outside = minimum(low, 0.0) / maximum(high, TINY)
        dimmest = minimum(multiply_add(glare, GLOW - outside, low), high)
        top = _curve(high, terms)
        base = _curve(dimmest, terms)
        purity = (top - base) / (top + TINY)
        base = base - base * purity * terms.vividness
        base = multiply_add(minimum(dimmest, 0.0), top / maximum(high, TINY), base)
        scale = 1.0 / (high - low + TINY)
        twist = purity * terms.twist
        red = _placed((red - low) * scale, base, top - base, twist)
        green = _placed((green - low) * scale, base, top - base, twist)
        blue = _placed((blue - low) * scale, base, top - base, twist)
        for channel in range(3):
            store(rgb[channel], x, _times(terms.back[channel], red, green, blue))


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
        )

    def apply(self, patch: Patch, region: Region) -> Patch:
        in_vectors(_tone, patch.values.reshape(3, -1), self.terms)
        return patch
