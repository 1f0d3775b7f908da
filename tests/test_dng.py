"""Every way in which a DNG can store its counts, and the tags that change its picture."""

import struct
import zlib

import colour
import imagecodecs
import numpy as np
import pytest
import tifffile
from camera_files import (
    BODY_AT,
    BYTE,
    QUAD,
    X_TRANS,
    counts_of,
    sensor_tags,
    stored_as,
    with_segments,
)
from helpers import flat, gain_map, photograph, scene
from hypothesis import given
from hypothesis import strategies as st
from maker_files import LONG, RATIONAL, SHORT, directory, tiff
from scipy.interpolate import RegularGridInterpolator
from synthetic.dng import (
    BLACK,
    GAINS,
    SRGB_TO_XYZ,
    TO_SRGB,
    WHITE,
    mosaic_of,
    opcodes,
    rationals,
    write_dng,
)

import rawstage
from rawstage.core.cfa import Cfa
from rawstage.core.regions import Region
from rawstage.core.stage import Patch
from rawstage.isp.look.gain_table import LocalGain

COLOR = np.array([0.3, 0.2, 0.1])
LINEAR = {"linear": True, "depth": 32}
CAMERA = LINEAR | {"color_space": "camera"}
LOSSLESS = {"compression": "jpeg", "bitspersample": 16}
LOSSLESS["compressionargs"] = {"lossless": True, "bitspersample": 16}
DAYLIGHT = np.linalg.inv(SRGB_TO_XYZ @ TO_SRGB * GAINS)


def random_counts(*shape):
    return np.random.default_rng(0).integers(BLACK, WHITE, shape).astype(np.uint16)


def leveled(path):
    capture = rawstage.read(path)
    black = capture.levels.black.mean()
    return (capture.pixels - black) / (capture.levels.white[0] - black)


@pytest.mark.parametrize("channels", [(), (3,)])
@pytest.mark.parametrize(
    "layout",
    [
        {"rowsperstrip": 7},
        {"byteorder": ">"},
        {"byteorder": ">", "tile": (32, 48)},
        {"tile": (32, 48)},
        {"tile": (32, 48), **LOSSLESS},
        {"tile": (32, 48), "compression": "zlib", "predictor": True},
        {"compression": 52546, "compressionargs": {"lossless": True}},
    ],
    ids=str,
)
def test_counts_come_back_as_they_were_stored(tmp_path, layout, channels):
    counts = random_counts(50, 70, *channels)
    path = stored_as(tmp_path / "a.dng", counts, None if channels else "RGGB", **layout)
    pixels = rawstage.read(path).pixels
    np.testing.assert_array_equal(pixels, counts)
    assert pixels.flags.writeable


@pytest.mark.parametrize("layout", [{}, {"tile": (32, 48)}])
def test_planes_that_are_stored_apart(tmp_path, layout):
    counts = random_counts(50, 70, 3)
    path = stored_as(
        tmp_path / "a.dng", np.moveaxis(counts, 2, 0), None, planarconfig="separate", **layout
    )
    np.testing.assert_array_equal(rawstage.read(path).pixels, counts)


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize("bits", [10, 12, 14])
@pytest.mark.parametrize("rows", [7, 50])
def test_packed_rows_start_on_a_byte(tmp_path, byte_order, bits, rows):
    counts = random_counts(50, 71) % 2**bits
    digits = counts[..., None] >> np.arange(bits)[::-1] & 1
    packed = np.packbits(digits.reshape(50, -1), axis=1)
    path = stored_as(tmp_path / "a.dng", counts, byteorder=byte_order, rowsperstrip=rows)
    with_segments(path, [packed[y : y + rows].tobytes() for y in range(0, 50, rows)], {258: bits})
    np.testing.assert_array_equal(rawstage.read(path).pixels, counts)


@pytest.mark.parametrize("changes", [{278: 0}, {278: 1}, {279: 0}, {279: 9000}], ids=str)
def test_one_plain_strip_is_read_whatever_its_tags_count(tmp_path, changes):
    counts = random_counts(50, 70)
    path = with_segments(stored_as(tmp_path / "a.dng", counts), [counts.tobytes()], changes)
    np.testing.assert_array_equal(rawstage.read(path).pixels, counts)


