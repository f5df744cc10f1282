"""Predicts the semantic conflicts in a namespace. Each comes with a witness: a pod that the evaluator has denied.

Trying every witness on every policy would cost the cube of their number. But groups of rules are independent, so each
group is screened by itself, once for each set of its policies that some witness meets, whatever the namespace. Only the
witnesses that the screening suspects go through the evaluator. So do those under an exception, which screening ignores.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

from schedpolicy.api.selectors import Requirement
from schedpolicy.pacing.checkpoints import checkpoint
from schedpolicy.policy.analysis.assumed_classes import most_permissive_classes
from schedpolicy.policy.analysis.memo import Memo
from schedpolicy.policy.analysis.witnesses import Target, Witness, excepted_pods, target_of, witness_pods
from schedpolicy.policy.evaluation import evaluate
from schedpolicy.policy.evaluation.candidate import Candidate, candidates
from schedpolicy.policy.evaluation.conflicts import Conflict, every_conflict
from schedpolicy.policy.evaluation.enforcement import enforced
from schedpolicy.policy.model import Policy, PolicyId
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.admission import Group
from schedpolicy.policy.rules.registry import group_of

Policies = tuple[Policy, ...]


class Prediction(NamedTuple):
    """A conflict that a pod would meet, with such a pod."""

    conflict: Conflict
    witness: Witness
    latent: bool  # it denies nothing until a `warn` or `audit` policy is enforced

    def describe(self, namespaces: Sequence[str]) -> str:
        more = f" and {len(namespaces) - 1} more" if len(namespaces) > 1 else ""
        when = "once enforced, " if self.latent else ""
        return f"{when}in namespace {namespaces[0]}{more}, {self.witness} meets a {self.conflict}"


def stages(policies: Sequence[Policy]) -> Iterator[tuple[list[Policy], bool]]:
    """Yields the sets of policies that admission evaluates in turn, each with whether some of it is not enforced."""
    yield enforced(policies), False
    levels = {policy.enforcement for policy in policies}
    if "warn" in levels:
        yield [policy for policy in policies if policy.enforcement != "audit"], True
    if "audit" in levels:
        yield list(policies), True


class _Traits(NamedTuple):
    """What screening needs to know of one policy."""

    target: Target
    groups: frozenset[Group]
    labels: frozenset[str]  # a pod gets some of the policy's defaults only if it has one of these
    namespaces: frozenset[str]  # that its default terms list: in those alone, such a term is not `crossNamespace`


def _traits(policy: Policy) -> _Traits:
    rules = list(policy.every_rule())
    return _Traits(
        target_of(policy),
        frozenset(map(group_of, [*policy.rules, *(["spec"] if policy.unresolved else [])])),
        frozenset(label for rule in rules for label in rule.default_labels()),
        frozenset(name for rule in rules for default in rule.every_default() for name in default.namespaces()),
    )


def _serials(policies: Policies) -> tuple[int, ...]:
    return tuple([policy.serial for policy in policies])


class Predictor:
    """Predicts conflicts under one set of PriorityClasses, and remembers its results within a limit on their size.

    Make a new one when the classes change. With `classes` None, any class may exist. With `about`, it looks only for
    the conflicts that this policy is in.
    """

    def __init__(self, classes: Classes | None, about: PolicyId | None = None) -> None:
        self._classes, self._about = classes, about
        self._known_traits = WeakKeyDictionary[Policy, _Traits]()
        self._witnesses = Memo[dict[int, Witness]]()
        self._screenings = Memo[dict[Group, frozenset[Conflict]]]()
        self._predictions = Memo[tuple[Prediction, ...]]()

    def predict(self, policies: Policies, namespace: str) -> tuple[Prediction, ...]:
        """Returns the conflicts among the policies that bind a namespace, which are resolved for it."""
        # Namespaces with the same policies share one cached result, unless a default names the namespace.
        matters = any(namespace in self._traits(policy).namespaces for policy in policies)
        home = namespace if matters else ""
        return self._predictions.get((_serials(policies), home), lambda: self._predict(policies, home))

    def _traits(self, policy: Policy) -> _Traits:
        return self._known_traits.get(policy) or self._known_traits.setdefault(policy, _traits(policy))

    def _suspects(self, policies: Policies, labels: frozenset[str], namespace: str) -> dict[Group, frozenset[Conflict]]:
        key = _serials(policies), labels, namespace
        return self._screenings.get(key, lambda: self._screen(policies, labels, namespace))

    def _predict(self, policies: Policies, namespace: str) -> tuple[Prediction, ...]:
        found: dict[Conflict, Prediction] = {}
        for chosen, latent in stages(policies):
            replayed = set()
            for suspected, witnesses in self._screened(chosen, namespace):
                for witness in witnesses:
                    if suspected <= found.keys():
                        break
                    if id(witness) not in replayed:
                        replayed.add(id(witness))
                        for conflict in self._replay(witness, chosen, namespace):
                            found.setdefault(conflict, Prediction(conflict, witness, latent))
            for witness in excepted_pods(chosen):
                for conflict in self._replay(witness, chosen, namespace):
                    found.setdefault(conflict, Prediction(conflict, witness, latent))
        return tuple(found[c] for c in sorted(found) if not self._about or self._about in c.policies)

    def _screened(
        self, policies: Sequence[Policy], namespace: str
    ) -> Iterator[tuple[frozenset[Conflict], list[Witness]]]:
        """Yields the conflicts suspected in each group of rules, with the witnesses that might meet them."""
        traits = {policy: self._traits(policy) for policy in policies}
        members: defaultdict[Group, list[Policy]] = defaultdict(list)
        for policy, own in traits.items():
            for group in own.groups:
                members[group].append(policy)
        suspect_groups = [
            group for group in sorted(members) if self._may_conflict(group, tuple(members[group]), namespace)
        ]
        if not suspect_groups:
            return
        labelled = {key: (Requirement(key, "Exists"),) for own in traits.values() for key in own.labels}
        targets = tuple(sorted({own.target for own in traits.values()}.union(labelled.values())))
        # A set of targets is a bit mask. Witnesses that meet the same relevant targets are screened once.
        bits = {target: 1 << index for index, target in enumerate(targets)}
        pods = self._witnesses.get(targets, lambda: witness_pods(targets))
        for group in suspect_groups:
            marked = [(policy, bits[traits[policy].target]) for policy in members[group]]
            keys = {key: bits[labelled[key]] for policy in members[group] for key in traits[policy].labels}
            relevant = sum({bit for _, bit in marked}.union(keys.values()))
            alike = defaultdict(list)
            for met, witness in pods.items():
                alike[met & relevant].append(witness)
            for met, witnesses in alike.items():
                checkpoint()
                bound = tuple([policy for policy, bit in marked if met & bit])
                labels = frozenset([key for key, bit in keys.items() if met & bit])
                if suspected := self._suspects(bound, labels, namespace).get(group):
                    yield suspected, witnesses

    def _may_conflict(self, group: Group, members: Policies, namespace: str) -> bool:
        """Whether the policies that have rules in the group may conflict. If not, no witness needs trying."""
        if self._about and all(policy.id != self._about for policy in members):
            return False
        # If they agree on a pod that they all bind, any subset of them agrees too. That does not follow if their
        # defaults differ, if one judges the node requirements that another adds, or if they are alternatives.
        defaults = [own for policy in members if any(own := [policy.default_of(name) for name in group])]
        judges = any(policy.rules[name].judges_imposed for policy in members for name in group if name in policy.rules)
        if judges or any(default != defaults[0] for default in defaults) or any(p.alternative for p in members):
            return True
        labels = frozenset().union(*(self._traits(policy).labels for policy in members))
        return group in self._suspects(members, labels, namespace)

    def _screen(self, policies: Policies, labels: frozenset[str], namespace: str) -> dict[Group, frozenset[Conflict]]:
        pod = Witness(dict.fromkeys(labels, "")).pod(namespace, self._classes or Classes())
        found: defaultdict[Group, frozenset[Conflict]] = defaultdict(frozenset)
        unresolved = {(policy.id,) for policy in policies if policy.unresolved}
        for conflict in {conflict for c in candidates(policies) for conflict in self._conflicts(c, pod)}:
            found[group_of("spec" if conflict.policies in unresolved else conflict.rules[0])] |= {conflict}
        return found

    def _replay(self, witness: Witness, policies: Sequence[Policy], namespace: str) -> list[Conflict]:
        pod = witness.pod(namespace, self._classes or Classes())
        choices = evaluate.options(pod, policies)
        for candidate in choices:
            checkpoint()
            if evaluate.edits_if_admitted(pod, *self._with_classes(candidate)) is not None:
                return []
        return [conflict for candidate in choices for conflict in self._conflicts(candidate, pod)]

    def _conflicts(self, candidate: Candidate, pod: PolicyPod) -> list[Conflict]:
        checkpoint()
        policies, classes = self._with_classes(candidate)
        if policies != candidate.policies:
            (candidate,) = candidates(policies)
        found = every_conflict(candidate, candidate.attempt(pod, classes), classes)
        if self._classes is None:
            return [conflict._replace(rests_on_classes=False) for conflict in found]
        return found

    def _with_classes(self, candidate: Candidate) -> tuple[Sequence[Policy], Classes]:
        return (
            most_permissive_classes(candidate.policies)
            if self._classes is None
            else (candidate.policies, self._classes)
        )
