"""Three ways to run code isolated from the host. Each reports what went wrong, and ends its processes if cancelled."""

import asyncio
import os
import re
import shutil
import signal
import site
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple

from moot.core import _threads as threads
from moot.core._errors import InputError, needs_extra
from moot.toolbox import _monty_gaps as gaps

NOBODY = 65534
#: Numeric libraries get one thread, since each thread counts against the limits on processes and memory.
ENVIRONMENT = {
    "HOME": "/tmp",
    "LANG": "C.UTF-8",
    "PYTHONDONTWRITEBYTECODE": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
SYSTEM = [f"{top}/{each}" for top in ("", "/usr") for each in ("bin", "lib", "lib64")]
SYSTEM += ["/usr/share", "/etc/alternatives", "/etc/fonts", "/etc/ld.so.cache"]
#: These are set to empty, or Docker's client would fill them in from the user's settings, passwords included.
PROXIES = [case(f"{kind}_proxy") for kind in ("http", "https", "ftp", "all", "no") for case in (str.lower, str.upper)]
#: These are under /sandbox, since the host's Python may be installed in /work or /data.
WORK, INPUT, DATA = "/sandbox/work", "/sandbox/input", "/sandbox/data"
SCRIPT = ["-u", f"{INPUT}/main.py"]


class Limits(NamedTuple):
    seconds: float
    memory: int
    processes: int
    file: int
    output: int
    disk: int


class Program(NamedTuple):
    """The program that bubblewrap or Docker starts, with its environment."""

    arguments: Sequence[str]
    #: The path of the work folder inside the sandbox.
    folder: str
    variables: Mapping[str, str]
    #: For bubblewrap: paths of the host to show beside the system's, and symbolic links to make, with their targets.
    visible: Sequence[str] = ()
    links: Mapping[str, str] = {}


@dataclass
class Job:
    work: Path
    #: The files and folders to mount read-only, by their path inside the sandbox, parents first.
    shown: dict[str, Path]
    limits: Limits
    image: str
    #: The program to run. If None, the script main.py in INPUT is run.
    program: Program | None = None
    output: bytearray = field(default_factory=bytearray)
    #: The id of the process that the back end started, if it starts one.
    process: int | None = None
    #: The exit status of that process, if it ended by itself.
    status: int | None = None

    def hear(self, piece: bytes) -> bool:
        """Keep a piece of output, and say whether there is room for more."""
        self.output += piece[: self.limits.output + 1 - len(self.output)]
        return len(self.output) <= self.limits.output


async def monty(job: Job) -> str:
    with needs_extra("Monty", "sandbox"):
        from pydantic_monty import AsyncMonty, MontyError, MontyRuntimeError, MontySyntaxError, MountDir

    def hear(_: str, text: str) -> None:
        if not job.hear(text.encode()):
            timer.reschedule(0)  # cancel the run, since the code could catch an exception raised here

    # Monty's worker has its own time limit, so it ends even if this process is killed.
    limits: Any = {"max_memory": job.limits.memory, "max_feed_duration_secs": job.limits.seconds + 1}
    # The added `None` is the script's value, so the value of its last expression never leaves the worker.
    code = gaps.adapted((job.shown[INPUT] / "main.py").read_text("utf-8")) + "\nNone"
    with ExitStack() as stack:
        mounts = [
            MountDir(host_path=job.work, virtual_path=WORK, mode="read-write", write_bytes_limit=job.limits.file),
            *(MountDir(host_path=path, virtual_path=inside, mode="read-only") for inside, path in job.shown.items()),
        ]
        mounts = [stack.enter_context(each) for each in mounts]
        try:
            async with (
                asyncio.timeout(None) as timer,
                AsyncMonty() as pool,
                pool.checkout(limits=limits | {"max_suspensions": 10**9}, os_policy={"sleep_system_max": 1e9}) as run,
            ):
                await run.feed_run(code, print_callback=hear, mount=mounts, cwd=WORK, os=gaps.modules_in(WORK))
        except MontyError as error:
            return error.display() if isinstance(error, MontyRuntimeError | MontySyntaxError) else str(error)
    return ""


def _host_script() -> Program:
    python, packages = Path(sys.executable).resolve(), site.getsitepackages()
    libraries = [Path(sys.base_prefix).resolve() / each for each in ("lib", "lib64")]
    # Never show a whole installation prefix: /usr/src or a venv's folder may hold the user's project and its keys.
    visible = [*map(str, (python, *libraries)), *packages]
    return Program([str(python), *SCRIPT], WORK, {"PYTHONPATH": ":".join([*packages, WORK])}, visible)


async def bubblewrap(job: Job) -> str:
    command = [_program("bwrap", "on Linux, install the bubblewrap package"), "--die-with-parent", "--cap-drop", "ALL"]
    command += [f"--unshare-{each}" for each in ("ipc", "pid", "net", "uts", "cgroup-try")]
    program, limits = job.program or _host_script(), job.limits
    visible = dict.fromkeys([*SYSTEM, *program.visible])
    command += ["--proc", "/proc", "--dev", "/dev"]
    for scratch in ("/tmp", "/dev/shm"):
        command += ["--perms", "1777", "--size", str(limits.file), "--tmpfs", scratch]
    command += ["--remount-ro", "/dev"]
    for parent in sorted({each for path in (*visible, *program.links, program.folder) for each in Path(path).parents}):
        command += ["--dir", str(parent)]  # otherwise only bwrap's own user could enter this folder
    for link, target in program.links.items():
        command += ["--symlink", target, link]
    for path in visible:
        command += ["--ro-bind-try", path, path]
    command += ["--bind", str(job.work), program.folder]
    for inside, source in job.shown.items():
        command += ["--ro-bind", str(source), inside]
    command += ["--remount-ro", "/", "--setenv", "PATH", "/usr/bin:/bin"]
    if os.getuid() == 0:
        # Root is exempt from the limit on processes. A user namespace gives this call its own process count.
        command += ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID", "setpriv", "--inh-caps=-all"]
        command += [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "unshare", "--user"]
        os.chown(job.work, NOBODY, NOBODY)
    else:
        command += ["--unshare-user", "--disable-userns"]
    command += ["prlimit", f"--as={limits.memory}", f"--nproc={limits.processes}", f"--fsize={limits.file}"]
    # The program's variables are set last, so that its PATH cannot replace the programs that drop its privileges.
    variables = [f"{name}={value}" for name, value in {**ENVIRONMENT, **program.variables}.items()]
    command += ["--core=0", "env", f"--chdir={program.folder}", *variables, *program.arguments]
    with TemporaryFile() as report:
        command[1:1] = ["--info-fd", str(report.fileno())]

        def kill(process: subprocess.Popen[bytes]) -> None:
            os.killpg(process.pid, signal.SIGKILL)

        # With --clearenv alone, /proc/1/environ would still show our variables.
        return await _supervise(job, command, {}, kill, report.fileno())


def _wait_until_empty(report: int) -> None:
    """Wait until all processes in the sandbox have ended.

    bwrap exits a moment before its last processes, which could change files while the host reads them. The first
    process of a namespace becomes a zombie only when all the others are gone.
    """
    if first := re.search(rb'"child-pid": *(\d+)', os.pread(report, 4096, 0)):
        state, deadline = Path("/proc", first[1].decode(), "stat"), time.monotonic() + 10
        with suppress(OSError):
            while state.read_bytes().rpartition(b")")[2].split()[0] != b"Z" and time.monotonic() < deadline:
                time.sleep(0.001)


async def docker(job: Job) -> str:
    client, name, limits = _program("docker", "install Docker"), f"moot-{os.urandom(8).hex()}", job.limits
    program = job.program or Program(["python3", *SCRIPT], WORK, {"PYTHONPATH": WORK})
    user = f"{NOBODY}:{NOBODY}"
    if sys.platform != "win32":
        if os.getuid() == 0:
            os.chown(job.work, NOBODY, NOBODY)
        else:
            user = f"{os.getuid()}:{os.getgid()}"
    command = [client, "run", "--rm", f"--name={name}", "--pull=never", "--log-driver=none", "--network=none"]
    command += ["--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges", f"--user={user}"]
    command += [f"--memory={limits.memory}", f"--memory-swap={limits.memory}", f"--pids-limit={limits.processes}"]
    command += [f"--ulimit=fsize={limits.file}", "--ulimit=core=0", f"--tmpfs=/tmp:size={limits.file}"]
    for inside, path in (job.shown | {program.folder: job.work}).items():
        source, target = (str(each).replace('"', '""') for each in (path, inside))  # the option is a line of CSV
        mode = "" if inside == program.folder else ",readonly"
        command.append(f'--mount=type=bind,"source={source}","target={target}"{mode}')
    variables = {**ENVIRONMENT, **dict.fromkeys(PROXIES, ""), **program.variables}
    command += [f"--env={key}={value}" for key, value in variables.items()]
    # The container has its own time limit, so it ends even if this process is killed.
    command += [f"--workdir={program.folder}", "--entrypoint=timeout", "--", job.image]
    command += ["-s", "KILL", f"{limits.seconds + 1:g}"]

    def kill(process: subprocess.Popen[bytes]) -> None:
        process.kill()  # this kills only Docker's client, not the container
        subprocess.run([client, "rm", "--force", name], capture_output=True, timeout=30)

    return await _supervise(job, [*command, *program.arguments], None, kill)


def _program(name: str, remedy: str) -> str:
    if not (found := shutil.which(name)):
        raise InputError(f"{name} is not installed, and code is never run without its isolation; {remedy}")
    return found


async def _supervise(
    job: Job,
    command: list[str],
    env: dict[str, str] | None,
    kill: Callable[[subprocess.Popen[bytes]], None],
    report: int | None = None,
) -> str:
    """Run a command and collect its output. Return what went wrong, or an empty string.

    `report` is the descriptor of the file in which bwrap names the first process of its namespace.
    """
    # asyncio's subprocess is not used: if cancelled while starting, it kills only the outermost process.
    # The new session has no terminal.
    pipes: Any = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    kept = () if report is None else (report,)
    process: Any = subprocess.Popen(command, env=env, start_new_session=True, bufsize=0, pass_fds=kept, **pipes)
    job.process = process.pid

    def stop() -> None:
        if process.poll() is None:
            with suppress(ProcessLookupError):
                kill(process)

    def watch() -> int:
        with process:
            while piece := process.stdout.read(65536):
                if not job.hear(piece):
                    stop()
        if report is not None:
            _wait_until_empty(report)
        return int(process.returncode)

    watching = asyncio.ensure_future(threads.call(watch))
    try:
        job.status = status = await asyncio.shield(watching)
    except asyncio.CancelledError:
        await asyncio.shield(asyncio.gather(threads.call(stop), watching))
        raise
    return f"the code exited with status {status}" if status else ""


BACK_ENDS = {"monty": monty, "bubblewrap": bubblewrap, "docker": docker}
