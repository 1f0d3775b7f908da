"""The sensor's size in the tags stays true when a picture is cropped, resized or merged."""

from dataclasses import replace

import numpy as np
import pytest
from catalog_files import CATALOG, CATALOGED, among, converted, packet, photo, retag
from helpers import exiftool, needs, photograph, scene
from maker_files import LONG, RATIONAL, SHORT, header
from PIL import Image
from synthetic.dng import rationals

import rawstage
from rawstage.files.metadata.reading import read_metadata
from rawstage.options import Options
from rawstage.pipeline.framing import framed_tags
from rawstage.pipeline.plan import plan_for

pytestmark = needs("exiftool")

# A sensor of 96×64 pixels that is 24 mm wide and 8 mm high, behind a "50 mm" lens.
SENSOR = [rationals(41486, 40, False), rationals(41487, 80, False), (41488, "H", 1, 3)]
SENSOR += [(41989, "H", 1, 50), (50719, "I", 2, (24, 16)), (50720, "I", 2, (48, 32))]


@pytest.mark.parametrize(
    "options, orientation, millimeters, equivalent",
    [
        ({}, 1, (24, 8), 50),
        ({"resize": 48}, 1, (24, 8), 50),
        ({"upscale": 2, "format": "jpeg"}, 1, (24, 8), 50),
        ({"crop": True, "resize": 120}, 1, (12, 4), 100),
        ({"resize": 48}, 6, (8, 24), 50),
        ({"resize": 48, "format": "dng"}, 6, (24, 8), 50),
    ],
)
def test_the_sensors_size_stays_true(tmp_path, options, orientation, millimeters, equivalent):
    drone = packet('dji:CalibratedFocalLength="80"')
    source = photo(tmp_path, drone, [*SENSOR, (274, "H", 1, orientation)])
    found = exiftool(converted(source, **options).output)
    width = 10 * found["ImageWidth"] / found["FocalPlaneXResolution"]
    height = 10 * found["ImageHeight"] / found["FocalPlaneYResolution"]
    assert (width, height) == pytest.approx(millimeters)
    assert found["FocalLengthIn35mmFormat"] == equivalent
    assert ("CalibratedFocalLength" in found) == (not options)


def test_a_resolution_that_is_given_for_a_preview(tmp_path):
    source = photo(tmp_path)
    preview = {41486: (RATIONAL, 10), 41488: (SHORT, 3), 40962: (LONG, 16), 40963: (LONG, 16)}
    metadata = read_metadata(header("FUJIFILM", more=preview))
    plan = plan_for(replace(rawstage.read(source), metadata=metadata), Options())
    assert framed_tags(plan, 0)["FocalPlaneXResolution"] == (40,)


@pytest.mark.parametrize(
    "name, width", [("canon-g2-park.crw", 7.26), ("canon-6d-linear-lossy.dng", 35.8)]
)
def test_real_sensors_widths(samples, tmp_path, name, width):
    [result] = rawstage.convert(samples / "raw" / name, tmp_path, resize=300, crop=True)
    found = exiftool(result.output)
    unit = {2: 25.4, 3: 10}[found["FocalPlaneResolutionUnit"]]
    assert unit * 300 / found["FocalPlaneXResolution"] == pytest.approx(width, rel=0.01)


@pytest.mark.parametrize("name", ["a.jpg", "a.tif", "a.png"])
def test_upscale_keeps_the_catalog_the_print_size_and_the_sensors_size(tmp_path, name):
    Image.fromarray(np.full((32, 48, 3), 99, np.uint8)).save(tmp_path / name, dpi=(240, 240))
    (tmp_path / "packet").write_text(CATALOG, "utf-8")
    retag(tmp_path / name, f"-XMP<={tmp_path / 'packet'}", "-EXIF:FocalPlaneXResolution=40")
    (tmp_path / f"{name}.xmp").write_text(packet('xap:Rating="5"'))
    [result] = rawstage.upscale_files(tmp_path / name, tmp_path / "out")
    found = exiftool(result.output)
    assert among(found, CATALOGED) == CATALOGED | {"Rating": 5}
    assert found["FocalPlaneXResolution"] == 80
    assert Image.open(result.output).info["dpi"] == pytest.approx((240, 240), abs=0.01)


def test_a_merge_has_the_catalog_of_its_first_frame(tmp_path):
    frames = [photograph(tmp_path / f"{n}.dng", scene(), tags=SENSOR[:3]) for n in range(2)]
    (tmp_path / "0.xmp").write_text(CATALOG, "utf-8")
    rawstage.merge(frames, tmp_path / "merged.jpg", jpeg_quality=80)
    found = exiftool(tmp_path / "merged.jpg")
    assert among(found, CATALOGED) == CATALOGED
    assert found["FocalPlaneXResolution"] == 80
