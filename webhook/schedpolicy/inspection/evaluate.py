"""Works out what admission would do to the pods of some workloads, and to device claims, budgets and PodGroups."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from schedpolicy.api.claims import is_claim
from schedpolicy.api.errors import UserError
from schedpolicy.api.evictions import BUDGET
from schedpolicy.api.names import Json
from schedpolicy.api.syntax import quote
from schedpolicy.crds.validation import Path
from schedpolicy.inspection.world import (
    World,
    bears_on_admission,
    is_limit_range,
    placed,
    unlabelled,
    uses_label_variables,
)
from schedpolicy.manifests.files import Manifest
from schedpolicy.manifests.schemas import shape_problems
from schedpolicy.manifests.templates import PodTemplate, loose_settings, templates_in
from schedpolicy.policy.analysis.assumed_classes import class_names, without_class_rules
from schedpolicy.policy.analysis.breaches import of_running
from schedpolicy.policy.analysis.impact import consequences
from schedpolicy.policy.dryrun.apiserver import Refused
from schedpolicy.policy.dryrun.limit_ranges import limit_faults, with_default_resources
from schedpolicy.policy.dryrun.preview import Preview, preview_assuming
from schedpolicy.policy.dryrun.repair import repair
from schedpolicy.policy.evaluation.budgets import budget_policies, review_budget
from schedpolicy.policy.evaluation.candidate import Edit
from schedpolicy.policy.evaluation.claims import claim_policies, review_claim
from schedpolicy.policy.evaluation.enforcement import enforced
from schedpolicy.policy.evaluation.evaluate import Verdict, admit, satisfies
from schedpolicy.policy.evaluation.messages import denial
from schedpolicy.policy.evaluation.pod_groups import pod_group_policies, review_pod_group
from schedpolicy.policy.model import Policy, reads_node
from schedpolicy.policy.objects.patterns import listing
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.rules.draft import Step
from schedpolicy.policy.rules.registry import BUDGET_RULES
from schedpolicy.policy.variables import Namespace
from schedpolicy.workloads.built_in import pod_of, template_of, with_template

_POD_GROUP_APIS = ("scheduling.k8s.io", "scheduling.volcano.sh", "scheduling.run.ai")
_SERVICES = ("LeaderWorkerSet", "Rollout")  # operators whose pods come from a StatefulSet or a ReplicaSet


class Grounds(NamedTuple):
    """What a result rests on, for those who ask which rules had a say."""

    verdict: Verdict  # of the enforced policies
    edits: tuple[Edit, ...]
    policies: Sequence[Policy]  # enforced or not
    judge: Callable[[Sequence[Policy]], Verdict]  # what would become of the admitted pod, if these were enforced


@dataclass
class Result:
    """What admission would do to one pod template, claim, budget or PodGroup."""

    manifest: Manifest
    namespace: str
    template: PodTemplate | None = None  # a claim, a budget or a PodGroup has none
    denial: str = ""
    conflict: bool = False
    arrived: Json = field(default_factory=dict)  # the pod before policies changed it
    pod: Json | None = None
    changes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    fix: list[Step] = field(default_factory=list)  # with paths from the top of the manifest
    grounds: Grounds | None = None  # there are none if the API server refuses the pod itself

    @property
    def verdict(self) -> str:
        return "denied" if self.denial else "changed" if self.changes else "admitted"

    @property
    def role(self) -> str:
        return self.template.role if self.template else ""

    @property
    def path(self) -> Path:
        """The path to the template, if the object may have several."""
        return self.template.path if self.template and self.role else ()

    def __str__(self) -> str:
        return f"{self.template or self.manifest} in {self.namespace}"

    def json(self) -> Json:
        return {
            "kind": self.manifest.kind,
            "namespace": self.namespace,
            "name": self.manifest.name,
            "role": self.role or None,
            "file": self.manifest.document.source,
            "line": self.manifest.document.line(self.path),
            "admitted": not self.denial,
            "conflict": self.conflict,
            "denial": self.denial or None,
            "changes": self.changes,
            "warnings": self.warnings,
            "notes": self.notes,
            "pod": self.pod,
            "fix": [{"action": action, "path": [*path], "value": value} for action, path, value in self.fix],
        }


class Report(NamedTuple):
    results: list[Result]
    skipped_kinds: list[str]
    left_out: list[str]  # the scheduling fields that lie outside any pod template
    malformed: list[str]  # what is wrong with each workload that has no result
    unlabelled: list[str]  # the namespaces whose labels policies read, but which are taken to have none

    def json(self) -> Json:
        results = [result.json() for result in self.results]
        return {"results": results, "skippedKinds": self.skipped_kinds, "leftOut": self.left_out}


def evaluate(manifests: Sequence[Manifest], world: World, namespace: str, labels: dict[str, str] | None) -> Report:
    """Judges the pod templates and claims among the manifests.

    `namespace` is that of manifests that name none, and `labels` those of namespaces that `world` lacks.
    """
    judged = {each: found for each in manifests if (found := templates_in(each)) or is_judged_alone(each, world)}
    homes, malformed = {}, []
    for manifest, templates in judged.items():
        problems = (p for each in templates for p in each.problems()) if templates else shape_problems(manifest.body)
        try:
            manifest.require(dict.fromkeys(problems))
            home = placed(manifest, namespace)["metadata"]["namespace"]
            if world.confined_to not in ("", home):
                raise UserError(f"{manifest.where()}: {manifest} is in {home}, but only {world.confined_to} was read")
            homes[manifest] = home
        except UserError as error:
            malformed.append(str(error))
    unknown = sorted(n for n in set(homes.values()) - world.namespaces.keys() if not world.scope.exempt.covers(n))
    if labels is not None:
        world.namespaces |= {name: Namespace(name, {**labels, **unlabelled(name).labels}) for name in unknown}
    results = []
    for manifest, home in homes.items():
        if not judged[manifest]:
            results.append(_evaluate_alone(manifest, home, world))
        elif is_stored_pod(manifest):
            results.append(_evaluate_stored(judged[manifest][0], home, world))
        else:
            results += (_evaluate_new(each, home, world) for each in judged[manifest])
    skipped = sorted({m.kind for m in manifests if not (m in judged or bears_on_admission(m) or is_limit_range(m))})
    left_out = list(filter(None, (loose_settings(m) for m in manifests if not is_judged_alone(m, world))))
    unread = unknown if labels is None and _reads_namespace_labels(world) else []
    return Report(results, skipped, left_out, malformed, unread)


def is_judged_alone(manifest: Manifest, world: World) -> bool:
    """Whether it is a claim, or a budget or a PodGroup that policies may have a say in."""
    match manifest.group, manifest.body:
        case "policy", {"kind": "PodDisruptionBudget"}:
            return world.has_rule(BUDGET_RULES)
        case group, {"kind": "PodGroup", "spec": {"priorityClassName": str()}}:
            return group in _POD_GROUP_APIS
    return is_claim(manifest.body)


def is_stored_pod(manifest: Manifest) -> bool:
    """Whether it is a Pod from a cluster. Only the API server writes a uid or a phase."""
    match manifest.group, manifest.body:
        case "", {"kind": "Pod", "metadata": {"uid": _}} | {"kind": "Pod", "status": {"phase": _}}:
            return True
    return False


def _reads_namespace_labels(world: World) -> bool:
    policies = world.index.policies.values()
    keys = {r.key for p in policies if p.namespace_selector for r in p.namespace_selector.requirements}
    return bool(keys - unlabelled("").labels.keys()) or any(map(uses_label_variables, policies))


def _preview(workload: Json, namespace: str, world: World) -> Preview:
    labels = pod_of(workload, namespace)["metadata"].get("labels") or {}
    policies, cluster = world.bound(namespace, labels), world.cluster()
    return preview_assuming(workload, namespace, policies, cluster, any_class=True, may_exist=world.may_have_class)


def _evaluate_new(template: PodTemplate, namespace: str, world: World) -> Result:
    """Takes a template's next pod through admission. If it is denied, this looks for a change that would admit it."""

    def admits(candidate: Json) -> bool:
        # An operator that fills in its own scheduler would put back one that is removed.
        undone = "schedulerName" in template.inherited.keys() - template_of(candidate)["spec"].keys()
        refused = template.manifest.kind in _SERVICES and "activeDeadlineSeconds" in template_of(candidate)["spec"]
        return not (undone or refused) and _preview(candidate, namespace, world).creation.admitted

    workload, result = template.workload, Result(template.manifest, namespace, template)
    # A default request can decide whether a `resourceSelector` matches.
    if limit_ranges := world.limit_ranges.get(namespace, []):
        workload = with_template(workload, with_default_resources(template_of(workload), limit_ranges))
    try:
        seen = _preview(workload, namespace, world)
        if fault := next(limit_faults(template_of(workload), limit_ranges), None):
            raise Refused(fault)
    except Refused as refusal:
        result.denial = f"the API server refuses the pod: {refusal}"
        return result
    arrived, stored, edits, review = seen.creation
    pod, classes = review.verdict.pod, seen.cluster.classes
    result.notes = list(_notes(seen, world))
    result.grounds = Grounds(review.verdict, edits, seen.policies, lambda chosen: admit(pod, chosen, classes))
    if not seen.creation.admitted:
        result.denial, result.conflict = denial(review.verdict), bool(review.verdict.conflicts)
        result.fix = [step._replace(path=template.place_of(step.path)) for step in repair(seen, admits) or ()]
        return result
    if seen.assumed_class:
        arrived, stored = _without_priority(arrived), _without_priority(stored)
    result.arrived, result.pod, result.changes = arrived, stored, [str(edit) for edit in edits]
    result.warnings = [*seen.warnings(), *(f"audit: {remark.text}" for remark in review.audits)]
    return result


