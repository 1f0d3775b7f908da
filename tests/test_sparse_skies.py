"""A few stars, or one subject in an empty sky, are registered whatever the hot pixels do."""

import numpy as np
import pytest
import tifffile
from helpers import noisy, scene
from PIL import Image
from scipy import ndimage, special
from synthetic.dng import GAINS, mosaic_of, write_dng

import rawstage

SIZE = (240, 320)
MIDDLE = np.subtract(SIZE, 1) / 2
NOISE = (3e-5, 4e-8)
SKY = 0.012
STARS = [(90, 120, 0.05), (170, 230, 0.03), (60, 250, 0.02), (190, 70, 0.015)]
CRATERS = scene(*SIZE, blur=1.5)[..., 1]
HOT = np.zeros(SIZE)
_rng = np.random.default_rng(0)
HOT.flat[_rng.choice(HOT.size, 150)] = 10 ** _rng.uniform(-2.5, -0.2, 150)
HOT[:, 205] += 0.004  # too faint to tell by any one pixel


def spot(y, x, row, column, peak, width=1.3):
    return peak * np.exp(-0.5 * (np.hypot(y - row, x - column) / width) ** 2)


def disk(y, x, radius):
    return 1 / (1 + np.exp((np.hypot(y - 110, x - 150) - radius).clip(-30, 30) / 0.7))


def stars(count):
    return lambda y, x: sum(spot(y, x, *star) for star in STARS[:count])


def moon(radius):
    return lambda y, x: 0.1 * disk(y, x, radius) * ndimage.map_coordinates(CRATERS, [y, x])


def comet(y, x):
    return spot(y, x, 110, 150, 0.008, 4) + spot(y, 150 + (x - 150) / 4, 110, 156, 0.003, 6)


SUBJECTS = {
    "small planet": lambda y, x: 0.05 * disk(y, x, 7),
    "planet": lambda y, x: 0.05 * disk(y, x, 16) * (1 + 0.2 * np.sin(y / 2)),
    "small moon": moon(35),
    "large moon": moon(90),
    "nebula": lambda y, x: spot(y, x, 110, 150, 0.004, 7),
    "comet": comet,
    "comet and stars": lambda y, x: comet(y, x) + stars(2)(y, x),
}


def dither(index):
    return np.random.default_rng(index).uniform(-9, 9, 2) * (index > 0)


def seen(subject, index, degrees=0):
    """Turned about the middle and dithered. `merge` should report these very numbers."""
    y, x = np.indices(SIZE) - MIDDLE[:, None, None]
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    down, right = MIDDLE + dither(index)
    return SKY + subject(cos * y + sin * x + down, cos * x - sin * y + right)


def merged(folder, lights):
    for index, light in enumerate(lights):
        mosaic = noisy(mosaic_of(light[..., None] / GAINS), *NOISE, seed=index)
        write_dng(folder / f"{index}.dng", mosaic)
    result = rawstage.merge(folder, folder / "out.tif", scale=1, measure=True, depth=32)
    return tifffile.imread(result["output"])[..., 1] * GAINS[1], result


def misses(result):
    """Of each frame's shift, in pixels."""
    assert result["used"] == result["frames"], result["notes"]
    shifts = [each["shift"][::-1] for each in result["each_frame"]]
    return np.linalg.norm(shifts - np.array([dither(n) for n in range(len(shifts))]), axis=1)


def turn_misses(result, turns):
    found = np.array([each["rotation"] for each in result["each_frame"]])
    return np.abs((found - turns + 180) % 360 - 180)


@pytest.mark.parametrize("hot", [0, 1])
@pytest.mark.parametrize("count", [1, 2, 3, 4])
def test_few_stars_are_registered(tmp_path, count, hot):
    picture, result = merged(tmp_path, (seen(stars(count), n) + hot * HOT for n in range(6)))
    assert misses(result).max() < 0.25
    assert picture[90, 120] - SKY == pytest.approx(STARS[0][2], rel=0.12)
    assert any("one star" in note for note in result["notes"]) == (count == 1)


@pytest.mark.parametrize("count", [2, 3, 4])
def test_few_stars_are_found_at_any_rotation(tmp_path, count):
    turns = [0, 2, 180, -175, 40]
    _, result = merged(tmp_path, (seen(stars(count), *each) + HOT for each in enumerate(turns)))
    assert misses(result).max() < 0.3
    assert turn_misses(result, turns).max() < 0.2


def test_two_equal_stars_are_not_swapped(tmp_path):
    def twins(y, x):
        return spot(y, x, 60, 90, 0.03) + spot(y, x, 90, 130, 0.03)

    turns = [0, 0, 0, 180, 180, 180]
    _, result = merged(tmp_path, (seen(twins, *each) for each in enumerate(turns)))
    assert turn_misses(result, turns).max() < 0.5


def test_clumps_of_hot_pixels_do_not_pass_for_the_few_stars(tmp_path):
    clumps = np.zeros(SIZE)
    clumps[30::90, 40::100] = 0.5
    clumps = ndimage.maximum_filter(clumps, 2)
    _, result = merged(tmp_path, (seen(stars(2), n) + clumps for n in range(4)))
    assert misses(result).max() < 0.25


