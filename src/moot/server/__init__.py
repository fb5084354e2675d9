"""Serve teams over HTTP. Only `create_app` needs the `server` extra."""

from typing import TYPE_CHECKING, Any

from moot.core._errors import needs_extra

if TYPE_CHECKING:
    from moot.server._app import create_app

__all__ = ["create_app"]


def __getattr__(name: str) -> Any:
    if name != "create_app":
        raise AttributeError(name)
    with needs_extra("serving", "server"):
        from moot.server._app import create_app
    return create_app
