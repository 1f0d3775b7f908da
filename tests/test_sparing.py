"""Smooth parts get less work, and look the same."""

import numpy as np
import pytest
from helpers import scene
from scipy import ndimage
from synthetic.dng import mosaic_of

import rawstage
from rawstage.core.blur import Blur
from rawstage.core.cfa import RGGB, Cfa
from rawstage.core.records import Noise
from rawstage.core.regions import Region, whole
from rawstage.core.stage import Stage
from rawstage.inference.cells import QUAD, XTRANS
from rawstage.isp.demosaic import Demosaic
from rawstage.isp.detail.calm import Calm, only_grain
from rawstage.isp.detail.luma import Conditions
from rawstage.isp.detail.restore import Restore
from rawstage.isp.linearized import Linearized
from rawstage.isp.smoothness import Smooth
from rawstage.isp.sparing import Sparing
from rawstage.profiles import storage
from rawstage.runtime.driver import Rendering

SHOT = 1e-4
ONES = np.ones(3)


class Paint(Stage):
    block = (200, 300)

    def __init__(self, value, halo=4):
        self.halo = halo
        self.value = value

    def apply(self, patch, region):
        return patch.cropped(region, np.full((3, *region.size), self.value, np.float32))


def worked_on(picture):
    return Rendering(picture, [Sparing(Paint(1), Paint(0), Smooth(1.5 * SHOT, 0))]).array() == 1


def noisy(light, seed=0):
    return np.float32(light + np.random.default_rng(seed).normal(0, np.sqrt(SHOT * light)))


