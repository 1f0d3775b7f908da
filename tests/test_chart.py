import numpy as np
import pytest
from helpers import flat
from scipy import ndimage
from synthetic.charts import color_patches
from synthetic.dng import GAINS, mosaic_of, write_dng

import rawstage
from rawstage import CalibrationError, calibrate
from rawstage.core.cielab import lab_to_srgb
from rawstage.core.colorchecker import CLASSIC, CLASSIC_LAB
from rawstage.core.spaces import D50, SRGB
from rawstage.files.read.references import read_references

TRUE = np.array([[1.4, -0.2, -0.2], [-0.3, 1.7, -0.4], [0.1, -0.4, 1.3]])
CORNERS = [(120, 140), (480, 140), (480, 380), (120, 380)]


def shot(path, degrees=0, level=0.6, matrix=TRUE, gains=GAINS, change=lambda picture: picture):
    """The file names the usual matrix; the sensor really has another."""
    picture = flat(0.25, 520, 600)
    picture[120:400, 100:500] = 0.015
    picture[140:380, 120:480] = color_patches((240, 360))
    picture = ndimage.rotate(change(picture), degrees, reshape=False, order=1, mode="nearest")
    return write_dng(
        path, mosaic_of(level * picture @ np.linalg.inv(matrix).T / gains), gains=gains
    )


@pytest.mark.parametrize("degrees", [0, 25, 90, 180, 260])
def test_the_chart_is_found_in_any_rotation(tmp_path, degrees):
    [fit] = calibrate.chart(shot(tmp_path / "a.dng", degrees), tmp_path / "p.rsp")["charts"]
    np.testing.assert_allclose(fit["to_srgb"], TRUE, atol=0.02)
    np.testing.assert_allclose(fit["gains"], GAINS, rtol=0.015)
    assert fit["mean_delta_e"]["leave_one_out"] < 0.5 < 2 < fit["mean_delta_e"]["before"]


def test_corners_by_hand_in_any_order_and_a_report(tmp_path):
    path = shot(tmp_path / "a.dng", change=lambda picture: picture[:, ::-1])
    corners = "480,380 120,140 120,380 480,140"
    calibrate.chart(path, tmp_path / "p.rsp", corners=corners, report=tmp_path / "report")
    result = rawstage.develop(path, profile=tmp_path / "p.rsp", linear=True, depth=32)
    np.testing.assert_allclose(result[170, 450], 0.6 * lab_to_srgb(CLASSIC_LAB)[0], rtol=0.02)
    assert len(list((tmp_path / "report").glob("chart*"))) == 2


def covered(picture):
    picture[205:255, 245:295] = (0.5, 0.5, 0.5)
    return picture


@pytest.mark.parametrize(
    "options, corners, message",
    [
        ({"level": 1.5}, CORNERS, "clipped"),
        ({"change": covered}, CORNERS, "covered"),
        ({"change": lambda picture: picture[:, :420]}, CORNERS, "missing"),
        ({"change": lambda picture: picture * 0 + 0.2}, None, "found no"),
    ],
)
def test_an_unfit_chart_is_refused(tmp_path, options, corners, message):
    with pytest.raises(CalibrationError, match=message):
        calibrate.chart(shot(tmp_path / "a.dng", **options), tmp_path / "p.rsp", corners=corners)


def test_two_lights_interpolate(tmp_path):
    profile, warm = (
        tmp_path / "p.rsp",
        np.array([[1.2, 0, -0.2], [-0.4, 1.6, -0.2], [0.2, -0.7, 1.5]]),
    )
    illuminants = [(TRUE, GAINS), (warm, np.array([1.3, 1, 2.8]))]
    paths = [
        shot(tmp_path / f"{n}.dng", level=0.5, matrix=m, gains=g)
        for n, (m, g) in enumerate(illuminants)
    ]
    for path in paths:
        calibrate.chart(path, profile, corners=CORNERS)
    for path, (matrix, _) in zip(paths, illuminants, strict=True):
        np.testing.assert_allclose(
            rawstage.stages_for(path, profile=profile).to_srgb, matrix, atol=0.03
        )
    between = rawstage.stages_for(paths[0], profile=profile, white_balance=(1.6, 1, 2)).to_srgb
    assert warm[0, 0] + 0.05 < between[0, 0] < TRUE[0, 0] - 0.05


def table(header, delimiter=",", values=CLASSIC_LAB):
    rows = [
        header,
        *([name, *(f"{v:.4f}" for v in row)] for name, row in zip(CLASSIC, values, strict=True)),
    ]
    return "\n".join(delimiter.join(row) for row in rows) + "\n"


PLAIN = table(["name", "L", "a", "b"])
BY_COLUMN = CLASSIC_LAB.reshape(4, 6, 3).swapaxes(0, 1).reshape(24, 3)
CGATS = 'CGATS.17\nORIGINATOR "Someone\'s meter"\n'
CGATS += "BEGIN_DATA_FORMAT\nSAMPLE_ID SAMPLE_NAME LAB_L LAB_A LAB_B\n"
CGATS += "END_DATA_FORMAT\nNUMBER_OF_SETS 24\nBEGIN_DATA\n"


@pytest.mark.parametrize(
    "data",
    [
        PLAIN.encode(),
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
        (
            "Mein Farbkärtchen;;;\n;;;\n"
            + table(["Feld", "L*", "a*", "b*"], ";").replace(".", ",")
            + ";;;\n"
        ).encode("cp1252"),
        table(["name", "LAB_L", "LAB_A", "LAB_B"], "\t").replace("-", "−").encode("utf-16"),
        table(
            ["name", "X", "Y", "Z"], values=100 * lab_to_srgb(CLASSIC_LAB) @ SRGB.to_xyz(D50).T
        ).encode(),
        (
            CGATS
            + "".join(f'{n} "a patch" {v[0]} {v[1]}\t{v[2]}\n' for n, v in enumerate(BY_COLUMN))
            + "END_DATA\n"
        ).encode(),
    ],
    ids=["plain", "windows", "german", "unicode text", "xyz", "cgats"],
)
def test_references_as_people_save_them(tmp_path, data):
    (tmp_path / "values").write_bytes(data)
    np.testing.assert_allclose(read_references(tmp_path / "values"), CLASSIC_LAB, atol=0.01)


@pytest.mark.parametrize(
    "text, message",
    [
        (PLAIN.replace("13.5600", "n/a"), "line 2"),
        (PLAIN[: PLAIN.rindex("black")], "23 colors"),
        (PLAIN[11:], "header"),
        (table(["name", "a", "L", "b"]), "not the colors"),
    ],
)
def test_bad_references_name_the_cause(tmp_path, text, message):
    (tmp_path / "values.csv").write_text(text)
    with pytest.raises(rawstage.FileError, match=message):
        read_references(tmp_path / "values.csv")
