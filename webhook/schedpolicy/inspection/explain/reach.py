"""Sorts a cluster's nodes by how a namespace's pods can get onto them."""

from schedpolicy.api.names import Json
from schedpolicy.inspection.isolation.survey import Survey
from schedpolicy.inspection.world import World
from schedpolicy.policy.analysis.witnesses import Witness
from schedpolicy.policy.evaluation.evaluate import Verdict
from schedpolicy.policy.isolation.attempts import Sort
from schedpolicy.policy.isolation.pool import NodeSet, Pool
from schedpolicy.policy.objects.node import Node
from schedpolicy.policy.objects.patterns import listing

_LEVELS = ("by default", "on request", "not known", "never")


class Reach:
    """Owns every route of one namespace, as `prove` finds them. So `never` means that its tenant has no way at all."""

    def __init__(self, world: World, name: str) -> None:
        self._pool = Pool(map(Node.parse, world.nodes().values()), world.platform)
        survey, namespace = Survey(world, self._pool), world.namespaces[name]
        tenant, bound = survey.tenant(namespace), survey.policies(namespace)
        self._routes = [(route.nodes, route.attempt.sort, route.steps(bound)) for route in tenant.routes()]
        if tenant.unreached and (unjudged := survey.past_the_webhook(namespace)):
            outsider, gap = unjudged
            outsider.unreached, tenant.unreached = tenant.unreached, 0
            self._routes += ((r.nodes, r.attempt.sort, [*r.steps(()), f"as {gap.what}"]) for r in outsider.routes())
        # A doubt that is about no node in particular is about all.
        doubts = {why: tenant.doubts.get(why, self._pool.all) for why in survey.doubts_about(tenant)}
        doubted = 0
        for nodes in doubts.values():
            doubted |= nodes & tenant.unreached
        self._rest = [("not known", why, nodes) for why, nodes in _by_reasons(doubted, doubts).items()]
        for why, nodes in _by_reasons(tenant.unreached ^ doubted, tenant.barriers).items():
            if world.webhooks.doubts:
                self._rest.append(("not known", f"{why}; but {world.webhooks.doubts[0]}", nodes))
            else:
                self._rest.append(("never", why, nodes))

    def groups(self, witness: Witness, verdict: Verdict) -> list[Json]:
        """Returns the nodes in groups, for a pod of the witness's sort that got this verdict."""
        usual = 0
        if verdict.admitted:
            members = self._pool.members(self._pool.all)
            usual = sum(bit for bit, node in members if node.matches(verdict.pod) and not node.untolerated(verdict.pod))
        found = {("by default", ""): usual}
        for nodes, sort, steps in self._routes:
            why = ", ".join([f"as {sort}"] * (sort != Sort(witness)) + steps) or "once it is admitted"
            found["on request", why] = found.get(("on request", why), 0) | (nodes & ~usual)
        found.update(((level, why), nodes) for level, why, nodes in self._rest)
        return [
            {"reach": level, "why": why, "nodes": [node.name for _, node in self._pool.members(nodes)]}
            for (level, why), nodes in sorted(found.items(), key=lambda item: (_LEVELS.index(item[0][0]), item[0][1]))
            if nodes
        ]


def _by_reasons(nodes: NodeSet, reasons: dict[str, NodeSet]) -> dict[str, NodeSet]:
    """Splits the nodes by which of the reasons apply to them."""
    parts: dict[tuple[str, ...], NodeSet] = {(): nodes}
    for why, applying in reasons.items():
        split = (
            pair for had, part in parts.items() for pair in ((had, part & ~applying), ((*had, why), part & applying))
        )
        parts = {had: part for had, part in split if part}
    found: dict[str, NodeSet] = {}
    for had, part in parts.items():
        words = "; ".join(had) if len(had) <= 20 else listing(had)
        found[words] = found.get(words, 0) | part
    return found
