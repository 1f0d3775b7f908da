"""`compare`: enlarged crops of our tiers beside LibRaw's methods, where they differ most."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont

from rawstage.core.arrays import Floats
from rawstage.errors import FileError, naming
from rawstage.files import atomic
from rawstage.files.read.raw import contents, libraw_demosaic, read_raw
from rawstage.isp.color.balance import Clip, Scale
from rawstage.isp.geometry import Resize
from rawstage.jobs.naming import check_free
from rawstage.options import Options, PathName, Quality
from rawstage.pipeline.order import steps_for
from rawstage.pipeline.plan import plan_for
from rawstage.runtime.driver import Rendering

LIBRAW_METHODS = ("AHD", "DHT", "AAHD")
SIDE, ZOOM, GAP, LABEL = 48, 5, 4, 26


def most_different(pictures: list[Floats], count: int) -> list[tuple[int, int]]:
    """The corners of the squares in which the others are furthest from the last, spread apart."""
    side = min(SIDE, *pictures[0].shape[:2])
    rows, columns = (n // side for n in pictures[0].shape[:2])
    top, left = (n % side // 2 for n in pictures[0].shape[:2])
    scores = np.zeros((rows, columns))
    for row, picture in ((row, each) for row in range(rows) for each in pictures[:-1]):
        strip = np.s_[top + row * side : top + (row + 1) * side, left : left + columns * side]
        difference = picture[strip].astype(np.float32) - pictures[-1][strip]
        scores[row] += (difference**2).reshape(side, columns, -1).mean((0, 2))
    if min(rows, columns) > 4:  # LibRaw's methods all give up at the border
        scores[[0, -1]] = scores[:, [0, -1]] = 0
    corners = []
    for _ in range(min(count, scores.size)):
        row, column = divmod(int(scores.argmax()), columns)
        corners.append((top + row * side, left + column * side))
        scores[max(row - 1, 0) : row + 2, max(column - 1, 0) : column + 2] /= 4
        scores[row, column] = -np.inf
    return corners


def sheet(crops: Mapping[str, list[Floats]], captions: list[str], zoom: int = ZOOM) -> Pillow.Image:
    """A column of 8-bit crops under each label."""
    side = len(next(iter(crops.values()))[0]) * zoom
    pitch = max(side, 130) + GAP
    canvas = Pillow.new(
        "RGB", (len(crops) * pitch + GAP, LABEL + len(captions) * (side + GAP)), "#202020"
    )
    draw, font = ImageDraw.Draw(canvas), ImageFont.load_default(15)
    for column, (label, pictures) in enumerate(crops.items()):
        draw.text((GAP + column * pitch, 4), label, "white", font)
        for row, picture in enumerate(pictures):
            large = Pillow.fromarray(picture.repeat(zoom, 0).repeat(zoom, 1))
            canvas.paste(large, (GAP + column * pitch, LABEL + row * (side + GAP)))
    for row, caption in enumerate(captions):
        place = (2 * GAP, LABEL + row * (side + GAP) + 2)
        draw.text(place, caption, "white", font, stroke_width=2, stroke_fill="black")
    return canvas


def compare(source: PathName, picture: PathName, crops: int = 4, overwrite: bool = False) -> None:
    """Write the comparison as an image file. Every method gets the same color and tone."""
    target = Path(picture)
    kind = Pillow.registered_extensions().get(target.suffix.lower())
    if kind not in ("PNG", "TIFF", "JPEG", "WEBP"):
        raise FileError(f"cannot write {target}: name it .png, .tif, .jpg or .webp")
    check_free(target, [source], overwrite)
    with naming(source):
        capture = read_raw(data := contents(source))
        if capture.cfa is None:
            raise FileError("not a Bayer mosaic, so there is no demosaicing to compare")
    plan = plan_for(replace(capture, gain_maps=(), warp=None), Options(exposure="auto"))
    finish = (
        steps_for(plan)._replace(levels=(), demosaic=(), highlights=[Clip()], geometry=()).stages
    )
    pictures = {}
    for method in LIBRAW_METHODS:
        pixels, white = libraw_demosaic(data, plan.coloring.shot_gains, method)
        stages = [Resize(pixels.shape[:2], capture.size), Scale(1 / white), *finish]
        pictures[f"LibRaw {method}"] = Rendering(pixels, stages, np.uint8, capture.flip).array()
    for quality in get_args(Quality):
        ours = steps_for(replace(plan, options=Options(quality=quality)))
        stages = [*ours.levels, *ours.demosaic, *finish]
        rendering = Rendering(capture.pixels, stages, np.uint8, capture.flip)
        pictures[f"rawstage {quality}"] = rendering.array()
    corners = most_different(list(pictures.values()), crops)
    side = min(SIDE, *capture.size)
    parts = {
        name: [each[y : y + side, x : x + side] for y, x in corners]
        for name, each in pictures.items()
    }
    with atomic.writing(target, overwrite) as file:
        sheet(parts, [f"{x}, {y}" for y, x in corners]).save(file, kind, quality=95, lossless=True)