def test_lossless_jpeg_has_a_depth_of_its_own(tmp_path):
    counts = random_counts(50, 70)
    path = stored_as(tmp_path / "a.dng", counts, tile=(32, 48), **LOSSLESS)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags[258].overwrite(8)
    np.testing.assert_array_equal(rawstage.read(path).pixels, counts)


@pytest.mark.parametrize("predictor, distance", [(34892, 2), (34893, 4)])
def test_deflated_integers_under_the_predictors_for_mosaics(tmp_path, predictor, distance):
    counts = random_counts(32, 48)
    differences = counts - np.pad(counts, [(0, 0), (distance, 0)])[:, :48]
    path = stored_as(tmp_path / "a.dng", counts, compression="zlib", predictor=True, byteorder=">")
    with_segments(path, [zlib.compress(differences.astype(">u2"))], {317: predictor})
    np.testing.assert_array_equal(rawstage.read(path).pixels, counts)


@pytest.mark.parametrize("planes", [[2, 1, 0], [1, 2, 0]])
def test_color_tags_follow_the_order_of_the_planes(tmp_path, planes):
    light = mosaic_of(flat(COLOR / GAINS))
    tags = [(50710, "B", 3, planes), rationals(50721, DAYLIGHT[planes])]
    tags.append(rationals(50728, 1 / GAINS[planes], False))
    picture = rawstage.develop(write_dng(tmp_path / "a.dng", light, tags=tags), **LINEAR)
    np.testing.assert_allclose(picture[32, 32], TO_SRGB @ COLOR, atol=2e-3)


def test_a_calibration_of_zeros_leaves_the_matrix_in_force(tmp_path):
    tags = [rationals(50723, np.zeros(9))]
    path = write_dng(tmp_path / "a.dng", mosaic_of(flat(COLOR / GAINS)), tags=tags)
    np.testing.assert_allclose(rawstage.develop(path, **LINEAR)[32, 32], TO_SRGB @ COLOR, atol=2e-3)


@pytest.mark.parametrize("corner", [(16, 0), (0, 16)], ids=["above", "beside"])
def test_masked_areas_give_a_black_level_that_is_not_stated(corner):
    top, left = corner
    counts = np.pad(random_counts(32, 48), [(top, 0), (left, 0)], constant_values=300)
    tags = {50829: (LONG, [top, left, *counts.shape]), 50830: (LONG, [0, 0, top or 32, left or 48])}
    assert rawstage.read(with_sensor_below(counts, {}, tags)).levels.black == 300


def with_sensor_below(counts, main, sensor):
    """A DNG that has its sensor data in a directory below the first, as most have."""
    main = {254: (LONG, 1), 50706: (BYTE, bytes([1, 4, 0, 0])), 330: (LONG, 1024)} | main
    below = directory(sensor_tags(counts.shape, counts.nbytes, 16) | sensor, 1024)
    return (tiff(main).ljust(1024, b"\0") + below).ljust(BODY_AT, b"\0") + counts.tobytes()


def test_the_first_directory_turns_the_picture():
    data = with_sensor_below(random_counts(32, 48), {274: (SHORT, 6)}, {274: (SHORT, 1)})
    assert rawstage.develop(data).shape == (48, 32, 3)


def test_a_broken_preview_directory_does_not_hide_the_tags():
    main = {330: (LONG, [1024, 10**7]), 50730: (RATIONAL, 1.5)}
    capture = rawstage.read(with_sensor_below(random_counts(32, 48), main, {}))
    assert capture.baseline_exposure == 1.5


def test_a_mosaic_that_states_no_pattern_asks_for_it():
    tags = sensor_tags((32, 48), 3072, 16) | {50706: (BYTE, bytes([1, 4, 0, 0]))}
    del tags[33422]
    data = tiff(tags).ljust(BODY_AT, b"\0") + random_counts(32, 48).tobytes()
    with pytest.raises(rawstage.FileError, match="--pattern"):
        rawstage.read(data)
    assert rawstage.read(data, pattern="GRBG").pattern == "GRBG"


def test_interleaved_rows_and_columns(tmp_path):
    counts = random_counts(51, 70)
    stored = np.vstack([np.hstack([counts[y::2, x::3] for x in range(3)]) for y in range(2)])
    path = stored_as(tmp_path / "a.dng", stored, tags=[(50975, "H", 1, 2), (52547, "H", 1, 3)])
    np.testing.assert_array_equal(rawstage.read(path).pixels, counts)


