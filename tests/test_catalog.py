"""Ratings, keywords and places, from files and sidecars to outputs."""

from fractions import Fraction
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import numpy as np
import pytest
from catalog_files import CATALOG, CATALOGED, among, array, converted, packet, photo, retag
from helpers import exiftool, needs, photograph, scene
from hypothesis import given
from hypothesis import strategies as st
from maker_files import header
from PIL import Image, PngImagePlugin

import rawstage
from rawstage.core.tags import Items
from rawstage.files.metadata import catalog, xmp
from rawstage.files.metadata.reading import holds_private
from rawstage.files.metadata.stamp import Stamp
from rawstage.files.read.pictures import read_picture
from rawstage.options import OutputOptions

pytestmark = needs("exiftool")

FORMATS = ("tiff", "jpeg", "dng")


def holds_location(path):
    return holds_private(path, OutputOptions(no_location=True))


@pytest.mark.parametrize("kind", FORMATS)
def test_the_catalog_is_kept_and_develop_settings_are_not(tmp_path, kind):
    output = converted(photo(tmp_path, CATALOG), format=kind).output
    found = exiftool(output, "-XMP:all", "-validate", "-warning")
    assert among(found, CATALOGED) == CATALOGED
    assert not {"Exposure2012", "Orientation"} & found.keys()
    assert "Missing" not in found.get("Warning", "")


