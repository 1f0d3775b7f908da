"""Develops a frame into a file of the format that its options name."""

from pathlib import Path

import numpy as np

from rawstage import pipeline
from rawstage.color.camera import CameraColor, Light
from rawstage.color.spaces import SPACES
from rawstage.color.tone import Transform
from rawstage.driver import Rendering
from rawstage.files import atomic, exif
from rawstage.files.icc import icc_profile
from rawstage.files.linear_dng import EditorSettings, write_dng
from rawstage.files.stamp import Stamp
from rawstage.files.tiff import write_tiff
from rawstage.frame import Frame
from rawstage.options import Options, OutputOptions
from rawstage.profile import library
from rawstage.regions import Image


def _editor_settings(frame: Frame, options: OutputOptions) -> EditorSettings:
    (gain, _), room = pipeline.exposure(frame), pipeline.headroom(frame)
    stages = [Transform(gain * frame.to_srgb), *pipeline.tone(Options())]

    def preview(stored: Image) -> Image:
        light = np.minimum(stored * (frame.gains * room / 65535), room)
        return Rendering(light, stages, np.uint8, threads=options.threads).array()

    crop = None if options.crop else pipeline.camera_crop(frame)
    gains = frame.shot_gains if options.white_balance == "none" else frame.gains
    charted = CameraColor(gains, (Light.balanced_by(gains, frame.to_srgb),))
    return EditorSettings(
        charted if frame.charts else frame.color,
        gains,
        np.log2(gain * room),
        pipeline.turn(frame),
        crop,
        preview,
    )


def write_output(
    frame: Frame,
    options: OutputOptions,
    path: Path,
    stamp: Stamp,
    replace: bool,
    rendering: Rendering | None = None,
) -> None:
    rendering, tags = rendering or pipeline.develop(frame), frame.capture.metadata.tags
    settings = _editor_settings(frame, options) if options.for_editor else None
    tags = exif.without_location(tags) if options.no_location else tags
    chosen = library.signature(frame.capture.metadata.camera) if options.profile is None else ""
    xmp = Stamp(stamp.source, stamp.options, "; ".join(frame.notes), chosen).xmp()
    # Camera RGB gets no profile: any would mislabel it.
    icc = icc_profile(SPACES[options.space], options.linear) if options.space in SPACES else None
    with atomic.writing(path, replace) as file:
        if settings:
            write_dng(file, rendering.bands(), rendering.shape, tags, xmp, settings)
        elif options.format == "jpeg":
            from rawstage.files.jpeg import write_jpeg

            write_jpeg(file, rendering.array(), tags, xmp, icc)
        else:
            picture = (rendering.bands(), rendering.shape, rendering.dtype)
            write_tiff(
                file, *picture, tags, xmp, icc, options.compression == "deflate", options.threads
            )
