"""Compressing a stored row, where that makes it shorter."""

import zlib

COMPRESSED_FROM = 200


def compressed(data: bytes) -> bytes:
    return min(zlib.compress(data, 1), data, key=len) if len(data) >= COMPRESSED_FROM else data


def decompressed(data: bytes) -> bytes:
    """Decompress the data if it is compressed. zlib's output starts with "x"; JSON and MessagePack lists never do."""
    return zlib.decompress(data) if data[:1] == b"x" else data
