"""`livecurve watch`."""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from typer import Option

from stream_app.commands import options
from stream_app.errors import UserError

if TYPE_CHECKING:
    from stream_app.client import Subscription
    from stream_app.client.follower import Changes


def watch(
    model: Annotated[str | None, Option(metavar="NAME", help="Only this model.")] = None,
    key: Annotated[str | None, Option(metavar="TEXT", help="Only this key.")] = None,
    as_json: options.Json = False,
    once: Annotated[bool, Option("--once", help="Print the present snapshots and stop.")] = False,
    broker: options.Broker = None,
    config: options.Config = None,
) -> None:
    """Follow the snapshots: each curve as it is now, then as it changes."""
    from stream_app.client import Client

    with suppress(KeyboardInterrupt), Client(broker, config=config) as client:
        subscription = client.subscribe(model, key)
        changes: Changes = {name: now for name, now in subscription.poll(0).items() if now}
        filters = [f'{kind} "{name}"' for kind, name in (("model", model), ("key", key)) if name]
        matching = f" of {' and '.join(filters)}" if filters else ""
        nothing = f'No snapshots{matching} in "{client.kafka.estimates}" yet'
        if once and not changes:
            raise UserError(f"{nothing}. Is a worker running, and has it had observations?")
        if sys.stdout.isatty() and not as_json:
            _show_board(changes, None if once else subscription, f"{nothing}; waiting.")
            return
        if not changes:
            print(f"{nothing}; waiting.", file=sys.stderr)
        _print(changes, as_json)
        while not once:
            _print(subscription.poll(), as_json)


def _print(changes: "Changes", as_json: bool) -> None:
    from stream_app.display.board import log_line
    from stream_app.display.text import key_order
    from stream_app.wire.snapshot import encode_snapshot

    for name in sorted(changes, key=lambda name: (name[0], key_order(name[1]))):
        if not as_json:
            print(log_line(name, changes[name]))
        elif changes[name]:
            sys.stdout.buffer.write(encode_snapshot(changes[name]) + b"\n")
    sys.stdout.flush()


def _show_board(changes: "Changes", subscription: "Subscription | None", waiting: str) -> None:
    import time

    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    from stream_app.display.board import Board

    board, console = Board(), Console()
    board.apply(changes)
    if subscription is None:
        console.print(board.render(console.width, sys.maxsize))
        return
    with Live(console=console, auto_refresh=False) as live:
        while True:
            view = board.render(console.width, console.height) if board.models else Text(waiting)
            live.update(view, refresh=True)
            time.sleep(0.25)
            board.apply(subscription.poll())
