"""Decides which namespaces to judge again, and keeps each policy's `status.violations`.

Pods are not watched. They are listed a namespace at a time, so memory follows the largest namespace, not the cluster.
"""

import logging
import math
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from schedpolicy.api.names import EXCEPTION, Json
from schedpolicy.api.selectors import Labels
from schedpolicy.controller import metrics
from schedpolicy.controller.inbox import Inbox, InboxHandler
from schedpolicy.controller.namespace_report import Steps, report_on
from schedpolicy.controller.pacing import Pacer
from schedpolicy.inspection.live import ADMISSION_KINDS
from schedpolicy.inspection.world import POLICY_KINDS, World
from schedpolicy.kube.client import ApiError, Client
from schedpolicy.kube.informer import Informer, Key
from schedpolicy.kube.paths import path
from schedpolicy.pacing.checkpoints import checkpoint, with_hook
from schedpolicy.policy.exceptions import PolicyException
from schedpolicy.policy.model import Policy, PolicyId
from schedpolicy.policy.objects.parse import Platform
from schedpolicy.policy.objects.scope import Scope

log = logging.getLogger(__name__)

PAUSE_SECONDS = 0.25  # between looks at what has changed
TURN_SECONDS = 0.1
MAX_SCANS = 3  # namespaces take turns, so that a large one holds up no other
RETRY_SECONDS = 5
WATCH_SECONDS = 30


class _Stored(NamedTuple):
    uid: str
    generation: int
    observed: bool  # its conditions are written; a count must not get in their way
    violations: int | None


class _Scan(NamedTuple):
    steps: Steps
    awaited_by: list[set[str]]


class _NodeLabels(dict[str, Labels]):
    """An informer's handler."""

    def put(self, key: Key, found: Json) -> None:
        self[key.name] = {sys.intern(k): sys.intern(v) for k, v in found["metadata"].get("labels", {}).items()}

    def drop(self, key: Key) -> None:
        self.pop(key.name, None)


def keep_reports(
    client: Client, scope: Scope, platform: Platform, interval: float, leading: Callable[[], bool]
) -> None:
    """Never returns. It works while this replica leads."""
    while True:
        time.sleep(PAUSE_SECONDS)
        try:
            if leading():
                _lead(client, scope, platform, interval, leading)
        except Exception:
            log.exception("cannot keep the reports")
            time.sleep(RETRY_SECONDS)


def _lead(client: Client, scope: Scope, platform: Platform, interval: float, leading: Callable[[], bool]) -> None:
    inbox, nodes, pacer = Inbox(), _NodeLabels(), Pacer()
    informers = [
        Informer(client, kind, InboxHandler(inbox, kind), period=WATCH_SECONDS, optional=kind == EXCEPTION).start()
        for kind in ADMISSION_KINDS
    ]
    informers.append(Informer(client, "Node", nodes, period=WATCH_SECONDS).start())
    reporter = Reporter(client, World(scope, platform, node_labels=nodes.get), interval)

    def run() -> None:
        while leading():
            pacer.idle(0 if reporter.busy else PAUSE_SECONDS)
            if not all(informer.connected.is_set() for informer in informers):
                pacer.idle(PAUSE_SECONDS)
                continue
            for (kind, key), found in inbox.take().items():
                checkpoint()
                reporter.observe(kind, key, found)
            reporter.work(PAUSE_SECONDS)

    try:
        with_hook(pacer, run)
    finally:
        for informer in informers:
            informer.stop()
        metrics.VIOLATIONS.values = metrics.PENDING_NAMESPACES.values = {}


