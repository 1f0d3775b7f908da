"""Stacks of stars survive what a night does to them, in any number."""

import tracemalloc

import numpy as np
import pytest
import tifffile
from helpers import SENSORS, cli, noisy, shrunk
from scipy import ndimage
from synthetic.dng import GAINS, mosaic_of, write_dng

import rawstage

SIZE = (160, 224)
NOISE = (3e-5, 4e-8)
SKY = 0.012
INNER = np.s_[12:-12, 12:-12]
ROWS, COLUMNS = np.indices(SIZE)
_rng = np.random.default_rng(0)
PLACES = _rng.uniform(14, np.subtract(SIZE, 14), (70, 2))
PEAKS = 0.4 * _rng.uniform(0.25, 1, 70) ** 3
FAINT, BRIGHT = PEAKS < 0.03, PEAKS > 0.1


def dither(index):
    return np.random.default_rng(index).uniform(-5, 5, 2) * (index > 0)


def stars(index=0, degrees=0, width=1.3, places=PLACES):
    """Turned clockwise about the middle, then dithered. Any width has the same light."""
    middle = np.subtract(SIZE, 1) / 2
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    moved = (places - middle) @ [[cos, -sin], [sin, cos]] + middle + dither(index)
    down, across = (
        np.exp(-0.5 * ((np.arange(side) - each[:, None]) / width) ** 2)
        for side, each in zip(SIZE, moved.T, strict=True)
    )
    return (down.T * PEAKS) @ across * (1.3 / width) ** 2


TRUTH = stars()
EMPTY = np.pad((TRUTH < 1e-6)[INNER], 12)


def night(folder, light=lambda index: stars(index) + SKY, count=6, color=(1, 1, 1)):
    mosaics = (mosaic_of(light(index)[..., None] * color / GAINS) for index in range(count))
    return [
        write_dng(folder / f"{index:02}.dng", noisy(mosaic, *NOISE, seed=index))
        for index, mosaic in enumerate(mosaics)
    ]


def stacked(paths, left_out=(), **options):
    """Balanced colors, and what is said of each frame."""
    options = {"scale": 1, "measure": True, "depth": 32, "overwrite": True} | options
    result = rawstage.merge(paths, paths[0].with_name("out.tif"), **options)
    frames = result["each_frame"]
    assert [n for n, each in enumerate(frames) if "left_out" in each] == list(left_out), frames
    return tifffile.imread(result["output"]) * GAINS, frames


def kept(picture, chosen=BRIGHT, reach=1, truth=TRUTH):
    """For each color, the median share of their light that stars have near their middles."""
    ours = picture - np.median(picture[EMPTY], 0)
    places = np.rint(PLACES[chosen]).astype(int)
    boxes = [np.s_[y - reach : y + reach + 1, x - reach : x + reach + 1] for y, x in places]
    return np.median([ours[box].sum((0, 1)) / truth[box].sum() for box in boxes], 0)


def worst_blotch(picture):
    """In green: how far any small patch of the sky is from even, in sigmas of one frame."""
    error = (picture[..., 1] - np.median(picture[EMPTY, 1])) * EMPTY
    return np.abs(ndimage.uniform_filter(error, 5)).max() / np.sqrt(NOISE[0] * SKY + NOISE[1])


@pytest.mark.parametrize("glows", [np.linspace(0, 0.02, 6), np.linspace(0.02, 0, 6)])
def test_a_changing_glow_costs_no_frame_and_changes_no_star(tmp_path, glows):
    slope = 0.5 + COLUMNS / SIZE[1]
    picture, _ = stacked(night(tmp_path, lambda n: stars(n) + SKY + glows[n] * slope))
    assert kept(picture, FAINT)[1] == pytest.approx(1, abs=0.05)
    assert kept(picture, BRIGHT)[1] == pytest.approx(1, abs=0.05)
    assert worst_blotch(picture) < 1


def test_haze_is_matched_by_a_gain_and_counts_for_less(tmp_path):
    clear = [1, 1, 0.5, 0.8, 1, 1]
    picture, frames = stacked(night(tmp_path, lambda n: clear[n] * stars(n) + SKY / clear[n]))
    assert [each["gain"] for each in frames] == pytest.approx(np.divide(1, clear), rel=0.04)
    assert frames[2]["weight"] < frames[0]["weight"] / 4
    assert kept(picture)[1] == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("spoiled", [0, 3])
@pytest.mark.parametrize("height", [0.1, 0.004])
def test_a_trail_in_any_frame_is_rejected(tmp_path, spoiled, height):
    trail = np.exp(-0.5 * (ROWS - 20 - COLUMNS / 2) ** 2)
    picture, _ = stacked(
        night(tmp_path, lambda n: stars(n) + SKY + (n == spoiled) * height * trail)
    )
    left = picture[EMPTY & (trail > 0.6), 1].mean() - picture[EMPTY, 1].mean()
    assert abs(left) < 1e-4  # a plain mean has 5e-4 of the fainter one


