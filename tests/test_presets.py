"""Presets, and how what is typed overrules them."""

import numpy as np
import pytest
import tifffile
from helpers import cli, noisy, photograph, psnr, scene
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

import rawstage
from rawstage import presets
from rawstage.options import FolderOptions
from rawstage.settings import build


@pytest.fixture(autouse=True)
def among_photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    photograph("a.dng", scene())


def chosen(tmp_path, text, **typed):
    (tmp_path / "mine.toml").write_text(text, "utf-8")
    return build(FolderOptions, {"preset": "mine.toml", **typed})


def test_a_preset_gives_the_same_file_as_its_options_typed(tmp_path):
    text = "# Mine\r\nexposure = 1\r\nformat = 'jpg'\r\nno-fix-chromatic-aberration = true\r\n"
    (tmp_path / "mine.toml").write_bytes(text.encode("utf-8-sig"))  # as Notepad saved it
    typed = {"exposure": 1, "format": "jpeg", "fix_chromatic_aberration": False}
    [by_preset] = rawstage.convert("a.dng", "one", preset="mine.toml")
    [by_hand] = rawstage.convert("a.dng", "two", **typed)
    assert by_preset.output.read_bytes() == by_hand.output.read_bytes()


def test_what_is_typed_overrules_even_if_it_is_the_default(tmp_path):
    (tmp_path / "mine.toml").write_text("format = 'jpeg'\nwhite-balance = 3000\nresize = 64")
    typed = ["--format", "tiff", "--white-balance", "camera"]
    assert not cli("convert", "a.dng", "-o", "out", "--preset", "mine.toml", *typed).returncode
    np.testing.assert_array_equal(
        tifffile.imread("out/a.tif"), rawstage.develop("a.dng", resize=64)
    )


@pytest.mark.parametrize("name", presets.shipped())
@pytest.mark.parametrize("format", ["tiff", "jpeg", "dng"])
def test_each_shipped_preset_goes_with_each_format(name, format):
    assert build(FolderOptions, {"preset": name, "format": format}).format == format


def test_web_and_print(tmp_path):
    (tmp_path / "web").mkdir()  # a folder of that name is no preset
    for name in ("web", "print"):
        rawstage.convert("a.dng", "web", preset=name)
    with Image.open("web/a.jpg") as picture:
        assert picture.size == (2048, 1536)
    with tifffile.TiffFile("web/a.tif") as file:
        assert (file.pages[0].dtype, file.pages[0].shape) == (np.uint16, (96, 128, 3))
        assert b"dobe" in file.pages[0].iccprofile.replace(b"\0", b"")


def test_editor_is_nearer_the_scene_than_a_plain_dng():
    truth = scene(256, 256, blur=0)
    photograph("soft.dng", noisy(ndimage.gaussian_filter(truth, (1, 1, 0)), 2e-4, 1e-5))
    rawstage.convert("soft.dng", "plain.dng")
    rawstage.convert("soft.dng", "editor.dng", preset="editor")
    plain, editor = (
        psnr(rawstage.develop(name, linear=True, depth=32, color_space="camera"), truth)
        for name in ("plain.dng", "editor.dng")
    )
    assert editor > plain + 1


def test_a_typed_balance_replaces_the_presets_kind_of_balance(tmp_path):
    assert chosen(tmp_path, "gray-card = 'a.dng'", white_balance="camera").gray_card is None
    assert chosen(tmp_path, "white-balance = 3000", gray_card="a.dng").white_balance == "camera"


@pytest.mark.parametrize(
    "text, typed, said",
    [
        ("min-ratng = 3", {}, "mine.toml: .* min-ratng; did you mean min-rating"),
        ("jpeg_quality = 3", {}, "jpeg_quality; did you mean jpeg-quality"),
        ("preset = 'web'", {}, "no key preset"),
        ("min-rating = 9", {}, "mine.toml: min-rating must be a whole number from 0 to 5"),
        ("dark = 3", {}, "dark must be"),
        ("format = jpeg", {}, "must be TOML.*line 1.*single quotes"),
        (r'dark = "C:\Users"', {}, "paths in single quotes"),
        ("[convert]\ncrop = true", {}, r"no sections; remove \[convert\]"),
        ("format = 'jpeg'\ndepth = 16", {}, "preset mine.toml: JPEG cannot have a depth"),
        ("measure = true", {"exposure": 1}, "preset mine.toml: measure takes no exposure"),
        ("", {"preset": "wbe"}, "wbe: no such preset.* editor, print, web"),
        ("", {"preset": "a.dng"}, "must be TOML"),
    ],
)
def test_a_bad_preset_is_explained(tmp_path, text, typed, said):
    with pytest.raises(rawstage.InputError, match=said):
        chosen(tmp_path, text, **typed)


@given(st.sampled_from(["white-balance", "min-rating", "color-space", "saturation"]), st.data())
def test_a_key_that_lacks_a_letter_is_recognized(tmp_path_factory, key, data):
    gap = data.draw(st.integers(0, len(key) - 1))
    preset = tmp_path_factory.mktemp("presets") / "mine.toml"
    preset.write_text(f"{key[:gap]}{key[gap + 1 :]} = 1")
    with pytest.raises(rawstage.InputError, match=f"did you mean {key}"):
        build(FolderOptions, {"preset": preset})


def test_paths_start_at_the_presets_folder(tmp_path):
    (tmp_path / "night").mkdir()
    (tmp_path / "night/own.rsp").touch()
    preset = tmp_path / "night/mine.toml"
    preset.write_text("dark = ['one', 'two']\nflat = 'flats'\nprofile = 'own.rsp'")
    options = build(FolderOptions, {"preset": "night/mine.toml", "flat": "typed"})
    assert options.dark == (str(tmp_path / "night/one"), str(tmp_path / "night/two"))
    assert (options.profile, options.flat) == (str(tmp_path / "night/own.rsp"), ("typed",))
    assert chosen(tmp_path, "profile = 'generic'").profile == "generic"


def test_a_merge_passes_over_a_presets_upscale(tmp_path):
    (tmp_path / "mine.toml").write_text("upscale = 2\nscale = 1")
    rawstage.merge("a.dng", "merged.tif", preset="mine.toml")
    assert tifffile.imread("merged.tif").shape[:2] == scene().shape[:2]


def test_every_job_takes_what_it_can_use(tmp_path):
    text = "resize = 64\nformat = 'jpeg'\njpeg-quality = 80\nmin-rating = 3\nscale = 1"
    (tmp_path / "mine.toml").write_text(text)
    wanted = rawstage.develop("a.dng", resize=64)
    np.testing.assert_array_equal(rawstage.develop("a.dng", preset="mine.toml"), wanted)
    assert rawstage.Stream((96, 128), preset="mine.toml")("a.dng").shape == wanted.shape
    assert not cli("merge", "a.dng", "-o", "merged.tif", "--preset", "mine.toml").returncode
    assert tifffile.imread("merged.tif").shape == wanted.shape
