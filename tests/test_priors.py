import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from benchmarks import priors
from helpers import cli, photograph, rms, shrunk
from PIL import Image
from synthetic.dng import GAINS

import rawstage
from rawstage.core.spaces import SRGB_CURVE
from rawstage.multiframe.recognition import NOTE


@pytest.fixture(scope="module")
def text_prior(tmp_path_factory):
    return priors.learn(map(priors.page, (1, 2, 3, 4)), tmp_path_factory.mktemp("priors") / "pages")


def test_text_has_about_half_the_error_of_the_smoothness_prior(text_prior):
    _, smooth, ours = priors.errors(priors.page(0), text_prior, 2, 1)
    assert ours < 0.55 * smooth


def test_faces_beat_the_spline_and_the_smoothness_prior(samples):
    for case, (spline, smooth, ours) in priors.face_errors(
        samples / "test/faces", range(2, 41, 13)
    ).items():
        assert ours < min(spline, smooth), case


@pytest.mark.parametrize("scale", [2, 4])
def test_the_output_says_that_detail_is_inferred(tmp_path, text_prior, scale):
    Image.fromarray(np.uint8(shrunk(priors.page(0, (64, 96)), scale))).convert("RGB").save(
        tmp_path / "a.tif"
    )
    done = cli(
        "upscale",
        tmp_path / "a.tif",
        "-o",
        tmp_path / "out",
        "--prior",
        text_prior,
        "--scale",
        scale,
    )
    assert NOTE in done.stdout
    with tifffile.TiffFile(tmp_path / "out/a.tif") as file:
        assert (file.pages[0].shape, file.pages[0].description) == ((64, 96, 3), NOTE)
    [plain] = rawstage.upscale_files(tmp_path / "a.tif", tmp_path / "plain")
    assert NOTE.encode() not in plain.output.read_bytes()


def test_a_prior_helps_with_raw_frames_too(tmp_path, text_prior):
    truth = priors.page(0, (128, 192))
    path = photograph(
        tmp_path / "a.dng", 0.8 * shrunk(SRGB_CURVE.decode(truth / 255), 2)[..., None].repeat(3, 2)
    )
    errors = []
    for prior in (None, text_prior):
        rawstage.merge(path, tmp_path / "out.tif", measure=True, prior=prior, overwrite=True)
        errors.append(
            rms(
                SRGB_CURVE.encode((tifffile.imread(tmp_path / "out.tif") * GAINS).mean(-1) / 0.8),
                truth / 255,
            )
        )
    assert errors[1] < 0.9 * errors[0]


def test_the_examples_decide_whether_they_are_aligned(tmp_path, text_prior):
    done = cli("prior", text_prior.parent, "-o", tmp_path / "prior", "--json")
    assert json.loads(done.stdout) | {"prior": ""} == {"prior": "", "examples": 4, "aligned": False}


def test_a_stored_prior_of_version_1_opens_and_checks_its_size(tmp_path):
    prior = Path(__file__).parent / "stored/version-1.prior"
    for name, side in (("a", 8), ("b", 20)):
        Image.new("L", (side, side), 90).save(tmp_path / f"{name}.png")
    fitting, unfit = rawstage.upscale_files(tmp_path, tmp_path / "out", prior=prior, scale=4)
    assert Image.open(fitting.output).size == (32, 32)
    assert "takes pictures of 8×8" in unfit.error
    with pytest.raises(rawstage.ProfileError, match="damaged"):
        rawstage.upscale_files(tmp_path, tmp_path / "out", prior=tmp_path / "a.png")
