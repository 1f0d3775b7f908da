import json
import tracemalloc

import numpy as np
import pytest
import tifffile
from bursts import NOISE, TRUTH, burst, shaken
from helpers import cli, photograph, psnr, scene, shrunk
from PIL import Image
from scipy import ndimage
from synthetic.dng import GAINS

import rawstage


def merged(paths, **options):
    result = rawstage.merge(
        paths, paths[0].with_name("out.tif"), measure=True, overwrite=True, **options
    )
    return tifffile.imread(result["output"]) * GAINS, result


def single(path):
    return rawstage.develop(path, measure=True, upscale=2) * GAINS


def swaying(image, index):
    rows, columns = np.indices(image.shape[:2]).astype(float)
    places = (
        rows + 2.5 * np.sin(columns / 90 + index) * (index > 0),
        columns + 2 * np.sin(rows / 80 + 2 * index) * (index > 0),
    )
    return np.stack(
        [ndimage.map_coordinates(image[..., c], places, mode="reflect") for c in range(3)], -1
    )


@pytest.mark.parametrize(
    "change",
    [lambda image, n: image, lambda image, n: image * 0.75 ** (n % 3), swaying],
    ids=["shake", "exposures", "local motion"],
)
def test_a_burst_beats_its_first_frame(tmp_path, change):
    paths = burst(tmp_path, change=change)
    picture, result = merged(paths)
    assert result["used"] == 6
    assert psnr(picture, TRUTH) > psnr(single(paths[0]), TRUTH) + 2.5


def test_a_moving_object_leaves_no_ghost(tmp_path):
    def with_object(image, index):
        image = image.copy()
        image[150:200, 60 + 50 * index :][:, :40] = (0.5, 0.1, 0.1)
        return image

    paths, truth, path = (
        burst(tmp_path, change=with_object),
        with_object(TRUTH, 0),
        np.s_[130:220, 40:380],
    )
    assert psnr(merged(paths)[0][path], truth[path]) > psnr(single(paths[0])[path], truth[path])


def test_blurred_and_foreign_frames_are_left_out_by_name(tmp_path):
    others = {
        1: lambda image: ndimage.gaussian_filter(image, (2.5, 2.5, 0)),
        2: lambda _: scene(384, 512, 5),
    }
    paths = burst(tmp_path, 4, lambda image, n: others.get(n, np.copy)(image))
    picture, result = merged(paths)
    assert result["notes"][:2] == [
        "left out 1.dng: it is blurred",
        "left out 2.dng: it shows another scene",
    ]
    assert psnr(picture, TRUTH) > psnr(single(paths[0]), TRUTH)


def test_identical_frames_give_the_first_alone(tmp_path):
    paths = burst(tmp_path, 3, noise=(0, 0), move=lambda image, n: image)
    np.testing.assert_array_equal(merged(paths)[0], single(paths[0]))


@pytest.mark.parametrize("noise", [(1e-7, 1e-9), NOISE])
def test_frames_from_a_tripod_are_no_worse_than_the_first(tmp_path, noise):
    paths = burst(tmp_path, 4, noise=noise, move=lambda image, n: image)
    assert psnr(merged(paths)[0], TRUTH) > psnr(single(paths[0]), TRUTH) - 0.02


@pytest.mark.parametrize("scale", [1, 1.5, 2.7, 8])
def test_any_scale(tmp_path, scale):
    picture, result = merged(burst(tmp_path, 3), scale=scale)
    assert picture.shape == (round(192 * scale), round(256 * scale), 3)
    ours, wanted = (
        np.asarray(Image.fromarray(np.float32(each[..., 1])).resize((128, 96), Image.LANCZOS))
        for each in (picture, TRUTH)
    )
    assert psnr(ours, wanted) > 38
    if scale in (1, 8):
        assert any("past the" in note for note in result["notes"]) == (scale == 8)


