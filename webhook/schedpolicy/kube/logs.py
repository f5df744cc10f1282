"""Structured logs: one JSON object a line, with whatever a call passes as `extra`."""

import json
import logging
from collections.abc import Callable
from functools import partial

from pythonjsonlogger.json import JsonFormatter

# In ASCII, so that no user's text can steer the terminal of whoever reads the log.
_encode = partial(json.dumps, separators=(",", ":"))


def formatter() -> logging.Formatter:
    names = {"levelname": "level", "name": "logger"}
    fields = ["levelname", "message", "name", "process"]
    return JsonFormatter(fields, rename_fields=names, timestamp="time", json_serializer=_encode, json_ensure_ascii=True)


def configure(level: str = "info") -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(formatter())
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("urllib3").setLevel(logging.ERROR)


def count_tracebacks(count: Callable[[], object]) -> None:
    """Calls `count` for each internal error: only those are logged with a traceback. Call it after `configure`."""

    class Counter(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.exc_info:
                count()

    logging.getLogger().addHandler(Counter())
