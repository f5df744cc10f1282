"""The pause that Kubernetes' Job controller makes before it creates pods, after some have failed.

An evicted pod counts as failed here, even where a `podFailurePolicy` says `Ignore`: that only spares `backoffLimit`.
"""

from collections import Counter
from collections.abc import Hashable, Iterable

from schedpolicy.api.names import Json
from schedpolicy.api.times import format_duration

FIRST_PAUSE, LONGEST_PAUSE = 10, 600


def pause_after(failures: int) -> int:
    """The seconds from the latest of so many failures to the next pod. They double with each failure."""
    return int(min(FIRST_PAUSE * 2 ** min(failures - 1, 10), LONGEST_PAUSE)) if failures else 0


def explanation(job: Json, pods: Iterable[Json]) -> str | None:
    """Says why a Job that is short of pods may be so, given those of its pods that still exist.

    An evicted pod is soon deleted, and under `Ignore` the status does not count it, so the failures may be unknown.
    """
    spec, status = job["spec"], job.get("status") or {}
    if spec.get("suspend") or any(each["status"] == "True" for each in status.get("conditions") or ()):
        return None
    wanted, succeeded = spec.get("parallelism", 1), status.get("succeeded", 0)
    wanted = min(wanted, spec["completions"] - succeeded) if "completions" in spec else 0 if succeeded else wanted
    ended = [
        pod["status"].get("phase") in ("Succeeded", "Failed") or "deletionTimestamp" in pod["metadata"] for pod in pods
    ]
    if (missing := wanted - ended.count(False)) <= 0 or status.get("failedIndexes"):
        return None
    what = "of an index" if "backoffLimitPerIndex" in spec else "since the Job's last success"
    return (
        f"The Job controller has yet to create {missing} of its pods. It pauses after a pod fails or is evicted, even "
        f"under a podFailurePolicy of Ignore: {format_duration(FIRST_PAUSE)}, doubled for each further one {what}, "
        f"up to {format_duration(LONGEST_PAUSE)}."
    )


class JobBackoff:
    """Holds back one Job's new pods until their pause is over. With `per_index`, each pod's name has its own pause."""

    def __init__(self, per_index: bool) -> None:
        self.held: list[Json] = []
        self._per_index = per_index
        self._failures: Counter[Hashable] = Counter()
        self._due: dict[Hashable, int] = {}

    def failed(self, pod: Json, now: int) -> int:
        """Counts a failure, and returns when the pause that it causes is over."""
        self._failures[key := self._key(pod)] += 1
        self._due[key] = now + pause_after(self._failures[key])
        return self._due[key]

    def succeeded(self) -> None:
        """Counts a success, which ends the Job's pause but not that of another index."""
        self._failures.pop(None, None)
        self._due.pop(None, None)

    def release(self, now: int) -> list[Json]:
        """Takes out the held pods that may be created now."""
        if self._due.get(None, 0) > now:
            return []
        free = [pod for pod in self.held if self._due.get(self._key(pod), 0) <= now]
        self.held = [pod for pod in self.held if self._due.get(self._key(pod), 0) > now]
        return free

    def _key(self, pod: Json) -> Hashable:
        return str(pod["metadata"]["name"]) if self._per_index else None
