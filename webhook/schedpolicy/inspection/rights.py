"""Lets a command go on without what its user may not read."""

from collections.abc import Iterator
from contextlib import contextmanager

from schedpolicy.kube.client import ApiError


@contextmanager
def unless_forbidden(caveats: list[str] | None = None, caveat: str = "") -> Iterator[None]:
    """Ends the block, and adds the caveat, if the API server forbids one of its requests."""
    try:
        yield
    except ApiError as error:
        if error.status != 403:
            raise
        if caveats is not None:
            caveats.append(caveat)