@pytest.mark.parametrize(
    "name, saved",
    [
        ("a.xmp", CATALOG.encode()),
        ("a.dng.xmp", b"\r\n<?xml version='1.0'?>\r\n" + CATALOG.encode() + bytes(99)),
        ("a.XMP", CATALOG.encode("utf-8-sig")),
        ("a.xmp", CATALOG.replace("Harbor", "Harbor\0\4").encode()),
        ("a.xmp", CATALOG.encode() + b"\xff" * 99),
        ("a.xmp", CATALOG.encode("utf-16")),
        ("a.xmp", CATALOG.encode("utf-16-be")),
        ("a.xmp", b"<?xml version='1.0' encoding='windows-1252'?>" + CATALOG.encode("cp1252")),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_sidecars_as_editors_save_them(tmp_path, name, saved):
    source = photo(tmp_path, packet('xap:Rating="1" ps:Credit="Agency"'))
    (tmp_path / name).write_bytes(saved)
    tags = rawstage.read(source).metadata.tags
    assert (tags["xmp:Rating"], tags["photoshop:Credit"]) == ("4", "Agency")
    assert tags["dc:subject"].values == ("café", "a & <b>")


@pytest.mark.parametrize("declaration", ["", "<?xml version='1.0' encoding='unknown'?>"])
def test_a_sidecar_that_does_not_declare_its_encoding_is_named(tmp_path, declaration):
    (tmp_path / "a.xmp").write_bytes((declaration + CATALOG).encode("cp1252"))
    [note] = rawstage.read(photo(tmp_path)).metadata.notes
    assert "a.xmp" in note and "UTF-8" in note


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_copyright_keeps_its_bytes(tmp_path, kind, encoding):
    rights = "© 2020 Zoë".encode(encoding)
    output = converted(photo(tmp_path, tags=[(33432, "s", 0, rights)]), format=kind).output
    assert rights + b"\0" in output.read_bytes()


def test_compressed_xmp_in_a_png(tmp_path):
    chunks = PngImagePlugin.PngInfo()
    chunks.add_itxt("XML:com.adobe.xmp", packet('ps:City="Placeville"'), zip=True)
    chunks.add(b"cICP", bytes([9, 16, 0, 1]))
    Image.new("RGB", (32, 32)).save(tmp_path / "a.png", pnginfo=chunks)
    assert holds_location(tmp_path / "a.png")
    [result] = rawstage.upscale_files(tmp_path / "a.png", tmp_path / "out")
    assert exiftool(result.output)["City"] == "Placeville"
    assert b"cICP" + bytes([9, 16, 0, 1]) in result.output.read_bytes()


def test_a_sidecar_corrects_exif_too(tmp_path):
    source = photo(tmp_path, tags=[(315, "s", 0, "Old"), (36867, "s", 0, "2020:01:01 10:00:00")])
    edits = 'exif:GPSLatitude="33,30.6S" exif:GPSLongitude="151,15,36E" exif:GPSAltitude="25/2"'
    edits += ' exif:DateTimeOriginal="2020-01-01T11:00:00.50+10:00"'
    (tmp_path / "a.xmp").write_text(packet(edits, array("dc:creator", "Seq", "One", "Two")))
    found = exiftool(converted(source, format="jpeg").output, "-EXIF:all")
    wanted = {"Artist": "One; Two", "DateTimeOriginal": "2020:01:01 11:00:00", "GPSAltitude": 12.5}
    wanted |= {"GPSLatitude": 33.51, "GPSLatitudeRef": "S", "GPSLongitude": 151.26}
    assert among(found, wanted) == wanted


def edited(folder, attributes="", elements=""):
    """The tags of a photo from 52°N 13°E, after this sidecar."""
    own = {"GPSLatitude": (52, 0, 0), "GPSLatitudeRef": "N", "GPSAltitude": (40,)}
    own |= {"GPSLongitude": (13, 0, 0), "GPSLongitudeRef": "E", "drone-dji:GpsLatitude": "52"}
    own |= {"ImageDescription": "old", "UserComment": "old", "Artist": "Old", "Copyright": "Old"}
    (folder / "a.xmp").write_text(packet(attributes, elements))
    tags, notes = catalog.with_sidecars(own, folder / "a.dng")
    assert not notes
    return tags


def test_what_a_sidecar_empties_is_gone(tmp_path):
    emptied = array("dc:description", "Alt", "") + array("dc:creator", "Seq")
    tags = edited(tmp_path, 'exif:GPSLatitude="" exif:GPSLongitude=""', emptied)
    assert tags == {"Copyright": "Old"}


@pytest.mark.parametrize(
    "latitude, reference",
    [
        ("33,30.6S", ""),
        ("-33.51", ""),
        ("33.51", "S"),
        ("33.51 s", ""),
        ("33/1 30/1 36/1", "South"),
    ],
)
def test_a_moved_position_in_any_spelling(tmp_path, latitude, reference):
    place = f'exif:GPSLatitude="{latitude}" exif:GPSLatitudeRef="{reference}"'
    tags = edited(tmp_path, place + ' exif:GPSLongitude="151.25"')
    wanted = {"GPSLatitude": (33, Fraction("30.6"), 0), "GPSLatitudeRef": "S"}
    wanted |= {"GPSLongitude": (151, 15, 0), "GPSLongitudeRef": "E"}
    wanted |= {"exif:GPSLatitude": "33,30.60000000S", "exif:GPSLongitude": "151,15.00000000E"}
    assert {name: each for name, each in tags.items() if "gps" in name.lower()} == wanted


def test_a_position_that_a_sidecar_only_repeats_keeps_its_altitude(tmp_path):
    tags = edited(tmp_path, 'exif:GPSLatitude="52,0.0001N" exif:GPSLongitude="13,0E"')
    assert (tags["GPSAltitude"], tags["drone-dji:GpsLatitude"]) == ((40,), "52")


@pytest.mark.parametrize(
    "text, time, zone",
    [
        ("2020-01-02T03:04", "2020:01:02 03:04:00", None),
        ("2020-01-02T03:04-05:00", "2020:01:02 03:04:00", "-05:00"),
        ("2020-01-02T03:04:05.120Z", "2020:01:02 03:04:05", "+00:00"),
        ("2020:01:02 03:04:05+0530", "2020:01:02 03:04:05", "+05:30"),
    ],
)
def test_a_sidecars_time_in_any_spelling(tmp_path, text, time, zone):
    tags = edited(tmp_path, f'exif:DateTimeOriginal="{text}"')
    assert (tags.get("DateTimeOriginal"), tags.get("OffsetTimeOriginal")) == (time, zone)


def test_darktables_own_tags_are_no_keywords(tmp_path):
    tree = ["darktable|format|dng", "darktable|changed", "weather|changed"]
    words = array("dc:subject", "Bag", "darktable", "format", "dng", "changed", "heron")
    tags = edited(tmp_path, "", words + array("lr:hierarchicalSubject", "Bag", *tree))
    assert tags["dc:subject"].values == ("changed", "heron")
    assert tags["lr:hierarchicalSubject"].values == ("weather|changed",)


def test_iptc_that_is_not_in_utf_8_is_named(tmp_path):
    source = photo(tmp_path, tags=[(33723, "B", 8, b"\x1c\2\x69\0\3Zo\xeb")])
    [note] = rawstage.read(source).metadata.notes
    assert "not UTF-8 in photoshop:Headline" in note


def test_metadata_in_a_pngs_text(tmp_path):
    blocks = {"exif": b"Exif\0\0" + header("Acme"), "iptc": b"\x1c\2\x69\0\4Nets"}
    chunks = PngImagePlugin.PngInfo()
    for kind, block in (blocks | {"xmp": CATALOG.encode()}).items():
        text = f"\n{kind}\n{len(block):8}\n" + block.hex("\n", -36)
        chunks.add_text(f"Raw profile type {kind}", text, zip=True)
    Image.new("RGB", (32, 32)).save(tmp_path / "a.png", pnginfo=chunks)
    tags = read_picture(tmp_path / "a.png").tags
    assert (tags["Make"], tags["photoshop:Headline"], tags["xmp:Rating"]) == ("Acme", "Nets", "4")


@pytest.mark.parametrize("name", ["a.png", "a.webp"])
def test_an_animation_is_not_cut_to_one_frame(tmp_path, name):
    first, second = (Image.new("RGB", (32, 32), color) for color in ("red", "blue"))
    first.save(tmp_path / name, save_all=True, append_images=[second])
    [result] = rawstage.upscale_files(tmp_path / name, tmp_path / "out")
    assert "animation" in result.error


@pytest.mark.parametrize("kind", FORMATS)
def test_a_films_time_code_is_kept(tmp_path, kind):
    film = [(51043, "B", 8, bytes([1, 16, 22, 2, 0, 0, 0, 0])), (51044, "2i", 1, (24000, 1001))]
    found = exiftool(converted(photo(tmp_path, tags=film), format=kind).output)
    assert found["TimeCodes"] == "01.10.16.02.00.00.00.00"
    assert found["FrameRate"] == pytest.approx(24000 / 1001, rel=1e-8)


@pytest.mark.parametrize("kind", [*FORMATS, "upscale", "merge"])
def test_no_personal_data_leaves_only_the_shot(tmp_path, kind):
    texts = [(code, "s", 0, "Secret") for code in (270, 315, 33432, 42032, 42033, 42037, 51081)]
    texts += [(36867, "s", 0, "2021:03:04 05:06:07"), (42036, "s", 0, "Zoom")]
    embedded = packet('ps:City="Secret"', array("dc:subject", "Bag", "Secret")).encode()
    tags = [*texts, (700, "B", len(embedded), embedded)]
    source = photograph(tmp_path / "Secret.dng", scene(), tags=tags)
    (tmp_path / "Secret.xmp").write_text("so a note names it")
    if kind == "upscale":
        large = rawstage.upscale_files(converted(source).output, tmp_path, no_personal_data=True)
        output = large[0].output
    elif kind == "merge":
        other = photograph(tmp_path / "b.dng", np.roll(scene(), 2, 1), tags=tags)
        rawstage.merge(
            [source, other], output := tmp_path / "m.tif", scale=1, no_personal_data=True
        )
    else:
        assert b"Secret" in converted(source, format=kind).output.read_bytes()
        [rerun] = rawstage.convert(source, tmp_path / "out", format=kind, no_personal_data=True)
        assert "still holds personal data" in rerun.error
        output = converted(source, format=kind, no_personal_data=True, overwrite=True).output
        assert not holds_private(output, OutputOptions(no_personal_data=True))
    assert not [each for each in (b"Secret", b"2021:03") if each in output.read_bytes()]
    assert exiftool(output)["LensModel"] == "Zoom"


def test_the_sidecar_of_a_raw_is_not_that_of_the_picture_beside_it(tmp_path):
    source = photo(tmp_path)
    (tmp_path / "a.xmp").write_text(packet('ps:SidecarForExtension="DNG" ps:City="Placeville"'))
    Image.new("RGB", (32, 32)).save(tmp_path / "a.jpg")
    [enlarged] = rawstage.upscale_files(tmp_path / "a.jpg", tmp_path / "large")
    assert holds_location(converted(source).output) and not holds_location(enlarged.output)


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))


