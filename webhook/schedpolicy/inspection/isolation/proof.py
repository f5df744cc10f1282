"""Proves or refutes a claim about which namespaces can get a pod onto some nodes."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from schedpolicy.api.errors import UserError
from schedpolicy.api.names import Json
from schedpolicy.api.selectors import Selector
from schedpolicy.inspection.isolation.survey import Answer, Survey
from schedpolicy.inspection.world import World, unlabelled
from schedpolicy.policy.evaluation.evaluate import satisfies
from schedpolicy.policy.isolation import updates
from schedpolicy.policy.isolation.future import named
from schedpolicy.policy.isolation.pool import Pool
from schedpolicy.policy.isolation.search import Facts
from schedpolicy.policy.isolation.tenant import in_force
from schedpolicy.policy.objects.node import Node
from schedpolicy.policy.objects.node_constraints import opposite
from schedpolicy.policy.objects.parse import read_stored
from schedpolicy.policy.objects.patterns import Patterns, listing


class Claim(NamedTuple):
    """A claim that only these namespaces can reach the nodes or, without `only`, that they never can."""

    nodes: Selector
    namespaces: Patterns
    only: bool

    def keeps_off(self, namespace: str, exempt: Patterns) -> bool:
        """Whether the claim says that the namespace cannot get there. `only` trusts the exempt ones."""
        listed = self.namespaces.covers(namespace)
        return not listed and not exempt.covers(namespace) if self.only else listed

    def facts(self, exempt: Patterns) -> Facts:
        """Says `keeps_off` in facts about a namespace."""
        if self.only:
            return (opposite(named(Patterns([*self.namespaces.entries, *exempt.entries]))),)
        return (named(self.namespaces),)


def prove(claim: Claim, world: World, pods: Iterable[Json]) -> Json:
    """Returns the routes and pods that refute the claim, and the doubts that keep it from being proved."""
    nodes = [Node.parse(raw) for raw in world.nodes().values() if claim.nodes.matches(raw["metadata"]["labels"])]
    if not nodes:
        known = f"none of the {len(world.nodes()):,} nodes has" if world.nodes() else "no Node is known, so none has"
        raise UserError(f"{known} the labels {listing(claim.nodes.requirements)}")
    survey, exempt = Survey(world, Pool(nodes, world.platform), claim.nodes), world.scope.exempt
    # An exempt namespace is open whether or not the files describe it.
    namespaces = {name: unlabelled(name) for name in exempt.literals} | world.namespaces
    answers = {
        f"namespace {name}": survey.present(namespaces[name])
        for name in sorted(namespaces)
        if claim.keeps_off(name, exempt)
    }
    answers["a new namespace"] = survey.future(claim.facts(exempt))
    names, present = {node.name for node in nodes}, []
    for pod in filter(is_live, pods):
        namespace, name, node = pod["metadata"]["namespace"], pod["metadata"].get("name"), pod["spec"].get("nodeName")
        if not claim.keeps_off(namespace, exempt):
            continue
        if node in names:
            present.append({"namespace": namespace, "pod": name, "node": node})
        elif not node and not (answer := answers.setdefault(f"namespace {namespace}", Answer())).routes:
            _add_pending(answer, pod, survey)
    routes = [route for answer in answers.values() for route in answer.routes]
    doubts = [*world.webhooks.doubts, *(f"{who}: {why}" for who, answer in answers.items() for why in answer.doubts)]
    return {
        "holds": False if routes or present else None if doubts else True,
        "nodes": sorted(names),
        "routes": [route for route in routes if not (route["new"] and route["namespace"] in namespaces)],
        "present": sorted(present, key=lambda row: (row["namespace"], str(row["pod"]))),
        "unknown": list(dict.fromkeys(doubts)),
        "trusted": list(_trusted(exempt)),
    }


def is_live(pod: Json) -> bool:
    """Whether the pod runs, or still may."""
    return (pod.get("status") or {}).get("phase") not in ("Succeeded", "Failed")


def _add_pending(answer: Answer, manifest: Json, survey: Survey) -> None:
    """Adds the route of a pod that has no node yet. One older than the policies may go where no new one can."""
    world, name = survey.world, manifest["metadata"]["namespace"]
    pod, pool = read_stored(manifest, world.platform), survey.pool
    policies = in_force(survey.policies(world.namespace(name)))
    stated = [r for term in pod.required_terms for r in term.expressions]
    by_name = any(term.fields for term in pod.required_terms)
    keys = [*pod.node_selector, *(requirement.key for requirement in stated)]
    for _, node in pool.members(pool.all) if by_name else pool.alike(pool.all, keys):
        if not node.matches(pod):
            continue
        tolerating = updates.tolerating(manifest, node)
        subject = f"the Pending pod {manifest['metadata'].get('name')}"
        if updates.admits(manifest, tolerating, policies, world.platform):
            update = None if tolerating is manifest else {"spec": {"tolerations": tolerating["spec"]["tolerations"]}}
            how = f"{subject}{', once it is given a toleration' * bool(update)}: it was created before today's policies"
            route = {"namespace": name, "new": False, "node": node.name, "how": how, "cure": "delete that pod"}
            answer.routes.append(route | {"before": [], "witness": _as_manifest(manifest), "update": update})
            return
        relabelling_matters = any(policy.selects_pods or policy.exceptions for policy in policies)
        if relabelling_matters and not satisfies(pod._replace(daemon=False), policies).admitted:
            answer.doubts.append(f"{subject} is older than the policies, and might get there with other labels")


def _as_manifest(pod: Json) -> Json:
    metadata = {key: value for key, value in pod["metadata"].items() if key in ("name", "namespace", "labels")}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod["spec"]}


def _trusted(exempt: Patterns) -> Iterator[str]:
    if exempt.entries:
        yield f"the exempt namespaces: {', '.join(exempt.entries)}"
    yield "whoever may label or taint nodes, which includes their kubelets"
    yield "whoever may label namespaces that exist"
    yield "whoever may create Bindings, as schedulers do"
    yield "whoever may change SchedulingPolicies, their exceptions, or the webhook configurations"
