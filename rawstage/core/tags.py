"""What outputs keep of a file's metadata: EXIF tags by name, and XMP properties as "dc:title"."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Items:
    """An XMP array."""

    kind: str  # "Bag", "Seq" if the order counts, or "Alt" for one text in several languages
    values: "tuple[Property, ...]"
    languages: tuple[str, ...] = ()  # of each value, or empty

    @classmethod
    def text(cls, text: str) -> "Items":
        """In no particular language."""
        return cls("Alt", (text,), ("x-default",))


Property = str | Items | dict[str, "Property"]  # text, an array, or a structure

# An EXIF tag holds text or a tuple of numbers, as its name decides. XMP's hold a Property.
Tags = dict[str, Any]
