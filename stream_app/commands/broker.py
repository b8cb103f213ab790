"""`livecurve broker`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from stream_app.errors import UserError


def broker(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port for clients.")] = 9092,
    data_dir: Annotated[Path, typer.Option(file_okay=False, help="Where topics are kept.")] = Path(
        "livecurve-data/kafka"
    ),
) -> None:
    """Run a single-node Apache Kafka on loopback, until Ctrl-C."""
    from stream_app.local_broker import LocalBroker

    with suppress(KeyboardInterrupt), LocalBroker(data_dir, port) as kafka:
        typer.echo(f"Kafka is ready on {kafka.address}, with data in {data_dir}.\nCtrl-C stops it.")
        kafka.wait()
        raise UserError(f"Kafka stopped by itself. Its log is {kafka.log}.")
