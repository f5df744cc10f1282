"""Decides which namespaces to judge again, and hands each policy's violations and risks to the status.

Pods are not watched. They are listed a namespace at a time, so memory follows the largest namespace, not the cluster.
"""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import NamedTuple

from schedpolicy.api.names import Json
from schedpolicy.controller import metrics
from schedpolicy.controller.assessments import NamespaceReport, Totals
from schedpolicy.controller.conditions import Assessment
from schedpolicy.controller.gate_keeper import GateSettings
from schedpolicy.controller.namespace_report import report_on
from schedpolicy.controller.pacing import Pacer, work_for
from schedpolicy.controller.watches import Watches
from schedpolicy.inspection.nodes import trimmed
from schedpolicy.inspection.risks.empty_nodes import EmptyNodes
from schedpolicy.inspection.world import World
from schedpolicy.kube.client import ApiError, Client
from schedpolicy.kube.handlers import ByKey, ObjectKey
from schedpolicy.kube.reflector import Reflector
from schedpolicy.pacing.checkpoints import checkpoint, with_hook
from schedpolicy.pacing.pausable import Pausable
from schedpolicy.policy.index import bound_by_any
from schedpolicy.policy.model import Policy, PolicyId
from schedpolicy.policy.rules.priority_class_names import PriorityClassNames
from schedpolicy.policy.store import ObjectId, StoreChange

log = logging.getLogger(__name__)

PAUSE_SECONDS = 0.25  # between looks at what has changed
SLICE_CHECKPOINTS = 500
MAX_SCANS = 3  # namespaces take turns, so that a large one holds up no other
RETRY_SECONDS = 5
NODE_SECONDS = 2  # after a node's change, so that a burst of them costs one scan

Publish = Callable[[Mapping[PolicyId, Assessment]], None]


class _Scan(NamedTuple):
    """A namespace's scan in progress, and the policies' sets of awaited namespaces that its end takes it out of."""

    work: Pausable[NamespaceReport]
    awaited_by: list[set[str]]


def report_while_leading(
    watches: Watches,
    settings: GateSettings,
    interval: float,
    publish: Publish,
    client: Client,
    leading: Callable[[], bool],
) -> None:
    """Keeps the reports until `leading` is false. `interval` is the longest time between a namespace's scans."""
    nodes, changed_nodes, pacer = dict[str, Json](), deque[str](), Pacer()

    def take_node(key: ObjectKey, found: Json | None) -> None:
        if (node := found and trimmed(found)) != nodes.get(key.name):
            nodes.update({key.name: node}) if node else nodes.pop(key.name)
            changed_nodes.append(key.name)

    world = World(settings.scope, settings.platform, stored_nodes=lambda: nodes)
    feed, reporter = watches.subscribe(world), Reporter(client, world, interval)
    reflector = Reflector(client, "Node", ByKey(take_node)).start()

    def run() -> None:
        while leading():
            connected = feed.connected and reflector.connected.is_set()
            pacer.idle(0 if connected and reporter.busy else PAUSE_SECONDS)
            if connected:
                reporter.observe(feed.take(), {changed_nodes.popleft() for _ in range(len(changed_nodes))})
                work_for(PAUSE_SECONDS, reporter.next_slice)
                publish(reporter.assessments())

    try:
        with_hook(pacer, run)
    finally:
        reflector.stop()
        feed.close()
        reporter.close()