class Reporter:
    def __init__(self, client: Client, world: World, interval: float) -> None:
        self._client, self._world, self._interval = client, world, interval
        self._stored: dict[tuple[str, Key], _Stored] = {}
        self._changed: list[Policy | PolicyException] = []
        self._stale: dict[str, None] = {}  # namespaces that a change has touched, oldest first
        self._due: dict[str, float] = {}  # when each of the others is judged again
        self._scans: dict[str, _Scan] = {}
        self._counts: dict[str, Counter[PolicyId]] = {}
        self._totals = Counter[PolicyId]()
        # The namespaces yet to be judged by a policy's latest spec. Until none is left, its count would be partial.
        self._awaited: dict[PolicyId, set[str]] = {}
        self._publish_at = 0.0

    @property
    def busy(self) -> bool:
        return bool(self._scans or self._stale)

    def observe(self, kind: str, key: Key, found: Json | None) -> None:
        """Takes a change to one of `ADMISSION_KINDS`. `found` is None for an object that is gone."""
        world = self._world
        if kind == "Namespace":
            self._observe_namespace(key.name, found)
        elif kind in (*POLICY_KINDS, EXCEPTION):
            self._observe_rules(kind, key, found)
        else:
            before = dict(world.priority_classes), dict(world.runtime_classes)
            world.add(found) if found else world.remove(kind, *key)
            if before != (world.priority_classes, world.runtime_classes):
                self._mark(world.namespaces)

    def work(self, seconds: float) -> None:
        """Judges what is due for about that long, and publishes the counts."""
        deadline = time.monotonic() + seconds
        self._changed += self._world.index.set_time(time.time())
        self._mark_changed()
        while time.monotonic() < deadline and self._start_scans():
            self._take_turn(next(iter(self._scans)))
        metrics.PENDING_NAMESPACES.values = {(): len(self._stale.keys() | self._scans.keys())}
        self._publish()

    def _observe_namespace(self, name: str, found: Json | None) -> None:
        before = self._world.namespaces.get(name)
        if found and "deletionTimestamp" not in found["metadata"]:
            self._world.add(found)
            self._mark([name] if self._world.namespaces[name] != before else ())
            return
        self._world.remove("Namespace", "", name)
        self._stale.pop(name, None)
        self._scans.pop(name, None)
        self._due.pop(name, None)
        self._totals -= self._counts.pop(name, Counter())
        for names in self._awaited.values():
            names.discard(name)

    def _observe_rules(self, kind: str, key: Key, found: Json | None) -> None:
        known, index = self._stored.pop((kind, key), None), self._world.index
        if found:
            metadata, status = found["metadata"], found.get("status") or {}
            observed = status.get("observedGeneration") == metadata["generation"]
            stored = _Stored(metadata["uid"], metadata["generation"], observed, status.get("violations"))
            self._stored[kind, key] = stored
            if known and known[:2] == stored[:2]:
                return

        def compiled() -> Policy | PolicyException | None:
            return index.exceptions.get(key.name) if kind == EXCEPTION else index.policies.get(PolicyId(*key))

        before = compiled()
        self._world.add(found) if found else self._world.remove(kind, *key)
        self._changed += filter(None, (before, compiled()))

    def _mark(self, names: Iterable[str]) -> None:
        self._stale.update(dict.fromkeys(names))

    def _mark_changed(self) -> None:
        changed, self._changed = self._changed, []
        touched: dict[PolicyId, set[str]] = {}
        for each in changed:
            checkpoint()
            names = self._bound_by(each)
            self._mark(names)
            if isinstance(each, Policy):
                touched.setdefault(each.id, set(self._awaited.get(each.id, ()))).update(names)
        self._awaited = {policy: names for policy, names in (self._awaited | touched).items() if names}

    def _bound_by(self, each: Policy | PolicyException) -> list[str]:
        known = self._world.namespaces
        near: Iterable[str] = known if each.namespaces.prefixes else each.namespaces.literals
        if isinstance(each, Policy):
            near = known if each.namespace_selector is not None else (each.id.namespace, *near)
        return [name for name in near if name in known and each.binds_namespace(known[name])]

    def _start_scans(self) -> bool:
        """What a change has touched goes before what is only due. Returns whether there is a scan to go on with."""
        while len(self._scans) < MAX_SCANS:
            name = next((name for name in self._stale if name not in self._scans), None)
            name = name or min(self._due, key=self._due.__getitem__, default=None)
            if name is None or (name not in self._stale and self._due[name] > time.monotonic()):
                break
            self._stale.pop(name, None)
            self._due.pop(name, None)
            awaited_by = [names for names in self._awaited.values() if name in names]
            self._scans[name] = _Scan(report_on(self._client, self._world, name), awaited_by)
        return bool(self._scans)

    def _take_turn(self, name: str) -> None:
        scan, end = self._scans.pop(name), time.monotonic() + TURN_SECONDS
        try:
            while time.monotonic() < end:
                checkpoint()
                next(scan.steps)
            self._scans[name] = scan
        except StopIteration as done:
            self._totals.subtract(self._counts.get(name, ()))
            self._totals.update(done.value)
            self._counts[name], self._due[name] = done.value, time.monotonic() + self._interval
            for names in scan.awaited_by:
                names.discard(name)
        except Exception as error:  # one namespace never stops the rest
            fields = {"namespace": name, "error": str(error)}
            log.warning("cannot report on a namespace", extra=fields, exc_info=not isinstance(error, ApiError))
            self._due[name] = time.monotonic() + RETRY_SECONDS

    def _publish(self) -> None:
        if time.monotonic() < self._publish_at:
            return
        values, errors = Counter[tuple[str]](), list[ApiError]()
        for (kind, key), stored in self._stored.items():
            policy = PolicyId(*key)
            count = stored.violations if self._awaited.get(policy) else self._totals[policy]
            if kind == EXCEPTION or count is None:
                continue
            values[("(team)" if key.namespace else key.name,)] += count
            if count != stored.violations and stored.observed and not errors:
                checkpoint()
                body = {"metadata": {"uid": stored.uid}, "status": {"violations": count}}
                try:
                    self._client.patch(path(kind, *key, "status"), body, timeout=5)
                except ApiError as error:
                    # If the policy has been replaced or has gone, the watch is about to say so.
                    errors += [] if error.status in (404, 409, 422) else [error]
                else:
                    self._stored[kind, key] = stored._replace(violations=count)
        metrics.VIOLATIONS.values = values
        if errors:
            log.warning("cannot write a policy's violations", extra={"error": str(errors[0])})
        self._publish_at = time.monotonic() + RETRY_SECONDS if errors else -math.inf