@pytest.mark.parametrize(
    "text, reason",
    [
        (CATALOG[:-40], "malformed"),
        ("rating: 4", "not XMP"),
        (f'<!DOCTYPE x [<!ENTITY e0 "ha">{LAUGHS}]>' + packet('xap:Label="&e12;"'), "malformed"),
        (
            '<!DOCTYPE x [<!ENTITY e SYSTEM "a.dng">]>' + packet("", "<dc:title>&e;</dc:title>"),
            "mal",
        ),
        (packet("", "<dc:title/>" * 500_000), "too large"),
    ],
    ids=["cut", "other", "entities", "external", "huge"],
)
def test_unreadable_xmp_is_named_and_costs_nothing_else(tmp_path, text, reason):
    source = photo(tmp_path, text)
    (tmp_path / "a.xmp").write_text(text, "utf-8")
    embedded, sidecar = (note for note in converted(source).notes if "left out" in note)
    assert reason in embedded and reason in sidecar and "a.xmp" in sidecar


def test_endless_nesting_is_cut_off():
    deep = packet('xap:Rating="2"', "<dc:title>" * 50_000 + "</dc:title>" * 50_000)
    assert xmp.properties(deep.encode())["xmp:Rating"] == "2"


@given(st.text(st.characters(exclude_categories=["Cc", "Cs", "Cn"]), min_size=1))
def test_users_text_stays_text(text):
    tags = {"dc:title": Items.text(text), "drone-dji:Note": text}
    root = ElementTree.fromstring(xmp.packet(Stamp("0", "{}", text), xmp.description(tags)))
    assert root.find(".//{*}li").text == text
    read = xmp.properties(packet("", f"<xap:Label>{escape(text)}</xap:Label>").encode())
    assert read == {"xmp:Label": text.strip()}


