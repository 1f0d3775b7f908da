"""`calibrate lens`, and what `profiles export` hands to other programs."""

import json
import subprocess

import numpy as np
import pytest
import tifffile
from helpers import cli, needs, noisy, photograph, scene
from synthetic.charts import chart_picture
from synthetic.checkerboards import BOARD, POSES, Camera, crookedness
from synthetic.dng import GAINS, SRGB_TO_XYZ, TO_SRGB, mosaic_of, rationals, write_dng

import rawstage
from rawstage import CalibrationError, calibrate, profiles
from rawstage.core.cielab import delta_e, srgb_to_lab
from rawstage.core.spaces import SRGB_CURVE

cv2 = pytest.importorskip("cv2")
CAMERA = Camera()


def board_photo(path, degrees, toward=0j):
    gray = noisy(CAMERA.photograph(degrees, toward), 1e-4, 1e-7)
    return photograph(path, gray[..., None].repeat(3, 2), tags=[rationals(37386, 35, False)])


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("boards")
    for index, pose in enumerate(POSES):
        board_photo(folder / f"{index}.dng", *pose)
    photograph(folder / "wall.dng", scene(*CAMERA.size), tags=[rationals(37386, 35, False)])
    report = folder / "report"
    done = cli(
        "calibrate",
        "lens",
        folder,
        "--board",
        "9x6",
        "--profile",
        folder / "a.rsp",
        "--report",
        report,
        "--json",
    )
    assert (report / "lens-1.png").exists()
    return folder, json.loads(done.stdout)


def test_the_focal_length_and_principal_point_are_found(measured):
    [lens] = measured[1]["lenses"]
    assert lens["focal"] == pytest.approx([CAMERA.focal] * 2, rel=0.003)
    assert lens["center"] == pytest.approx([CAMERA.center.real, CAMERA.center.imag], abs=1)
    assert lens["error"] < 0.1
    assert lens["frames"] == len(POSES)
    assert measured[1]["notes"][0] == "left out wall.dng: found no board"


def test_fix_lens_straightens_lines_across_the_frame(measured, tmp_path):
    tags = [rationals(37386, 35, False)]
    path = photograph(tmp_path / "a.dng", CAMERA.lines()[..., None].repeat(3, 2), tags=tags)
    assert crookedness(rawstage.develop(path, linear=True)) > 5
    fixed = rawstage.develop(path, linear=True, fix_lens=True, profile=measured[0] / "a.rsp")
    assert crookedness(fixed) < 0.2


def test_boards_that_cannot_tell_are_refused_with_the_cause(measured, tmp_path):
    folder, _ = measured
    facing = [board_photo(tmp_path / f"{n}.dng", (0, 0, 9 * n), 0.05j * n) for n in range(3)]
    for paths, board, message in [
        (facing, BOARD, "tilt the board"),
        (facing[:2], BOARD, "at 35 mm: too few frames"),
        (folder / "0.dng", "10x7", "give --board 9x6"),
    ]:
        with pytest.raises(CalibrationError, match=message):
            calibrate.lens(paths, tmp_path / "a.rsp", board=board)
    with pytest.raises(rawstage.InputError, match="such as 9x6"):
        calibrate.lens(facing, tmp_path / "a.rsp", board="9")
    assert not (tmp_path / "a.rsp").exists()


def test_opencv_reads_the_lens_and_no_file_is_replaced(measured, tmp_path):
    folder, result = measured
    [lens] = result["lenses"]
    target = tmp_path / "lens.yaml"
    profiles.export(folder / "a.rsp", target, focal_length=35)
    storage = cv2.FileStorage(str(target), cv2.FILE_STORAGE_READ)
    (fx, fy), (cx, cy) = lens["focal"], lens["center"]
    matrix = storage.getNode("camera_matrix").mat()
    np.testing.assert_allclose(matrix, [[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    distortion = storage.getNode("distortion_coefficients").mat().ravel()
    np.testing.assert_allclose(distortion, lens["distortion"])
    assert storage.getNode("image_width").real() == CAMERA.size[1]

    target.write_text("mine")
    done = cli("profiles", "export", folder / "a.rsp", "-o", target)
    assert done.returncode and "exists" in done.stderr and target.read_text() == "mine"
    for out, options, message in [
        ("a.dcp", {}, "no chart"),
        ("a.icc", {}, "name the output"),
        ("a.yaml", {"focal_length": 50}, "holds: an unnamed lens at 35 mm"),
    ]:
        with pytest.raises(rawstage.RawstageError, match=message):
            profiles.export(folder / "a.rsp", tmp_path / out, **options)


LIGHTS = {
    "day": (np.array([[1.4, -0.2, -0.2], [-0.3, 1.7, -0.4], [0.1, -0.4, 1.3]]), GAINS),
    "lamp": (
        np.array([[1.2, 0, -0.2], [-0.4, 1.6, -0.2], [0.2, -0.7, 1.5]]),
        np.array([1.2, 1, 2.9]),
    ),
    "between": (TO_SRGB, np.array([1.6, 1, 2.0])),
}
RAWTHERAPEE = """[Color Management]
InputProfile=file:{}
ToneCurve=false
ApplyLookTable=false
ApplyBaselineExposureOffset=false
DCPIlluminant=0
OutputProfile=RTv4_sRGB
[White Balance]
Setting=Camera
[RAW Bayer]
Border=0
"""


@needs("rawtherapee-cli")
@pytest.mark.parametrize("charted", [["day"], ["day", "lamp"]])
def test_rawtherapee_renders_the_dcp_as_we_do(tmp_path, charted):
    stated = rationals(50721, np.linalg.inv(SRGB_TO_XYZ @ TO_SRGB * GAINS))
    for name, (matrix, gains) in LIGHTS.items():
        light = mosaic_of(0.5 * chart_picture() @ np.linalg.inv(matrix).T / gains)
        write_dng(tmp_path / f"{name}.dng", light, gains=gains, tags=[stated])
    calibrate.chart([tmp_path / f"{name}.dng" for name in charted], tmp_path / "a.rsp")
    profiles.export(tmp_path / "a.rsp", tmp_path / "a.dcp")
    (tmp_path / "a.pp3").write_text(RAWTHERAPEE.format(tmp_path / "a.dcp"))
    for name in LIGHTS if len(charted) > 1 else charted:
        source = tmp_path / f"{name}.dng"
        command = [
            "rawtherapee-cli",
            "-o",
            f"{name}.tif",
            "-p",
            "a.pp3",
            "-t",
            "-b16",
            "-c",
            source,
        ]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
        theirs = SRGB_CURVE.decode(tifffile.imread(tmp_path / f"{name}.tif") / 65535)
        ours, generic = (
            rawstage.develop(source, linear=True, profile=each) / 65535
            for each in (tmp_path / "a.rsp", "generic")
        )
        theirs, ours, generic = (
            srgb_to_lab(each[170:380:60, 150:480:60].reshape(24, 3))
            for each in (theirs, ours, generic)
        )
        assert delta_e(theirs, ours).max() < 1.5 < delta_e(generic, ours).max()
