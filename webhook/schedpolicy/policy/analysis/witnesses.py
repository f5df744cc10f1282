"""The pods on which conflicts are looked for: a bare one, one for each selector, and one for each pair of selectors."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice
from typing import NamedTuple

from schedpolicy.api.names import Json
from schedpolicy.api.selectors import Labels, Requirement
from schedpolicy.pacing.checkpoints import checkpoint, paced
from schedpolicy.policy.model import Policy
from schedpolicy.policy.objects.node_constraints import by_key
from schedpolicy.policy.objects.patterns import EXAMPLE, covers
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes

# Enough for 141 selectors that could all meet on one pod. Pairs that exclude each other do not count.
MAX_PAIRS = 10_000

# A prefix that turns a resource into a label key, so one solver does both selectors. A key that is a pattern stands
# for any resource that matches it or, among a witness's labels, for one that no selector names.
_RESOURCE = "resource "

Target = tuple[Requirement, ...]


def target_of(policy: Policy) -> Target:
    """Returns what a pod must meet for the policy to bind it."""
    if not policy.resource_selector:
        return policy.pod_selector.requirements
    present, absent = policy.resource_selector
    return (
        *policy.pod_selector.requirements,
        *(Requirement(_RESOURCE + name, "Exists") for name in present.entries),
        *(Requirement(_RESOURCE + name, "DoesNotExist") for name in absent.entries),
    )


def exception_targets(policy: Policy) -> list[Target]:
    """Returns what a pod must meet for each of the policy's exceptions to apply."""
    return [(*target_of(policy), *exception.pod_selector.requirements) for exception in policy.exceptions]


def labels_for(requirements: Iterable[Requirement]) -> dict[str, str] | None:
    """Returns the fewest labels that meet the requirements, or None if no labels can."""
    labels, grouped = {}, by_key(requirements)
    for key, wanted in grouped.items():
        listed = [value for requirement in wanted for value in requirement.values]
        fresh = next(value for n in count() if (value := f"{EXAMPLE}{n or ''}") not in listed)
        fitting = [value for value in paced((None, *listed, fresh)) if all(r.accepts(value) for r in wanted)]
        if not fitting:
            return None
        if fitting[0] is not None:
            labels[key] = fitting[0]
    for pattern in (key for key in grouped if key.endswith("*")):
        if any(covers(pattern, key) for key in paced(labels) if key != pattern):
            if pattern not in labels:
                return None
            del labels[pattern]
    return labels


class Witness(NamedTuple):
    """A pod that has some labels, requests some resources, and says nothing else."""

    labels: Labels
    resources: tuple[str, ...] = ()

    @classmethod
    def of(cls, keys: Labels) -> "Witness":
        labels = {key: value for key, value in sorted(keys.items()) if not key.startswith(_RESOURCE)}
        return cls(labels, tuple(key.removeprefix(_RESOURCE) for key in sorted(keys) if key not in labels))

    def pod(self, namespace: str, classes: Classes) -> PolicyPod:
        pod = PolicyPod(namespace, self.labels, frozenset(self.resources))
        if filled := classes.global_default:
            return pod._replace(priority_class=filled.name, class_filled_in=True, priority=filled.value)
        return pod

    def manifest(self, namespace: str) -> Json:
        names = (name.replace("*", EXAMPLE if "/" in name else f"{EXAMPLE}/{EXAMPLE}") for name in self.resources)
        limits = {"resources": {"limits": dict.fromkeys(names, "1")}} if self.resources else {}
        metadata = {"name": "witness", "namespace": namespace} | ({"labels": dict(self.labels)} if self.labels else {})
        container = {"name": "main", "image": "registry.k8s.io/pause:3.10", **limits}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}}

    def __str__(self) -> str:
        labels = ",".join(f"{key}={value}" for key, value in self.labels.items())
        resources = ", ".join(self.resources)
        parts = [f"{word} {text}" for word, text in (("labelled", labels), ("requesting", resources)) if text]
        return f"a pod {' and '.join(parts)}" if parts else "a plain pod"


