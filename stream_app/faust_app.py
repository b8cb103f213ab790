"""The application for Faust's own command line: `faust -A stream_app.faust_app worker`.

Faust passes no options on, so LIVECURVE_CONFIG names the file of settings.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

import faust

from stream_app.config import load_settings
from stream_app.errors import UserError
from stream_app.service import run_worker
from stream_app.worker.app import declare_app


@contextmanager
def _one_line_failures() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        sys.exit(f"livecurve: {error}")


class _Process(faust.Worker):
    """Faust's would start the app before its topics are checked, and stop it with no checkpoint."""

    def execute_from_commandline(self) -> NoReturn:
        with _one_line_failures():
            run_worker(_settings)
        sys.exit()


with _one_line_failures():
    _file = os.environ.get("LIVECURVE_CONFIG")
    _settings = load_settings(Path(_file) if _file else None)
app = declare_app(_settings, _settings.state.data_dir / _settings.kafka.id)
app.conf.Worker = _Process  # type: ignore[assignment]