@pytest.mark.parametrize("bits", [16, 24, 32])
@pytest.mark.parametrize("predictor, distance", [(3, 1), (34894, 2), (34895, 4)])
def test_deflated_floats_under_each_predictor(tmp_path, bits, predictor, distance):
    light = random_counts(32, 48, 3).astype(np.float32) // 16 / 1024
    words = light.astype(f">f{2 if bits == 16 else 4}").tobytes()
    if bits == 24:  # a sign, 7 bits of exponent and 16 of fraction
        single = light.view(np.uint32)
        short = ((single >> 23) - 64) << 16 | (single >> 7) & 0xFFFF
        words = short.astype(">u4").view("u1").reshape(-1, 4)[:, 1:].tobytes()
    rows = np.frombuffer(words, "u1").reshape(32, -1, bits // 8).swapaxes(1, 2).reshape(32, -1)
    rows[:, 3 * distance :] -= rows[:, : -3 * distance].copy()
    layout = {"tile": (32, 48), "compression": "zlib", "predictor": True}
    path = stored_as(tmp_path / "a.dng", light, None, white=1, **layout)
    with_segments(path, [zlib.compress(rows.tobytes())], {258: [bits] * 3, 317: predictor})
    np.testing.assert_array_equal(rawstage.read(path).pixels, light)


@pytest.mark.parametrize("corner", [(0, 0), (5, 0), (3, 8)])
@pytest.mark.parametrize("pattern", [X_TRANS, QUAD])
def test_other_patterns_start_at_the_active_area_and_take_gain_maps(tmp_path, pattern, corner):
    counts = counts_of(mosaic_of(flat(COLOR / GAINS / 2), pattern))
    counts = np.pad(counts, [(each, 4) for each in corner], constant_values=BLACK)
    tags = [(50829, "I", 4, (*corner, corner[0] + 64, corner[1] + 64))]
    tags.append(opcodes(2, gain_map(np.full((2, 2, 1), 2))))
    path = write_dng(tmp_path / "a.dng", counts, pattern, counts=counts, tags=tags)
    assert rawstage.read(path).pattern == pattern
    np.testing.assert_allclose(rawstage.develop(path, **CAMERA), flat(COLOR), atol=2e-3)


@given(st.sampled_from(["RGGB", "GBRG", QUAD, X_TRANS]), st.integers(1, 3), st.integers(1, 3))
def test_a_pattern_that_is_written_out_several_times_is_the_same(pattern, down, across):
    assert Cfa.repeating(np.tile(Cfa(pattern).colors, (down, across))).pattern == pattern


@pytest.mark.parametrize("number", [2, 3])
def test_monochrome_takes_gain_maps_and_no_tint(tmp_path, number):
    tags = [opcodes(number, gain_map(np.full((2, 2, 1), 2)))]
    gray = np.full((64, 64), 0.2)
    path = write_dng(tmp_path / "a.dng", gray, None, gains=None, to_srgb=None, tags=tags)
    assert rawstage.read(path).pixels.shape == (64, 64)
    picture = rawstage.develop(path, linear=True, depth=32, white_balance=3000)
    np.testing.assert_allclose(picture, 0.4, atol=1e-3)


@pytest.mark.parametrize("stated", ["RGGB", "RRRR"])
def test_a_pattern_that_is_given_overrules_the_tag(tmp_path, stated):
    path = write_dng(tmp_path / "a.dng", mosaic_of(flat(COLOR / GAINS), "BGGR"), stated)
    np.testing.assert_allclose(rawstage.develop(path, pattern="BGGR", **CAMERA), flat(COLOR), 2e-3)


def test_each_channel_has_its_own_white(tmp_path):
    whites = np.array([3200, 4095, 2400])
    counts = counts_of(flat(COLOR), white=whites)
    tags = [(50717, "H", 3, whites.tolist())]
    path = write_dng(tmp_path / "a.dng", counts, None, counts=counts, tags=tags)
    np.testing.assert_allclose(rawstage.develop(path, measure=True), flat(COLOR), atol=1e-3)
    with_pattern = rawstage.read(path, pattern="RGGB")
    assert "passed over the pattern" in with_pattern.notes[-1]


def value_opcode(code, values, dtype, count=None, area=(0, 0, 64, 64), pitch=(1, 1), planes=(0, 1)):
    head = struct.pack(">9I", *area, *planes, *pitch, len(values) if count is None else count)
    return code, head + np.array(values, dtype).tobytes()


def test_black_comes_off_before_a_lossy_dngs_curve(tmp_path):
    counts = counts_of(flat(np.sqrt(COLOR)), 51, 255).astype(np.uint8)
    tags = [opcodes(2, value_opcode(8, [0, 0, 1], ">f8", 2, planes=(0, 3)))]
    path = write_dng(
        tmp_path / "a.dng", counts, None, counts=counts, black=51, white=255, tags=tags
    )
    with_segments(path, [imagecodecs.jpeg8_encode(counts, level=100)], {259: 34892})
    np.testing.assert_allclose(rawstage.develop(path, measure=True), flat(COLOR), atol=0.006)


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_opcodes_that_change_values_keep_to_their_areas(tmp_path, dtype):
    light = (random_counts(64, 64) - BLACK) / (WHITE - BLACK) / 2
    lines = np.linspace(0.5, 1, 64)
    listed = [
        value_opcode(7, np.arange(65536) // 2, ">u2", area=(1, 0, 64, 64), pitch=(2, 2)),
        value_opcode(10, lines[:10] / 10, ">f4", area=(20, 8, 40, 60), pitch=(2, 1)),
        value_opcode(13, lines, ">f4"),
    ]
    counts = counts_of(light).astype(dtype)
    path = write_dng(tmp_path / "a.dng", counts, counts=counts, tags=[opcodes(2, *listed)])
    light[1::2, ::2] /= 2
    light[20:40:2, 8:60] += lines[:10, None] / 10
    np.testing.assert_allclose(leveled(path), light * lines, atol=1e-4)


def test_the_users_crop_lies_within_the_default_crop(tmp_path):
    tags = [(50719, "H", 2, (4, 8)), (50720, "H", 2, (100, 80))]
    tags.append(rationals(51125, (0.25, 0.1, 1, 0.6), False))
    path = photograph(tmp_path / "a.dng", scene(), tags=tags)
    whole = rawstage.develop(path)
    np.testing.assert_array_equal(rawstage.develop(path, crop=True), whole[28:88, 14:64])


def illuminant_data(kind, name):
    if kind == "xy":
        white = colour.CCS_ILLUMINANTS["CIE 1931 2 Degree Standard Observer"][name]
        return struct.pack("<H4I", 0, *rationals(0, white)[3])
    spectrum = colour.SDS_ILLUMINANTS[name]
    numbers = rationals(0, [spectrum.shape.start, spectrum.shape.interval, *spectrum.values])[3]
    return struct.pack(f"<HI{len(numbers)}I", 1, len(spectrum.values), *numbers)


@pytest.mark.parametrize("kind", ["xy", "spectrum"])
@pytest.mark.parametrize("index", range(3))
def test_each_of_three_custom_illuminants_gets_its_own_matrix(tmp_path, kind, index):
    names = ("D65", "A", "FL2")
    matrices = DAYLIGHT + np.random.default_rng(1).normal(0, 0.01, (3, 3, 3))
    tags = []
    for name, matrix, codes in zip(
        names,
        matrices,
        [(50721, 50778, 52533), (50722, 50779, 52534), (52531, 52529, 52535)],
        strict=True,
    ):
        data = illuminant_data(kind, name)
        tags += [
            rationals(codes[0], matrix),
            (codes[1], "H", 1, 255),
            (codes[2], 7, len(data), data),
        ]
    known = colour.CCS_ILLUMINANTS["CIE 1931 2 Degree Standard Observer"]
    whites = colour.xy_to_XYZ([known[names[index]], known["D65"]])
    neutral = matrices[index] @ whites[0]
    path = photograph(tmp_path / "a.dng", flat(0.2), gains=1 / neutral, tags=tags)
    adapt = colour.adaptation.matrix_chromatic_adaptation_VonKries(*whites, "Bradford")
    wanted = np.linalg.solve(SRGB_TO_XYZ, adapt @ np.linalg.inv(matrices[index]) * neutral)
    np.testing.assert_allclose(rawstage.stages_for(path).to_srgb, wanted, atol=3e-3)


@given(st.lists(st.floats(-4, 4), min_size=2, max_size=2))
def test_blended_matrices_stay_sound_under_any_balance(tmp_path_factory, stops):
    tungsten = DAYLIGHT + np.array([[0.1, -0.08, 0], [0.03, -0.02, 0], [0, 0.05, 0.02]])
    tags = [rationals(50722, tungsten), (50779, "H", 1, 17)]
    path = photograph(tmp_path_factory.mktemp("blend") / "a.dng", flat(0.2), tags=tags)
    matrix = rawstage.read(path).color.to_srgb(GAINS * 2 ** np.array([stops[0], 0, stops[1]]))
    np.testing.assert_allclose(matrix.sum(1), 1)
    assert np.abs(matrix).max() < 8


def gain_table(gains, weights, second_version=None):
    rows, columns, depth = gains.shape
    placement = (1 / (rows - 1), 1 / (columns - 1), 0, 0)
    data = struct.pack("<2I4dI5f", rows, columns, *placement, depth, *weights)
    if second_version:
        data += struct.pack("<I3f", *second_version)
    return 52544 if second_version else 52525, 7, len(data) + gains.nbytes, data + gains.tobytes()


@pytest.mark.parametrize("gamma", [None, 0.5])
def test_the_gain_table_is_interpolated_by_place_and_brightness(tmp_path, gamma):
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 256, (3, 4, 9)).astype(np.uint8)
    gains = np.float32(1 + 3 * (codes / 255))
    weights = (0.1, 0.3, 0.1, 0.2, 0.4)
    tag = gain_table(codes, weights, (0, gamma, 1, 4)) if gamma else gain_table(gains, weights)
    table = rawstage.read(photograph(tmp_path / "a.dng", flat(0.2), tags=[tag])).gain_table
    rgb = rng.uniform(-0.1, 1.2, (3, 30, 40)).astype(np.float32)
    region = Region(20, 10, 50, 50)
    found = LocalGain(table, np.eye(3) * 0.9).apply(Patch(region, rgb.copy()), region).values
    level = 0.9 * np.tensordot(weights, [*rgb, rgb.min(0), rgb.max(0)], 1)
    index = (level.clip(0, 1) ** (gamma or 1) * 9).clip(0, 8)
    down, across = (np.mgrid[region.slices] + 0.5) / 64
    grid = (np.linspace(0, 1, 3), np.linspace(0, 1, 4), np.arange(9))
    wanted = rgb * RegularGridInterpolator(grid, gains)((down, across, index))
    np.testing.assert_allclose(found, wanted, rtol=1e-4)


def test_a_gain_table_that_is_cut_short_is_named(tmp_path):
    code, kind, length, data = gain_table(np.ones((2, 2, 4), np.float32), (1, 0, 0, 0, 0))
    path = photograph(tmp_path / "a.dng", flat(0.2), tags=[(code, kind, length - 4, data[:-4])])
    with pytest.raises(rawstage.FileError, match="gain table is cut short"):
        rawstage.read(path)


def test_the_gain_table_is_a_look(tmp_path):
    tags = [gain_table(np.full((2, 2, 4), 3, np.float32), (1, 0, 0, 0, 0))]
    with_table = photograph(tmp_path / "a.dng", flat(0.05), tags=tags)
    brighter = photograph(tmp_path / "b.dng", flat(0.15))
    np.testing.assert_allclose(rawstage.develop(with_table), rawstage.develop(brighter), rtol=2e-3)
    np.testing.assert_allclose(rawstage.develop(with_table, **CAMERA), 0.05, rtol=2e-3)


def test_what_is_left_out_is_named(tmp_path):
    tags = [(50937, "I", 3, (2, 2, 1)), (50940, "f", 4, (0, 0, 1, 1))]
    capture = rawstage.read(photograph(tmp_path / "a.dng", flat(0.2), tags=tags))
    assert capture.notes == ("left out the DNG's hue table, tone curve",)


def test_real_lossy_and_jpeg_xl_files(samples):
    dark = rawstage.develop(samples / "headers/nikon-d500-lossy.dng", measure=True)
    assert abs(dark.mean(dtype=float)) < 1e-4
    mosaic = rawstage.read(samples / "headers/sony-a7c-jxl.dng").pixels[:1000, :1000]
    assert np.corrcoef(mosaic[::2, 1::2].ravel(), mosaic[1::2, ::2].ravel())[0, 1] > 0.95
