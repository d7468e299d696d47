"""The difference between two screenshots."""

import hashlib
from functools import reduce
from io import BytesIO
from typing import NamedTuple

from PIL import Image, ImageChops

HIGHLIGHT = (255, 0, 80)


class Difference(NamedTuple):
    picture: bytes
    pixels: int
    fingerprint: str


def compare(before_png: bytes | None, after_png: bytes) -> Difference | None:
    """Any pixel counts: both pictures come from one browser on one host. With no `before`, all of it is new."""
    if before_png == after_png:
        return None
    after = _open(after_png)
    before = _open(before_png) if before_png else Image.new("RGBA", after.size)
    # Cropping outwards pads with transparent pixels, so a page that only grew differs too.
    canvas = (0, 0, max(before.width, after.width), max(before.height, after.height))
    before, after = before.crop(canvas), after.crop(canvas)
    distance = reduce(ImageChops.lighter, ImageChops.difference(before, after).split())
    changed = distance.point(lambda value: 255 if value else 0)
    if not (box := changed.getbbox()):
        return None

    # Only the changed pixels, wherever they are: the same edit is recognised on a base that has changed elsewhere.
    mask = changed.crop(box)
    fingerprint = hashlib.sha256(str(mask.size).encode())
    for side in (before, after):
        fingerprint.update(Image.composite(side.crop(box), Image.new("RGBA", mask.size), mask).tobytes())

    picture = after.convert("L").point(lambda value: 191 + value // 4).convert("RGB")
    picture.paste(HIGHLIGHT, mask=changed)
    picture.save(png := BytesIO(), "PNG")
    return Difference(png.getvalue(), changed.histogram()[255], fingerprint.hexdigest())


def _open(png: bytes) -> Image.Image:
    return Image.open(BytesIO(png), formats=["PNG"]).convert("RGBA")
