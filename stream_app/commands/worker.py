"""`livecurve worker`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from stream_app.commands import options


def worker(
    config: options.Config = None,
    broker: options.Broker = None,
    data_dir: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Where state is kept.  [default: livecurve-data]"),
    ] = None,
    port: Annotated[
        int | None,
        Option(metavar="P", help="Serves the live page, the API and /metrics.  [default: 6066]"),
    ] = None,
) -> None:
    """Run the application: observations in, snapshots out."""
    from stream_app.config import load_settings

    settings = load_settings(
        config, kafka={"brokers": broker}, state={"data_dir": data_dir}, web={"port": port}
    )
    from stream_app.display.compiling import announce_compiling
    from stream_app.service import run_worker

    announce_compiling()
    run_worker(settings)
