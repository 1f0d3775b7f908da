"""How close each look is to the camera's own JPEG, and how fast a stream runs."""

import io
import timeit
from pathlib import Path

import cv2
import numpy as np
import rawpy
from PIL import Image, ImageDraw, ImageFont

import rawstage
from benchmarks.inputs import tiled
from benchmarks.scenes import table
from rawstage.core.cielab import srgb_to_lab
from rawstage.core.spaces import SRGB_CURVE
from rawstage.isp.look.alignment import without_bars

LOOKS = ("neutral", "standard", "camera")
WIDTH = 160
FINE = 3  # times that width, for aligning
RIM = 8


def _camera_jpeg(path: Path) -> np.ndarray:
    with rawpy.imread(str(path)) as raw:
        return without_bars(
            np.asarray(Image.open(io.BytesIO(raw.extract_thumb().data))),
            raw.sizes.width / raw.sizes.height,
        )


def _resized(picture: np.ndarray, width: int, like: np.ndarray) -> np.ndarray:
    size = (width, round(width * like.shape[0] / like.shape[1]))
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)


def _distance(picture: np.ndarray, jpeg: np.ndarray) -> float:
    """Mean ΔE76, aligned by OpenCV, and so not by the code that is measured."""
    ours, theirs = (
        _resized(np.float32(each / 255), FINE * WIDTH, jpeg) for each in (picture, jpeg)
    )
    _, warp = cv2.findTransformECC(theirs[..., 1], ours[..., 1], np.eye(2, 3, dtype=np.float32))
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    ours = cv2.warpAffine(
        ours, warp, theirs.shape[1::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    first, second = (
        srgb_to_lab(
            SRGB_CURVE.decode(_resized(each, WIDTH, jpeg)[RIM:-RIM, RIM:-RIM].reshape(-1, 3))
        )
        for each in (ours, theirs)
    )
    return float(np.linalg.norm(first - second, axis=1).mean())


def _developed(source, look: str) -> np.ndarray:
    return rawstage.develop(source, look=look, crop=True, orientation="sensor", depth=8)


def _draw(path: Path, figure: Path) -> None:
    jpeg = _camera_jpeg(path)
    pictures = {
        "--look neutral": _developed(path, "neutral"),
        "the default": _developed(path, "camera"),
        "the camera's JPEG": jpeg,
    }
    sheet = Image.fromarray(np.hstack([_resized(each, 400, jpeg) for each in pictures.values()]))
    for index, label in enumerate(pictures):
        ImageDraw.Draw(sheet).text(
            (400 * index + 8, 6),
            label,
            "white",
            ImageFont.load_default(18),
            stroke_width=2,
            stroke_fill="black",
        )
    sheet.save(figure, quality=90)


def looks(paths: list[Path], figure: Path | None) -> None:
    distances = np.array(
        [
            [_distance(_developed(path, look), _camera_jpeg(path)) for look in LOOKS]
            for path in paths
        ]
    )
    table(["ΔE76", *LOOKS], {"median": np.median(distances, 0), "largest": distances.max(0)})
    if figure:
        _draw(paths[0], figure)


def streams(path: Path) -> None:
    frame = (tiled(path, 1080, 1920).clip(0, 1) * 4095).astype(np.uint16)
    gains = (2, 1, 1.4)
    rows = {}
    for quality in ("fast", "standard"):
        stream = rawstage.Stream(
            frame.shape, pattern="RGGB", white=4095, white_balance=gains, quality=quality, depth=8
        )
        calls = (
            lambda stream=stream: stream(frame),
            lambda quality=quality: rawstage.demosaic(frame, "RGGB", quality, gains, 4095),
        )
        whole, alone = (np.median(timeit.repeat(call, number=1, repeat=60)) for call in calls)
        rows[f"`{quality}`"] = [1 / whole, 1000 * whole, 1000 * alone]
    table(["1080p", "frames a second", "ms a frame", "ms for `demosaic` alone"], rows)
