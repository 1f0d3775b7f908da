"""Photos and XMP packets with a catalog, for the tests of what outputs carry."""

import subprocess

from helpers import flat, photograph

import rawstage

NAMESPACES = """xmlns:xap="http://ns.adobe.com/xap/1.0/" xmlns:dc="http://purl.org/dc/elements/1.1/"
 xmlns:crs="http://ns.adobe.com/camera-raw-settings/1.0/" xmlns:tiff="http://ns.adobe.com/tiff/1.0/"
 xmlns:exif="http://ns.adobe.com/exif/1.0/" xmlns:ps="http://ns.adobe.com/photoshop/1.0/"
 xmlns:dji="http://www.dji.com/drone-dji/1.0/" xmlns:darktable="http://darktable.sf.net/"
 xmlns:lr="http://ns.adobe.com/lightroom/1.0/"
 xmlns:core="http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/"
 xmlns:ext="http://iptc.org/std/Iptc4xmpExt/2008-02-29/\""""


def packet(attributes="", elements=""):
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/">'
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f"<rdf:Description {NAMESPACES} {attributes}>{elements}</rdf:Description>"
        "</rdf:RDF></x:xmpmeta>"
    )


def array(name, kind, *items):
    listed = "".join(f"<rdf:li>{each}</rdf:li>" for each in items)
    return f"<{name}><rdf:{kind}>{listed}</rdf:{kind}></{name}>"


CATALOG = packet(
    'xap:Rating="4" crs:Exposure2012="+1.5" tiff:Orientation="6" dji:GimbalYawDegree="+10.50"',
    array("dc:subject", "Bag", "café", "a &amp; &lt;b&gt;")
    + array("darktable:colorlabels", "Seq", "2")
    + '<dc:title><rdf:Alt><rdf:li xml:lang="x-default">Harbor</rdf:li>'
    '<rdf:li xml:lang="de">Hafen</rdf:li></rdf:Alt></dc:title>'
    '<core:CreatorContactInfo core:CiEmailWork="studio@example.com"/>',
)
CATALOGED = {"Rating": 4, "Subject": ["café", "a & <b>"], "Title": "Harbor", "Title-de": "Hafen"}
CATALOGED |= {"Label": "Green", "CreatorWorkEmail": "studio@example.com"}
CATALOGED |= {"GimbalYawDegree": "+10.50"}


def photo(folder, embedded=None, tags=(), size=(64, 96)):
    if embedded:
        tags = [*tags, (700, "B", len(embedded.encode()), embedded.encode())]
    return photograph(folder / "a.dng", flat(0.2, *size), tags=tags)


def converted(source, **options):
    [result] = rawstage.convert(source, source.parent / "out", quality="fast", **options)
    assert result.status == "converted", result
    return result


def retag(path, *assignments):
    subprocess.run(["exiftool", "-q", "-overwrite_original", *assignments, path], check=True)


def among(found, wanted):
    return {name: found.get(name) for name in wanted}
