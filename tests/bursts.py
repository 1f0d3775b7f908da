"""Hand-held bursts of a known scene."""

import numpy as np
from helpers import noisy, scene, shrunk
from scipy import ndimage
from synthetic.dng import GAINS, mosaic_of, write_dng

NOISE = (2e-4, 1e-6)

TRUTH = scene(384, 512, blur=0.4)


def shaken(image, index):
    rng = np.random.default_rng(index)
    angle, shift = rng.normal(0, 0.004), rng.uniform(-9, 9, 2)
    turn = np.array(
        [[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]]
    )
    return ndimage.affine_transform(image, turn, (*shift, 0), mode="reflect") if index else image


def burst(folder, count=6, change=lambda image, index: image, noise=NOISE, move=shaken):
    lights = (mosaic_of(shrunk(change(move(TRUTH, n), n), 2) / GAINS) for n in range(count))
    return [
        write_dng(folder / f"{n}.dng", noisy(light, *noise, seed=n))
        for n, light in enumerate(lights)
    ]
