"""Pictures with a known answer, and the scores taken on them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from synthetic.dng import mosaic_of, write_dng
from synthetic.shrinking import shrunk_rgb

import rawstage
from rawstage.core.spaces import D65, SRGB_CURVE

NOISE = (4e-4, 1.5e-6)  # a full-frame sensor near ISO 1600
Demosaicer = Callable[[np.ndarray], np.ndarray]


def table(heads: Iterable[str], rows: dict[str, Iterable], digits: int = 2) -> None:
    heads = list(heads)
    print(f"\n| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
    for name, values in rows.items():
        cells = (each if isinstance(each, str) else f"{each:.{digits}f}" for each in values)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def decibels(result: np.ndarray, truth: np.ndarray, rim: int = 10) -> float:
    return float(-10 * np.log10(np.mean((result - truth)[rim:-rim, rim:-rim] ** 2)))


def encoded(light: np.ndarray) -> np.ndarray:
    return SRGB_CURVE.encode(light.clip(0, 1))


def resized(rgb: np.ndarray, factor: float, kernel: Image.Resampling) -> np.ndarray:
    size = (round(rgb.shape[1] * factor), round(rgb.shape[0] * factor))
    planes = (Image.fromarray(np.float32(plane)) for plane in np.moveaxis(rgb, -1, 0))
    return np.stack([plane.resize(size, kernel) for plane in planes], -1)


def _in_fours(image: np.ndarray) -> np.ndarray:
    return image[: len(image) // 4 * 4, : image.shape[1] // 4 * 4]


def photos(folder: Path) -> list[np.ndarray]:
    files = sorted(each for each in folder.iterdir() if each.suffix in (".png", ".webp", ".tif"))
    return [
        _in_fours(np.asarray(Image.open(each).convert("RGB"))) / np.float32(255) for each in files
    ]


def photo_score(demosaic: Demosaicer, pictures: list[np.ndarray], linear: bool = True) -> float:
    """Mean color PSNR at 8 bits. Without `linear`, the demosaicer gets the encoded values."""
    decode, encode = (SRGB_CURVE.decode, encoded) if linear else (np.asarray, np.asarray)
    results = (np.round(encode(demosaic(mosaic_of(decode(each)))) * 255) / 255 for each in pictures)
    return float(np.mean([decibels(*pair) for pair in zip(results, pictures, strict=True)]))


@dataclass(frozen=True)
class Scene:
    """Full-color camera RGB, made from a RAW file by shrinking each color plane 3 times."""

    truth: np.ndarray
    gains: np.ndarray
    to_srgb: np.ndarray

    @classmethod
    def of(cls, path: Path) -> "Scene":
        capture = rawstage.read(path)
        color = capture.color
        truth = shrunk_rgb(capture)
        gains = color.gains_for(D65) if color.as_shot is None else color.as_shot
        truth = _in_fours(truth) * 0.45 / np.percentile(truth[..., 1], 99)
        return cls(truth.clip(0, 0.8 / gains.clip(1)), gains, color.to_srgb(gains))

    def shown(self, rgb: np.ndarray) -> np.ndarray:
        return encoded(np.minimum(2 * rgb * self.gains, 1) @ self.to_srgb.T)

    def score(self, rgb: np.ndarray) -> float:
        return decibels(self.shown(rgb), self.shown(self.truth))

    def dng(self, path: Path, mosaic: np.ndarray) -> Path:
        levels = {"black": 2048, "white": 65535, "tags": [(51041, "d", 2, NOISE)]}
        return write_dng(path, mosaic, gains=self.gains, to_srgb=self.to_srgb, **levels)

    def balanced(self, demosaic: Demosaicer, mosaic: np.ndarray) -> np.ndarray:
        gains = mosaic_of(np.broadcast_to(self.gains, (*mosaic.shape, 3)))
        return demosaic(mosaic * gains) / self.gains


def with_noise(mosaic: np.ndarray, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).normal(mosaic, np.sqrt(NOISE[0] * mosaic.clip(0) + NOISE[1]))


def sensor_scores(demosaic: Demosaicer, scenes: list[Scene]) -> list[float]:
    """Without noise, then with it."""
    return [
        float(np.mean([s.score(s.balanced(demosaic, spoil(mosaic_of(s.truth)))) for s in scenes]))
        for spoil in (np.asarray, with_noise)
    ]