class Reporter:
    """Owns the scans in progress, and their results. Each namespace is stale, being scanned, or due at some time.

    A policy gets no assessment while it awaits a namespace that has yet to be judged by its latest spec.
    """

    def __init__(self, client: Client, world: World, interval: float) -> None:
        self._client, self._world, self._interval = client, world, interval
        self._stale: dict[str, None] = {}  # namespaces that a change has touched, oldest first
        self._due: dict[str, float] = {}  # when each of the others is judged again
        self._scans: dict[str, _Scan] = {}
        self._awaited: dict[PolicyId, set[str]] = {}
        self._risks_changed: dict[str, float] = {}  # when each namespace's last did
        self._totals, self._nodes = Totals(), EmptyNodes()

    @property
    def busy(self) -> bool:
        return bool(self._scans or self._stale)

    def observe(self, changes: Iterable[StoreChange], nodes: set[str]) -> None:
        """Takes the changes that the world has just had, and the names of the nodes that have changed."""
        binders = [*self._world.index.set_time(time.time())]
        policies: list[Policy] = []
        for change in changes:
            checkpoint()
            if change.id.kind == "Namespace":
                self._observe_namespace(change)
            elif change.binders:
                policies += (each for each in change.binders if isinstance(each, Policy))
                binders += (each for each in change.binders if not isinstance(each, Policy))
            elif change.matters:
                self._mark(self._world.namespaces)
        if binders:
            self._mark(each.name for each in bound_by_any(binders, self._world.namespaces.values()))
        self._await(policies)
        if nodes:
            soon = time.monotonic() + NODE_SECONDS
            for name, report in self._totals.reports.items():
                if report.risks or not nodes.isdisjoint(report.nodes):
                    self._due[name] = min(self._due.get(name, soon), soon)

    def next_slice(self) -> bool:
        """Gives the next scan a slice. Returns whether there was one."""
        self._start_scans()
        if not self._scans:
            return False
        scan = self._scans.pop(name := next(iter(self._scans)))
        try:
            if not scan.work.run(SLICE_CHECKPOINTS):
                self._scans[name] = scan
                return True
        except Exception as error:  # one namespace never stops the rest
            fields = {"namespace": name, "error": str(error)}
            log.warning("cannot report on a namespace", extra=fields, exc_info=not isinstance(error, ApiError))
            self._due[name] = time.monotonic() + RETRY_SECONDS
            return True
        self._finish(name, scan.work.result)
        for names in scan.awaited_by:
            names.discard(name)
        return True

    def assessments(self) -> dict[PolicyId, Assessment]:
        """Returns the assessment of each policy that awaits no namespace. It also brings the metrics up to date."""
        found, counts = {}, Counter[tuple[str]]()
        for policy in self._world.specs:
            record = self._world.records[ObjectId(policy.kind, *policy)]
            count = (record.manifest.get("status") or {}).get("violations")
            if not self._awaited.get(policy):
                count = self._totals.violations[policy]
                found[policy] = Assessment(record.version, count, self._totals.risks().get(policy, ()))
            if count is not None:
                counts[("(team)" if policy.namespace else policy.name,)] += count
        metrics.VIOLATIONS.values = counts
        metrics.PENDING_NAMESPACES.values = {(): len(self._stale.keys() | self._scans.keys())}
        return found

    def close(self) -> None:
        while self._scans:
            self._scans.popitem()[1].work.cancel()
        metrics.VIOLATIONS.values = metrics.PENDING_NAMESPACES.values = {}

    def _finish(self, name: str, report: NamespaceReport) -> None:
        """Keeps a report. One with risks is made again soon, and ever less often, since a pipeline may await a cure."""
        now, delay = time.monotonic(), self._interval
        if self._totals.put(name, report) or name not in self._risks_changed:
            self._risks_changed[name] = now
        if report.risks or report.ranks.laggards:
            delay = min(delay, max(RETRY_SECONDS, now - self._risks_changed[name]))
        self._due.setdefault(name, now + delay)

    def _observe_namespace(self, change: StoreChange) -> None:
        name = change.id.name
        if self._is_active(name):
            self._mark([name] if change.matters else ())
            return
        self._stale.pop(name, None)
        self._due.pop(name, None)
        self._risks_changed.pop(name, None)
        self._totals.put(name, None)
        if scan := self._scans.pop(name, None):
            scan.work.cancel()
        for names in self._awaited.values():
            names.discard(name)

    def _is_active(self, namespace: str) -> bool:
        record = self._world.records.get(ObjectId("Namespace", "", namespace))
        return record is not None and "deletionTimestamp" not in record.manifest["metadata"]

    def _mark(self, names: Iterable[str]) -> None:
        self._stale.update(dict.fromkeys(filter(self._is_active, names)))

    def _await(self, policies: list[Policy]) -> None:
        """Marks the namespaces of policies that have changed, and holds their assessments until those are judged."""
        touched: dict[PolicyId, set[str]] = {}
        for policy in policies:
            checkpoint()
            self._mark(names := self._bound_by(policy))
            touched.setdefault(policy.id, set(self._awaited.get(policy.id, ()))).update(names)
        # A default class can outrank pods anywhere, so it also waits for what came with it, such as another's default.
        for policy in policies:
            if policy.default_of(PriorityClassNames.name) or PriorityClassNames.name in (policy.templates or ()):
                touched[policy.id].update(self._stale)
        self._awaited = {policy: names for policy, names in (self._awaited | touched).items() if names}

    def _bound_by(self, policy: Policy) -> list[str]:
        known = self._world.namespaces
        anywhere = policy.namespaces.prefixes or policy.namespace_selector is not None
        near = known if anywhere else (policy.id.namespace, *policy.namespaces.literals)
        return [
            name for name in near if name in known and policy.binds_namespace(known[name]) and self._is_active(name)
        ]

    def _start_scans(self) -> None:
        """Fills the free turns. What a change has touched goes before what is only due."""
        while len(self._scans) < MAX_SCANS:
            name = next((name for name in self._stale if name not in self._scans), None)
            name = name or min(self._due.keys() - self._scans.keys(), key=self._due.__getitem__, default=None)
            if name is None or (name not in self._stale and self._due[name] > time.monotonic()):
                break
            self._stale.pop(name, None)
            self._due.pop(name, None)
            work = Pausable(partial(report_on, self._client, self._world.only(name), name, self._nodes))
            self._scans[name] = _Scan(work, [names for names in self._awaited.values() if name in names])
