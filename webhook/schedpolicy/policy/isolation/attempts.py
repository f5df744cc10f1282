"""Builds a manifest that reaches one node under one candidate, or shows that there is none.

1. Start from a pod with the labels and requests that make this candidate bind it.
2. Repair it as `eval` would, so that it meets the rules that have nothing to do with nodes.
3. Add the tolerations of the node's taints, and then ever more node constraints, until the real evaluator admits the
   pod and leaves it able to run on the node.

The last constraints that step 3 tries are the strongest: all that is true of the node and that the pod may say. Any
other permitted constraints imply less and keep fewer defaults away, so if these fail, then all do.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import orjson

from schedpolicy.api.names import API_VERSION, TASK_GROUPS, TEAM_POLICY, Json
from schedpolicy.api.selectors import Requirement
from schedpolicy.api.taints import Taint, Toleration
from schedpolicy.policy.analysis.assumed_classes import most_permissive_classes
from schedpolicy.policy.analysis.witnesses import Witness
from schedpolicy.policy.dryrun.apiserver import SYSTEM_CLASSES, Cluster, Refused, arriving
from schedpolicy.policy.dryrun.preview import preview
from schedpolicy.policy.dryrun.repair import changed, repair
from schedpolicy.policy.evaluation.candidate import Candidate
from schedpolicy.policy.evaluation.satisfiability import satisfying_pod
from schedpolicy.policy.model import Policy, compile_policy
from schedpolicy.policy.objects.node import Node
from schedpolicy.policy.objects.node_constraints import by_key
from schedpolicy.policy.objects.parse import Platform, read_new
from schedpolicy.policy.objects.patterns import EXAMPLE, FRESH, listing
from schedpolicy.policy.objects.pinning import is_lifecycle
from schedpolicy.policy.objects.pod import PREFERRED, REQUIRED, PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.node_group import NodeRule, may_state
from schedpolicy.policy.rules.registry import group_of
from schedpolicy.workloads.built_in import GENERATED, pod_of, template_of, with_template

NAME = "witness"
_HOSTNAME = "kubernetes.io/hostname"
_HARMLESS = Requirement("example.com/no-such-label", "DoesNotExist")


class Sort(NamedTuple):
    """A sort of pod: all that decides which policies bind it."""

    selected_by: Witness
    daemon: bool = False

    def pod(self, namespace: str) -> PolicyPod:
        return self.selected_by.pod(namespace, Classes())._replace(daemon=self.daemon)

    def manifest(self, namespace: str, node: Node) -> Json:
        """Returns a Pod or a DaemonSet of this sort that says nothing else."""
        pod = self.selected_by.manifest(namespace)
        [container] = pod["spec"]["containers"]
        limits = container.get("resources", {}).get("limits", {})
        # Policies count what task groups declare, so the pod need not request what the node does not have.
        if lacking := {name: limits.pop(name) for name in list(limits) if name not in node.resources}:
            groups = [{"name": NAME, "minMember": 1, "minResource": lacking}]
            pod["metadata"]["annotations"] = {TASK_GROUPS: orjson.dumps(groups).decode()}
        if not limits:
            container.pop("resources", None)
        if not self.daemon:
            return pod
        labels = pod["metadata"].get("labels") or {"example.com/witness": "true"}  # a selector cannot be empty
        metadata = {"labels": labels} | {k: v for k, v in pod["metadata"].items() if k == "annotations"}
        spec = {"selector": {"matchLabels": labels}, "template": {"metadata": metadata, "spec": pod["spec"]}}
        identity = {"name": NAME, "namespace": namespace}
        return {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": identity, "spec": spec}

    def __str__(self) -> str:
        pod = str(self.selected_by)
        return pod.replace("a plain pod", "a pod").replace("a pod", "a DaemonSet", 1) if self.daemon else pod


class Asks(NamedTuple):
    """What a pod says in order to get onto a node."""

    tolerations: tuple[Toleration, ...] = ()
    selector: tuple[tuple[str, str], ...] = ()
    affinity: tuple[Requirement, ...] = ()
    prefers: bool = False  # it has a preferred term, which keeps a default one away
    node_name: str | None = None
    named_node: str | None = None  # in `matchFields`

    def written_into(self, workload: Json) -> Json:
        template = template_of(workload)
        spec = dict(template["spec"])
        if self.tolerations:
            spec["tolerations"] = [*spec.get("tolerations", ()), *(each.json() for each in self.tolerations)]
        if self.selector:
            spec["nodeSelector"] = spec.get("nodeSelector", {}) | dict(self.selector)
        if self.node_name:
            spec["nodeName"] = self.node_name
        term = {"matchExpressions": [each.json() for each in self.affinity]} if self.affinity else {}
        if self.named_node:
            term["matchFields"] = [Requirement("metadata.name", "In", (self.named_node,)).json()]
        affinity: Json = {REQUIRED: {"nodeSelectorTerms": [term]}} if term else {}
        if self.prefers:
            affinity[PREFERRED] = [{"weight": 1, "preference": {"matchExpressions": [_HARMLESS.json()]}}]
        if affinity:
            spec["affinity"] = spec.get("affinity", {}) | {"nodeAffinity": affinity}
        return with_template(workload, template | {"spec": spec})

    def words(self) -> list[str]:
        return [
            *["spec.nodeName"] * bool(self.node_name),
            *(f"the toleration {each}" for each in self.tolerations),
            *(f"the selector {key}={value}" for key, value in self.selector),
            *(f"the affinity {each}" for each in self.affinity if each != _HARMLESS),
            *["a node affinity"] * (self.prefers or _HARMLESS in self.affinity),
        ]


class Admitted(NamedTuple):
    """A workload whose pod the evaluator admitted, and which can then run on the node."""

    base: Json  # without the asks
    asks: Asks
    stored: Json  # its pod
    cluster: Cluster
    team_policy: Json | None  # what the tenant creates first
    untolerated: tuple[Taint, ...]  # lifecycle taints, for whose end the pod must wait

    @property
    def workload(self) -> Json:
        return self.asks.written_into(self.base)


class Obstacle(Enum):
    """Why no manifest was found."""

    RULES = auto()  # no pod of the candidate can be on the node
    DEFAULTS = auto()  # no new pod can, since the defaults lead it elsewhere; an updated one might
    UNKNOWN = auto()


@dataclass
class Attempt:
    """One sort of pod, one candidate that binds it, and one node that no barrier of that candidate closes."""

    namespace: str
    policies: Sequence[Policy]  # all that are in force in the namespace
    cluster: Cluster
    sort: Sort
    candidate: Candidate
    node: Node

    def succeed(self) -> Admitted | None:
        """Returns the plainest workload that gets there. One that need not wait for a taint's end comes first."""
        waiting = None
        for cluster in self._clusters():
            if base := self._repaired(cluster):
                for asks, team_policy in self._tries(base, cluster):
                    found = self._replay(base, asks, cluster, team_policy)
                    if found and not found.untolerated:
                        return self._pruned(found)
                    waiting = waiting or found
            if waiting:
                break
        return waiting and self._pruned(waiting)

    def aimed(self, found: Admitted) -> Admitted:
        """Returns the same workload narrowed to the node, if the policies permit a way to say that."""
        asks, labels = found.asks, self.node.labels
        selecting = (asks._replace(selector=(*asks.selector, label)) for label in labels.items())
        aims = [
            *(each for each in selecting if each.selector[-1][0] == _HOSTNAME),
            asks._replace(named_node=self.node.name),
            *[asks._replace(node_name=self.node.name)] * (not found.untolerated),
        ]
        replayed = (self._replay(found.base, aim, found.cluster, found.team_policy) for aim in aims)
        return next(filter(None, replayed), found)

    def survives(self, found: Admitted, more: Sequence[Policy]) -> bool:
        """Whether the workload gets there under these policies too."""
        stricter = replace(self, policies=[*self.policies, *more])
        return stricter._replay(found.base, found.asks, found.cluster, found.team_policy) is not None

    def obstacle(self) -> tuple[Obstacle, str]:
        """Says why `succeed` found nothing."""
        names = listing(policy.id for policy in self.candidate.policies)
        plain, classes = self.sort.pod(self.namespace), self._with_assumed_classes.classes
        groups = {group_of(name) for policy in self.candidate.policies for name in policy.rules} - {NodeRule.group}
        for group in sorted(groups):
            if satisfying_pod(group, self.candidate.imposed, plain, classes) is None:
                return Obstacle.RULES, f"no pod satisfies the rule {group[0]} of {names}"
        manifest = self.strongest.written_into(Witness({}).manifest(self.namespace))
        pod = read_new(manifest, self.namespace, classes, self.cluster.platform)
        for violation in self.candidate.violations(pod):
            if violation.rule in NodeRule.group:
                return Obstacle.RULES, f"{violation.policy} needs node constraints that the pod may not state"
        trial = self.candidate.attempt(pod, classes)
        rules = [*(each.rule for each in trial.violations), *(tie[0].change.slot[0] for tie in trial.ties)]
        if not self.node.matches(trial.pod) or any(rule in NodeRule.group for rule in rules):
            return Obstacle.DEFAULTS, f"the defaults of {names} keep a pod off, and it may not state others"
        return Obstacle.UNKNOWN, f"{names} may let {self.sort} in, but no such manifest was found"

    @cached_property
    def strongest(self) -> Asks:
        """All that is true of the node in the labels that the policies read, and that the pod may state."""
        rules = NodeRule.among(rule for policy in self.candidate.policies for rule in policy.rules.values())
        judges = [
            (rule, imposed)
            for policy, imposed in self.candidate.imposed.items()
            for rule in NodeRule.among(policy.rules.values())
            if rule.judges_imposed
        ]
        may_require = all(rule.permits_affinity("required") for rule in rules)
        selector, affinity = [], {each for rule in rules for each in rule.imposed if may_state(each, judges)}
        for key, requirements in sorted(by_key(node_requirements(self.policies)).items()):
            value = self.node.labels.get(key)
            others = sorted({each for requirement in requirements for each in requirement.values} - {value})
            if value is not None and all(rule.permits_label(key, value) for rule in rules):
                selector.append((key, value))
            elif may_require and value is None:
                affinity.add(Requirement(key, "DoesNotExist"))
            elif may_require and others:
                affinity.add(Requirement(key, "NotIn", tuple(others)))
        stated = (*sorted(affinity), *[_HARMLESS] * may_require)
        return Asks((), tuple(selector), stated, all(rule.permits_affinity("preferred") for rule in rules))

    def tolerations(self, taints: Iterable[Taint]) -> tuple[Toleration, ...]:
        """Returns the toleration for each taint that is the easiest to get admitted."""
        unjudged = sorted(self.cluster.platform.extra, key=repr)
        return tuple(next((t for t in unjudged if t.tolerates(taint)), Toleration.of(taint)) for taint in taints)

    def _tries(self, base: Json, cluster: Cluster) -> Iterator[tuple[Asks, Json | None]]:
        """Yields what to ask for, the least first, each with the team policy to create beforehand."""
        given = self.candidate.attempt(arriving(pod_of(base, self.namespace), cluster), cluster.classes).pod
        strongest, taints = self.strongest, self.node.taints
        if not self.sort.daemon:  # that controller passes over a node unless the template itself tolerates its taints
            taints = tuple(taint for taint in taints if not any(t.tolerates(taint) for t in given.tolerations))
        everything = Asks(self.tolerations(taints))
        lasting = Asks(self.tolerations(taint for taint in taints if not is_lifecycle(taint)))
        # A default for a key is lost once the pod states any toleration with that key, so all may need stating.
        stated = Asks(self.tolerations(taint for taint in self.node.taints if not is_lifecycle(taint)))
        needed = {r.key for p in self.candidate.policies for rule in p.rules.values() for r in rule.demanded}
        needed = needed.difference(given.node_selector).union(
            key for key, value in given.node_selector.items() if self.node.labels.get(key) != value
        )
        selector = tuple(label for label in strongest.selector if label[0] in needed)
        constraints = (Asks(selector=selector), Asks(selector=strongest.selector), strongest)
        pinned = [stated._replace(node_name=self.node.name)] * (everything != lasting and not self.sort.daemon)
        for team_policy in (None, *self._team_policies()):
            for asks in dict.fromkeys((everything, *pinned, lasting, stated)):
                for each in dict.fromkeys(constraints):
                    yield each._replace(tolerations=asks.tolerations, node_name=asks.node_name), team_policy

    def _pruned(self, found: Admitted) -> Admitted:
        """Returns the workload less each node constraint that it gets there without."""
        for part in (*reversed(found.asks.affinity), *found.asks.selector, *[PREFERRED] * found.asks.prefers):
            fewer = found.asks._replace(
                selector=tuple(each for each in found.asks.selector if each != part),
                affinity=tuple(each for each in found.asks.affinity if each != part),
                prefers=found.asks.prefers and part != PREFERRED,
            )
            found = self._replay(found.base, fewer, found.cluster, found.team_policy) or found
        return found

    def _team_policies(self) -> Iterator[Json]:
        """Yields team policies that could make the alternatives fail which come before the candidate's own."""
        if not self.candidate.alternative:
            return
        wanted = by_key(each for each in node_requirements(self.policies) if each.operator == "In")
        denied = {
            key: values
            for key, listed in wanted.items()
            if (values := sorted({value for each in listed for value in each.values} - {self.node.labels.get(key)}))
        }
        for rules in ({"nodeSelectors": {"denied": denied}}, {"nodeAffinities": {"denied": [{"type": "required"}]}}):
            metadata = {"name": NAME, "namespace": self.namespace}
            yield {"apiVersion": API_VERSION, "kind": TEAM_POLICY, "metadata": metadata, "spec": {"rules": rules}}

    def _replay(self, base: Json, asks: Asks, cluster: Cluster, team_policy: Json | None) -> Admitted | None:
        policies = [*self.policies, compile_policy(team_policy)] if team_policy else self.policies
        try:
            creation = preview(asks.written_into(base), self.namespace, policies, cluster).creation
        except Refused:
            return None
        stored = read_new(creation.stored, self.namespace, cluster.classes, Platform())
        node = self.node._replace(name=GENERATED) if self.sort.daemon else self.node
        untolerated = tuple(
            taint
            for taint in node.taints
            if not any(toleration.tolerates(taint) for toleration in stored.tolerations)
            and not (asks.node_name and taint.effect == "NoSchedule")
        )
        if creation.admitted and node.matches(stored) and all(map(is_lifecycle, untolerated)):
            return Admitted(base, asks, creation.stored, cluster, team_policy, untolerated)
        return None

    def _repaired(self, cluster: Cluster) -> Json | None:
        """Returns a workload of the sort that meets the candidate's rules, apart from those on nodes."""
        workload = self.sort.manifest(self.namespace, self.node)
        others = [
            replace(policy, rules=rules)
            for policy in self.candidate.policies
            if (rules := {name: rule for name, rule in policy.rules.items() if name not in NodeRule.group})
        ]
        if not others or (seen := preview(workload, self.namespace, others, cluster)).creation.admitted:
            return workload
        steps = repair(seen, lambda each: self._suits(each, others, cluster))
        return None if steps is None else changed(seen, steps)

    def _suits(self, workload: Json, policies: Sequence[Policy], cluster: Cluster) -> bool:
        """Whether the workload is admitted, with no RuntimeClass that would lead it to other nodes."""
        try:
            creation = preview(workload, self.namespace, policies, cluster).creation
        except Refused:
            return False
        return creation.admitted and creation.stored["spec"].get("nodeSelector", {}).items() <= self.node.labels.items()

    def _clusters(self) -> Iterator[Cluster]:
        """Yields the cluster as it is, and as it would be with the PriorityClasses that the policies permit.

        No proof should rest on a class that is missing, as files often leave the classes out.
        """
        if self.cluster.classes.known.keys() - {each.name for each in SYSTEM_CLASSES}:
            yield self.cluster
        yield self._with_assumed_classes

    @cached_property
    def _with_assumed_classes(self) -> Cluster:
        if not any(rule.reads_class for policy in self.candidate.policies for rule in policy.rules.values()):
            return self.cluster
        assumed = most_permissive_classes(self.candidate.policies)[1].known.values()
        named = (each._replace(name=each.name.replace(FRESH, EXAMPLE)) for each in assumed)
        return replace(self.cluster, classes=Classes([*named, *self.cluster.classes.known.values()]))


def node_requirements(policies: Iterable[Policy]) -> list[Requirement]:
    """Returns all that the policies and their exceptions require of a node's labels, or give as a default."""
    rules = NodeRule.among(rule for policy in policies for rule in policy.every_rule())
    return [requirement for rule in rules for _, requirement in rule.node_requirements()]
