"""The eight ways to turn and mirror a picture, by LibRaw's code for them."""

from rawstage.core.arrays import Floats
from rawstage.core.regions import Region, Size


def orient(image: Floats, flip: int) -> Floats:
    """A view, turned by LibRaw's code: 1 mirrors columns, 2 mirrors rows, then 4 transposes."""
    image = image[:: -1 if flip & 2 else 1, :: -1 if flip & 1 else 1]
    return image.swapaxes(0, 1) if flip & 4 else image


def orient_region(region: Region, size: Size, flip: int) -> Region:
    top, left, bottom, right = region
    if flip & 2:
        top, bottom = size[0] - bottom, size[0] - top
    if flip & 1:
        left, right = size[1] - right, size[1] - left
    return Region(left, top, right, bottom) if flip & 4 else Region(top, left, bottom, right)


ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # EXIF's code for each of LibRaw's