@pytest.mark.parametrize("seed", range(8))
def test_a_speck_anywhere_gets_the_full_work_and_little_else_does(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(100, 450, 2)
    sky = np.ones((*size, 3))
    y, x = rng.integers(0, size)
    sky[y, x] = 1.4
    worked = worked_on(noisy(sky, seed))
    assert worked[max(y - 2, 0) : y + 3, max(x - 2, 0) : x + 3].all()
    assert worked[..., 0].sum() < 48 * 96 + 32 * size[0] + 16 * size[1]  # and the thin last blocks


@pytest.mark.parametrize("period", [2, 3, 4, 6, 8, 12, 16])
def test_stripes_are_not_smooth(period):
    stripes = 1 + 0.05 * np.cos(2 * np.pi * np.arange(96) / period)
    assert worked_on(noisy(np.ones((96, 96, 3)) * stripes[:, None])).all()


@pytest.mark.parametrize("sigma", [0.3, 0.65, 1.2])
def test_spared_sky_has_the_grain_of_deblurred_sky(sigma):
    models = storage.generic().models
    mosaic = noisy(np.ones((160, 192)))
    rgb = Rendering(mosaic, [Demosaic(models["fast"], RGGB, ONES)]).array()
    conditions = Conditions(ONES, Noise.uniform(SHOT, 0), Blur.gaussian(sigma), mosaic.shape)
    restore = Restore(models["deblur"], conditions)
    full = Rendering(rgb, [restore]).array()
    spared = Rendering(rgb, [Sparing(restore, Calm(ONES), only_grain(conditions))]).array()
    assert 0 < (spared - full).std() < 0.2 * full.std()
    assert spared.std() == pytest.approx(full.std(), rel=0.05)


def test_standard_is_as_right_under_a_smooth_sky():
    truth = scene(256, 320)
    truth[:160] = np.linspace(0.3, 0.5, 160)[:, None, None] * (0.6, 0.8, 1)
    truth = ndimage.gaussian_filter(truth, (0.5, 0.5, 0))
    standard, fast = (
        rawstage.demosaic(mosaic_of(truth), "RGGB", quality, gains=ONES)
        for quality in ("standard", "fast")
    )
    assert np.abs(standard - fast)[4:100].max() < 1e-4 < np.abs(standard - fast)[170:].mean()
    assert np.abs(standard - truth)[:150].max() < 1e-3
    assert (standard - truth).std() < (fast - truth).std()


MODELS = {
    "fast": Cfa("GBRG"),
    "standard": RGGB,
    "best": Cfa("BGGR"),
    "xtrans": XTRANS.cfa.starting_at(1, 2),
    "quad": QUAD.cfa.starting_at(3, 1),
}
GAINS = np.array([2.1, 1, 1.4])


def sampled(rgb, cfa):
    colors = cfa.colors_in(whole(rgb.shape))
    return np.take_along_axis(rgb, colors[..., None], 2)[..., 0].astype(np.float32)


@pytest.mark.parametrize("name", MODELS)
def test_the_linear_filter_gives_slopes_of_color_exactly(name):
    cfa = MODELS[name]
    y, x = np.indices((60, 77))[..., None]
    truth = (0.2, 0.6, 0.4) + y * (0.002, -0.001, 0) + x * (0.001, 0.002, -0.003)
    mosaic = sampled(truth, cfa)
    rendering = Rendering(mosaic, [Linearized(storage.generic_model(name), cfa, GAINS)])
    rgb = rendering.array()
    assert np.abs(rgb - truth)[14:-14, 14:-14].max() < 1e-5
    assert np.array_equal(sampled(rgb, cfa), mosaic)
    part = Region(17, 15, 30, 24)
    small = rendering.region(part).values.transpose(1, 2, 0)
    assert np.abs(small - truth[part.slices]).max() < 1e-5


@pytest.mark.parametrize("name", MODELS)
def test_the_linear_filter_leaves_the_grain_of_its_model(name):
    cfa = MODELS[name]
    model = storage.generic_model(name)
    mosaic = noisy(sampled(np.ones((160, 192, 3)) / GAINS, cfa), seed=3)
    full, spared = (
        (Rendering(mosaic, [kind(model, cfa, GAINS)]).array() * GAINS - 1)[16:-16, 16:-16]
        for kind in (Demosaic, Linearized)
    )
    assert spared.std() == pytest.approx(full.std(), rel=0.1)
    assert (spared - full).std() < 0.45 * full.std()

    def mottle(rgb):
        return ndimage.gaussian_filter(rgb @ (1, -2, 1), 1.5).std()

    assert mottle(spared) == pytest.approx(mottle(full), rel=0.4)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("color", [(2.2, 0.4, 0.1), (0.1, 0.5, 2.2), (0.3, 1.2, 0.2)])
def test_a_weak_color_takes_on_no_grain_from_a_strong_one(name, color):
    """As in a sunset or a deep blue sky. The truth is the grain of a sensor with no mosaic."""
    cfa = MODELS[name]
    unfiltered = noisy(np.ones((160, 192, 3)) * color / GAINS)
    stage = Linearized(storage.generic_model(name), cfa, GAINS)
    rgb = Rendering(sampled(unfiltered, cfa), [stage]).array()[16:-16, 16:-16]
    assert (rgb.std((0, 1)) < 1.1 * unfiltered.std((0, 1))).all()


@pytest.mark.parametrize("name", ["fast", "standard", "xtrans"])
@pytest.mark.parametrize("seed", range(6))
def test_no_color_leaks_into_a_spared_sky(name, seed):
    """From a faint patch of another color or a bright lamp, wherever blocks and steps end."""
    rng = np.random.default_rng(seed)
    cfa = MODELS[name]
    truth = np.ones((420, 640, 3))
    top, left = rng.integers(270, 340), rng.integers(520, 580)
    truth[top : top + 40, left : left + 40] = (1.1, 1, 0.95) if seed % 2 else (3, 1, 0.3)
    mosaic = sampled(truth / GAINS, cfa)
    quality = "standard" if name == "xtrans" else name
    rgb = rawstage.demosaic(mosaic, cfa.pattern, quality, gains=GAINS, white=1) * GAINS
    errors = np.abs(rgb - truth).max(2)
    errors[top - 6 : top + 46, left - 6 : left + 46] = 0
    assert errors.max() < 0.004


@pytest.mark.parametrize("name", ["standard", "xtrans", "quad"])
@pytest.mark.parametrize("period", [2, 3, 4, 6])
@pytest.mark.parametrize("axis", [0, 1])
def test_stripes_that_repeat_with_the_pattern_are_not_smooth(name, period, axis):
    def worked_on(contrast):
        cfa = MODELS[name]
        stripes = 1 + contrast * np.cos(2 * np.pi * np.indices((96, 96))[axis] / period)
        mosaic = sampled(stripes[..., None] / GAINS, cfa)
        stage = Sparing(Paint(1, halo=8), Paint(0), Smooth.at_any_exposure(1), cfa)
        return Rendering(mosaic, [stage]).region(Region(13, 11, 77, 75)).values == 1

    assert worked_on(0.12).all()
    assert not worked_on(0.001).any()


@pytest.mark.parametrize(("name", "period"), [("xtrans", 2), ("quad", 2), ("quad", 4)])
def test_stripes_along_the_diagonal_neighbor_are_not_smooth(name, period):
    cfa = MODELS[name]
    y, x = np.indices((96, 96))
    stripes = 1 + 0.1 * np.cos(2 * np.pi * (y - x) / period + 1)
    stage = Sparing(Paint(1, halo=8), Paint(0), Smooth.at_any_exposure(1), cfa)
    rendering = Rendering(sampled(stripes[..., None] / GAINS, cfa), [stage])
    assert (rendering.region(Region(13, 11, 77, 75)).values == 1).all()


def among_highlights(truth, name, shot):
    """Photographed and demosaiced as a middle tone, which may vary more and still be smooth."""
    cfa = MODELS[name]
    light = sampled(np.vstack([truth, np.full_like(truth[:60], 3)]) / GAINS, cfa)
    mosaic = np.random.default_rng(0).normal(light, np.sqrt(shot * light))
    quality = name if cfa.is_bayer else "standard"
    return rawstage.demosaic(mosaic, cfa.pattern, quality, gains=GAINS)[: len(truth)] * GAINS


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("color", [0, 2])
@pytest.mark.parametrize("edge", [128, 136])
def test_an_edge_between_pastels_stays_sharp_in_grain(name, color, edge):
    truth = np.ones((320, 256, 3))
    truth[:, edge:, color] = 1.1
    errors = (among_highlights(truth, name, shot=2 * SHOT) - truth)[:256].mean(0)
    errors[edge - 4 : edge + 4] = 0
    assert np.abs(errors).max() < 0.01


@pytest.mark.parametrize(
    ("name", "threads", "contrast"),
    [
        ("standard", [(0.41, -0.03), (0.03, 0.41)], 0.025),
        ("best", [(0.02, 0.4)], 0.035),
        ("xtrans", [(0.335, 0.33)], 0.03),
        ("xtrans", [(0.335, -0.33)], 0.03),
        ("quad", [(0.003, 0.255)], 0.04),
    ],
)
def test_faint_gray_cloth_stays_gray(name, threads, contrast):
    """Its threads, in cycles a pixel down and across, beat with the pattern."""
    y, x = np.indices((192, 256))
    weave = sum(np.cos(2 * np.pi * (down * y + across * x) + 1) for down, across in threads)
    rgb = among_highlights(np.dstack([1 + contrast * weave] * 3), name, shot=SHOT / 10)
    tints = ndimage.gaussian_filter(rgb - rgb.mean(2, keepdims=True), (1, 1, 0))
    assert tints[16:128, 16:-16].std() < 0.1 * contrast


def test_detail_in_deep_shadow_still_gets_a_model():
    truth = 0.004 * scene(128, 128)
    stage = Sparing(Paint(1, halo=8), Paint(0), Smooth.at_any_exposure(1), RGGB)
    assert (Rendering(mosaic_of(truth), [stage]).array() == 1).all()
