"""The `livecurve` command. Each command imports its machinery only when it runs."""

import signal
import sys

import typer

from stream_app.commands.broker import broker
from stream_app.errors import UserError

app = typer.Typer(
    help="Live density and regression curves per key, from Kafka streams.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.callback()(lambda: None)
app.command()(broker)


def main() -> None:
    # A service manager's request to stop unwinds as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="livecurve")
    except UserError as error:
        sys.exit(f"livecurve: {error}")
