"""Who can get onto one node, who is there, and which of those pods today's policies would keep off it."""

from schedpolicy.api.errors import UserError
from schedpolicy.api.names import Json
from schedpolicy.api.syntax import quote
from schedpolicy.inspection.isolation.survey import Survey
from schedpolicy.inspection.live import LiveCluster, live_pods, read_world_for_proof
from schedpolicy.inspection.world import World
from schedpolicy.policy.evaluation.enforcement import enforced
from schedpolicy.policy.isolation.barriers import barriers
from schedpolicy.policy.isolation.future import named
from schedpolicy.policy.isolation.pool import Pool
from schedpolicy.policy.model import binding
from schedpolicy.policy.objects.node import Node
from schedpolicy.policy.objects.node_constraints import opposite
from schedpolicy.policy.objects.parse import read_stored


def gather(cluster: LiveCluster, name: str) -> Json:
    """The facts about a node: the routes onto it, the namespaces that have none, and the pods that are there."""
    world = read_world_for_proof(cluster)
    if not (raw := world.node(name)):
        raise UserError("you may not list nodes" if world.nodes_hidden else f"there is no node {quote(name)}")
    node, exempt = Node.parse(raw), world.scope.exempt
    survey = Survey(world, Pool([node], world.platform))
    answers = {
        each: survey.present(world.namespaces[each]) for each in sorted(world.namespaces) if not exempt.covers(each)
    }
    future = survey.future((opposite(named(exempt)),))
    doubts = [f"namespace {each}: {why}" for each, answer in answers.items() for why in answer.doubts]
    return {
        "node": name,
        "labels": dict(node.labels),
        "taints": list(map(str, node.taints)),
        "exempt": list(exempt.entries),
        "routes": [route for answer in (*answers.values(), future) for route in answer.routes],
        "never": [
            {"namespace": each, "why": "; ".join(answer.barriers)}
            for each, answer in answers.items()
            if not (answer.routes or answer.doubts or world.webhooks.doubts)
        ],
        "unknown": [*world.webhooks.doubts, *doubts, *(f"a new namespace: {why}" for why in future.doubts)],
        "pods": [_pod_facts(pod, world, survey.pool) for pod in live_pods(cluster.client, name)],
    }


def _pod_facts(manifest: Json, world: World, pool: Pool) -> Json:
    pod, metadata = read_stored(manifest, world.platform), manifest["metadata"]
    is_static = any(owner.get("kind") == "Node" for owner in metadata.get("ownerReferences", ()))
    policies = binding(pod, enforced(world.bound(pod.namespace)))
    found = {policy: [barrier.why for barrier in barriers(policy, pool, pool.all)] for policy in policies}
    some_alternative_is_open = any(policy.alternative and not whys for policy, whys in found.items())
    kept_off = [why for p, whys in found.items() if not (p.alternative and some_alternative_is_open) for why in whys]
    mirror = is_static and "kubernetes.io/config.mirror" in metadata.get("annotations", ())
    return {"namespace": pod.namespace, "pod": metadata["name"], "keptOffBy": [] if mirror else kept_off}
