import subprocess
import sys

PRELUDE = "import sys, os, asyncio; from moot import *; from moot.testing import *\n"


def python(code, *arguments, **options):
    """Newer Pythons warn of each fork in a process with threads, which some of these programs make on purpose."""
    return subprocess.Popen(
        [sys.executable, "-W", "ignore:This process:DeprecationWarning", "-c", PRELUDE + code, *arguments],
        stdout=subprocess.PIPE,
        text=True,
        **options,
    )
