"""Structured logs: one JSON object a line, with whatever a call passes as `extra`."""

import asyncio
import json
import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from pythonjsonlogger.json import JsonFormatter

log = logging.getLogger(__name__)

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


def report_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Logs what an event loop could not hand to any task. The end of a connection is no internal error.

    uvloop reports one if a TLS connection is closed just as its handshake ends, as when a term ends during a burst.
    """
    if "transport" in context:
        log.warning("a connection failed", extra={"error": repr(context.get("exception"))})
    else:
        loop.default_exception_handler(context)