def test_a_clipped_star_is_registered_by_its_middle(tmp_path):
    lights = (seen(lambda y, x: spot(y, x, 90, 120, 3000, 1.8), n) for n in range(4))
    assert misses(merged(tmp_path, lights)[1]).max() < 0.25


def test_a_frame_of_other_few_stars_is_left_out(tmp_path):
    lights = [seen(stars(3), n) for n in range(4)]
    lights[2] = seen(lambda y, x: stars(3)(1.3 * y - 30, 0.8 * x + 40), 0)
    _, result = merged(tmp_path, lights)
    assert result["notes"][0] == "left out 2.dng: its stars are not those of the other frames"
    assert result["used"] == 3


@pytest.mark.parametrize("hot", [0, 1])
@pytest.mark.parametrize("name", SUBJECTS)
def test_a_subject_in_an_empty_sky_is_registered(tmp_path, name, hot):
    picture, result = merged(tmp_path, (seen(SUBJECTS[name], n) + hot * HOT for n in range(6)))
    assert misses(result).max() < (1 if name in ("nebula", "comet") else 0.4)  # 10 pixels wide
    truth = seen(SUBJECTS[name], 0)
    error, lit = np.abs(picture - truth), truth > SKY + 0.001
    single = np.abs(noisy(truth, *NOISE) - truth)
    assert np.median(error[lit]) < np.median(single[lit])
    assert np.quantile(error[~lit & (HOT > 0.05)], 0.8) < 0.003


@pytest.mark.parametrize("name, turns", [("comet", [0, 0, 180]), ("small moon", [0, 3, 182])])
def test_a_subject_is_found_after_a_meridian_flip(tmp_path, name, turns):
    _, result = merged(tmp_path, (seen(SUBJECTS[name], *each) + HOT for each in enumerate(turns)))
    assert misses(result).max() < 0.6
    assert turn_misses(result, turns).max() < 0.5


@pytest.mark.parametrize("stops", [(0, -2, -4), (-4, 0, -2)])
def test_the_sky_does_not_bias_a_bracket_of_the_moon(tmp_path, stops):
    lights = (60 * (seen(moon(45), n) - SKY) + 0.002 for n in range(3))
    _, result = merged(tmp_path, (a * 2.0**b for a, b in zip(lights, stops, strict=True)))
    gains = [each["gain"] for each in result["each_frame"]]
    assert gains == pytest.approx(2.0 ** np.subtract(stops[0], stops), rel=0.03)


def test_a_frame_without_the_subject_is_left_out(tmp_path):
    lights = (seen(comet, n) * (n != 1) + SKY * (n == 1) + HOT for n in range(3))
    assert merged(tmp_path, lights)[1]["notes"][0] == "left out 1.dng: it shows another scene"


def test_an_empty_sky_is_left_in_place_and_says_so(tmp_path):
    _, result = merged(tmp_path, [SKY + HOT] * 4)
    assert [each["shift"] for each in result["each_frame"]] == [(0, 0)] * 4
    assert any("nothing to register" in note for note in result["notes"])


def test_gray_pictures_of_a_planet_on_black(tmp_path):
    for index in range(5):
        light = 10 * (seen(SUBJECTS["planet"], index) - SKY) + HOT
        codes = (255 * noisy(light, 2e-4, 0, seed=index)).round().clip(0, 255)
        Image.fromarray(np.uint8(codes)).save(tmp_path / f"{index}.png")
    assert misses(rawstage.merge(tmp_path, tmp_path / "out/a.png", scale=1)).max() < 0.3


def test_an_empty_first_frame_gives_way_to_the_subject(tmp_path):
    lights = (HOT + (seen(moon(35), 0) if n > 1 else SKY) for n in range(6))
    picture, result = merged(tmp_path, lights)
    assert result["notes"][:2] == [f"left out {n}.dng: it shows nothing" for n in (0, 1)]
    middle = np.s_[90:130, 130:170]
    assert picture[middle].mean() == pytest.approx(seen(moon(35), 0)[middle].mean(), rel=0.05)


def test_a_plane_in_one_frame_is_not_the_subject_of_an_empty_sky(tmp_path):
    plane = np.zeros(SIZE)
    plane[100:104, 100:160] = 0.05
    _, result = merged(tmp_path, (SKY + plane * (n == 2) for n in range(5)))
    assert result["each_frame"][0]["weight"] > 0


@pytest.mark.parametrize("radius", [6, 7, 8])
def test_a_small_mottled_planet_keeps_all_its_frames(tmp_path, radius):
    def mars(y, x):
        return 0.3 * disk(y, x, radius) * (1 + 0.2 * np.sin(y / 2 + 1) * np.sin(x / 2))

    assert misses(merged(tmp_path, (seen(mars, n) + HOT for n in range(8)))[1]).max() < 0.4


