"""Collects the risks of the workloads that an audit examines."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from schedpolicy.api.names import Json
from schedpolicy.inspection.findings import NO_NODE, STRANDED, Causes, Risk, Workload
from schedpolicy.inspection.risks.empty_nodes import Placement
from schedpolicy.inspection.risks.placement import Placements
from schedpolicy.inspection.risks.ranks import Contender, Laggard, Ranks
from schedpolicy.policy.analysis.impact import NODE_RULES, Running, Successor
from schedpolicy.policy.evaluation.messages import reasons
from schedpolicy.policy.objects.parse import Platform
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.priority_class_names import PriorityClassNames

DENIED = "denied"


class _Move(NamedTuple):
    """A next pod whose choice of nodes is not what its author wrote, or not that of the pod that runs."""

    latent: bool
    pod: PolicyPod
    placement: Placement
    causes: Causes


class Prospects(NamedTuple):
    """What matters to risks in a pod's successors. Pods that are alike share one, so it holds nothing of any one."""

    written: Placement
    running: Placement
    moves: tuple[_Move, ...]
    contending: tuple[tuple[bool, int, Causes], ...]  # the fields of a `Contender`, after its workload
    next_priority: int  # under the enforced policies
    priorities: tuple[int, int]  # the pod's own, and the highest of its successors
    denials: tuple[Risk, ...]  # by policies that are not enforced yet

    @classmethod
    def of(cls, running: Running, successors: Sequence[Successor], classes: Classes, platform: Platform) -> "Prospects":
        pod, moves, contending, denials = running.pod, [], [], list[Risk]()
        written, now = Placement.of(running.written, platform), Placement.of(pod, platform)
        for successor in successors:
            verdict, latent = successor.verdict, successor.latent
            if not verdict.admitted:
                denials += _denials(successor)
                continue
            placement, causes = Placement.of(verdict.pod, platform), _causes(successor, NODE_RULES)
            if (placement != written or placement != now) and (causes or not latent):
                moves.append(_Move(latent, verdict.pod, placement, causes))
            found, causes = classes.get(verdict.pod.priority_class or ""), _causes(successor, [PriorityClassNames.name])
            risen = not latent and verdict.pod.priority > pod.priority
            if (causes or risen) and not (found and found.preemption_policy == "Never"):
                contending.append((latent, verdict.pod.priority, causes))
        highest = max((each.verdict.pod.priority for each in successors if each.verdict.admitted), default=pod.priority)
        first = successors[0].verdict.pod.priority
        return cls(written, now, tuple(moves), tuple(contending), first, (pod.priority, highest), tuple(denials))


def _causes(successor: Successor, rules: Iterable[str]) -> Causes:
    """The policies whose edits by these rules made the pod. Of a latent one, only those that are being tried count."""
    edits = (edit for edit in successor.verdict.edits if edit.change.slot[0] in rules)
    found = ((policy, edit.change.slot[0]) for edit in edits for policy in edit.policies)
    return frozenset(cause for cause in found if cause[0] in successor.tried or not successor.latent)


def _denials(successor: Successor) -> Iterable[Risk]:
    if successor.latent:
        for owners, text in reasons(successor.verdict):
            if blamed := successor.tried.intersection(owners):
                yield Risk(DENIED, text, frozenset((policy, "") for policy in blamed))


class RiskFinder:
    """Owns the risks that the pods and templates have shown so far. Each is given to it with its `Prospects`.

    `found` has each workload's risks by whether they are latent, and by name and causes. The risk `outranks` is not
    among them, since it takes the `ranks` of all namespaces.
    """

    def __init__(self, placements: Placements) -> None:
        self.found = defaultdict[tuple[Workload, bool], dict[tuple[str, Causes], Risk]](dict)
        self.ranks = Ranks()
        self._placements = placements

    def examine_pod(self, workload: Workload, spec: Json, prospects: Prospects) -> None:
        bound = "nodeName" in spec
        self._note(workload, prospects)
        if bound and prospects.priorities[0] < prospects.priorities[1]:
            self.ranks.laggards.add(Laggard(workload, *prospects.priorities))
        for move in prospects.moves:
            # A DaemonSet is judged by its template, and a pod that has a node shows that there is one for its like.
            if not move.pod.daemon and not (bound and move.placement == prospects.running):
                self._check_nodes(workload, spec, prospects, move)

    def examine_template(self, workload: Workload, template: Json, prospects: Prospects) -> None:
        self._note(workload, prospects)
        for move in prospects.moves:
            if not move.pod.daemon:
                self._check_nodes(workload, template["spec"], prospects, move)
            elif text := self._placements.why_stranded(template, move.pod):
                self._add(workload, move.latent, Risk(STRANDED, text, move.causes))

    def _note(self, workload: Workload, prospects: Prospects) -> None:
        for fields in prospects.contending:
            self.ranks.contenders.add(Contender(workload, *fields))
        for risk in prospects.denials:
            self._add(workload, True, risk)

    def _check_nodes(self, workload: Workload, spec: Json, prospects: Prospects, move: _Move) -> None:
        otherwise = prospects.written, prospects.running
        if text := self._placements.why_no_node(move.pod, move.placement, otherwise, spec):
            self._add(workload, move.latent, Risk(NO_NODE, text, move.causes))

    def _add(self, workload: Workload, latent: bool, risk: Risk) -> None:
        self.found[workload, latent].setdefault((risk.name, risk.causes), risk)
