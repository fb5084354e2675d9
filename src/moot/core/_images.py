"""The size of an image, and the most tokens that a model may bill for it."""

import re
import struct
from base64 import b64decode
from contextlib import suppress
from math import ceil

Size = tuple[int, int]
#: The size to assume for an image whose header cannot be read. It is the size that costs most.
LARGEST = 16_384, 6_144
#: The model families that bill at most one token for each patch of 28 by 28 pixels, or a small fixed amount.
_BY_PATCH = re.compile(r"(?i)claude|gemini|qwen|gpt-4o(?!-mini)|gpt-4\.1|gpt-5")
_FIXED_TOKENS, _MOST_PATCHES = 4_000, 16_400
#: The markers of a JPEG's frame header.
_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


def most_tokens(size: Size, model: str = "") -> int:
    """Return the most tokens that `model` may bill for an image of this size.

    A model of an unknown family is assumed to bill like gpt-4o-mini, which has the most expensive known rule.
    """
    width, height = size
    by_patch = max(_FIXED_TOKENS, min(ceil(width / 28) * ceil(height / 28) + 2, _MOST_PATCHES))
    if _BY_PATCH.search(model):
        return by_patch
    scale = min(1, 2048 / max(size), 768 / min(size))
    tiles = ceil(round(width * scale, 3) / 512) * ceil(round(height * scale, 3) / 512)
    return max(by_patch, 2_833 + 5_667 * tiles)


def image_size(url: str) -> Size:
    """The width and height in the header of a `data:` URL's image."""
    with suppress(ValueError, IndexError, struct.error):
        width, height = _size(url, url.index(",") + 1)
        if width and height:
            return width, height
    return LARGEST


def _size(url: str, start: int) -> tuple[int, ...]:
    def read(at: int, length: int) -> bytes:
        first = start + at // 3 * 4
        return b64decode(url[first : first + (length // 3 + 2) * 4], validate=True)[at % 3 :][:length]

    head = read(0, 30)
    if head.startswith(b"\x89PNG"):
        return struct.unpack_from(">II", head, 16)
    if head.startswith(b"GIF"):
        return struct.unpack_from("<HH", head, 6)
    if head[8:16] == b"WEBPVP8 ":
        return tuple(side & 0x3FFF for side in struct.unpack_from("<HH", head, 26))
    if head[8:16] == b"WEBPVP8L":
        bits = int.from_bytes(head[21:25], "little")
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    if head[8:16] == b"WEBPVP8X":
        return int.from_bytes(head[24:27], "little") + 1, int.from_bytes(head[27:30], "little") + 1
    at = 2
    for _ in range(1000 if head.startswith(b"\xff\xd8") else 0):
        segment = read(at, 9)
        if segment[0] != 0xFF:
            break
        if segment[1] in _FRAMES:
            return struct.unpack_from(">HH", segment, 5)[::-1]
        at += 2 + int.from_bytes(segment[2:4])
    return LARGEST
