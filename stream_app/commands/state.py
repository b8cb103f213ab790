"""`livecurve delete` and `livecurve resume`: requests that the workers of an id carry out."""

import sys
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from stream_app.commands import options

if TYPE_CHECKING:
    from stream_app.config import KafkaSettings
    from stream_app.kafka.catalog_topic import CatalogTopic

Result = TypeVar("Result")


def delete(
    model: Annotated[str, typer.Option(metavar="NAME", help="The model.")],
    key: Annotated[
        str | None, typer.Option(metavar="TEXT", help="One key. Without it: the whole model.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
    broker: options.Broker = None,
    config: options.Config = None,
) -> None:
    """Delete a curve, or all of a model's curves."""
    from stream_app.config import load_settings

    kafka = load_settings(config, kafka={"brokers": broker}).kafka
    what = f'every curve of model "{model}"' if key is None else f'key "{key}" of model "{model}"'
    if key is None and not yes and sys.stdin.isatty():
        typer.confirm(f'Delete {what} under id "{kafka.id}"?', abort=True)
    _with_catalog(kafka, lambda catalog_topic: catalog_topic.delete(model, key))
    print(f'The workers of id "{kafka.id}" will delete {what}.')


def resume(broker: options.Broker = None, config: options.Config = None) -> None:
    """Go on after a topic lost records, or the source was recreated.

    The curves are kept. Start the workers again afterwards.
    """
    from stream_app.config import load_settings
    from stream_app.kafka import resuming

    kafka = load_settings(config, kafka={"brokers": broker}).kafka
    accepted = _with_catalog(kafka, resuming.resume)
    print("\n".join(accepted) or f'Nothing to accept: "{kafka.observations}" has no gap.')


def _with_catalog(
    kafka: "KafkaSettings", action: "Callable[[CatalogTopic], Awaitable[Result]]"
) -> Result:
    import asyncio

    from stream_app.kafka.catalog_topic import CatalogTopic
    from stream_app.kafka.cluster import Cluster

    async def run() -> Result:
        async with Cluster.connect(kafka) as cluster:
            catalog_topic = CatalogTopic(cluster)
            await catalog_topic.load()
            return await action(catalog_topic)

    return asyncio.run(run())
