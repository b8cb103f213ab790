"""Running `livecurve fit` in this process, and reading what it shows."""

import json
from unittest.mock import patch

from matplotlib.figure import Figure
from typer.testing import CliRunner

from stream_app.commands import app


def fit(*arguments):
    return CliRunner().invoke(app, ["fit", *map(str, arguments)], catch_exceptions=False)


def snapshots(*arguments):
    return [json.loads(line) for line in fit(*arguments, "--json").stdout.splitlines()]


def drawn(*arguments):
    """The panels that `--plot` would save, without their colour bars."""
    with patch.object(Figure, "savefig", autospec=True) as save:
        fit(*arguments, "--plot", "unwritten.png")
    return [axes for axes in save.call_args.args[0].axes if axes.get_label() != "<colorbar>"]


def cells(text, first):
    """The rows of the table whose titles start with these, as far as the next empty line."""
    lines = [line.split() for line in text.splitlines()] + [[]]
    start = next(place for place, line in enumerate(lines) if line[: len(first)] == first)
    return lines[start : lines.index([], start)]