def witness_pods(targets: Sequence[Target]) -> dict[int, Witness]:
    """Returns the simplest witness for each set of targets that one meets. Bit i of a key stands for `targets[i]`."""
    table = _Table(targets)
    singles = (labels for labels in map(labels_for, ((), *targets)) if labels is not None)
    found: dict[int, Witness] = {}
    for source in (singles, islice(table.pairs(), MAX_PAIRS)):
        for labels in source:
            checkpoint()
            found.setdefault(table.met_by(labels), Witness.of(labels))
    return found


def excepted_pods(policies: Sequence[Policy]) -> list[Witness]:
    """Returns a pod under each exception, and one for each other selector that such a pod could meet too."""
    excepted = sorted({target for policy in policies for target in exception_targets(policy)})
    if not excepted:
        return []
    keys = {key for policy in policies for rule in policy.every_rule() for key in rule.default_labels()}
    others = {*map(target_of, policies), *((Requirement(key, "Exists"),) for key in keys)}.difference(excepted)
    found = witness_pods([*excepted, *sorted(others)])
    return [witness for met, witness in found.items() if met % (1 << len(excepted))]


def indexes(bits: int) -> Iterator[int]:
    """Yields the indexes of the bits that are set, highest first."""
    while bits:
        yield (index := bits.bit_length() - 1)
        bits ^= 1 << index


class _Table:
    """Indexes targets by label key, to tell quickly which of them some labels meet. A set of targets is a bit mask."""

    def __init__(self, targets: Sequence[Target]) -> None:
        self._targets = targets
        self._everything = (1 << len(targets)) - 1
        self._on_key: defaultdict[str, list[tuple[int, Requirement]]] = defaultdict(list)
        for index, target in enumerate(targets):
            for requirement in target:
                self._on_key[requirement.key].append((1 << index, requirement))
        self._rejections: dict[tuple[str, str | None], int] = {}
        self._patterns = [key for key in self._on_key if key.endswith("*")]
        # Each target is filed under one label that it needs, so a pod's few labels lead to all that it might meet.
        self._needs = [{r.key for r in target if not r.accepts(None)} for target in targets]
        self._filed: defaultdict[str | None, int] = defaultdict(int)
        for index, needs in enumerate(self._needs):
            self._filed[min(needs, key=lambda key: len(self._on_key[key]), default=None)] |= 1 << index

    def _rejecting(self, key: str, value: str | None) -> int:
        if (key, value) not in self._rejections:
            checkpoint()
            self._rejections[key, value] = sum({bit for bit, r in self._on_key[key] if not r.accepts(value)})
        return self._rejections[key, value]

    def met_by(self, labels: Labels) -> int:
        if self._patterns:
            labels = {p: EXAMPLE for p in paced(self._patterns) if any(covers(p, key) for key in labels)} | dict(labels)
        near, unmet = 0, 0
        for key in labels.keys() & self._on_key.keys():
            near |= self._filed[key]
            unmet |= self._rejecting(key, labels[key])
        lacking = (1 << index for index in indexes(near & ~unmet) if not self._needs[index] <= labels.keys())
        return (self._filed[None] | near) & ~unmet & ~sum(lacking)

    def pairs(self) -> Iterator[Labels]:
        for index, target in enumerate(self._targets):
            # Most selectors want different values of one label. No pod meets two of those, so skip such pairs in bulk.
            partners = (1 << index) - 1
            for key, _, values in (requirement for requirement in target if requirement.operator == "In"):
                ruled_out = self._everything
                for value in values:
                    ruled_out &= self._rejecting(key, value)
                partners &= ~ruled_out
            for other in indexes(partners):
                checkpoint()
                if (labels := labels_for((*target, *self._targets[other]))) is not None:
                    yield labels