def test_hot_pixels_neither_hold_the_frames_nor_stay(tmp_path):
    hot = np.zeros(SIZE)
    hot.flat[np.random.default_rng(1).choice(hot.size, 120)] = 0.6
    picture, _ = stacked(night(tmp_path, lambda n: stars(n) / 10 + SKY + hot, 8))
    assert kept(picture, truth=TRUTH / 10)[1] == pytest.approx(1, abs=0.07)
    assert np.quantile(picture[EMPTY & (hot > 0)].max(-1), 0.9) < SKY + 0.002


def test_hot_pixels_leave_no_colored_rings(tmp_path):
    hot = np.zeros(SIZE)
    hot[8::23, 8::23] = 0.9
    far = np.pad(EMPTY[16:-16, 16:-16], 16)
    clean, spoiled = (
        stacked(night(tmp_path, lambda n, more=more: stars(n) + SKY + more))[0][far]
        for more in (0, hot)
    )
    assert np.quantile(np.abs(spoiled - SKY), 0.999) < 1.2 * np.quantile(np.abs(clean - SKY), 0.999)


def test_frames_are_found_at_any_rotation(tmp_path):
    turns = [0, 3, 37, 90, 179, -120]
    picture, frames = stacked(night(tmp_path, lambda n: stars(n, turns[n]) + SKY))
    assert [-each["rotation"] for each in frames] == pytest.approx(turns, abs=0.05)
    assert kept(picture)[1] == pytest.approx(1, abs=0.05)
    assert worst_blotch(picture) < 1


@pytest.mark.parametrize("index", [0, 2])
@pytest.mark.parametrize(
    "spoiled, why",
    [
        (stars(width=3.2), "blurred"),
        (0 * TRUTH, "too few stars"),
        (stars(places=PLACES[:, ::-1] * np.divide(SIZE, SIZE[::-1])), "not those"),
    ],
)
def test_a_bad_frame_is_left_out_even_if_it_is_the_first(tmp_path, index, spoiled, why):
    paths = night(tmp_path, lambda n: SKY + (spoiled if n == index else stars(n)))
    picture, frames = stacked(paths, left_out=[index])
    assert why in frames[index]["left_out"]
    first_good = stars(int(index == 0))
    assert np.abs(picture[..., 1] - SKY - first_good)[INNER].max() < 0.1 * PEAKS.max()


def test_faint_stars_keep_their_color(tmp_path):
    color = np.array([2, 1, 0.5])
    picture, _ = stacked(night(tmp_path, count=8, color=color))
    np.testing.assert_allclose(kept(picture, FAINT, reach=2), color, rtol=0.04)


@pytest.mark.parametrize("scale", [1, 2])
def test_narrow_stars_are_no_outliers_where_they_fall_on_their_own_color(tmp_path, scale):
    color = np.array([2, 1, 0.5])
    paths = night(tmp_path, lambda n: stars(n, width=0.65) / 5 + SKY, 12, color)
    picture = shrunk(stacked(paths, scale=scale)[0], scale)
    np.testing.assert_allclose(kept(picture, reach=4, truth=TRUTH / 5), color, rtol=0.06)


def test_a_frame_of_another_filter_is_refused(tmp_path):
    fits = pytest.importorskip("astropy.io.fits")
    for index, name in enumerate(["L-Pro", "l_pro", "", "Ha"]):
        counts = 65535 * noisy(stars(index) + SKY, *NOISE, seed=index)
        fits.writeto(tmp_path / f"{index}.fits", np.uint16(counts), fits.Header({"FILTER": name}))
    with pytest.raises(rawstage.FileError, match=r"3\.fits: another filter: Ha, where 0\.fits"):
        rawstage.merge(tmp_path, tmp_path / "stack.tif", scale=1)


