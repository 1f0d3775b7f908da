"""Test charts in linear sRGB. None of them is used in training."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from rawstage.core.cielab import lab_to_srgb
from rawstage.core.colorchecker import CLASSIC_LAB

SIDE, FINE = 128, 4
_Y, _X = (np.indices((SIDE * FINE, SIDE * FINE)) + 0.5) / FINE - SIDE / 2
_RADIUS = np.hypot(_Y, _X)


def _sensed(fine: np.ndarray) -> np.ndarray:
    """Each pixel is the mean of the light that falls on it."""
    fine = fine[..., None].repeat(3, 2) if fine.ndim == 2 else fine
    return fine.reshape(SIDE, FINE, SIDE, FINE, 3).mean((1, 3))


def _ink(marked: np.ndarray) -> np.ndarray:
    return _sensed(0.8 - 0.77 * marked)


def zone_plate() -> np.ndarray:
    return _ink(0.5 + 0.5 * np.cos(np.pi * _RADIUS**2 / (1.25 * SIDE)))


def rings() -> np.ndarray:
    return _ink(_RADIUS % 4.5 < 2.25)


def diagonal_lines() -> np.ndarray:
    return _ink(np.where(_X < 0, (_X + _Y) % 5 < 1.6, (_X - 0.35 * _Y) % 4 < 1.2))


def small_text() -> np.ndarray:
    page = Image.new("L", _X.shape)
    for row in range(12):
        line = "Sphinx of black quartz, judge my vow 0123456789"[row:]
        ImageDraw.Draw(page).text((6, 8 + 42 * row), line, 255, ImageFont.load_default(30 + row))
    return _ink(np.asarray(page) / 255)


def saturated_edges() -> np.ndarray:
    colors = np.array([(0.8, 0.02, 0.02), (0.02, 0.02, 0.8), (0.02, 0.02, 0.02), (0.7, 0.7, 0.7)])
    wedges = ((np.arctan2(_Y, _X) + 3.2) * 10 / np.pi).astype(int)
    return _sensed(colors[np.array([0, 1, 2, 0, 3, 1, 0, 2, 1, 3])[wedges % 10]])


def stars() -> np.ndarray:
    sky = np.full((SIDE, SIDE, 3), 0.01)
    sky[5::9, 5::11] = np.random.default_rng(1).uniform(0.15, 0.8, sky[5::9, 5::11, :1].shape)
    return sky


def highlights() -> np.ndarray:
    """Glints that clip, on a warm ground."""
    glints = np.exp(-((_Y % 21.3 - 10) ** 2 + (_X % 17.7 - 9) ** 2) / (1.5 + (_X + 64) / 12))
    return _sensed(np.array([0.2, 0.12, 0.06]) + 5 * glints[..., None])


def shadows() -> np.ndarray:
    return _sensed(0.006 + 0.012 * ((_X + 0.2 * _Y) % 40 < 20))


def soft_gray() -> np.ndarray:
    return _sensed(0.3 + 0.1 * np.sin(_X / 15) * np.cos(_Y / 19))


def color_patches(size: tuple[int, int]) -> np.ndarray:
    """A ColorChecker's 24 colors, with black between them."""
    rows, columns = (np.arange(side) * n / side for side, n in zip(size, (4, 6), strict=True))
    colors = lab_to_srgb(CLASSIC_LAB).reshape(4, 6, 3)[rows.astype(int)][:, columns.astype(int)]
    inside = (abs(rows % 1 - 0.5) < 0.42)[:, None] & (abs(columns % 1 - 0.5) < 0.42)
    return np.where(inside[..., None], colors, 0.015)


def chart_picture() -> np.ndarray:
    """A ColorChecker on a gray wall, 600×520, with its patches from (120, 140) to (480, 380)."""
    picture = np.full((520, 600, 3), 0.25, np.float32)
    picture[120:400, 100:500] = 0.015
    picture[140:380, 120:480] = color_patches((240, 360))
    return picture


CHARTS = {
    "zone plate": zone_plate,
    "rings": rings,
    "diagonal lines": diagonal_lines,
    "small text": small_text,
    "saturated edges": saturated_edges,
    "stars": stars,
    "highlights": highlights,
    "noisy shadows": shadows,
    "unequal greens": soft_gray,
}
