"""`livecurve demo`."""

from contextlib import suppress
from typing import Annotated

from typer import Option

from stream_app.errors import UserError

USUAL_PORT = 6066


def demo(
    seconds: Annotated[
        float | None, Option(min=1, metavar="N", help="Stop after this long.  [default: Ctrl-C]")
    ] = None,
    port: Annotated[
        int | None,
        Option(
            min=1, max=65535, metavar="P", help="The live page's port.  [default: 6066 if free]"
        ),
    ] = None,
) -> None:
    """Watch a simulated wind farm's curves converge, on a local Kafka."""
    from stream_app.demo.show import run_demo
    from stream_app.local_broker.processes import free_port, require_free_port

    try:
        require_free_port(chosen := port or USUAL_PORT)
    except UserError:
        if port:
            raise
        chosen = free_port()
    with suppress(KeyboardInterrupt):
        run_demo(seconds, chosen)
