"""The `moot` command: its subcommands, and how their errors are reported."""

import os
import signal
import sys
import traceback
from pathlib import Path
from typing import NoReturn

import click

from moot import InputError, MootError, __version__
from moot.cli import (
    _chat as chat,
    _check as check,
    _diagram as diagram,
    _evaluate as evaluate,
    _init as init,
    _records as records,
    _running as running,
    _serve as serve,
    _sessions as sessions,
    _worker as worker,
)
from moot.cli._terminal import err, out
from moot.core._errors import describe


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.commands]  # in the order of topics, not alphabetical


@click.group(
    cls=_Commands,
    commands=[
        *(running.run, chat.chat, running.resume, running.answer, running.replay, running.rerun, running.fork),
        *(records.runs, sessions.sessions, records.show, records.export, sessions.steer, records.cancel, records.prune),
        *(init.init, check.check, evaluate.evaluate, diagram.diagram, serve.serve, worker.worker),
    ],
    invoke_without_command=True,
    subcommand_metavar="COMMAND [ARGS]...",
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, message="moot %(version)s", help="Print the version.")
@click.pass_context
def app(ctx: click.Context) -> None:
    """Run teams of language-model agents that finish, stay within budget and never lose work.

    Exit status: 0 done, 1 failed, 2 wrong usage or input, 3 stopped, 4 waiting.
    """
    if not ctx.invoked_subcommand:
        out.write(ctx.get_help())
        ctx.exit(2)


def main() -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _read_dotenv()
        # Not `app()`, which has exit statuses and error messages of its own.
        with app.make_context("moot", sys.argv[1:]) as ctx:
            status = app.invoke(ctx)
    except click.exceptions.Exit as exit:
        status = exit.exit_code
    except KeyboardInterrupt:
        status = _fail(MootError("interrupted"), 3)
    except click.UsageError as error:
        where = " ".join(["moot", *app.commands.keys() & sys.argv[1:2]])
        dashed = isinstance(error, click.NoSuchOption) and not error.option_name.startswith("--")
        hint = " If it is text, put -- before it." * dashed
        status = _fail(InputError(f"{error.format_message()}{hint} See `{where} -h`."), 2)
    except Exception as error:
        status = _fail(error, 2 if isinstance(error, InputError) else 1)
    sys.exit(status)


def _read_dotenv() -> None:
    if (path := Path(".env")).is_file():
        from dotenv import load_dotenv

        try:
            load_dotenv(path, encoding="utf-8-sig", interpolate=False)  # an API key may hold a dollar sign
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read .env, which must be UTF-8 text: {error}") from None


def _fail(error: Exception, status: int) -> int:
    reason = str(error) if isinstance(error, MootError) else describe(error)
    if os.environ.get("MOOT_TRACEBACK"):
        err.say(traceback.format_exc())
    err.say(("error: ", "bold red"), reason.strip())
    for note in getattr(error, "__notes__", ()):
        err.say(note)
    if "--json" in sys.argv:  # read from argv, since parsing the arguments may be what failed
        ending = {"status": "stopped" if status == 3 else "failed", "reason": reason, "error": type(error).__name__}
        out.json(ending | {"run_id": getattr(error, "run_id", None), "output": None, "text": None})
    return status
