"""Tells whether the mutating and the validating call for one pod may have seen different policies.

The two calls can reach different replicas, and either replica's watches can be the ones that lag.
"""

from collections import deque
from collections.abc import Callable
from itertools import takewhile
from time import monotonic

import gevent

from schedpolicy.pacing.checkpoints import paced
from schedpolicy.policy.variables import Namespace

# Less than kubectl's ten retries take, so a pod that no retry can help still ends with its real denial.
RECENT_SECONDS = 8
# How long a replica waits for a change that the other one may have seen already.
LAG_SECONDS = 1
_POLL_SECONDS = 0.02

Affects = Callable[[Namespace], bool]


class RecentChanges:
    """Holds the changes of the last `RECENT_SECONDS`, each as a test of whether it affects a namespace."""

    def __init__(self) -> None:
        self._changes = deque[tuple[float, Affects]]()

    def record(self, affects: Affects) -> None:
        now = monotonic()
        while self._changes and self._changes[0][0] < now - RECENT_SECONDS:
            self._changes.popleft()
        self._changes.append((now, affects))

    def affect(self, namespace: Namespace) -> bool:
        """Whether a change affected the namespace lately, or does so within `LAG_SECONDS`."""
        since, deadline = monotonic() - RECENT_SECONDS, monotonic() + LAG_SECONDS
        while True:
            now = monotonic()
            unseen = self._since(since)
            if any(affects(namespace) for affects in paced(unseen)):
                return True
            if now > deadline:
                return False
            since = now
            gevent.sleep(_POLL_SECONDS)

    def _since(self, moment: float) -> list[Affects]:
        return [affects for _, affects in takewhile(lambda change: change[0] >= moment, reversed(self._changes))]
