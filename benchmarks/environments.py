"""One virtual environment per contestant, all on this Python and all with compiled bytecode."""

import compileall
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parent
VENVS = HERE / ".venvs"

AIOHTTP, OPENAI = "aiohttp==3.14.5", "openai==3.77.0"
PEERS = {
    "agno": ["agno==3.1.10", OPENAI],
    "autogen": ["autogen-agentchat==0.7.5", "autogen-ext[openai]==0.7.5", OPENAI],
    "ag2": ["ag2[openai]==1.2.1", OPENAI],
    "langgraph": ["langgraph==1.3.6", "langchain-core==1.9.8", "langchain-openai==1.8.11", OPENAI],
}
# Moot gets its own environment too: pydantic and others load whatever plug-ins they find beside them.
PACKAGES = {"floor": [AIOHTTP, "orjson==3.13.0"], "moot": ["--editable", str(ROOT), AIOHTTP], **PEERS}
PACKAGES["langgraph_sqlite"] = [*PEERS["langgraph"], "langgraph-checkpoint-sqlite==3.1.2"]
PACKAGES["agents_sdk"] = ["openai-agents==0.24.0", OPENAI]
PACKAGES["pydantic_ai"] = ["pydantic-ai-slim[openai]==2.85.0", OPENAI]
PACKAGES["agentscope"] = ["agentscope==2.0.11", OPENAI]
PACKAGES["dspy"] = ["dspy==3.5.1"]
PACKAGES["bm25s"] = ["bm25s==0.3.18", "jieba==0.42.1", "PyStemmer==3.1.0"]


def python(name):
    return VENVS / name / "bin/python"


def find_uv():
    if found := shutil.which("uv", path=ROOT / ".venv/bin") or shutil.which("uv"):
        return found
    uv = VENVS / "uv/bin/uv"
    if not uv.exists():
        subprocess.run([sys.executable, "-m", "venv", VENVS / "uv"], check=True)
        subprocess.run([python("uv"), "-m", "pip", "install", "--quiet", "uv==0.14.0"], check=True)
    return uv


def prepare(names):
    """Build each environment that is missing, or whose Python or packages have changed."""
    for name in names:
        wanted = "\n".join([sys.version, *PACKAGES[name]])
        if name == "moot":
            wanted += (ROOT / "pyproject.toml").read_text("utf-8")
        stamp = VENVS / name / "installed.txt"
        if stamp.exists() and stamp.read_text("utf-8") == wanted:
            continue
        print(f"installing {name}", file=sys.stderr)
        uv = [find_uv(), "--quiet"]
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, VENVS / name], check=True)
        install = ["pip", "install", "--compile-bytecode", "--python", python(name)]
        subprocess.run([*uv, *install, *PACKAGES[name]], check=True)
        stamp.write_text(wanted, "utf-8")
    # uv compiles only what it copies, which leaves out moot's source and the harness.
    compileall.compile_dir(ROOT / "src", quiet=1)
    compileall.compile_dir(HERE / "contestants", quiet=1)
    compileall.compile_dir(HERE, maxlevels=0, quiet=1)
