"""The smallest change to a denied workload with which it would be admitted.

Groups of rules are independent, so each is searched by itself, and the whole is then put through admission. Labels and
resource requests are never changed to slip out of a policy's selector.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import combinations, islice

from schedpolicy.api.names import Json
from schedpolicy.policy.dryrun.apiserver import Refused
from schedpolicy.policy.dryrun.preview import Preview
from schedpolicy.policy.evaluation import evaluate
from schedpolicy.policy.evaluation.candidate import Candidate
from schedpolicy.policy.evaluation.enforcement import enforced
from schedpolicy.policy.rules.admission import Group
from schedpolicy.policy.rules.draft import RUNTIME_CLASS, Draft, Step, amended
from schedpolicy.policy.rules.registry import group_of, types_in
from schedpolicy.workloads.built_in import template_of, with_template

# The search for the fewest steps is exponential. Past this many tries, any repair without a needless step will do.
MAX_COMBINATIONS = 2000
MAX_RUNTIME_CLASSES = 16  # the most that a repair tries for one candidate


def repair(denied: Preview, admits: Callable[[Json], bool]) -> list[Step] | None:
    """Returns the steps, with paths relative to the pod's template. Each repair is confirmed by `admits`."""
    draft = Draft(template_of(denied.workload), denied.cluster.classes, denied.cluster.runtime_classes, denied.pods_end)
    candidates = evaluate.options(denied.arriving(denied.workload), enforced(denied.policies))
    plans = (_plan(denied, draft, candidate, start) for candidate in candidates for start in _starts(draft, candidate))
    return next((plan for plan in sorted(filter(None, plans), key=len) if admits(changed(denied, plan))), None)


def changed(denied: Preview, steps: Sequence[Step]) -> Json:
    return with_template(denied.workload, amended(template_of(denied.workload), steps))


def _starts(draft: Draft, candidate: Candidate) -> list[list[Step]]:
    """Returns the first steps of each plan to try.

    What a RuntimeClass adds is judged by other groups, so each one that a rule offers gets a plan of its own.
    """
    groups = sorted({group_of(name) for policy in candidate.policies for name in policy.rules})
    steps = (step for group in groups for step in _steps(draft, candidate, group))
    choices = (step for step in steps if step.path == RUNTIME_CLASS and step.action == "set")
    return [[], *([step, *_clashing_selectors(draft, step.value)] for step in islice(choices, MAX_RUNTIME_CLASSES))]


def _clashing_selectors(draft: Draft, runtime_class: str) -> Iterator[Step]:
    """Yields the removal of each `nodeSelector` key that differs from the class's: the API server refuses those."""
    scheduling = draft.runtime_classes.get(runtime_class, {}).get("scheduling") or {}
    for key, value in (scheduling.get("nodeSelector") or {}).items():
        yield from (step for step in draft.remove("spec", "nodeSelector", key) if step.value != value)


def _plan(denied: Preview, draft: Draft, candidate: Candidate, start: list[Step]) -> list[Step] | None:
    plan = list(start)
    # A RuntimeClass adds both tolerations and selectors, so removing it for one group may break or mend the other.
    for _ in range(2):
        for group in sorted(set(_faults(denied, candidate, plan) or ())):
            steps = _search(_steps(draft, candidate, group), partial(_count, denied, candidate, group, plan))
            if steps is None:
                return None
            plan += steps
    return _pruned(plan, lambda steps: _faults(denied, candidate, steps) != [])


def _steps(draft: Draft, candidate: Candidate, group: Group) -> list[Step]:
    """Returns the steps that the group's rules offer, best first.

    Another RuntimeClass changes how the containers run, so that is the last resort.
    """
    rules = [policy.rules[name] for policy in candidate.policies for name in group if name in policy.rules]
    steps = (step for kind in types_in(group) for step in kind.repairs(draft, rules))
    return sorted(steps, key=lambda step: step.path == RUNTIME_CLASS)


def _faults(denied: Preview, candidate: Candidate, steps: Sequence[Step]) -> list[Group] | None:
    """Returns the group of each thing that is wrong after the steps, or None if the API server would refuse the pod."""
    try:
        pod = denied.arriving(changed(denied, steps))
    except Refused:
        return None
    trial = candidate.attempt(pod, denied.cluster.classes)
    unsettled = [*(tie[0] for tie in trial.ties), *filter(None, [trial.missing_class])]
    rules = [*(violation.rule for violation in trial.violations), *(edit.change.slot[0] for edit in unsettled)]
    return list(map(group_of, rules))


def _count(denied: Preview, candidate: Candidate, group: Group, earlier: list[Step], steps: Sequence[Step]) -> float:
    faults = _faults(denied, candidate, [*earlier, *steps])
    return float("inf") if faults is None else faults.count(group)


def _search(steps: list[Step], faults: Callable[[Sequence[Step]], float]) -> list[Step] | None:
    """Returns the first of the shortest combinations that leave no fault."""
    by_size: Iterable[tuple[Step, ...]] = (some for size in range(len(steps) + 1) for some in combinations(steps, size))
    for some in islice(by_size, MAX_COMBINATIONS):
        replaced = [step.path for step in some if step.action != "add"]
        if len(set(replaced)) == len(replaced) and not faults(some):
            return list(some)
    return _from_scratch(steps, faults)


def _from_scratch(steps: list[Step], faults: Callable[[Sequence[Step]], float]) -> list[Step] | None:
    """Finds a quick repair, not always the smallest: makes every removal, adds what helps, undoes needless steps."""
    chosen = [step for step in steps if step.action == "remove"]
    left = faults(chosen)
    for step in (step for step in steps if step.action != "remove"):
        trying = [*(other for other in chosen if other.path != step.path or step.action == "add"), step]
        if left and (now := faults(trying)) < left:
            chosen, left = trying, now
    return None if left else _pruned(chosen, faults)


def _pruned(steps: list[Step], faults: Callable[[Sequence[Step]], float]) -> list[Step]:
    for step in steps[::-1]:
        if not faults(without := [other for other in steps if other is not step]):
            steps = without
    return steps
