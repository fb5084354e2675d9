"""`moot worker`."""

import asyncio
import signal
from contextlib import suppress
from typing import Any

from click import FloatRange, IntRange, argument, command, option

from moot.cli import _options as o
from moot.cli._stdio import close_stdin
from moot.cli._terminal import err
from moot.dispatch._pools import ANY


@command()
@argument("teams", metavar="TEAM...", nargs=-1, required=True, help="YAML team files, or module.py:name.")
@o.temporal
@option(
    "--pool",
    multiple=True,
    metavar="NAME",
    help="A pool whose calls this worker makes. Can be repeated. The pool `any` also takes whole runs.",
)
@o.model
@o.number("--max-runs", IntRange(1), "The most runs of each team at once.", 500)
@o.number("--max-calls", IntRange(1), "The most calls for pools at once.", 500)
@o.number("--drain-seconds", FloatRange(0), "The seconds to wait for calls in flight after SIGTERM.", 25)
@o.journal
def worker(teams: tuple[str, ...], pool: tuple[str, ...], **options: Any) -> None:
    """Take runs of these teams from a Temporal cluster."""
    from moot.cluster import Worker

    # isort: split
    from temporalio.runtime import LoggingConfig, Runtime, TelemetryConfig, TelemetryFilter

    # Temporal's core would print a warning for each run that has passed to another worker.
    Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=LoggingConfig(TelemetryFilter("ERROR", "ERROR")))))
    close_stdin()
    work = Worker(*teams, pools=pool or [ANY], **options)

    async def serve() -> None:
        async with work:
            working, loop = asyncio.create_task(work.working()), asyncio.get_running_loop()
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, lambda *_: loop.call_soon_threadsafe(working.cancel))
            names, queues = ", ".join(team.member.name for team in work.teams), ", ".join(sorted(work.queues))
            err.say(f"working on {names} in pool {', '.join(work.pools)}, from the task queues {queues}")
            with suppress(asyncio.CancelledError):
                await working
            err.say("draining")

    asyncio.run(serve())