def _evaluate_stored(template: PodTemplate, namespace: str, world: World) -> Result:
    """Judges a stored pod as it stands. It has its defaults and perhaps a node, so admission would misjudge it."""
    body, classes = placed(template.manifest, namespace), world.cluster().classes
    policies = world.bound(namespace, body["metadata"].get("labels", {}))
    running = world.running(body, policies)
    verdict = satisfies(running.pod, enforced(policies))
    result = Result(template.manifest, namespace, template)
    result.notes = ["it comes from a cluster, so it is judged as it stands, as audit does it"]
    result.notes += (*_why_unbound(running.pod, world), *_unchecked_node(running.pod, policies, world))
    result.grounds = Grounds(verdict, (), policies, lambda chosen: satisfies(running.pod, chosen))
    if not verdict.admitted:
        result.denial = denial(verdict)
    else:
        result.arrived = result.pod = body
        latent = of_running(running, policies, classes).breaches
        result.warnings = [f"once enforced, it breaks {detail}" for impact in latent for detail in impact.details]
    names = (running.pod.priority_class, *class_names(policies))
    unknown = any(name and name not in classes.known and world.may_have_class(name) for name in names)
    if not (unknown and running.pod.priority_class):  # or its replacement's priority is not known
        for impact in (each for each in consequences(running, policies, classes) if not each.latent):
            details = f": {'; '.join(impact.details)}" if verdict.admitted or impact.outcome == "changed" else ""
            result.notes.append(f"its replacement would be {impact.outcome}{details}")
    return result


