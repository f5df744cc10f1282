"""Kubernetes resource quantities, such as `250m` and `1.5Gi`."""

import math
import re
from fractions import Fraction
from functools import lru_cache

# The digit counts are bounded, so that no input makes a huge integer.
_QUANTITY = re.compile(
    r"([+-]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40}))(?:[eE]([+-]?[0-9]{1,2})|([KMGTPE]i|[numkMGTPE]))?"
)
_SUFFIXES = {suffix: Fraction(1000) ** (power - 3) for power, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"])} | {
    f"{letter}i": Fraction(1024**power) for power, letter in enumerate("KMGTPE", 1)
}


@lru_cache(maxsize=4096)
def milli(quantity: str | float) -> int:
    """Returns the quantity in thousandths, rounded up as Kubernetes rounds. Raises ValueError."""
    return math.ceil(exact(quantity) * 1000)


def exact(quantity: str | float) -> Fraction:
    """Returns the quantity without rounding. Raises ValueError."""
    match = _QUANTITY.fullmatch(str(quantity))
    if not match:
        raise ValueError(f"{str(quantity)[:80]!r} is not a quantity, such as 250m, 2 or 4Gi")
    number, exponent, suffix = match.groups()
    return Fraction(number) * Fraction(10) ** int(exponent or 0) * _SUFFIXES[suffix or ""]
