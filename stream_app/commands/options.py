"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

Config = Annotated[Path | None, Option(metavar="FILE", help="A TOML file of settings and models.")]
Broker = Annotated[
    str | None, Option(metavar="HOST:PORT", help="Kafka's address.  [default: localhost:9092]")
]
Json = Annotated[bool, Option("--json", help="Print one snapshot a line, as JSON.")]

File = Annotated[
    Path,
    Argument(
        metavar="FILE", help="CSV, TSV, JSON Lines, a JSON array or Parquet; - for standard input."
    ),
]
FileFormat = Annotated[
    Literal["csv", "jsonl", "parquet"] | None,
    Option("--format", help="The file's format, if it is mistaken."),
]
Separator = Annotated[
    str | None, Option(metavar="CHARACTER", help="What stands between cells, if it is mistaken.")
]
DecimalMark = Annotated[
    Literal["point", "comma"] | None,
    Option(help="The decimal mark, where the file leaves it in doubt."),
]
DateFormat = Annotated[
    str | None,
    Option(metavar="FORMAT", help="How dates are written, such as %d/%m/%Y, if in doubt."),
]
Encoding = Annotated[
    str | None, Option(metavar="NAME", help="The text's encoding.  [default: utf-8]")
]
