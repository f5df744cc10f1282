"""The engine's side of kube-scheduler's extender protocol.

A trial cannot wait for an answer. It assumes the best, notes its questions, and is undone. Once they are answered, it
runs again with the answers at hand.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from schedpolicy.api.syntax import quote
from schedpolicy.engine.cache.cluster import Cluster
from schedpolicy.engine.cache.nodes import Mask, Numbers
from schedpolicy.engine.cache.pods import PLACEHOLDER, Node, Pod
from schedpolicy.engine.config import Extender
from schedpolicy.engine.decisions import Ask
from schedpolicy.engine.objects.errors import UNREADABLE, explain
from schedpolicy.engine.plugins.interface import Change, Check

MAX_REFUSED_PLANS = 16  # in one attempt


@dataclass
class _Answers:
    """What one extender has said about one pod."""

    approved: set[str] = field(default_factory=set)
    refused: dict[str, str] = field(default_factory=dict)  # by node: why
    scores: dict[str, int] | None = None
    agreed: dict[str, frozenset[str]] = field(default_factory=dict)  # by node: the victims' uids
    refused_plans: int = 0
    ignored: bool = False  # it failed, and is `ignorable`


class Extenders:
    """Owns the questions that extenders have yet to answer, and their answers for each pending pod."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.answers: dict[Pod, dict[Extender, _Answers]] = {}
        self.errors: dict[Pod, str] = {}
        self._open: dict[Ask, Pod] = {}
        self._unanswered: Counter[Extender | Pod] = Counter()

    def concerned_with(self, pod: Pod) -> list[Extender]:
        extenders = () if pod.stage is PLACEHOLDER else self.cluster.config.extenders
        return [
            each
            for each in extenders
            if not each.managed_resources or any(name in each.managed_resources for name, _ in pod.info.request)
        ]

    def binder(self, pod: Pod) -> Extender | None:
        return next((each for each in self.concerned_with(pod) if each.bind_verb), None)

    def is_waiting(self, party: Extender | Pod) -> bool:
        """Whether a question to this extender, or about this pod, is open. It gets one pod or gang at a time."""
        return party in self._unanswered

    def send(self, asks: dict[Ask, Pod]) -> None:
        self._open |= asks
        for ask, pod in asks.items():
            self._unanswered.update((ask.extender, pod))
            self.answers.setdefault(pod, {}).setdefault(ask.extender, _Answers())

    def forget(self, pod: Pod) -> None:
        self.answers.pop(pod, None)
        self.errors.pop(pod, None)

    def answered(self, ask: Ask, body: object, error: str | None) -> None:
        pod = self._open.pop(ask, None)
        if pod is None:
            return
        for party in (ask.extender, pod):
            self._unanswered[party] -= 1
            if not self._unanswered[party]:
                del self._unanswered[party]
                self.cluster.events.fire(party)
        answers = self.answers.get(pod, {}).get(ask.extender)
        if answers is None:
            return
        try:
            error = error or _READERS[ask.verb](ask, body, answers)
        except UNREADABLE as fault:
            error = f"extender {ask.url} gave an answer that cannot be read: {explain(fault)}"
        if error and ask.extender.ignorable:
            answers.ignored = True
        elif error:
            self.errors[pod] = error


