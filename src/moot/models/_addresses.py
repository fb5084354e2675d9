"""The address of a model service."""

import re
from functools import lru_cache
from urllib.parse import SplitResult, urlsplit

from moot.core._errors import InputError


def split_address(base_url: str) -> SplitResult:
    """Split a `base_url` into its parts. Raises `InputError` if it is not a plain HTTP address."""
    # The address is not quoted, since a key may have been put there by mistake.
    problem = "base_url must look like http://localhost:8000/v1 or https://example.com/v1"
    try:
        url = urlsplit(base_url)
        valid = url.scheme in ("http", "https") and url.hostname and url.hostname.encode("idna") and url.port != 0
    except ValueError:
        valid = False
    if not valid or re.search(r"[\s\\]", base_url):
        raise InputError(problem)
    if "@" in url.netloc:
        raise InputError(f"{problem}, with no user or password; pass the key as api_key=")
    return url


@lru_cache(maxsize=256)
def endpoint_address(base_url: str, path: str) -> str:
    """The address of an endpoint. `base_url` may already end with `path`."""
    url = urlsplit(base_url)
    return url._replace(path=url.path.rstrip("/").removesuffix(path) + path).geturl()


def shown_address(base_url: str) -> str:
    """The address without its query, which may hold a key."""
    return base_url.partition("?")[0]