def test_a_faint_tail_shows_which_way_a_bright_comet_is_up(tmp_path):
    def bright(y, x):
        coma = 0.1 / (1 + ((y - 110) ** 2 + (x - 150) ** 2) / 20)
        return coma + 0.007 * np.exp(-((y - 110) ** 2) / 200 - abs(x - 180) / 40)

    turns = [0, 0, 180, 180]
    _, result = merged(tmp_path, (seen(bright, *each) for each in enumerate(turns)))
    assert turn_misses(result, turns).max() < 2


def test_a_crescent_that_fills_a_small_frame_is_turned_over(tmp_path):
    def crescent(y, x):
        return 0.5 * disk(y, x, 80) * (1 - disk(y, x + 35, 80))

    turns = [0, 0, 180]
    _, result = merged(tmp_path, (seen(crescent, *each) for each in enumerate(turns)))
    assert turn_misses(result, turns).max() < 0.5


def test_a_cosmic_ray_does_not_make_the_other_frames_seem_blurred(tmp_path):
    lights = [seen(SUBJECTS["nebula"], n) for n in range(4)]
    lights[0][109:112, 152:155] += 0.02
    assert merged(tmp_path, lights)[1]["used"] == 4


def lamps(y, x):
    places = np.random.default_rng(1).uniform(20, np.subtract(SIZE, 20), (14, 2))
    street = 0.004 * ndimage.map_coordinates(CRATERS, [y, x], mode="nearest")
    return street + sum(spot(y, x, *place, 3, 1.6) for place in places)


def candle(y, x):
    wax = 0.1 * special.expit(12 - abs(x - 150)) * special.expit(y - 130) * np.exp((130 - y) / 30)
    return 6 * np.exp(-(((y - 110) / 14) ** 4) - ((x - 150) / 5) ** 2) + wax


@pytest.mark.parametrize("stops", [(0, -2, 2), (-3, 0, 3), (3, 0, -3)])
@pytest.mark.parametrize("lights", [lamps, candle])
def test_a_bracket_of_lights_in_the_dark(tmp_path, lights, stops):
    frames = ((seen(lights, n) - SKY) * 2.0**stop for n, stop in enumerate(stops))
    _, result = merged(tmp_path, frames)
    gains = [each.get("gain") for each in result["each_frame"]]
    assert gains == pytest.approx(2.0 ** np.subtract(stops[0], stops), rel=0.1)


def test_a_long_night_leaves_out_a_frame_whose_stars_all_clip(tmp_path):
    lights = (SKY + (seen(stars(4), n) - SKY) * (200 if n == 5 else 1) for n in range(17))
    _, result = merged(tmp_path, lights)
    assert result["notes"][0].startswith("left out 5.dng: its exposure cannot be measured")
    assert result["used"] == 16


def test_haze_is_measured_in_a_field_of_hundreds_of_clipped_stars(tmp_path):
    rng, points = np.random.default_rng(0), np.zeros((720, 720))
    places = 12 + 24 * np.indices((30, 30)) + rng.integers(-4, 5, (2, 30, 30))
    points[*places] = rng.choice([100, 2], (30, 30)) * rng.uniform(0.5, 1, (30, 30))
    field = ndimage.gaussian_filter(points, 1.4)
    clearness = [1, 0.6, 0.8]
    lights = (SKY + np.roll(field, 3 * n, 1) * each for n, each in enumerate(clearness))
    gains = [each["gain"] for each in merged(tmp_path, lights)[1]["each_frame"]]
    assert gains == pytest.approx(np.divide(1, clearness), rel=0.03)


WISPS = ndimage.gaussian_filter(np.random.default_rng(3).normal(size=(400, 480)), 6)


def wisps(y, x):
    return ndimage.map_coordinates(WISPS / WISPS.std(), [y + 80, x + 80])


FILLING = {
    "faint nebula": lambda y, x: spot(y, x, *MIDDLE, 0.01, 90) * (1 + 0.04 * wisps(y, x)),
    "bright nebula": lambda y, x: spot(y, x, *MIDDLE, 0.03, 90) * (1 + 0.15 * wisps(y, x)),
    "close moon": lambda y, x: 0.1 * ndimage.map_coordinates(CRATERS, [y, x], mode="mirror"),
}


@pytest.mark.parametrize("name", FILLING)
def test_a_subject_that_fills_the_frame_is_found_after_a_meridian_flip(tmp_path, name):
    turns = [0, 0, 180, 180]
    _, result = merged(tmp_path, (seen(FILLING[name], *each) + HOT for each in enumerate(turns)))
    assert misses(result).max() < 0.6
    assert turn_misses(result, turns).max() < 0.5


def test_a_pattern_that_is_the_same_upside_down_is_not_turned_over(tmp_path):
    def rings(y, x):
        return 0.1 + 0.05 * np.sin(np.hypot(y - 110, 0.7 * (x - 150)) ** 1.2 / 9)

    turns = [0, 2, -3, 1]
    _, result = merged(tmp_path, (seen(rings, *each) for each in enumerate(turns)))
    assert turn_misses(result, turns).max() < 90
