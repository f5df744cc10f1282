"""What would become of a workload's pods. Templates are only warned about, so this decides nothing."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import orjson

from schedpolicy.api.names import Json
from schedpolicy.pacing.checkpoints import checkpoint
from schedpolicy.policy.analysis.assumed_classes import class_names, without_class_rules
from schedpolicy.policy.analysis.prediction import stages
from schedpolicy.policy.dryrun.apiserver import Cluster, Creation, arriving, create
from schedpolicy.policy.evaluation import evaluate
from schedpolicy.policy.evaluation.conflicts import Conflict
from schedpolicy.policy.evaluation.enforcement import enforced
from schedpolicy.policy.evaluation.messages import reasons, with_messages
from schedpolicy.policy.model import Policy, PolicyId
from schedpolicy.policy.objects.node_constraints import Constraints
from schedpolicy.policy.objects.parse import read_new
from schedpolicy.policy.objects.patterns import listing
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes, PriorityClass
from schedpolicy.policy.rules.registry import RULE_TYPES
from schedpolicy.workloads.built_in import creator_of, pod_of, template_of


class Preview(NamedTuple):
    """A workload's first pod, created in a dry run, with all that it takes to try a changed one."""

    workload: Json
    namespace: str
    policies: Sequence[Policy]  # those that were evaluated
    cluster: Cluster
    creation: Creation
    assumed_class: str | None = None  # the pod's class, if it is unknown; `priority` rules were then left out

    @property
    def pods_end(self) -> bool:
        """Whether the workload's pods are meant to finish, and so may have a deadline."""
        return self.workload["kind"] in ("Pod", "Job", "CronJob")

    def arriving(self, workload: Json) -> PolicyPod:
        """Returns a workload's pod as the webhook would first see it in this namespace. Raises Refused."""
        return arriving(pod_of(workload, self.namespace), self.cluster, creator_of(workload), self.policies)

    def denials(self) -> list[str]:
        verdict = self.creation.review.verdict
        return [with_messages(text, owners, verdict.messages) for owners, text in reasons(verdict)]

    def warnings(self) -> list[str]:
        return [*_stranded_daemon_pods(self), *_ended_services(self), *(r.text for r in self.creation.review.warnings)]


def preview(workload: Json, namespace: str, policies: Sequence[Policy], cluster: Cluster) -> Preview:
    """Creates the workload's first pod. Raises Refused."""
    creation = create(pod_of(workload, namespace), policies, cluster, creator_of(workload))
    return Preview(workload, namespace, policies, cluster, creation)


def preview_assuming(
    workload: Json,
    namespace: str,
    policies: Sequence[Policy],
    cluster: Cluster,
    *,
    any_class: bool,
    may_exist: Callable[[str], bool] = lambda _: True,
) -> Preview:
    """Previews a workload as if the unknown PriorityClasses that `may_exist` did exist.

    That goes for the class that the workload names, and with `any_class` for those that the policies name too.
    """
    own = template_of(workload)["spec"]
    names = {own.get("priorityClassName"), *(class_names(policies) if any_class else ())}
    unknown = sorted(name for name in names if name and name not in cluster.classes.known and may_exist(name))
    if not unknown:
        return preview(workload, namespace, policies, cluster)
    value, preemption = own.get("priority") or 0, own.get("preemptionPolicy") or "PreemptLowerPriority"
    assumed = (PriorityClass(name, value, False, preemption) for name in unknown)
    cluster = replace(cluster, classes=Classes([*cluster.classes.known.values(), *assumed]))
    lenient = preview(workload, namespace, without_class_rules(policies, "value"), cluster)
    if name := next((name for name in _possible_classes(lenient) if name in unknown), None):
        return lenient._replace(assumed_class=name)
    return _without_assumed_conflicts(preview(workload, namespace, policies, cluster))


def _possible_classes(seen: Preview) -> list[str | None]:
    """Returns the class that the pod gets or, if it is denied, those that the candidates would give it."""
    verdict = seen.creation.review.verdict
    if verdict.admitted:
        return [verdict.pod.priority_class]
    choices = evaluate.options(verdict.pod, enforced(seen.policies))
    return [candidate.attempt(verdict.pod, seen.cluster.classes).pod.priority_class for candidate in choices]


def _without_assumed_conflicts(seen: Preview) -> Preview:
    """Drops the conflicts that rest on the values of assumed classes. The pod's violations stand."""
    review = seen.creation.review
    failures = tuple(
        failure._replace(
            conflicts=tuple(conflict for conflict in failure.conflicts if not _rests_on_class_values(conflict))
        )
        for failure in review.verdict.failures
    )
    review = review._replace(verdict=review.verdict._replace(failures=failures))
    return seen._replace(creation=seen.creation._replace(review=review))


def _rests_on_class_values(conflict: Conflict) -> bool:
    return conflict.rests_on_classes and any(RULE_TYPES[name].reads_class == "value" for name in conflict.rules)


def _stranded_daemon_pods(seen: Preview) -> Iterator[str]:
    """Warns if policies narrow a DaemonSet's nodes: its controller picks them by the template alone."""
    if seen.workload["kind"] != "DaemonSet" or not seen.creation.admitted:
        return
    classes, template = seen.cluster.classes, template_of(seen.workload)
    written = Constraints(read_new(template, seen.namespace, Classes(), seen.cluster.platform))
    pod = seen.arriving(seen.workload)
    for chosen, latent in stages([policy for policy in seen.policies if policy.enforcement != "audit"]):
        pasted: Json = {"spec": {"affinity": {"nodeAffinity": _node_affinity(template)}}}
        owners: set[PolicyId] = set()
        for change, policies in evaluate.mutate(pod, chosen, classes):
            checkpoint()
            if change.narrows(written):
                change.write(pasted)
                owners.update(policies)
        if owners:
            text = (
                f"{'once enforced, ' * latent}{listing(sorted(owners))} would leave this DaemonSet's pods Pending on "
                f"the nodes that it rules out; put this in spec.template.spec: " + _pasteable(pasted["spec"], template)
            )
            yield with_messages(text, sorted(owners), {policy.id: policy.message for policy in chosen})
            return


def _ended_services(seen: Preview) -> Iterator[str]:
    """Warns if a default deadline would end the pods of a workload that is meant to go on."""
    if not seen.pods_end and seen.creation.admitted:
        for edit in (each for each in seen.creation.edits if each.change.slot[0] == "activeDeadlineSeconds"):
            yield f"{edit.policies[0]} gives this workload's pods {edit.change}, so each is then ended and replaced"


def _node_affinity(template: Json) -> Json:
    return (template["spec"].get("affinity") or {}).get("nodeAffinity") or {}


def _pasteable(spec: Json, template: Json) -> str:
    """Returns the fields that changed, as YAML on one line."""
    changed = {name: value for name, value in spec.items() if value != {"nodeAffinity": _node_affinity(template)}}
    return " and ".join(f"{name}: {orjson.dumps(value).decode()}" for name, value in changed.items())
