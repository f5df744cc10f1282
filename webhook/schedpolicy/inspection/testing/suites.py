"""Runs each folder's workloads against its policies, and finds the rules that no test exercises."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from schedpolicy.api.errors import UserError
from schedpolicy.api.names import EXCEPTION, Json
from schedpolicy.crds import validation
from schedpolicy.inspection.check.findings import Place
from schedpolicy.inspection.evaluate import Result, evaluate, is_judged_alone
from schedpolicy.inspection.testing.verdicts import ANNOTATION, Clause, Outcome, outcome_of, parse
from schedpolicy.inspection.world import POLICY_KINDS, World, is_ours, manifest_problems, placed
from schedpolicy.manifests.files import Manifest
from schedpolicy.manifests.templates import PodTemplate, templates_in
from schedpolicy.policy.model import PolicyId
from schedpolicy.policy.store import RULE_KINDS

_Folders = dict[Path, list[Manifest]]


class Test(NamedTuple):
    result: Result
    line: int  # of its annotation
    expected: list[Clause]
    outcome: Outcome

    @property
    def passed(self) -> bool:
        return all(map(self.outcome.meets, self.expected))

    @property
    def wanted(self) -> str:
        return "; ".join(map(str, self.expected))

    def json(self) -> Json:
        fields = {"line": self.line, "passed": self.passed, "expected": self.wanted, "actual": str(self.outcome)}
        return self.result.json() | fields


@dataclass
class Report:
    tests: list[Test] = field(default_factory=list)
    unexercised: list[Place] = field(default_factory=list)  # rules and exceptions
    unstated: list[Result] = field(default_factory=list)  # the workloads beside tests that state no verdict
    notes: list[str] = field(default_factory=list)
    malformed: list[str] = field(default_factory=list)


def run_tests(manifests: Sequence[Manifest], shared: Sequence[Manifest], world: World, namespace: str) -> Report:
    """Runs each folder, with `shared` added. What is wrong in one folder does not keep the others from running."""
    report, exercised = Report(), set[tuple[Manifest, str]]()
    for folder, own, context in _suites(manifests, shared):
        try:
            exercised.update(_run_suite(folder, own, context, world.copy(), namespace, report))
        except UserError as error:
            report.malformed.append(str(error))
    for manifest in filter(is_ours, (*shared, *manifests)):
        try:
            manifest.require(manifest_problems(manifest, world.platform))
        except UserError as error:
            report.malformed.append(str(error))
            continue
        rules = manifest.body["spec"].get("rules", ()) if manifest.kind in POLICY_KINDS else ()
        idle = [("spec", "rules", rule) for rule in rules if (manifest, rule) not in exercised]
        whole = [()] if manifest.kind == EXCEPTION and (manifest, "") not in exercised else []
        report.unexercised += (Place.of(manifest, path) for path in (*idle, *whole))
    report.malformed = list(dict.fromkeys(report.malformed))
    return report


def _suites(
    manifests: Sequence[Manifest], shared: Sequence[Manifest]
) -> Iterator[tuple[Path, list[Manifest], list[Manifest]]]:
    """Each folder with tests, its objects, and the others that it is run with."""
    folders: _Folders = {}
    for manifest in manifests:
        folders.setdefault(Path(manifest.document.source).parent, []).append(manifest)
    with_tests = {folder: found for folder, found in folders.items() if any(map(_is_test, found))}
    # By folder: what it has for those below it. That is all in it, and all in its subfolders that have no tests.
    lent: _Folders = {}
    for folder, found in folders.items():
        place = folder.resolve()
        for each in (place,) if folder in with_tests else (place, *place.parents):
            lent.setdefault(each, []).extend(found)
    lenders = {folder for folder, found in lent.items() if _has_policy(found)}
    for folder, own in with_tests.items():
        place = folder.resolve()
        nearest = next((lent[each] for each in (place, *place.parents) if each in lenders), [])
        mine = set(own)
        yield folder, own, [*shared, *(() if _has_policy(own) else (each for each in nearest if each not in mine))]


def _has_policy(manifests: Sequence[Manifest]) -> bool:
    return any(each.kind in POLICY_KINDS and is_ours(each) for each in manifests)


def _is_test(manifest: Manifest) -> bool:
    return any(_stated(manifest, template) for template in (None, *templates_in(manifest)))


def _stated(manifest: Manifest, template: PodTemplate | None) -> tuple[validation.Path, Any] | None:
    """The place and the value of the annotation."""
    return (template or PodTemplate(manifest, ())).annotation(ANNOTATION)


def _run_suite(
    folder: Path, own: list[Manifest], context: list[Manifest], world: World, namespace: str, report: Report
) -> Iterator[tuple[Manifest, str]]:
    """Adds to the report, and yields each rule that is exercised. An exception counts as one rule with no name."""
    every = [*context, *own]
    world.load(every, namespace)
    if not world.specs:
        raise UserError(f"{folder}: there is no policy for the tests here; put one beside them, or pass --policies")
    world.load_limit_ranges(every, namespace)
    found = evaluate(own, world, namespace, None)
    report.malformed += found.malformed
    report.notes += found.left_out
    for name in found.unlabelled:
        report.notes.append(f"{folder}: policies read namespace labels, and {name} has none; add its Namespace object")
    for manifest in (
        each for each in own if _is_test(each) and not (templates_in(each) or is_judged_alone(each, world))
    ):
        report.malformed.append(f"{manifest.where()}: {manifest} states a verdict, but has no pod template")
    sources: dict[tuple[bool, PolicyId], list[Manifest]] = {}
    for each in (each for each in every if is_ours(each) and each.kind in RULE_KINDS):
        sources.setdefault((each.kind == EXCEPTION, PolicyId.of(placed(each, namespace))), []).append(each)
    for result in found.results:
        if not (stated := _stated(result.manifest, result.template)):
            if result.template:  # a claim is there for the pods that name it
                report.unstated.append(result)
            continue
        try:
            expected = parse(stated[1])
        except ValueError as error:
            report.malformed.append(f"{result.manifest.where(stated[0])}: {result.manifest}: {error}")
            continue
        outcome = outcome_of(result)
        report.tests.append(Test(result, result.manifest.document.line(stated[0]), expected, outcome))
        yield from ((each, rule) for owner, rule in outcome.rules for each in sources[False, owner])
        yield from ((each, "") for name in outcome.exceptions for each in sources[True, PolicyId("", name)])
