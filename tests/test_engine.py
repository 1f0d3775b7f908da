"""The kernels against the plain model, and belief propagation against brute force."""

import itertools
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from helpers import psnr, scene
from synthetic.dng import mosaic_of

import rawstage
from rawstage.core.cfa import RGGB
from rawstage.inference.cells import RGB_PLANES
from rawstage.inference.engine import Engine
from rawstage.inference.model import Evidence, Layer, Model, Pass, Prior
from rawstage.inference.reference import Reference, compress, expand, trim
from rawstage.inference.validation import check_model
from rawstage.isp.demosaic import Demosaic
from rawstage.profiles import storage
from rawstage.runtime.driver import Rendering


class RoughLogs(Reference):
    """Straight between powers of two, as in the kernels, so that the rest can be held tightly."""

    def log(self, array):
        mantissa, exponent = np.frexp(array)
        return np.float32(np.log(2) * (2 * mantissa + exponent - 2 + 0.057))


def through_kernels(model, planes):
    engine, (_, rows, columns) = Engine(model), planes.shape
    engine.inputs()[:rows, :, :columns] = planes.swapaxes(0, 1)
    rim = engine.margin
    return engine.run(rows, columns)[rim : rows - rim, :, rim : columns - rim].swapaxes(0, 1)


def cells(mosaic):
    return np.stack([mosaic[y::2, x::2] for y, x in np.ndindex(2, 2)])


def random_model(count, seed=0):
    """With a prior strong enough to decide, and a table that is not symmetric."""
    rng = np.random.default_rng(seed)

    def normal(*shape, spread=0.3):
        return rng.normal(0, spread, shape).astype(np.float32)

    layers = (
        Layer(normal(7, 12, 3, 3, spread=0.1), normal(7)),
        Layer(normal(4 * count + 8, 7, 1, 1), normal(4 * count + 8)),
    )
    terms = np.array([[(4 + 2 * n, n) for n in range(4)], [(5 + 2 * n, -1) for n in range(4)]])
    prior = Prior(
        terms, np.float32([[0.1, 0.2], [0.3, 0.15]]), normal(2, count, count, spread=2), 0.7
    )
    evidence = Evidence(normal(5, 4, 3, 3), 2, layers)
    return Model((Pass(normal(count, 4, 2, 4, 3, 3, spread=0.1), evidence, prior),))


@pytest.mark.parametrize("name", storage.generic().models)
def test_kernels_match_the_plain_model(name):
    model, rgb = storage.generic().models[name], compress(scene(120, 150) * 2)
    planes = cells(mosaic_of(rgb))
    if model.inputs == 3:
        planes = np.stack([planes[1], planes[0] - planes[1], planes[3] - planes[1]])
    planes = np.concatenate([planes, np.full((model.inputs - len(planes), 60, 75), 0.1, "f4")])
    result = through_kernels(model, planes)
    assert (result - Reference().run(model, planes[None])[0, model.inputs :]).std() < 1e-3
    error = result - RoughLogs().run(model, planes[None])[0, model.inputs :]
    assert np.abs(error).max() < 8e-3  # the kernels take powers to within 5%
    assert error.std() < 3e-4


@pytest.mark.parametrize("count", [2, 3, 4])
def test_kernels_propagate_beliefs_as_the_plain_model_does(count):
    model, planes = random_model(count), np.random.default_rng(1).random((4, 47, 53), np.float32)
    check_model(model, 4, 2)
    wanted = RoughLogs().run(model, planes[None])[0, 4:]
    without = RoughLogs().run(Model((replace(model.passes[0], prior=None),)), planes[None])[0, 4:]
    assert (through_kernels(model, planes) - wanted).std() < 0.03 * (without - wanted).std()


@pytest.mark.parametrize("along_rows", [True, False])
def test_beliefs_on_a_chain_are_the_exact_marginals(along_rows):
    rng, states, length = np.random.default_rng(0), 3, 6
    local, costs = rng.normal(size=(states, length)), rng.normal(size=(states, states, length - 1))
    marginals = np.zeros_like(local)
    for path in map(np.array, itertools.product(range(states), repeat=length)):
        energy = (
            local[path, range(length)].sum() - costs[path[:-1], path[1:], range(length - 1)].sum()
        )
        marginals[path, range(length)] += np.exp(energy)
    grids = [
        local[None, :, None],
        costs[None, :, :, None],
        np.zeros((1, states, states, 0, length)),
    ]
    if not along_rows:
        grids = [each.swapaxes(-1, -2) for each in (grids[0], grids[2], grids[1])]
    beliefs = Reference().softmax(grids[0] + Reference().propagate(*grids)).reshape(states, length)
    np.testing.assert_allclose(beliefs, marginals / marginals.sum(0), rtol=1e-9)


def test_tiles_leave_no_seams():
    model, truth = storage.generic().models["standard"], scene(330, 700) * 2.2
    mosaic = mosaic_of(truth)
    state = Reference().run(model, compress(cells(np.pad(mosaic, 32, "reflect")))[None])
    untiled = expand(trim(state[0, RGB_PLANES[0][1]], (165, 350)))  # green at the red sites
    tiled = Rendering(mosaic, [Demosaic(model, RGGB, np.ones(3))]).array()[::2, ::2, 1]
    wanted = truth[::2, ::2, 1]
    assert psnr(tiled, wanted) > psnr(untiled, wanted) - 0.02
    difference, error = np.abs(tiled - untiled), np.abs(untiled - wanted).mean()
    assert max(difference.mean(0).max(), difference.mean(1).max()) < 0.15 * error


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="names an x86 CPU")
@pytest.mark.parametrize("cpu, features", [("haswell", "+avx,+avx2,+fma"), ("nehalem", "+sse4.2")])
def test_narrower_vectors_give_the_same_picture(tmp_path, cpu, features):
    mosaic = mosaic_of(scene())
    np.save(tmp_path / "in.npy", mosaic)
    code = (
        "import numpy, rawstage; numpy.save('out', rawstage.demosaic(numpy.load('in.npy'), 'RGGB'))"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": features}
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, env=environment, check=True)
    np.testing.assert_allclose(
        np.load(tmp_path / "out.npy"), rawstage.demosaic(mosaic, "RGGB"), atol=2e-5
    )
