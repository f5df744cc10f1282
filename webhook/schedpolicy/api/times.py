"""Timestamps and durations as Kubernetes writes them. In the code, both are numbers of seconds."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

from schedpolicy.api.syntax import quote

_LATEST = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC).timestamp()  # a tenant's grace period can reach further
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_PART = re.compile(rf"(\d{{1,12}}(?:\.\d*)?|\.\d+)({'|'.join(_SECONDS)})")
_DURATION = re.compile(rf"\+?(?:0|(?:{_PART.pattern})+)")
_MOMENT = re.compile(r"[2-8]\d{3}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[-+]\d\d:\d\d)", re.ASCII)


@lru_cache(maxsize=1024)
def parse_timestamp(text: str | None) -> float:
    """Returns the Unix time, or 0 for none. Raises ValueError."""
    return datetime.fromisoformat(text).timestamp() if text else 0.0


def parse_moment(text: str) -> float:
    """Reads a time that a person wrote. It needs its zone, or two machines would disagree. Raises ValueError."""
    with suppress(ValueError):
        if _MOMENT.fullmatch(text):
            return parse_timestamp(text)
    raise ValueError(f"{quote(text)} is not a time with its zone, such as 2027-01-31T00:00:00Z")


def format_timestamp(seconds: float, micro: bool = False) -> str:
    """Returns a `Time`, or with `micro` a `MicroTime`. A time past the year 9999 is written as that year's end."""
    moment = datetime.fromtimestamp(min(seconds, _LATEST), UTC).replace(tzinfo=None)
    return f"{moment.isoformat(timespec='microseconds' if micro else 'seconds')}Z"


def parse_duration(text: str) -> float:
    """Reads a duration such as 90s or 1h30m, which may not be negative. Raises ValueError."""
    if not _DURATION.fullmatch(text.strip()):
        raise ValueError(f"{quote(text)} is not a duration, such as 90s, 5m or 1h30m")
    return float(sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(text)))


def format_duration(seconds: float) -> str:
    """Words a duration to the nearest second, such as 1h30m."""
    minutes, rest = divmod(round(seconds), 60)
    parts = zip((*divmod(minutes, 60), rest), "hms", strict=True)
    return "".join(f"{number}{unit}" for number, unit in parts if number) or "0s"
