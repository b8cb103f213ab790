"""Running `livecurve fit` in this process."""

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