def test_a_burst_goes_through_the_color_stages(tmp_path):
    paths = burst(tmp_path, 3)
    done = cli("merge", *paths, "-o", tmp_path / "out.jpg", "--exposure", -1, "--json")
    picture = np.asarray(Image.open(json.loads(done.stdout)["output"]))
    wanted = rawstage.develop(paths[0], exposure=-1, depth=8)
    assert np.abs(shrunk(picture, 16) - shrunk(wanted, 8)).mean() < 2


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_ordinary_pictures(tmp_path, mode):
    truth = np.asarray(Image.fromarray(np.uint8(255 * TRUTH**0.45)).convert(mode), float)
    for index in range(6):
        frame = shrunk(shaken(np.atleast_3d(truth), index), 2).squeeze()
        Image.fromarray(np.uint8(frame.round())).save(tmp_path / f"{index}.png")
    [alone] = rawstage.upscale_files(tmp_path / "0.png", tmp_path / "alone")
    together = rawstage.merge(tmp_path, tmp_path / "out/a.png")["output"]
    errors = [
        (np.asarray(Image.open(each)) - truth)[8:-8, 8:-8].std()
        for each in (together, alone.output)
    ]
    assert errors[0] < 0.85 * errors[1]


def test_unfit_frames_and_outputs_are_refused_by_name(tmp_path):
    [first] = burst(tmp_path, 1)
    small = photograph(tmp_path / "small.dng", scene())
    other = photograph(tmp_path / "other.dng", scene(192, 256), model="Two")
    for paths, out, message in [
        ([first, small], "a.tif", "small.dng: another size"),
        ([first, other], "a.tif", "other.dng: another camera"),
        ([first], "0.dng", "inputs"),
        ([first], "other.dng", "own file"),
    ]:
        with pytest.raises(rawstage.FileError, match=message):
            rawstage.merge(paths, tmp_path / out)


@pytest.mark.parametrize("suffix", [".dng", ".png"])
@pytest.mark.parametrize("index", [0, 1])
def test_damaged_files_are_left_out_unless_half_of_them_are(tmp_path, suffix, index):
    paths = [path.with_suffix(suffix) for path in burst(tmp_path, 4)]
    for number, path in enumerate(paths * (suffix == ".png")):
        Image.fromarray(np.uint8(255 * shrunk(shaken(TRUTH, number), 2))).save(path)
    others = paths[:index] + paths[index + 1 :]
    paths[index].write_bytes(paths[index].read_bytes()[:9000])
    results = [rawstage.merge(each, tmp_path / f"{len(each)}.tif") for each in (paths, others)]
    assert f"left out {index}{suffix}: it cannot be read: " in " ".join(results[0]["notes"])
    np.testing.assert_array_equal(*(tifffile.imread(each["output"]) for each in results))
    paths[3].write_bytes(b"")
    with pytest.raises(rawstage.FileError, match=rf"\d\{suffix}: "):
        rawstage.merge(paths, tmp_path / "a.tif")


def test_a_long_burst_is_not_held_in_memory(tmp_path):
    paths = burst(tmp_path, 50)
    rawstage.merge(paths[:2], tmp_path / "first.tif", scale=1)
    peaks = []
    for count in (20, 50):
        tracemalloc.start()
        result = rawstage.merge(paths[:count], tmp_path / f"{count}.tif", scale=1, threads=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert result["used"] == count
    assert (peaks[1] - peaks[0]) / 30 < paths[0].stat().st_size / 5


@pytest.mark.parametrize("blur", [0.5, 0.7, 0.8, 0.9])
def test_deblurring_raises_little_grain(tmp_path, blur):
    def with_a_wall(image, index):
        image = ndimage.gaussian_filter(image, (2 * blur, 2 * blur, 0))
        image[:150, :200] = 0.1
        return image

    paths = burst(tmp_path, 8, with_a_wall)
    plain, deblurred = (merged(paths, deblur=amount, blur=blur)[0] for amount in (0, 1))
    wall = np.s_[20:120, 20:170, 1]
    assert deblurred[wall].std() < 1.25 * plain[wall].std()


def test_edges_behind_a_soft_lens_beat_the_first_frame(tmp_path):
    y, x = np.indices(TRUTH.shape[:2])
    bars = np.where((x + y / 3) % 64 < 32, 0.6, 0.04)[..., None] * np.ones(3)
    truth = np.where(y[..., None] < 200, bars, TRUTH)
    soft = ndimage.gaussian_filter(truth, (2, 2, 0))
    paths = burst(tmp_path, 6, noise=(2e-5, 1e-8), move=lambda _, n: shaken(soft, n))
    first = rawstage.develop(paths[0], measure=True, upscale=2, deblur=1, blur=1) * GAINS
    picture = merged(paths, deblur=1, blur=1)[0]
    assert psnr(picture[:190], truth[:190]) > psnr(first[:190], truth[:190]) + 2.5