def test_more_keywords_than_a_jpeg_segment_holds(tmp_path):
    keywords = [f"keyword {n:090}" for n in range(900)]
    source = photo(tmp_path, packet('xap:Rating="3"', array("dc:subject", "Bag", *keywords)))
    output = converted(source, format="jpeg").output
    [again] = rawstage.upscale_files(output, tmp_path / "large")
    found = exiftool(again.output, "-m")
    assert (found["Rating"], found["Subject"]) == (3, keywords)


def test_iptc_and_windows_fields_become_xmp(tmp_path):
    source = photo(tmp_path)
    iptc = ["-charset", "iptc=utf8"]  # which this does not declare
    iptc += ["-IPTC:Keywords=café", "-IPTC:Keywords=two", "-IPTC:Caption-Abstract=Nets"]
    retag(source, *iptc, "-EXIF:Rating=5", "-XPTitle=Zoë", "-UserComment=Grüße")
    found = exiftool(converted(source).output)
    wanted = {"Subject": ["café", "two"], "Description": "Nets", "Rating": 5, "Title": "Zoë"}
    assert among(found, [*wanted, "UserComment"]) == wanted | {"UserComment": "Grüße"}


@pytest.mark.parametrize("kind", FORMATS)
def test_no_location_leaves_no_place_anywhere(tmp_path, kind):
    places = 'xap:Rating="4" dji:GpsLongtitude="11.654" ps:City="Placeville" core:Location="Place"'
    shown = '<rdf:Description ext:City="Placeton" exif:GPSLatitude="11,6.54N"/>'
    address = '<core:CreatorContactInfo core:CiAdrExtadr="1 Place St" core:CiUrlWork="studio"/>'
    source = photo(tmp_path, packet(places, array("ext:LocationShown", "Bag", shown) + address))
    retag(source, "-IPTC:Province-State=Placeshire")
    (tmp_path / "a.xmp").write_text(packet('exif:GPSLatitude="11,6.54N"'))
    public = converted(source, format=kind).output
    assert public.read_bytes().count(b"Place") == 5
    assert holds_location(public)
    private = converted(source, format=kind, no_location=True, overwrite=True).output
    assert not holds_location(private)
    assert not [each for each in (b"Place", b"11.654", b"6.54") if each in private.read_bytes()]
    found = exiftool(private)
    assert (found["Rating"], found["CreatorWorkURL"], "GPSLatitude" in found) == (
        4,
        "studio",
        False,
    )


