"""Arrays as sources, and streams of them."""

import gc
import tracemalloc

import numpy as np
import pytest
from helpers import flat, photograph, psnr, scene
from synthetic.dng import BLACK, GAINS, TO_SRGB, WHITE, mosaic_of

import rawstage

SENSOR = {"pattern": "GRBG", "black": BLACK, "white": WHITE}
COLOR = {"white_balance": GAINS, "matrix": TO_SRGB}
SCENE = scene()


def counts(balanced):
    light = mosaic_of(balanced / GAINS, "GRBG").clip(0, 1)
    return (light * (WHITE - BLACK) + BLACK).round().astype(np.uint16)


def test_an_array_and_a_stream_give_the_picture_that_a_file_gives(tmp_path):
    wanted = rawstage.develop(photograph(tmp_path / "a.dng", SCENE, "GRBG"), depth=8)
    picture = rawstage.develop(counts(SCENE), depth=8, **SENSOR, **COLOR)
    assert np.abs(picture.astype(int) - wanted).mean() < 0.05
    stream = rawstage.Stream(SCENE.shape[:2], depth=8, **SENSOR, **COLOR)
    np.testing.assert_array_equal(stream(counts(SCENE)), picture)


@pytest.mark.parametrize("starts_black", [False, True])
def test_balance_and_brightness_are_held(starts_black):
    stream = rawstage.Stream((96, 128), exposure="auto", white_balance="auto", depth=8, **SENSOR)
    if starts_black:
        stream(counts(0 * SCENE))
    cards = []
    for color in (0.1, (0.9, 0.1, 0.1), 0.002, 0.1):
        frame = flat(color, 96, 128)
        frame[:1, :1] = frame[40:56, 40:56] = 0.1
        cards.append(stream(counts(frame))[48, 48])
    np.testing.assert_allclose(cards, 118, atol=3)
    assert np.ptp(cards) <= 1


def test_demosaicing_follows_a_change_of_light():
    stream = rawstage.Stream(
        (96, 128), linear=True, depth=32, color_space="camera", **SENSOR, **COLOR
    )
    stream(counts(SCENE / 60))
    alone = rawstage.develop(
        counts(SCENE), linear=True, depth=32, color_space="camera", **SENSOR, **COLOR
    )
    assert psnr(stream(counts(SCENE)), SCENE) > psnr(alone, SCENE) - 0.05


def test_memory_does_not_grow_and_out_is_filled():
    frame = counts(SCENE)
    stream = rawstage.Stream(frame.shape, quality="fast", **SENSOR, **COLOR)
    picture = stream(frame)
    wanted = picture.copy()
    picture[:] = 0
    tracemalloc.start()
    sizes = []
    for _ in range(20):
        assert stream(frame, out=picture) is picture
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] < sizes[4] + picture.nbytes / 4
    np.testing.assert_array_equal(picture, wanted)


def test_bad_frames_are_named():
    stream = rawstage.Stream((96, 128), **SENSOR)
    with pytest.raises(rawstage.InputError, match=r"\(96, 128\), not \(48, 128\)"):
        stream(counts(SCENE)[:48])
    with pytest.raises(rawstage.InputError, match="NaN"):
        stream(np.full((96, 128), np.nan))
    with pytest.raises(rawstage.InputError, match="out must be"):
        stream(counts(SCENE), out=np.empty((96, 128, 3), np.uint8))
    with pytest.raises(rawstage.InputError, match="shape"):
        rawstage.Stream(96, **SENSOR)
