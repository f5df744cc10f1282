"""`enforce`, `warn` and `audit`: a verdict, and what the other two levels would have made of the pod."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from schedpolicy.policy.evaluation import evaluate
from schedpolicy.policy.evaluation.evaluate import Verdict
from schedpolicy.policy.evaluation.messages import reasons, with_messages
from schedpolicy.policy.exceptions import PolicyException
from schedpolicy.policy.model import Policy, PolicyId, binding
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.priority_classes import Classes

Judge = Callable[[Sequence[Policy]], Verdict]


class Remark(NamedTuple):
    """One line about what policies that are not enforced would do or, without `policies`, about an exception."""

    policies: tuple[PolicyId, ...]
    text: str


class Review(NamedTuple):
    """The verdict of the enforced policies, with the remarks of the `warn` and `audit` ones."""

    verdict: Verdict
    warnings: tuple[Remark, ...] = ()
    audits: tuple[Remark, ...] = ()


def enforced(policies: Sequence[Policy]) -> list[Policy]:
    return [policy for policy in policies if policy.enforcement == "enforce"]


def review_new(pod: PolicyPod, policies: Sequence[Policy], classes: Classes) -> Review:
    """Returns the validating webhook's answer for a new pod, which has been through the mutating one."""
    verdict = evaluate.validate(pod, enforced(policies), classes)
    review = _review(verdict, policies, lambda chosen: evaluate.admit(pod, chosen, classes))
    return _naming_exceptions(review, policies, lambda chosen: evaluate.validate(pod, chosen, classes))


def review_update(old: PolicyPod, new: PolicyPod, policies: Sequence[Policy]) -> Review:
    def judge(chosen: Sequence[Policy]) -> Verdict:
        return evaluate.validate_update(old, new, chosen)

    return _naming_exceptions(_review(judge(enforced(policies)), policies, judge), policies, judge)


def needed_exceptions(pod: PolicyPod, policies: Sequence[Policy], judge: Judge) -> list[PolicyException]:
    """Returns the exceptions without which `judge`, which admits the pod, would not. None of them could be left out."""

    def admitted_without(gone: Collection[PolicyException]) -> bool:
        rest = [
            replace(p, exceptions=tuple(e for e in p.exceptions if e not in gone)) if p.exceptions else p
            for p in policies
        ]
        return judge(rest).admitted

    applied = [each for policy in binding(pod, [p for p in policies if p.exceptions]) for each in policy.applied]
    if not applied or admitted_without(applied):
        return []
    spare: list[PolicyException] = []
    # Of two that allow the same, the one that lasts longer tells when the pod would be denied.
    for exception in sorted(applied, key=lambda each: (each.expires is None, each.expires)):
        if admitted_without([*spare, exception]):
            spare.append(exception)
    return [exception for exception in applied if exception not in spare]


def _naming_exceptions(review: Review, policies: Sequence[Policy], judge: Judge) -> Review:
    if not (review.verdict.admitted and any(policy.exceptions for policy in policies)):
        return review
    remarks = (
        Remark((), f"admitted only through {each} to {PolicyId('', each.policy)}; the exception {each.end}")
        for each in needed_exceptions(review.verdict.pod, enforced(policies), judge)
    )
    return review._replace(warnings=(*remarks, *review.warnings))


def _review(verdict: Verdict, policies: Sequence[Policy], judge: Judge) -> Review:
    pod = verdict.pod
    levels = {
        p.enforcement for p in policies if p.enforcement != "enforce" and (pod.missing_claims or p.binds_pod(pod))
    }
    if not verdict.admitted or not levels:
        return Review(verdict)
    idle = {policy.id for policy in policies if policy.enforcement != "enforce"}
    warnings = _remarks(judge([p for p in policies if p.enforcement != "audit"]), idle) if "warn" in levels else ()
    audits = _remarks(judge(policies), idle) if "audit" in levels else ()
    warned = set(warnings)
    messages = {policy.id: policy.message for policy in policies}
    advised = tuple(Remark(owners, with_messages(text, owners, messages)) for owners, text in warnings)
    return Review(verdict, advised, tuple(remark for remark in audits if remark not in warned))


def _remarks(verdict: Verdict, idle: set[PolicyId]) -> tuple[Remark, ...]:
    if verdict.admitted:
        edits = [edit for edit in verdict.edits if idle.issuperset(edit.policies)]
        return tuple(Remark(edit.policies, f"{edit.policies[0]} would set {edit.change}") for edit in edits)
    return tuple(Remark(policies, f"would be denied: {text}") for policies, text in reasons(verdict))
