"""Sentences about nodes: how many fail which filter."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

import numpy as np

from schedpolicy.engine.cache.nodes import Mask
from schedpolicy.engine.cycle.findings import Findings
from schedpolicy.engine.placement.placer import FitError
from schedpolicy.engine.plugins.interface import Check
from schedpolicy.engine.plugins.node_resources_fit import RoomCheck
from schedpolicy.engine.preemption.evaluator import Plan

_NAMED_CAUSES = 8


def cause(found: Findings, error: FitError) -> tuple[str, Hashable]:
    """Why a pod fits no node: in words, and as a gist that leaves the numbers out."""
    if error.refusal:
        return str(error.refusal), str(error.refusal)
    present = found.cluster.nodes.present
    causes = count_causes(present, error.checks)
    return describe(present, causes), frozenset(causes)


def advice(found: Findings, error: FitError) -> Iterator[str]:
    """What the plugins have to add."""
    for plugin in found.framework.pipeline(error.pod).post_filters:
        if remark := plugin.post_filter(error.pod, error.checks):
            yield str(remark)


def where(plan: Plan) -> str:
    """Names the plan's node, or counts its nodes."""
    nodes = {node.name for _, node in plan.places}
    return f"node {min(nodes)}" if len(nodes) == 1 else f"{len(nodes)} nodes"


def count_causes(present: Mask, checks: Iterable[Check]) -> Counter[str]:
    """Counts each node under the first check that it fails, or under each resource that it is short of."""
    causes: Counter[str] = Counter()
    left = judged = present
    after_room = False
    for check in checks:
        if not (after_room and isinstance(check, RoomCheck)):
            judged = left
        after_room = isinstance(check, RoomCheck)
        if count := int(np.count_nonzero(judged & ~check.passes)):
            causes[check.cause] += count
            left = left & check.passes
    return causes


def describe(present: Mask, causes: Counter[str]) -> str:
    total = int(np.count_nonzero(present))
    if not total:
        return "the cluster has no nodes"
    listed = [f"{count} {cause}" for cause, count in causes.most_common(_NAMED_CAUSES)]
    return f"0/{total} nodes are available: {', '.join(listed)}{', ...' if len(causes) > len(listed) else ''}"
