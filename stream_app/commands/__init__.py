"""The `livecurve` command. Each command imports its machinery only when it runs."""

import atexit
import gc
import logging
import signal
import sys
from typing import NoReturn

import typer

from stream_app.commands.broker import broker
from stream_app.commands.check import check
from stream_app.commands.demo import demo
from stream_app.commands.fit import fit
from stream_app.commands.send import send
from stream_app.commands.state import delete, resume
from stream_app.commands.watch import watch
from stream_app.commands.worker import worker
from stream_app.errors import UserError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (demo, fit, broker, worker, send, watch, check, delete, resume):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"livecurve {version('livecurve')}")
        raise typer.Exit


@app.callback()
def _root(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Show the version."
    ),
) -> None:
    """Live density and regression curves per key, from Kafka streams."""


def main() -> None:
    # A request to stop unwinds as Ctrl-C does, even where a shell has masked Ctrl-C.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    # aiokafka logs each failed attempt; the command reports the outcome once.
    logging.getLogger("aiokafka").addHandler(logging.NullHandler())
    # Imports make most of a short run's objects and no garbage; looking for it is wasted time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="livecurve")
    except UserError as error:
        _fail(str(error))
    except OSError as error:
        if not error.filename:
            raise
        _fail(f"{error.filename}: {error.strerror}.")


def _fail(cause: str) -> NoReturn:
    shown = (c if c.isprintable() else repr(c)[1:-1] for c in cause)
    sys.exit(f"livecurve: {''.join(shown)}")
