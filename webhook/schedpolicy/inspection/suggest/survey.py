"""Groups pods, templates and budgets by namespace or by a namespace label, and writes a policy for each group."""

import hashlib
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from schedpolicy.api.evictions import BUDGET
from schedpolicy.api.names import API_VERSION, CLUSTER_POLICY, Json
from schedpolicy.inspection import stored
from schedpolicy.inspection.budgets import Budgets
from schedpolicy.inspection.findings import Workload
from schedpolicy.inspection.suggest.usage import Usage
from schedpolicy.inspection.world import World
from schedpolicy.kube.client import ApiError
from schedpolicy.policy.analysis.impact import Running
from schedpolicy.policy.analysis.validation import policy_problems
from schedpolicy.policy.dryrun.apiserver import Refused
from schedpolicy.policy.evaluation import evaluate
from schedpolicy.policy.evaluation.enforcement import enforced
from schedpolicy.policy.model import Policy, PolicyId
from schedpolicy.policy.objects.patterns import listing
from schedpolicy.policy.objects.pinning import pinned
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.rules.base import Rule
from schedpolicy.workloads.registry import templates_in


class Suggestion(NamedTuple):
    policy: Json
    comments: list[str]  # each is one line


class Survey:
    """Owns a `Usage` for each group of namespaces. It is given the budgets first, and then pods and templates.

    The policies that are there already count: the suggested ones allow what those add to pods.
    """

    def __init__(self, world: World, label: str | None) -> None:
        self.notes: list[str] = []
        self._world, self._label, self._cluster = world, label, world.cluster()
        self._groups: dict[str, Usage] = {}  # by the namespace's name, or by its label's value
        self._namespaces: set[str] = set()  # those with workloads
        self._budgets = Budgets()

    def add(self, found: Json, *, is_stored: bool = True) -> None:
        """Takes an object of any kind. A Pod that is not stored has yet to be admitted. Raises ApiError."""
        try:
            if found["kind"] == BUDGET:
                self._budgets.add(found)
            elif found["kind"] == "Pod" and is_stored:
                self._add_pod(found)
            else:
                self._add_templates(found)
        except ApiError:
            raise
        except Exception as error:  # one bad object never stops the rest
            why = f"the API server refuses its pods: {error}" if isinstance(error, Refused) else f"{error!r:.200}"
            self.notes.append(f"{_itself(found).in_full} was left out: {why}")

    def suggestions(self) -> Iterator[Suggestion]:
        for budget, _, _ in self._budgets.blocking():
            if usage := self._usage(budget.namespace):
                usage.add_budget(budget)
        for group, usage in sorted(self._groups.items()):
            yield self._suggest(group, usage)

    def left_out(self) -> list[str]:
        """The namespaces that get no policy, though they are not exempt."""
        names = self._namespaces.union(self._world.namespaces)
        return sorted(n for n in names if self._group(n) not in self._groups and not self._world.scope.exempt.covers(n))

    def _add_pod(self, pod: Json) -> None:
        if stored.is_live(pod) and (usage := self._usage(pod["metadata"]["namespace"])):
            self._budgets.count(pod)
            running, workload = Running.read(pod, self._world.platform), Workload.of(pod)
            usage.add(workload, self._on_its_node(running.pod))
            usage.allow(self._on_its_node(self._admitted(running.replacement(self._cluster.classes))))

    def _add_templates(self, found: Json) -> None:
        namespace = found["metadata"]["namespace"]
        for template in templates_in(found):
            if (not template.built_in or stored.creates_pods(found)) and (usage := self._usage(namespace)):
                body = template.workload | {"metadata": template.workload["metadata"] | {"namespace": namespace}}
                self._budgets.count(body)
                pod = stored.next_pod(body, self._others(namespace), self._cluster)[0].pod
                usage.add(_itself(found), pinned(self._admitted(pod), self._world.node_taints, self._world.platform))

    def _on_its_node(self, pod: PolicyPod) -> PolicyPod:
        return pinned(pod, lambda name: self._world.node_taints(name) or (), self._world.platform)

    def _admitted(self, pod: PolicyPod) -> PolicyPod:
        policies = enforced(self._others(pod.namespace))
        return evaluate.admit(pod, policies, self._cluster.classes).pod if policies else pod

    def _others(self, namespace: str) -> list[Policy]:
        """The policies that bind a namespace, other than the one that the suggestion would replace."""
        own = PolicyId("", _policy_name(self._group(namespace) or ""))
        return [policy for policy in self._world.would_bind(namespace) if policy.id != own]

    def _group(self, namespace: str) -> str | None:
        if self._world.scope.exempt.covers(namespace):
            return None
        return self._world.namespace(namespace).labels.get(self._label) if self._label else namespace

    def _usage(self, namespace: str) -> Usage | None:
        self._namespaces.add(namespace)
        if (group := self._group(namespace)) is None:
            return None
        return self._groups.get(group) or self._groups.setdefault(group, Usage())

    def _suggest(self, group: str, usage: Usage) -> Suggestion:
        names = [n for n in self._world.namespaces if self._group(n) == group] if self._label else [group]
        others = [rule for name in names for policy in self._others(name) for rule in policy.every_rule()]
        for change in (change for rule in others for change in rule.every_default()):
            usage.allow(change.apply(PolicyPod(), self._cluster.classes))
        default = self._default_class(usage, others)
        if not default and (filled_in := self._cluster.classes.global_default):
            usage.allow(PolicyPod(priority_class=filled_in.name))
        rules = usage.rules(self._world.may_have_class)
        rules["priorityClassNames"] |= {"default": default} if default else {}
        binds = {"namespaceSelector": {"matchLabels": {self._label: group}}} if self._label else {"namespaces": [group]}
        head = {"apiVersion": API_VERSION, "kind": CLUSTER_POLICY, "metadata": {"name": _policy_name(group)}}
        policy, comments = head | {"spec": binds | {"enforcement": "warn", "rules": rules}}, list(_comments(usage))
        while problems := [p for p in policy_problems(policy, self._world.platform) if p.path[1:2] == ("rules",)]:
            del rules[rule := str(problems[0].path[2])]
            comments.append(f"There is no rule {rule}, as what the pods use cannot be written as one.")
        return Suggestion(policy, comments)

    def _default_class(self, usage: Usage, others: list[Rule]) -> str | None:
        """The class that all of a group's pods share, if it exists and the other policies' rules permit it."""
        name, *rest = usage.classes or [None]
        if rest or not (name and self._world.may_have_class(name)):
            return None
        found = self._cluster.classes.get(name)
        pod = PolicyPod(priority_class=name, priority=found.value if found else 0)
        return None if any(b for rule in others if rule.reads_class for b in rule.breaches(pod, frozenset())) else name


def _itself(found: Json) -> Workload:
    return Workload.of({"kind": found["kind"], "metadata": {"name": ""} | found["metadata"] | {"ownerReferences": []}})


def _policy_name(group: str) -> str:
    """A valid name that no other group gets. A label's value may have characters that a name may not."""
    slug = re.sub("[^a-z0-9]+", "-", group.lower()).strip("-")
    if re.fullmatch("[a-z0-9][-a-z0-9]*", group):
        return f"suggested-{group}"
    return "-".join(filter(None, ("suggested", slug, hashlib.sha256(group.encode()).hexdigest()[:6])))


def _comments(usage: Usage) -> Iterator[str]:
    for danger, workloads in sorted(usage.dangers.items()):
        yield f"DANGEROUS: {listing(each.in_full for each in sorted(workloads))}: {danger}"
    if 0 < usage.longest_deadline < math.inf:
        rule = f"activeDeadlineSeconds: {{max: {usage.longest_deadline}}}"
        yield f"Every pod has a deadline. A policy that selects the batch pods could have {rule}"
