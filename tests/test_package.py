"""The package as users get it: built, and installed with no extras in environments of its own."""

import os
import shlex
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from uv import find_uv_bin

from moot import __version__
from moot.cli._init import NOT_OFFERED
from moot.testing import MockService

ROOT = Path(__file__).parents[1]
#: What trying an example in place leaves behind.
LITTER = ["examples/proposal/.env", "examples/proposal/.moot/runs.db", "examples/customer_service/refunds/A1001.txt"]


def run(*command, status=0, cwd=None):
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "GIT_DIR"))}
    done = subprocess.run(command, input="", capture_output=True, encoding="utf-8", cwd=cwd, env=env)
    assert done.returncode == status, done.stderr
    return done


def install(folder, requirement):
    run(find_uv_bin(), "venv", "--python", sys.executable, folder)
    run(find_uv_bin(), "pip", "install", "--python", folder, requirement)
    return folder


def files(folder):
    paths = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    return {path.as_posix() for path in paths if not any(part.startswith((".", "__pycache__")) for part in path.parts)}


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """The tree as it stands, committed or not, in a repository of its own."""
    folder = tmp_path_factory.mktemp("checkout")
    for name in ("src", "examples", "docs", "tests"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", ".*", "refunds"))
    for name in ("pyproject.toml", "README.md", "CHANGELOG.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    for name in LITTER:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("private")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "All"]):
        run(*git, *arguments, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def dist(checkout):
    run(find_uv_bin(), "build", "--python", sys.executable, checkout)  # the wheel is made from the sdist
    return checkout / "dist"


@pytest.fixture(scope="module")
def core(dist, tmp_path_factory):
    return install(tmp_path_factory.mktemp("core"), *dist.glob("*.whl"))


def test_the_wheel_and_the_sdist_hold_the_product_and_nothing_else(checkout, dist):
    source = files(checkout / "src")
    examples = {f"examples/{name}" for name in files(checkout / "examples") if name.split("/")[0] not in NOT_OFFERED}
    examples -= {*LITTER}
    assert {"moot/py.typed", "moot/journal/_postgres/schema.sql", "moot/server/viewer/index.html"} <= source
    about = ["METADATA", "RECORD", "WHEEL", "entry_points.txt", "licenses/LICENSE"]
    with zipfile.ZipFile(*dist.glob("*.whl")) as wheel:
        inside = {f"moot/{name}" for name in examples} | {f"moot-{__version__}.dist-info/{name}" for name in about}
        assert {*wheel.namelist()} == source | inside
    beside = {"pyproject.toml", "PKG-INFO", "README.md", "CHANGELOG.md", "LICENSE", ".gitignore"}
    with tarfile.open(*dist.glob("*.tar.gz")) as sdist:
        held = {name.partition("/")[2] for name in sdist.getnames()}
        assert held == {f"src/{name}" for name in source} | examples | beside


@pytest.mark.slow
@pytest.mark.skipif(sys.version_info >= (3, 12), reason="the limit is stated for Python 3.11")
def test_the_core_is_at_most_60_mb_with_its_bytecode(core):
    (packages,) = core.glob("lib/*/site-packages")
    run(core / "bin/python", "-m", "compileall", "-q", packages)  # as pip does
    assert 1e6 < sum(path.stat().st_size for path in packages.rglob("*")) <= 60e6


def answer(request):
    instructions = request.setup.instructions
    return {"value": "approve" if "is reviewer" in instructions else "high" if "is analyst" in instructions else "Go."}


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.slow
def test_it_writes_a_weekly_report_outside_the_checkout(core, checkout, tmp_path, source):
    moot = (core if source == "wheel" else install(tmp_path / "env", f"git+{checkout.as_uri()}")) / "bin/moot"
    assert run(moot, "--version").stdout == f"moot {__version__}\n"
    command = shlex.split(run(moot, "init", "mine").stdout.splitlines()[-1])
    with MockService(answer) as service, Path("mine/team.yaml").open("a") as file:
        print(f'models: {{mock: {{name: mock, base_url: "{service.url}"}}}}', file=file, flush=True)
        report = run(moot, *command[1:-1], "mock", cwd="mine").stdout
    assert "| Data warehouse | 45% | -6.5% |" in report and "| high |" in report


MODEL = "model=ScriptedModel('Done.')"
IN_PYTHON = [
    (
        "schemas",
        "from moot import tool; tool(lambda city: city, schema={'type': 'object', 'properties': {'city': {}}})",
    ),
    ("local", "Agent('a').run('go', model='local').wait()"),
    ("litellm", "Agent('a').run('go', model='litellm:bedrock/a').wait()"),
    ("files", "read_file('sales.xlsx')"),
    ("sandbox", f"Agent('a', tools=[Sandbox()]).run('go', {MODEL}).wait()"),
    ("mcp", f"Agent('a', tools=[MCP('true')]).run('go', {MODEL}).wait()"),
    ("a2a", "RemoteAgent(URL).run('go').wait()"),
    ("cluster", "from moot.cluster import Worker"),
    ("cluster", f"Agent('a').run('go', {MODEL}, temporal=ADDRESS).wait()"),
    ("cluster", f"Agent('a').run('go', {MODEL}, journal=f'postgresql://{{ADDRESS}}/moot').wait()"),
    ("server", "from moot.server import create_app"),
]
IN_THE_COMMAND = [
    ("local", "", "run team.yaml go --model local"),
    ("files", "", "run team.yaml --file sales.xlsx"),
    ("sandbox", "sandbox: monty", "run team.yaml go"),
    ("mcp", "mcp: 'true'", "run team.yaml go"),
    ("a2a", "", "run remote.yaml go"),
    ("cluster", "", "worker team.yaml --temporal ADDRESS"),
    ("cluster", "", "run team.yaml go --temporal ADDRESS"),
    ("cluster", "", "runs --journal postgresql://ADDRESS/moot"),
    ("server", "", "serve team.yaml --port 0"),
]


@pytest.fixture
def service():
    """Stands at every address that these tests name, though no request should get that far."""
    shutil.copy(ROOT / "examples/sales_analysis/sales.xlsx", ".")
    with MockService("Done.") as service:
        yield service
        assert service.calls == 0


@pytest.mark.parametrize(("extra", "code"), IN_PYTHON)
@pytest.mark.slow
def test_python_names_the_missing_extra(core, service, extra, code):
    given = f"URL, ADDRESS = {service.url!r}, {service.url.split('/')[2]!r}"
    program = f"from moot import *\nfrom moot.testing import ScriptedModel\n{given}\n{code}"
    last = run(core / "bin/python", "-c", program, status=1).stderr.splitlines()[-1]
    assert "InputError" in last and f"the `{extra}` extra" in last


@pytest.mark.parametrize(("extra", "tools", "command"), IN_THE_COMMAND)
@pytest.mark.slow
def test_the_command_names_the_missing_extra(core, service, extra, tools, command):
    models = f"models: {{default: {{name: mock, base_url: '{service.url}'}}}}"
    Path("team.yaml").write_text(f"{models}\nagents: {{a: {{tools: [{tools}]}}}}\nteam: a")
    Path("remote.yaml").write_text(f"team: {{remote_agent: '{service.url}'}}")
    arguments = command.replace("ADDRESS", service.url.split("/")[2]).split()
    assert f"the `{extra}` extra" in run(core / "bin/moot", *arguments, status=2).stderr
