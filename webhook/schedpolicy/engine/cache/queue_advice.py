"""Finds what is legal in a tree of SchedulingQueues, but keeps a guarantee from meaning what it seems to."""

import math
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from typing import NamedTuple

from schedpolicy.api.claims import CLASS_RESOURCE
from schedpolicy.api.names import ROOT_QUEUE, Json
from schedpolicy.api.queue_tree import QueueTree
from schedpolicy.api.syntax import quote
from schedpolicy.crds.validation import Path
from schedpolicy.engine.cache.quota import guarantees, topmost_queues
from schedpolicy.engine.cache.units import is_device
from schedpolicy.engine.objects.queue_spec import PLAIN, QueueSpec
from schedpolicy.engine.objects.requests import Amounts, quantity
from schedpolicy.pacing.checkpoints import checkpoint
from schedpolicy.policy.objects.patterns import listing


class QueueAdvice(NamedTuple):
    queue: str
    path: Path
    code: str
    message: str
    causes: frozenset[str]  # the other queues whose specs lead to it


def advise_on_queues(
    raw: Mapping[str, Json], offered: Amounts | None = None, served: Container[str] = ()
) -> list[QueueAdvice]:
    """Advises on the queues whose `spec` is given, by name. An invalid one is left out.

    With what the nodes have `offered`, it includes `advise_on_capacity`.
    """
    tree = _Tree(raw)
    found = advise_on_capacity(tree.specs, offered or {}, served)
    for name, spec in tree.specs.items():
        checkpoint()
        found += _guarantees_past_max(tree, name)
        if "usageHalfLife" in raw[name] and not spec.fair:
            message = "has no effect, as only a queue with ordering: fair splits spare room by past use"
            found.append(QueueAdvice(name, ("spec", "usageHalfLife"), "idle-half-life", message, frozenset()))
        if top := tree.quota_top.get(name):
            found += _unlisted_resources(tree, name, top)
        if not top or (name == ROOT_QUEUE and not spec.quota):  # pods in no queue keep the laws of priority
            for resource in spec.max:
                found += _max_blocks_reclaim(tree, name, resource)
    return found


def advise_on_capacity(specs: Mapping[str, QueueSpec], offered: Amounts, served: Container[str]) -> list[QueueAdvice]:
    """Finds guarantees past what the nodes have in all, and resources that no node has. Without nodes, it finds none.

    Devices that come from claims are in no node's `allocatable`, so it leaves out DeviceClasses, and the extended
    resources that are `served` by one.
    """

    def judged(resource: str) -> bool:
        return resource not in served and not resource.startswith(CLASS_RESOURCE)

    if not any(offered.values()):
        return []
    found = [
        _unknown_resource(name, field, resource, offered)
        for name, spec in specs.items()
        for field, listed in (("guaranteed", spec.guaranteed), ("max", spec.max))
        for resource, amount in listed.items()
        if amount and judged(resource) and not offered.get(resource)
    ]
    tree = QueueTree({name: spec.parent for name, spec in specs.items()})
    totals = guarantees(tree, specs)
    for resource, total in totals[ROOT_QUEUE].items():
        if judged(resource) and 0 < offered.get(resource, 0) < total:
            message = (
                f"the queues are guaranteed {quantity(resource, total)} {resource} in all, but the nodes have "
                f"{quantity(resource, offered[resource])}, so they cannot all get their guarantees at once"
            )
            promised = frozenset(name for name, spec in specs.items() if spec.guaranteed.get(resource))
            path = "spec", "resources", "guaranteed", resource
            found += (QueueAdvice(name, path, "guarantees-past-nodes", message, promised) for name in sorted(promised))
    return found


def _unknown_resource(name: str, field: str, resource: str, offered: Amounts) -> QueueAdvice:
    effect = "nothing can be guaranteed of it" if field == "guaranteed" else "this max limits nothing"
    similar = get_close_matches(resource, [each for each, amount in offered.items() if amount], 1, 0.8)
    message = f"no node offers {quote(resource)}, so {effect}" + "".join(f"; did you mean {each}?" for each in similar)
    return QueueAdvice(name, ("spec", "resources", field, resource), "unknown-resource", message, frozenset())


