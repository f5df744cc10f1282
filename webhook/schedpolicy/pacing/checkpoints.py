"""The places at which a long computation can be paused or ended.

Code whose cost users control calls `checkpoint` in its loops. That does nothing unless a caller has installed a hook,
so the code itself stays free of clocks. A hook may raise, or let other greenlets run: put no checkpoint where state
that they share is half changed.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
Hook = Callable[[], None]

_BATCH = 64
_hooks: ContextVar[tuple[Hook, ...]] = ContextVar("hooks", default=())  # each greenlet has its own


def checkpoint() -> None:
    for hook in _hooks.get():
        hook()


def paced(items: Collection[T]) -> Iterable[T]:
    """Yields the items, with a checkpoint after every few, for loops whose steps are too cheap to have one each."""
    return items if len(items) <= _BATCH else _paced(items)


def _paced(items: Iterable[T]) -> Iterator[T]:
    for index, item in enumerate(items):
        if not index % _BATCH:
            checkpoint()
        yield item


def with_hook(hook: Hook, function: Callable[..., T], *args: object) -> T:
    """Calls the function. Its checkpoints call the hook, after those that are installed already."""
    return _with_hooks((*_hooks.get(), hook), function, args)


def uninterrupted(function: Callable[..., T], *args: object) -> T:
    """Calls the function. Its checkpoints do nothing."""
    return _with_hooks((), function, args)


def _with_hooks(hooks: tuple[Hook, ...], function: Callable[..., T], args: tuple[object, ...]) -> T:
    token = _hooks.set(hooks)
    try:
        return function(*args)
    finally:
        _hooks.reset(token)
