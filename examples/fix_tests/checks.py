"""The repository, and the test run that decides whether the work is done."""

from pathlib import Path

from moot import Verdict, Workspace, tool

repo = Workspace(Path(__file__).with_name("repo"), read_only=["tests.py", "order.csv"])

#: With -I, a new file named unittest.py cannot stand in for the real one.
TESTS = "python -I -m unittest discover --pattern tests.py"


async def failures() -> str:
    """What the tests printed, or nothing if they passed."""
    result = await repo.execute(TESTS)
    if result.ok and result.output.rstrip().endswith("\nOK"):  # code that exits early has status 0 too
        return ""
    stopped = f" They were stopped after {result.limit}." if result.limit else ""
    return f"The tests do not pass.{stopped}\n\n{result.output[-4000:]}"


@tool(idempotent=True)
async def add_failures(task: str) -> str:
    return f"{task}\n\n{await failures() or 'The tests pass already.'}"


@tool(idempotent=True)
async def run_tests(claim: str) -> Verdict:
    notes = await failures()
    return Verdict(approved=not notes, notes=notes)
