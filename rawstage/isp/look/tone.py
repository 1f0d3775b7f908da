"""The tone curve: from the scene's light, which has no upper end, to a display's."""

import functools
from typing import NamedTuple

import numpy as np

from rawstage.core.arrays import Floats, Real
from rawstage.core.regions import Region
from rawstage.core.spaces import SRGB, Space
from rawstage.core.stage import Patch, Stage
from rawstage.isp.color.matrix import MatrixRows, matrix_rows, times
from rawstage.isp.look import curves
from rawstage.isp.look.looks import Look
from rawstage.runtime.jit import helper, kernel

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

ZERO = Real(0)
ONE = Real(1)
TINY = Real(1e-12)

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
def _curve(light: Real, terms: Terms) -> Real:
    light = min(max(light, ZERO), terms.white)
    excess = max(light - terms.knee, ZERO)
    light += excess / (ONE + excess * terms.squeeze) - excess
    lifted = light * (light + Real(TOE_LOW))
    flat = lifted / (Real(SHOULDER) * (light + Real(TOE_HIGH)) + Real(BEND) * lifted)
    place = Real(2) * np.sqrt(flat) - ONE
    root = ZERO
    for coefficient in terms.shape:
        root = root * place + coefficient
    return root * root


@helper
def _placed(share: Real, base: Real, spread: Real, twist: Real) -> Real:
    """A channel that lay this share of the way from the least to the largest."""
    return base + spread * (share + twist * share * (ONE - share))


@kernel
def _tone(rgb: Floats, terms: Terms) -> None:
    """The curve goes on the largest and least channels; the third keeps its place, and the hue."""
    first, second, third = rgb[0], rgb[1], rgb[2]
    for x in range(len(first)):
        red, green, blue = times(terms.there, first[x], second[x], third[x])
        glow = Real(GLOW) * max(max(red, green, blue) - terms.glow_from, ZERO)
        green += Real(BLUE_GLOW) * max(blue - max(red, green, terms.glow_from), ZERO)
        low = min(red, green, blue)
        high = max(red, green, blue)
        dimmest = min(low + glow, high)
        top = _curve(high, terms)
        base = _curve(dimmest, terms)
        purity = (top - base) / (top + TINY)
        base -= terms.vividness * purity * base
        # A color outside the gamut stays outside it, for output spaces that are wider.
        base += min(dimmest, ZERO) * top / max(high, TINY)
        scale = ONE / (high - low + TINY)
        twist = terms.twist * purity
        red = _placed((red - low) * scale, base, top - base, twist)
        green = _placed((green - low) * scale, base, top - base, twist)
        blue = _placed((blue - low) * scale, base, top - base, twist)
        first[x], second[x], third[x] = times(terms.back, red, green, blue)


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
        _tone(patch.values.reshape(3, -1), self.terms)
        return patch
