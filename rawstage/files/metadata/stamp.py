"""The record, kept as XMP in each output, of what it was made from and how."""

import hashlib
import html
import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import xxhash

SOFTWARE = "rawstage"
_PACKET = """<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description rdf:about="" xmlns:rawstage="urn:rawstage:1/"{}/>
</rdf:RDF></x:xmpmeta>
<?xpacket end="w"?>"""
_HEAD_BYTES = 2**22  # every format here has its metadata before its pixels


@dataclass(frozen=True)
class Stamp:
    source: str  # a hash of the source's bytes
    options: str
    notes: str = ""
    profile: str = ""  # the camera, and a hash of the profile that was chosen for it

    def properties(self) -> dict[str, str]:
        """What goes into the XMP packet."""
        return {name: "".join(filter(str.isprintable, text)) for name, text in asdict(self).items()}

    def xmp(self) -> bytes:
        printable = self.properties()
        pairs = (f'\n rawstage:{name}="{html.escape(text)}"' for name, text in printable.items())
        return _PACKET.format("".join(pairs)).encode()


def fingerprint(file: Any) -> str:
    digest: Any = xxhash.xxh3_128
    return hashlib.file_digest(file, digest).hexdigest()


def read_stamp(path: Path) -> Stamp | None:
    """None unless the file is as rawstage wrote it.

    An editor that saves the picture again keeps our XMP fields, but lays the packet out anew.
    """
    if path.is_symlink() or not path.is_file():
        return None
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    start = head.find(b"\n rawstage:source=")
    fields = re.findall(rb'\n rawstage:\w+="([^"]*)"', head[start : start + 2**16])[:4]
    if start < 0 or len(fields) < 4:
        return None
    stamp = Stamp(*(html.unescape(each.decode(errors="replace")) for each in fields))
    return stamp if stamp.xmp() in head and f"{SOFTWARE}\0".encode() in head else None
