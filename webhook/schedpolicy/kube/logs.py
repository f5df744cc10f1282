"""Structured logs: one JSON object a line, with whatever a call passes as `extra`."""

import logging

from pythonjsonlogger.orjson import OrjsonFormatter


def formatter() -> logging.Formatter:
    names = {"levelname": "level", "name": "logger"}
    return OrjsonFormatter(["levelname", "message", "name", "process"], rename_fields=names, timestamp="time")


def configure(level: str = "info") -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(formatter())
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("urllib3").setLevel(logging.ERROR)