class _Tree:
    """The valid queues, with their guarantees and which of them share by quota."""

    def __init__(self, raw: Mapping[str, Json]) -> None:
        self.specs: dict[str, QueueSpec] = {}
        for name, spec in sorted(raw.items()):
            checkpoint()
            with suppress(ValueError):
                self.specs[name] = QueueSpec.parse(name, spec)
        tree = QueueTree({name: spec.parent for name, spec in self.specs.items()})
        self.guarantees = guarantees(tree, self.specs)
        self.children = defaultdict[str, list[str]](list)
        self.quota_top = topmost_queues(tree, self.specs)
        for name, parent in tree.parents.items():
            self.children[parent].append(name)
        # For each topmost queue, and each resource under quota: the queues that list it.
        self.under_quota = defaultdict[str, dict[str, list[str]]](dict)
        for name, top in self.quota_top.items():
            for resource in self.specs.get(name, PLAIN).guaranteed:
                self.under_quota[top].setdefault(resource, []).append(name)

    def guaranteed_below(self, name: str, resource: str) -> list[str]:
        """The queues below one that have a guarantee of the resource, their own or their children's."""
        found = [name]
        for queue in found:
            checkpoint()
            found += (child for child in self.children[queue] if self.guarantees[child].get(resource))
        return found[1:]


def _guarantees_past_max(tree: _Tree, name: str) -> Iterator[QueueAdvice]:
    for resource, limit in tree.specs[name].max.items():
        total = sum(tree.guarantees[child].get(resource, 0) for child in tree.children[name])
        if total > limit:
            message = (
                f"the queues below it are guaranteed {quantity(resource, total)} in all, which passes this max of "
                f"{quantity(resource, limit)}, so they cannot all get their guarantees at once"
            )
            causes = frozenset(tree.guaranteed_below(name, resource))
            yield QueueAdvice(name, ("spec", "resources", "max", resource), "guarantees-past-max", message, causes)


def _unlisted_resources(tree: _Tree, name: str, top: str) -> Iterator[QueueAdvice]:
    """Finds resources that other queues are guaranteed, and this one is not. One with no guarantee means to borrow."""
    listers = tree.under_quota[top]
    if name != top and tree.specs[name].guaranteed and (missing := sorted(listers.keys() - tree.guarantees[name])):
        what = "some" if any(map(is_device, missing)) else "some, and no device,"
        others = sorted({listers[resource][0] for resource in missing})
        message = (
            f"lacks {listing(missing)}, which is under quota because of {listing(others)}; its guarantee of that is 0, "
            f"so each of its pods that requests {what} is only borrowing"
        )
        causes = frozenset([top, *others])
        yield QueueAdvice(name, ("spec", "resources", "guaranteed"), "unlisted-resource", message, causes)


def _max_blocks_reclaim(tree: _Tree, name: str, resource: str) -> Iterator[QueueAdvice]:
    """Finds a max that borrowers can keep full, as under `sharing: priority` a pod that would pass it evicts nobody."""
    limit, blocked = tree.specs[name].max[resource], []
    # Each queue, with the most that the queues beside it, and beside its ancestors, could use. Namespaces borrow too.
    pending = [(name, math.inf if name == ROOT_QUEUE else 0)]
    for parent, outside in pending:
        checkpoint()
        # A queue without a max can fill this one, and no more.
        most = {child: min(limit, tree.specs[child].max.get(resource, limit)) for child in tree.children[parent]}
        total = sum(most.values())
        for child in most:
            if guarantee := tree.guarantees[child].get(resource):
                others = outside + (0 if parent in tree.quota_top else total - most[child])
                if others and others + guarantee > limit and tree.specs[child].guaranteed.get(resource):
                    blocked.append(child)
                pending.append((child, others))
    if blocked:
        message = (
            f"while borrowers fill this max, the guarantee of {listing(sorted(blocked))} cannot be taken back, as a "
            f"pod that would pass a max evicts nobody under sharing: priority; set sharing: quota on {name}"
        )
        causes = frozenset([*blocked, *tree.children[name]])
        yield QueueAdvice(name, ("spec", "resources", "max", resource), "max-blocks-reclaim", message, causes)
