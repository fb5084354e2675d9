"""PostgreSQL and Temporal on loopback, with their data in a temporary folder: for tests, benchmarks and trying out."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parents[1] / ".venv" / "servers" / "bin"
INSTALL = "install PostgreSQL 14 or later and Temporal's command, for example with scripts/install-servers"


def find(program):
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    return shutil.which(program, path=os.pathsep.join(map(str, [*debian, PROGRAMS, os.environ["PATH"]])))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    program: str
    stop_signal = signal.SIGTERM

    def __enter__(self):
        if not find(self.program):
            raise SystemExit(f"{self.program} is missing; {INSTALL}")
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="moot-")), free_port()
        self.account = {}
        self.prepare()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def prepare(self):
        pass

    def start(self):
        with (self.folder / "log").open("ab") as log:
            # In a session of its own, so that Ctrl-C reaches those who use it first.
            options = {"stdout": log, "stderr": log, "cwd": self.folder, "start_new_session": True, **self.account}
            self.process = subprocess.Popen(self.command(), **options)
        deadline = time.monotonic() + 60
        while subprocess.run(self.probe(), capture_output=True).returncode:
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.process.kill()
                raise RuntimeError(f"{self.program} did not start:\n{(self.folder / 'log').read_text()[-2000:]}")
            time.sleep(0.1)

    def stop(self, how=None):
        self.process.send_signal(how or self.stop_signal)
        self.process.wait(60)


class Postgres(Server):
    program, stop_signal = "initdb", signal.SIGINT

    @property
    def url(self):
        return f"postgresql://moot@127.0.0.1:{self.port}/postgres"

    def tool(self, name):
        return Path(find("initdb")).resolve().with_name(name)

    def prepare(self):
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            self.account = {"user": "nobody", "extra_groups": []}
            shutil.chown(self.folder, "nobody")
        command = [self.tool("initdb"), "-A", "trust", "-U", "moot", "-E", "UTF8", "--no-locale", "--no-sync", "data"]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **self.account)

    def command(self):
        return [self.tool("postgres"), "-D", "data", "-p", str(self.port), "-h", "127.0.0.1", "-k", ""]

    def probe(self):
        return [self.tool("pg_isready"), "-d", self.url]

    def database(self, name):
        """Make another, and give its URL."""
        self.sql(f"CREATE DATABASE {name}")
        return self.url.removesuffix("postgres") + name

    def sql(self, statement, url=None):
        command = [self.tool("psql"), "-XAtq", "-v", "ON_ERROR_STOP=1", "-d", url or self.url, "-c", statement]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


class Temporal(Server):
    program, stop_signal = "temporal", signal.SIGKILL

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    def prepare(self):
        self.account = {"env": os.environ | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}}

    def command(self):
        return [
            *(find("temporal"), "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(self.port)),
            *("--db-filename", "temporal.db", "--sqlite-pragma", "journal_mode=WAL"),
            *("--sqlite-pragma", "synchronous=OFF", "--namespace", "other"),
            *("--dynamic-config-value", "frontend.enableServerVersionCheck=false"),
        ]

    def probe(self):
        return self.client("operator", "namespace", "describe", "-n", "other")

    def client(self, *arguments):
        return [
            find("temporal"),
            *arguments,
            "--address",
            self.address,
            "--disable-config-env",
            "--disable-config-file",
        ]

    def cli(self, *arguments):
        return subprocess.run(self.client(*arguments), check=True, stdout=subprocess.PIPE, text=True).stdout