class Consultation:
    """The extenders' part in one attempt."""

    def __init__(self, extenders: Extenders) -> None:
        self.asks: dict[Ask, Pod] = {}
        self._extenders, self._nodes = extenders, extenders.cluster.nodes

    def narrow(self, pod: Pod, mask: Mask, checks: list[Check], ask: bool) -> Mask:
        """The nodes that the extenders approve, or that they have yet to judge. Adds their refusals to `checks`."""
        for extender, answers in self._consulted(pod):
            if answers.refused:
                check = self._refusals(extender, answers)
                checks.append(check)
                mask = mask & check.passes
            if extender.filter_verb and ask and mask.any():
                approved = mask & self._among(answers.approved)
                if approved.any():
                    mask = approved
                else:
                    self.asks[Ask(extender, "filter", pod.ref, tuple(self._nodes.names(mask)))] = pod
                    ask = False  # the next extender hears only of the nodes that this one approves
        return mask

    def scores(self, pod: Pod, mask: Mask) -> list[Numbers]:
        consulted = [(each, answers) for each, answers in self._consulted(pod) if each.prioritize_verb]
        if not consulted or pod in self.asks.values():
            return []
        total = np.zeros(self._nodes.size)
        for extender, answers in consulted:
            if answers.scores is None:
                self.asks[Ask(extender, "prioritize", pod.ref, tuple(self._nodes.names(mask)))] = pod
            for name, score in (answers.scores or {}).items():
                if node := self._nodes.by_name.get(name):
                    total[node.row] += score * extender.weight
        return [total]

    def confirm(self, pod: Pod, node: Node, victims: Sequence[Pod], allowed: Mask) -> None:
        """Asks the extenders about a preemption plan, so that nobody is evicted for a pod that they would refuse."""
        for extender, answers in self._consulted(pod):
            if extender.preempt_verb and victims:
                if answers.agreed.get(node.name) != frozenset(victim.uid for victim in victims):
                    refs = tuple(victim.ref for victim in victims)
                    self.asks[Ask(extender, "preempt", pod.ref, (node.name,), refs)] = pod
            elif extender.filter_verb and not extender.preempt_verb and node.name not in answers.approved:
                unjudged = allowed & ~self._among([*answers.approved, *answers.refused])
                self.asks[Ask(extender, "filter", pod.ref, tuple(self._nodes.names(unjudged)))] = pod

    def _consulted(self, pod: Pod) -> list[tuple[Extender, _Answers]]:
        known = self._extenders.answers.get(pod, {})
        pairs = ((each, known.get(each) or _Answers()) for each in self._extenders.concerned_with(pod))
        return [(extender, answers) for extender, answers in pairs if not answers.ignored]

    def _refusals(self, extender: Extender, answers: _Answers) -> Check:
        passes = ~self._among(answers.refused)
        if answers.refused_plans >= MAX_REFUSED_PLANS and self._extenders.cluster.later:
            passes[:] = False
        commonest = Counter(answers.refused.values()).most_common(1)[0][0]
        why = f" ({quote(commonest)})" if commonest else ""
        return Check(passes, f"refused by extender {extender.url_prefix}{why}", (Change.POD_REMOVED,), personal=True)

    def _among(self, names: Iterable[str]) -> Mask:
        return self._nodes.mask_of(map(self._nodes.by_name.get, names))


def _fields(body: Any) -> dict[str, Any]:
    """The fields of a JSON object, in lower case. Go reads their names in any case, and extenders depend on it."""
    if not isinstance(body, dict):
        raise ValueError(f"expected an object, not {quote(body)}")
    return {name.lower(): value for name, value in body.items()}


def _read_filter(ask: Ask, body: object, answers: _Answers) -> str | None:
    result = _fields(body)
    if result.get("error"):
        return f"extender {ask.url} failed: {quote(result['error'])}"
    names = result.get("nodenames") if ask.extender.node_cache_capable else None
    if names is None:
        names = [node["metadata"]["name"] for node in _fields(result.get("nodes") or {}).get("items") or ()]
    if unknown := set(names) - set(ask.nodes):
        raise ValueError(f"it approves the node {quote(min(map(str, unknown)))}, which it was not asked about")
    reasons = (result.get("failednodes") or {}) | (result.get("failedandunresolvablenodes") or {})
    answers.approved.update(names)
    answers.refused |= {name: str(reasons.get(name, "")) for name in ask.nodes if name not in answers.approved}
    return None


def _read_priorities(ask: Ask, body: object, answers: _Answers) -> None:
    if body is not None and not isinstance(body, list):
        raise ValueError(f"expected a list, not {quote(body)}")
    scores = {str(entry["host"]): entry.get("score", 0) for entry in map(_fields, body or ())}
    if not all(type(score) is int and abs(score) < 2**63 for score in scores.values()):
        raise ValueError("a score is not an integer")
    answers.scores = scores


def _read_victims(ask: Ask, body: object, answers: _Answers) -> None:
    """Records the answer to `preempt`. A wish for further victims is a refusal, since no law was applied to them."""
    node, offered = ask.nodes[0], frozenset(victim.uid for victim in ask.victims)
    entry = (_fields(body).get("nodenametometavictims") or {}).get(node)
    if entry is not None and offered >= {_fields(each)["uid"] for each in _fields(entry).get("pods") or ()}:
        answers.agreed[node] = offered
    else:
        answers.refused[node] = ""
        answers.refused_plans += 1


_READERS = {"filter": _read_filter, "prioritize": _read_priorities, "preempt": _read_victims}
