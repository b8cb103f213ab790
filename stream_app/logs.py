"""Log lines, as text or as JSON."""

import json
import logging
from datetime import UTC, datetime

from stream_app.config.settings import LogSettings


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def configure_logs(settings: LogSettings) -> None:
    handler = logging.StreamHandler()
    text = logging.Formatter("%(asctime)s %(levelname)-7s %(message)s", "%Y-%m-%d %H:%M:%S")
    handler.setFormatter(_JsonLines() if settings.format == "json" else text)
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.getLogger("stream_app").setLevel(settings.level.upper())
    # The libraries log every retry, and we name what matters. Never DEBUG: aiokafka would
    # write out its requests, and the SASL ones hold the password.
    for library in ("aiokafka", "faust", "mode", "asyncio", "stream_app.worker.hooks"):
        level = logging.INFO if settings.level == "debug" else logging.CRITICAL
        logging.getLogger(library).setLevel(level)