@pytest.mark.parametrize(
    "text, degrees",
    [
        ("-5.0E-4", -0.0005),
        ("5e-05W", -0.00005),
        ("48,8584", 48.8584),
        ("2,0045 W", -2.0045),
        ("48,30E", 48.5),
        ("48,30", None),
        ("48,51,504E", None),
        ("48.5N", None),
        ("180,30E", None),
        ("near 12", None),
    ],
)
def test_a_position_is_read_if_it_is_clear_and_else_left_out(tmp_path, text, degrees):
    own = {"GPSLongitude": (13, 0, 0), "GPSLongitudeRef": "E", "exif:GPSLongitude": "13,0E"}
    (tmp_path / "a.xmp").write_text(packet(f'exif:GPSLatitude="1.5" exif:GPSLongitude="{text}"'))
    tags, notes = catalog.with_sidecars(own, tmp_path / "a.dng")
    if degrees is None:
        assert not tags and "left out the position" in notes[0]
        return
    whole, minutes, _ = tags["GPSLongitude"]
    assert whole + minutes / 60 == pytest.approx(abs(degrees)) and not notes
    assert tags["GPSLongitudeRef"] == tags["exif:GPSLongitude"][-1] == "EW"[degrees < 0]


OLD_TIME = {"DateTimeOriginal": "2024:05:06 10:00:00", "SubSecTimeOriginal": "55"}
OLD_TIME |= {"OffsetTimeOriginal": "+02:00", "photoshop:DateCreated": "2024-05-06T10:00:00"}
NEW_TIME = {"DateTimeOriginal": "2023:01:02 03:04:05"}
NEW_TIME |= {"photoshop:DateCreated": "2023-01-02T03:04:05"}


@pytest.mark.parametrize(
    "edit, wanted, noted",
    [
        ('exif:DateTimeOriginal="2023-01-02T03:04:05"', NEW_TIME, 0),
        ('ps:DateCreated="2023-01-02T03:04:05"', NEW_TIME, 0),
        ('exif:DateTimeOriginal=""', {}, 0),
        ('exif:DateTimeOriginal="1987-06-05"', {"photoshop:DateCreated": "1987-06-05"}, 1),
        ('exif:DateTimeOriginal="2024-05-06"', OLD_TIME, 0),
        ('exif:DateTimeOriginal="2024-05-06T10:00:00"', OLD_TIME, 0),
        ('exif:DateTimeOriginal="last summer"', OLD_TIME, 1),
    ],
)
def test_a_sidecars_time_leaves_nothing_of_another(tmp_path, edit, wanted, noted):
    (tmp_path / "a.xmp").write_text(packet(edit))
    tags, notes = catalog.with_sidecars(OLD_TIME, tmp_path / "a.dng")
    assert (tags, len(notes)) == (wanted, noted)
