"""`moot serve`."""

import gc
import os
import socket
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from click import IntRange, argument, command

from moot import InputError
from moot.cli import _options as o
from moot.cli._stdio import close_stdin
from moot.cli._terminal import err
from moot.core._errors import needs_extra


@command()
@argument("teams", metavar="[TEAM]...", nargs=-1, help="YAML team files, or module.py:name.")
@o.number("--port", IntRange(0, 65535), "The port to listen on. 0 chooses any free port.", 8765)
@o.model
@o.journal
@o.temporal
def serve(teams: tuple[str, ...], port: int, **options: Any) -> None:
    """Serve teams and the run viewer on this machine."""
    with needs_extra("serving", "server"):
        import uvicorn
    from moot.server import create_app

    close_stdin()
    app = create_app(*teams, **options)
    app.state.service.check()
    try:
        listener = socket.create_server(("127.0.0.1", port), backlog=2048)
    except OSError as error:
        raise InputError(f"cannot listen on port {port} ({os.strerror(error.errno or 0)}); try --port 0") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # else a short reply waits 40 ms

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: Any = None) -> None:
            await app.state.service.close()  # close first, since uvicorn waits for the runs' event streams to end
            await super().shutdown(sockets)

    link = f"http://127.0.0.1:{listener.getsockname()[1]}/"
    link += f"#token={quote(app.state.token, safe='')}"
    err.say(f"serving {', '.join(app.state.service.teams) or 'the journal'} at {link}")
    # Without this, a full garbage collection scans all imported objects, and holds up every stream for 50 ms.
    gc.freeze()
    with listener, suppress(KeyboardInterrupt):
        Server(uvicorn.Config(app, log_level="warning", ws="none", timeout_graceful_shutdown=2)).run([listener])
