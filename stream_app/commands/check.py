"""`livecurve check`."""

from typing import Annotated

from typer import Option

from stream_app.commands import options


def check(
    config: options.Config = None,
    broker: options.Broker = None,
    sample: Annotated[
        int, Option(min=1, max=1_000_000, metavar="N", help="How many recent records to try.")
    ] = 2000,
    offline: Annotated[bool, Option("--offline", help="Check the settings alone.")] = False,
) -> None:
    """Try the settings, the broker and the models, changing nothing.

    The status is 1 if a worker could not start, or a model takes no row of the sample.
    """
    import asyncio

    from stream_app.commands.checkup import check_cluster, check_web, say
    from stream_app.config import load_settings
    from stream_app.display.compiling import announce_compiling
    from stream_app.engine import check_models
    from stream_app.engine.sizes import check_snapshot_sizes

    announce_compiling()
    settings = load_settings(config, kafka={"brokers": broker})
    names = ", ".join(f'"{model.name}"' for model in check_models(settings.model))
    check_snapshot_sizes(settings.model)
    check_web(settings.web)
    say("ok", f"The settings are valid. Models: {names}.")
    if not offline:
        asyncio.run(check_cluster(settings, sample))