def _evaluate_alone(manifest: Manifest, namespace: str, world: World) -> Result:
    """Judges a claim, a budget or a PodGroup, none of which belongs to a pod."""
    bound, body, classes = world.bound(namespace), manifest.body, world.cluster().classes
    if is_claim(body):
        noun, policies = "claims", claim_policies(bound)
        verdict, warnings, audits = review_claim(manifest.kind, body, namespace, policies)
    elif manifest.kind == BUDGET:
        noun, policies = "budgets", budget_policies(bound)
        verdict, warnings, audits = review_budget(body, namespace, policies)
    else:
        noun, policies = "PodGroups", pod_group_policies(bound)
        if body["spec"]["priorityClassName"] not in classes.known:
            policies = without_class_rules(policies, "value")
        verdict, warnings, audits = review_pod_group(body, namespace, policies, classes)
    result = Result(manifest, namespace, conflict=bool(verdict.conflicts))
    result.grounds = Grounds(verdict, (), policies, lambda chosen: admit(verdict.pod, chosen, classes))
    result.denial = "" if verdict.admitted else denial(verdict, manifest.kind)
    result.warnings = [*(remark.text for remark in warnings), *(f"audit: {remark.text}" for remark in audits)]
    result.notes = [] if policies else [f"no policy judges {noun} here"]
    return result


def _why_unbound(pod: PolicyPod, world: World) -> Iterator[str]:
    if world.scope.exempt.covers(pod.namespace):
        yield "its namespace is exempt"
    elif reason := world.unseen(pod.namespace, pod.labels):
        yield f"the webhook never sees it: {reason}"
    elif not any(policy.binds_pod(pod) for policy in world.bound(pod.namespace)):
        yield "no policy binds it"


def _unchecked_node(pod: PolicyPod, policies: Sequence[Policy], world: World) -> Iterator[str]:
    if reads_node(pod, policies) and not (world.lists_nodes or world.node(pod.node_name or "")):
        cause = "you may not list nodes" if world.nodes_hidden else "the files have no Node; add it, or pass --live"
        yield f"the taints of the node {quote(pod.node_name)} in spec.nodeName were not checked: {cause}"


def _notes(seen: Preview, world: World) -> Iterator[str]:
    pod, policies = seen.creation.review.verdict.pod, world.bound(seen.namespace)
    binding = [policy.for_pod(pod) for policy in policies if policy.binds_pod(pod)]
    yield from _why_unbound(pod, world)
    yield from _unchecked_node(pod, seen.policies, world)
    if pod.missing_claims and not seen.creation.admitted:
        yield f"add {listing(pod.missing_claims)} to the files, or pass --live to look in the cluster"
    if seen.assumed_class and any("priority" in policy.rules for policy in binding):
        lack = "you may not read the" if world.confined_to else "the files have no"
        yield f"the rule priority was not checked: {lack} PriorityClass {quote(seen.assumed_class)}"
    runtime_class = seen.creation.arrived["spec"].get("runtimeClassName")
    if binding and runtime_class and runtime_class not in world.runtime_classes:
        lack = "you may not read the" if world.confined_to else "the files have no"
        yield f"{lack} RuntimeClass {quote(runtime_class)}, so it is taken to add nothing"


def _without_priority(pod: Json) -> Json:
    """The pod without the fields that come from its class, whose value is not known."""
    return pod | {"spec": {k: v for k, v in pod["spec"].items() if k not in ("priority", "preemptionPolicy")}}
