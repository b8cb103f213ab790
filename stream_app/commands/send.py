"""`livecurve send`."""

import sys
import time
from typing import Annotated

from typer import Option

from stream_app.commands import options
from stream_app.errors import UserError


def send(
    file: options.File,
    key: Annotated[
        str | None, Option(metavar="COLUMN", help="The column that gives each record its key.")
    ] = None,
    broker: options.Broker = None,
    config: options.Config = None,
    file_format: options.FileFormat = None,
    separator: options.Separator = None,
    decimal: options.DecimalMark = None,
    date_format: options.DateFormat = None,
    encoding: options.Encoding = None,
) -> None:
    """Send a file's rows to the observations topic.

    Each row becomes one record, and each key's rows stay in order. With --config, the file must
    have the fields of at least one model.
    """
    from stream_app.client import Client
    from stream_app.config import load_settings
    from stream_app.display.reading import file_remarks, reading_progress
    from stream_app.display.text import counted, printable
    from stream_app.engine import Model, Plan
    from stream_app.files import ReadOptions, fitting, open_table
    from stream_app.formats.columns import Fields

    settings = load_settings(config, kafka={"brokers": broker})
    # Without --config the worker's models are unknown, so the file's own names are kept.
    models = settings.model if config and "model" in settings.model_fields_set else []
    wanted = Plan.of([*map(Model, models)]).fields | Fields(texts=(key,) if key else ())
    reading = ReadOptions(file_format, separator, decimal, date_format, encoding)

    started = time.monotonic()
    rows = unkeyed = 0
    with open_table(file, wanted, reading) as table:
        if key:
            table.require(key, "--key")
        unfed = fitting.models_not_fed(table, models)
        with Client(kafka=settings.kafka) as client, reading_progress(table, "Sending") as advance:
            try:
                for keys, values in table.messages(key):
                    client.send_encoded([keys.names[code] for code in keys.codes.tolist()], values)
                    unkeyed += int(keys.among([None]).sum())
                    advance(rows := rows + len(values))
            except UserError as error:
                client.flush()
                sent = f" The {counted(rows, 'row')} before it were sent." if rows else ""
                raise UserError(f"{error}{sent}") from error
            except KeyboardInterrupt:
                print(f"Stopped; Kafka had stored {client.acknowledged:,} rows.", file=sys.stderr)
                raise

    remarks = [*file_remarks(table), *map(printable, unfed.values())]
    if not rows:
        raise UserError(f"{table.source.name} has no rows to send. {' '.join(remarks)}".strip())
    if key and unkeyed:
        remarks.append(f'{counted(unkeyed, "row")} had no "{key}" and went without a key.')
    topic, seconds = settings.kafka.observations, time.monotonic() - started
    print(f'Sent {counted(rows, "row")} to "{topic}" in {seconds:.1f} s.')
    for remark in remarks:
        print(remark, file=sys.stderr)
