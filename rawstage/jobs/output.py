"""Develops a plan into a file of the format that its options name."""

from pathlib import Path

import numpy as np

from rawstage.core.arrays import Pixels
from rawstage.core.camera_color import CameraColor, Illuminant
from rawstage.core.spaces import SPACES
from rawstage.files import atomic
from rawstage.files.metadata import exif
from rawstage.files.metadata.icc import icc_profile
from rawstage.files.metadata.stamp import Stamp
from rawstage.files.write.dng import EditorSettings, write_dng
from rawstage.files.write.tiff import write_tiff
from rawstage.isp.color.matrix import Transform
from rawstage.options import Options, OutputOptions
from rawstage.pipeline import finish
from rawstage.pipeline.order import render
from rawstage.pipeline.plan import Plan
from rawstage.profiles import library
from rawstage.runtime.driver import Rendering


def _editor_settings(plan: Plan) -> EditorSettings:
    options = plan.options
    coloring = plan.coloring
    headroom = plan.corrections.headroom()
    stages = [Transform(plan.exposure * coloring.to_srgb), *finish.tone(Options())]

    def preview(stored: Pixels) -> Pixels:
        light = np.minimum(stored * (coloring.gains * headroom / 65535), headroom)
        return Rendering(light, stages, np.uint8, threads=options.threads).array()

    gains = coloring.shot_gains if options.white_balance == "none" else coloring.gains
    color = coloring.camera
    if coloring.charted:
        color = CameraColor(gains, (Illuminant.balanced_by(gains, coloring.to_srgb),))
    crop = None if options.crop else plan.camera_crop
    return EditorSettings(color, gains, np.log2(plan.exposure * headroom), plan.flip, crop, preview)


def write_output(
    plan: Plan,
    options: OutputOptions,
    path: Path,
    stamp: Stamp,
    replace: bool,
    rendering: Rendering | None = None,
) -> None:
    rendering = rendering or render(plan)
    tags = plan.capture.metadata.tags
    settings = _editor_settings(plan) if options.for_editor else None
    tags = exif.without_location(tags) if options.no_location else tags
    chosen = library.signature(plan.capture.metadata.camera) if options.profile is None else ""
    xmp = Stamp(stamp.source, stamp.options, "; ".join(plan.notes), chosen).xmp()
    # Camera RGB gets no profile: any would mislabel it.
    icc = icc_profile(SPACES[options.space], options.linear) if options.space in SPACES else None
    with atomic.writing(path, replace) as file:
        if settings:
            write_dng(file, rendering.bands(), rendering.shape, tags, xmp, settings)
        elif options.format == "jpeg":
            from rawstage.files.write.jpeg import write_jpeg

            write_jpeg(file, rendering.array(), tags, xmp, icc)
        else:
            picture = (rendering.bands(), rendering.shape, rendering.dtype)
            write_tiff(
                file, *picture, tags, xmp, icc, options.compression == "deflate", options.threads
            )
