"""Baker and Kanade's theorems, on the operator that `merge` solves."""

import itertools
import json

import numpy as np
import pytest
from bursts import burst
from helpers import cli, scene
from hypothesis import given
from hypothesis import strategies as st

import rawstage
from rawstage.core.estimation import cauchy_weights
from rawstage.multiframe.formation import Optics, Sampling
from rawstage.multiframe.limits import operator
from rawstage.multiframe.solver import DerivativePrior, solve

SHIFTS = np.array(list(itertools.product((0, 0.125, 0.3125, 0.53125, 0.75), repeat=2)))


def sampling(optics, side, shifts):
    """Of every sample that lies wholly inside a fine picture of this side."""
    places = np.indices((int(side / optics.scale) + 1,) * 2).reshape(2, 1, -1) + shifts.T[..., None]
    rows, columns = optics.fine(places).reshape(2, -1)
    return Sampling(optics, (1, side, side), rows, columns, np.zeros(len(rows), int))


def matrix(optics, side=12):
    constraints = sampling(optics, side, SHIFTS)
    return np.array(
        [constraints.project(each) for each in np.eye(side**2, dtype=np.float32)], float
    ).T


def nullity(constraints):
    return constraints.shape[1] - np.linalg.matrix_rank(constraints, 1e-5)


@pytest.mark.parametrize("scale, width", [(2, 1), (3, 1), (4, 0.5)])
def test_theorem_1_a_null_space_at_whole_products(scale, width):
    assert nullity(operator(Optics(scale, 0, width), 4, SHIFTS)) >= (scale * width - 1) ** 2
    period = round(scale * width)
    wave = np.cos(2 * np.pi * np.arange(12) / period)
    assert np.abs(matrix(Optics(scale, 0, width)) @ np.outer(wave, wave).ravel()).max() < 1e-6


@pytest.mark.parametrize("scale", [1, 1.5, 2.5])
def test_theorem_1_none_otherwise(scale):
    assert nullity(operator(Optics(scale), 4, SHIFTS)) == 0


@pytest.mark.parametrize("scale, blur", [(1.5, 0), (1.5, 0.3), (2, 0.3), (2.5, 0), (3, 0.2)])
def test_theorem_2_the_condition_number(scale, blur):
    constraints = matrix(Optics(scale, blur))
    checkerboard = (-1.0) ** np.indices((12, 12)).sum(0).ravel()
    assert np.abs(constraints.sum(1)).max() / np.abs(constraints @ checkerboard).max() >= scale**2
    assert np.linalg.cond(operator(Optics(scale, blur), 4, SHIFTS)) >= scale**2


def test_theorem_3_the_error_grows_with_scale_while_the_residual_does_not():
    truth, errors = np.float32(255 * scene(96, 96, blur=0)[None, ..., 1] ** 0.45), []
    smooth = DerivativePrior(np.zeros((2, *truth.shape), "f4"), np.full((2, 96, 96), 30, "f4"), 2)
    for scale in (2, 4, 8):
        constraints = sampling(Optics(scale), 96, np.random.default_rng(0).random((scale**2, 2)))
        seen = constraints.project(truth).round()
        found = solve(
            np.full_like(truth, 128), constraints, seen, np.full_like(seen, 12), smooth, 1, 300
        )
        errors.append((found - truth)[0, 12:-12, 12:-12].std())
        assert (constraints.project(found) - seen).std() < 0.35 < errors[-1]
    assert errors[1] > 1.4 * errors[0]
    assert errors[2] > 1.2 * errors[1]


@given(st.floats(1, 8), st.floats(0, 0.8), st.integers(0, 99))
def test_spreading_is_the_transpose_of_projecting(scale, blur, seed):
    rng = np.random.default_rng(seed)
    constraints = sampling(Optics(scale, blur), 60, rng.random((2, 2)))
    image, values = rng.random((1, 60, 60), "f4"), rng.random(constraints.kept.sum(), "f4")
    assert constraints.project(image) @ values == pytest.approx(
        np.sum(constraints.spread(values) * image), rel=1e-4
    )
    np.testing.assert_allclose(constraints.project(np.ones_like(image)), 1, rtol=1e-5)


@given(st.floats(1, 4), st.sampled_from([0.5, 8, np.inf]), st.integers(0, 99))
def test_pulling_spreads_the_misses_under_cauchy_weights(scale, cutoff, seed):
    rng = np.random.default_rng(seed)
    constraints = sampling(Optics(scale), 40, rng.random((2, 2)))
    image = rng.random((1, 40, 40), "f4")
    values, precisions = 0.1 + 3 * rng.random((2, constraints.kept.sum()), "f4")
    misses = values - constraints.project(image)
    expected = cauchy_weights(misses, cutoff, 1 / precisions)
    pulled, weights = constraints.pull(image, values, precisions, cutoff)
    np.testing.assert_allclose(weights, expected, rtol=1e-4)
    np.testing.assert_allclose(pulled, constraints.spread(expected * misses), atol=1e-4)


def test_a_sample_is_centered_where_it_is_placed():
    ramp, places = np.tile(np.arange(40, dtype="f4"), (1, 40, 1)), np.linspace(15, 18, 50)
    for optics in (Optics(1), Optics(2), Optics(3.3, 0.5)):
        seen = Sampling(optics, ramp.shape, places, places, np.zeros(50, int)).project(ramp)
        np.testing.assert_allclose(seen, places, atol=0.02)


def test_more_frames_and_less_noise_or_blur_support_more():
    usual = rawstage.limits(frames=16, noise=1)["supported_scale"]
    for worse in (
        {"frames": 1, "noise": 1},
        {"frames": 16, "noise": 20},
        {"frames": 16, "noise": 1, "blur": 1},
    ):
        assert rawstage.limits(**worse)["supported_scale"] < usual


def test_limits_of_a_burst(tmp_path):
    done = cli("limits", *burst(tmp_path, 4), "--json", "-o", tmp_path / "plot.png")
    report = json.loads(done.stdout)
    errors = [each["expected_error"] for each in report["scales"]]
    assert (report["frames"], errors, (tmp_path / "plot.png").exists()) == (4, sorted(errors), True)
    assert "null space" in cli("limits", "--bits", 12).stdout