def test_more_frames_take_no_more_memory_and_noise_falls_as_their_root(tmp_path):
    paths = night(tmp_path, count=80)
    single = rawstage.develop(paths[0], measure=True)[EMPTY, 1].std()
    stacked(paths[:2])
    peaks = []
    for count in (20, 80):
        tracemalloc.start()
        picture, _ = stacked(paths[:count], threads=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert picture[EMPTY, 1].std() < 1.05 * single / count**0.5
    assert (peaks[1] - peaks[0]) / 60 < TRUTH.size / 2  # a frame has two bytes a pixel


def test_the_first_frame_leaves_no_blotches_in_a_long_night(tmp_path):
    """Its sky is what the others are matched to, but its noise must not be."""
    picture, _ = stacked(night(tmp_path, count=64))
    blotches = ndimage.gaussian_filter(
        (picture - picture[EMPTY].mean(0)) * EMPTY[..., None], (12, 12, 0)
    )
    samples = 64 * 4 * np.pi * 12**2 * np.array([0.25, 0.5, 0.25])
    plain_mean = GAINS * np.sqrt((NOISE[0] * SKY / GAINS + NOISE[1]) / samples * EMPTY.mean())
    assert (blotches.std((0, 1)) < 1.4 * plain_mean).all(), blotches.std((0, 1)) / plain_mean


def test_progress_rises_with_each_frame(tmp_path):
    percents = []
    stacked(night(tmp_path), progress=lambda done, total: percents.append(100 * done / total))
    assert percents == sorted(percents)
    assert percents[-1] == 100
    assert np.diff([0, *percents]).max() <= 20


def test_the_command_gives_a_line_for_each_frame(tmp_path):
    paths = night(tmp_path, lambda n: SKY + stars(n) * (n != 2), 4)
    lines = cli("merge", *paths, "-o", tmp_path / "a.tif", "--scale", 1).stdout.splitlines()
    assert lines[2] == "02.dng: left out: it shows too few stars"
    name, _, right, down, *_, weight = lines[1].replace(",", "").split()
    assert name == "01.dng:"
    assert [float(down), float(right)] == pytest.approx(-dither(1), abs=0.1)
    assert float(weight.rstrip("%")) == pytest.approx(100 / 3, abs=4)


@pytest.mark.parametrize("pattern, shape", [("RGGB", (3, *SIZE)), ("mono", SIZE)])
def test_fits_holds_linear_floats_and_is_no_frame_of_the_next_stack(tmp_path, pattern, shape):
    fits = pytest.importorskip("astropy.io.fits")
    header = fits.Header({"EXPTIME": 30.0} | ({} if pattern == "mono" else {"BAYERPAT": pattern}))
    for index in range(4):
        counts = 65535 * noisy(stars(index) + SKY, *NOISE, seed=index)
        fits.writeto(tmp_path / f"{index}.fits", counts.round().astype(np.uint16), header)
    target = tmp_path / "stack.fits"
    for _ in range(2):
        result = rawstage.merge(tmp_path, target, scale=1, white_balance="none", overwrite=True)
        assert result["frames"] == 4
    planes, header = fits.getdata(target, header=True, memmap=False)
    assert planes.shape == shape
    assert (header["BITPIX"], header["NCOMBINE"], header["EXPTIME"]) == (-32, 4, 30)
    assert np.abs(planes - TRUTH - SKY)[..., *INNER].mean() < 4e-4


@pytest.mark.parametrize("kept_bytes", [0, 1000, 40_000])
@pytest.mark.parametrize("index", [0, 2, 4])
def test_a_file_that_is_cut_short_is_left_out(tmp_path, index, kept_bytes):
    paths = night(tmp_path, count=5)
    whole, _ = stacked(paths[:index] + paths[index + 1 :])
    paths[index].write_bytes(paths[index].read_bytes()[:kept_bytes])
    picture, frames = stacked(paths, left_out=[index])
    assert frames[index]["left_out"].startswith("it cannot be read: ")
    np.testing.assert_allclose(picture, whole, atol=1e-4)


@pytest.mark.parametrize("card", [{"STACKCNT": 40}, {"NCOMBINE": 4}, {"IMAGETYP": "Master Light"}])
def test_the_stack_of_another_program_is_no_frame_unless_it_is_wanted(tmp_path, card):
    fits = pytest.importorskip("astropy.io.fits")

    def used(paths):
        result = rawstage.merge(paths, tmp_path / "out/a.tif", scale=1, overwrite=True)
        return [each["name"][0] for each in result["each_frame"] if "left_out" not in each]

    for index in range(4):
        counts = np.uint16(65535 * noisy(stars(index) + SKY, *NOISE, seed=index))
        header = fits.Header(card if index in (0, 3) else {"STACKCNT": 1})
        fits.writeto(tmp_path / f"{index}.fits", counts, header)
    assert used(tmp_path) == ["1", "2"]
    assert used([tmp_path, tmp_path / "3.fits"]) == ["1", "2", "3"]
    for index in (1, 2):
        (tmp_path / f"{index}.fits").unlink()
    assert used(tmp_path) == ["0", "3"]


@pytest.mark.parametrize("quality", ["auto", "fast"])
@pytest.mark.parametrize("pattern", SENSORS.values(), ids=SENSORS)
def test_stars_stack_on_any_sensor(tmp_path, pattern, quality):
    lights = ((stars(n, 180 * (n > 1)) + SKY * (1 + n))[..., None].repeat(3, 2) for n in range(4))
    mosaics = (mosaic_of(each, pattern or "G") for each in lights)
    mosaics = [noisy(each, *NOISE, seed=n) for n, each in enumerate(mosaics)]
    options = {"pattern": pattern or "mono", "white": 1, "measure": True, "quality": quality}
    result = rawstage.merge(np.float32(mosaics), tmp_path / "a.tif", scale=1, **options)
    assert result["used"] == 4
    np.testing.assert_allclose(kept(tifffile.imread(result["output"]), reach=4), 1, atol=0.05)
