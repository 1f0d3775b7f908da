"""The noise of a frame that comes with no figure for it."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import noisy, scene
from scipy import ndimage
from synthetic.dng import BLACK, GAINS, WHITE, mosaic_of

import rawstage
from rawstage.core.capture import Capture, Levels, Metadata
from rawstage.core.cfa import RGGB, Cfa
from rawstage.isp.sensor.noise import estimate_noise, noise_of

SPAN = WHITE - BLACK
PATTERNS = ("GBRG", "RRGGRRGGGGBBGGBB", "GGRGGBGGBGGRBRGRBGGGBGGRGGRGGBRBGBRG", "G")
LEVELS = np.array([0.01, 0.05, 0.2])


def deviation(noise, levels=LEVELS):
    return np.sqrt(noise.a[1] * levels + noise.b[1])


def grass(rows, columns, contrast=0.5):
    fine = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=(rows, columns)), 0.6)
    return np.exp(contrast * fine / fine.std())


def captured(light, **more):
    counts = np.round(light * SPAN + BLACK).clip(0, WHITE).astype(np.uint16)
    return Capture(counts, RGGB, Levels.uniform(BLACK, WHITE), **more)


@pytest.fixture(scope="module")
def meadow():
    """Grass at every level of light, under a little plain sky."""
    rgb = np.geomspace(0.01, 0.4, 480)[:, None] / GAINS * np.ones((360, 1, 1))
    rgb[40:] *= grass(320, 480)[..., None]
    return rgb


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("a, b", [(2e-5, 2e-8), (3e-3, 2e-5)])
def test_grass_is_not_taken_for_noise(meadow, pattern, a, b):
    found = estimate_noise(noisy(mosaic_of(meadow, pattern), a, b), Cfa(pattern))
    np.testing.assert_allclose(deviation(found), np.sqrt(a * LEVELS + b), rtol=0.12)


@pytest.mark.parametrize("scale", [1e-3, 65535])
def test_the_estimate_is_in_the_units_of_the_array(scale):
    mosaic = noisy(mosaic_of(scene(192, 256, blur=2)), 4e-4, 2e-6)
    scaled = deviation(estimate_noise(mosaic * scale, RGGB), LEVELS * scale)
    np.testing.assert_allclose(scaled / scale, deviation(estimate_noise(mosaic, RGGB)), rtol=0.02)


@pytest.mark.parametrize("shape", [(2, 2), (11, 300), (24, 24), (48, 48)])
def test_a_tiny_or_blank_picture_has_no_noise(shape):
    assert not deviation(estimate_noise(np.full(shape, 0.3), RGGB)).any()


def test_clipped_parts_do_not_hide_the_noise():
    light = noisy(np.tile(np.geomspace(0.02, 4, 480), (240, 1)), 4e-4, 2e-6).clip(None, 0.9)
    found, _ = noise_of(captured(light), ())
    assert found.a[1] == pytest.approx(4e-4, rel=0.08)


def test_the_masked_margin_gives_the_read_noise_of_a_picture_with_no_shadows():
    a, b = 1e-4, 2e-6
    capture = captured(noisy(np.full((120, 120), 0.4), a, b))
    margin = captured(noisy(np.zeros((120, 24)), a, b)).pixels
    assert noise_of(replace(capture, masked=margin), ())[0].b[1] == pytest.approx(b, rel=0.2)
    for not_masked in (capture.pixels[:, :24], np.zeros_like(margin), margin.clip(BLACK)):
        assert noise_of(replace(capture, masked=not_masked), ()) == noise_of(capture, ())


def test_the_iso_limits_the_estimate_only_where_there_is_detail_all_over():
    slow = Metadata(iso=50)
    light = noisy(0.1 * grass(240, 240, 0.7), 2e-5, 0)
    blind, told = (noise_of(captured(light, metadata=each), ())[0] for each in (Metadata(), slow))
    assert told.a[1] < 2e-4 < blind.a[1]
    plain = captured(noisy(np.tile(np.linspace(0.02, 0.3, 240), (240, 1)), 2e-3, 0), metadata=slow)
    assert noise_of(plain, ())[0].a[1] == pytest.approx(2e-3, rel=0.1)


def test_one_sensor_shows_the_same_noise_in_any_scene(samples):
    """The G2 has the S40's sensor. Its park is at ISO 100, where their charts are at 50."""
    names = ("canon-s40-colorchecker.crw", "canon-s40-box-detail.crw", "canon-g2-park.crw")
    found = [noise_of(rawstage.read(samples / "raw" / name), ())[0].a[1] for name in names]
    np.testing.assert_allclose(found, found[0] * np.array([1, 1, 2]), rtol=0.15)
