"""The annotation `verdict`: what a workload expects, and what it got, in the same words."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import NamedTuple

from schedpolicy.api.syntax import quote
from schedpolicy.inspection.evaluate import Grounds, Result
from schedpolicy.policy.evaluation.enforcement import enforced, needed_exceptions
from schedpolicy.policy.evaluation.evaluate import Verdict, satisfies
from schedpolicy.policy.model import PolicyId
from schedpolicy.policy.rules.registry import RULE_TYPES

ANNOTATION = "verdict"

_ADMITTED, _CHANGED, _EXCEPTED = "admitted", "admitted with", "admitted through"
_DENIED, _WARNED, _AUDITED, _CONFLICT = "denied by", "warned by", "audited by", "conflict on"
_BY_RULE = (_DENIED, _WARNED, _AUDITED, _CONFLICT)
_RULES = (*RULE_TYPES, "resourceSelector")  # the last denies a pod whose claims do not exist
_FORMS = f"{_ADMITTED}, {_CHANGED} CHANGE, {_EXCEPTED} EXCEPTION, {', '.join(f'{each} RULE' for each in _BY_RULE)}"


class Clause(NamedTuple):
    verb: str
    subject: str = ""

    def __str__(self) -> str:
        return f"{self.verb} {self.subject}".strip()


class Outcome(NamedTuple):
    clauses: list[Clause]  # all that is true of the workload
    rules: set[tuple[PolicyId, str]]  # those that denied it, changed it, or would have if they were enforced
    exceptions: set[str]  # those that it needed, or whose rules did that

    def meets(self, expected: Clause) -> bool:
        """Whether the clause is true. A change may be cut short after any word, as an affinity term is long."""
        if expected.verb == _CHANGED:
            return any(f"{each} ".startswith(f"{expected} ") for each in self.clauses)
        return expected in self.clauses

    def __str__(self) -> str:
        return "; ".join(map(str, self.clauses))


def parse(text: str) -> list[Clause]:
    """Reads an annotation's clauses. Raises ValueError."""
    parts = [" ".join(part.split()) for part in re.split(r"[;\n]", text)]
    return [_clause(part) for part in [part for part in parts if part] or [""]]


def _clause(text: str) -> Clause:
    words = text.split(" ", 2)
    clause = Clause(" ".join(words[:2]), *words[2:])
    if clause != Clause(_ADMITTED) and not (clause.subject and clause.verb in (_CHANGED, _EXCEPTED, *_BY_RULE)):
        raise ValueError(f"{quote(text)} is no verdict; write one of: {_FORMS}")
    if clause.verb in _BY_RULE and clause.subject not in _RULES:
        meant = get_close_matches(clause.subject[:64], _RULES, 1, 0)[0]
        raise ValueError(f"there is no rule {quote(clause.subject)}; did you mean {meant}?")
    return clause


def outcome_of(result: Result) -> Outcome:
    if not (grounds := result.grounds):
        return Outcome([Clause("refused by the API server")], set(), set())
    verdict = grounds.verdict
    acts = list(_acts(verdict._replace(edits=grounds.edits)))
    needed: list[str] = []
    if verdict.conflicts:
        clauses = [Clause(_CONFLICT, rule) for conflict in verdict.conflicts for rule in conflict.rules]
    elif not verdict.admitted:
        clauses = [Clause(_DENIED, rule) for _, rule in acts]
    else:
        clauses = [Clause(_CHANGED, str(edit.change)) for edit in grounds.edits]
        for verb, act in _unenforced_acts(grounds):
            clauses.append(Clause(verb, act[1]))
            acts.append(act)
        if all(clause.verb == _AUDITED for clause in clauses):  # of which the pod's author sees nothing
            clauses.insert(0, Clause(_ADMITTED))
        found = needed_exceptions(verdict.pod, enforced(grounds.policies), lambda some: satisfies(verdict.pod, some))
        needed = [exception.name for exception in found]
        clauses += (Clause(_EXCEPTED, name) for name in needed)
    policies = {policy.id: policy for policy in grounds.policies}
    origins = {(owner, rule): policies[owner].for_pod(verdict.pod).excepted_by(rule) for owner, rule in acts}
    own = {act for act, exceptions in origins.items() if not exceptions}
    return Outcome(list(dict.fromkeys(clauses)), own, set(needed).union(*origins.values()))


def _acts(verdict: Verdict) -> Iterator[tuple[PolicyId, str]]:
    """Each rule that had a say."""
    yield from ((owner, edit.change.slot[0]) for edit in verdict.edits for owner in edit.policies)
    yield from ((violation.policy, violation.rule) for violation in verdict.violations)
    yield from ((owner, rule) for each in verdict.conflicts for owner in each.policies for rule in each.rules)


def _unenforced_acts(grounds: Grounds) -> Iterator[tuple[str, tuple[PolicyId, str]]]:
    """Each rule of a `warn` or `audit` policy that would have a say, tried in the order of admission."""
    chosen = enforced(grounds.policies)
    for level, verb in (("warn", _WARNED), ("audit", _AUDITED)):
        if added := {policy.id for policy in grounds.policies if policy.enforcement == level}:
            chosen = [policy for policy in grounds.policies if policy.id in added or policy in chosen]
            yield from ((verb, act) for act in _acts(grounds.judge(chosen)) if act[0] in added)
