"""Running a sandbox's job within its limits on time, output and disk."""

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple

from moot.core._errors import above_zero, at_least
from moot.core._wording import Phrase
from moot.toolbox._disk import DiskLimit
from moot.toolbox._isolation import BACK_ENDS, Job, Limits

LAST_WRITE_SECONDS = 0.2


class Ending(NamedTuple):
    output: str
    #: What the back end says went wrong.
    problem: str = ""
    #: The limit at which the job was stopped.
    limit: Phrase | None = None
    #: True if the job passed the disk limit. What the job added has then been deleted.
    disk_full: bool = False


def checked_limits(
    seconds: float, memory_mb: int, processes: int, file_mb: int, output_bytes: int, disk_mb: int
) -> Limits:
    above_zero(seconds=seconds)
    at_least(1, memory_mb=memory_mb, processes=processes, file_mb=file_mb, disk_mb=disk_mb, output_bytes=output_bytes)
    return Limits(seconds, memory_mb << 20, processes, file_mb << 20, output_bytes, disk_mb << 20)


async def run_within_limits(isolation: str, job: Job, disk: DiskLimit, tidy: Callable[[], object]) -> Ending:
    """Run a job, and stop it if it passes a limit.

    However the job ends, `tidy` is called once its processes are gone. `tidy` must make every folder readable.
    """
    limits = job.limits
    running = asyncio.ensure_future(BACK_ENDS[isolation](job))
    watching = asyncio.ensure_future(disk.watch(lambda: job.process))

    def settle(stopped: bool) -> bool:
        tidy()
        if passed := stopped or disk.is_passed():
            disk.take_back()
        if stopped and isolation == "monty":  # Monty writes in a thread of this process, which may still create a file
            time.sleep(LAST_WRITE_SECONDS)
            disk.take_back()
        return passed

    async def stop() -> bool:
        stopped = watching.done()
        running.cancel()
        watching.cancel()
        await asyncio.gather(running, watching, return_exceptions=True)
        return await asyncio.to_thread(settle, stopped)

    try:
        ended, _ = await asyncio.wait([running, watching], timeout=limits.seconds, return_when=asyncio.FIRST_COMPLETED)
    finally:
        stopping = asyncio.ensure_future(stop())
        try:
            disk_full = await asyncio.shield(stopping)
        except asyncio.CancelledError:  # the next call must not begin while this call's files are being deleted
            await asyncio.shield(stopping)
            raise
    output = job.output[: limits.output].decode(errors="replace")
    if disk_full:
        key = "toolbox.limit_unmeasured" if disk.is_blind else "toolbox.limit_disk"
        return Ending(output, limit=Phrase(key, count=f"{limits.disk >> 20:,}"), disk_full=True)
    if len(job.output) > limits.output:
        return Ending(output, limit=Phrase("toolbox.limit_output", count=f"{limits.output:,}"))
    if not ended:
        return Ending(output, limit=Phrase("toolbox.limit_seconds", count=f"{limits.seconds:g}"))
    return Ending(output, running.result())
