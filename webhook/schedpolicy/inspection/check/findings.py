"""Everything that `check` has to say about a set of manifests, each with its place."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Literal, NamedTuple

from schedpolicy.api.claims import class_serving_each
from schedpolicy.api.names import EXCEPTION, NAMESPACE_NAME_LABEL, QUEUE, ROOT_QUEUE, TEAM_POLICY, Json
from schedpolicy.api.queue_tree import QueueTree
from schedpolicy.api.selectors import Requirement, Selector
from schedpolicy.api.syntax import quote
from schedpolicy.crds.validation import Path, dotted, problems
from schedpolicy.engine.cache.queue_advice import advise_on_queues
from schedpolicy.engine.objects.requests import amounts
from schedpolicy.inspection.check import kueue
from schedpolicy.inspection.check.namespaces import CheckedNamespace, namespaces_to_check
from schedpolicy.inspection.world import (
    POLICY_KINDS,
    World,
    bears_on_admission,
    is_ours,
    manifest_problems,
    placed,
    uses_label_variables,
)
from schedpolicy.manifests.files import Manifest
from schedpolicy.policy.analysis.assumed_classes import class_names
from schedpolicy.policy.analysis.exception_advice import advise_on_exception
from schedpolicy.policy.analysis.lint import advise
from schedpolicy.policy.analysis.prediction import Predictor
from schedpolicy.policy.analysis.status import PredictedConflict, by_conflict
from schedpolicy.policy.analysis.validation import as_problem, contradictions
from schedpolicy.policy.model import PolicyId
from schedpolicy.policy.objects.patterns import FRESH, listing
from schedpolicy.policy.objects.priority_classes import Classes, PriorityClass

Severity = Literal["error", "warning"]
_RULES = ("spec", "rules")


class Place(NamedTuple):
    """Where a field of an object is written."""

    file: str
    line: int
    object: str
    field: str

    @classmethod
    def of(cls, manifest: Manifest, path: Path) -> "Place":
        return cls(manifest.document.source, manifest.document.line(path), str(manifest), dotted(path))

    @property
    def label(self) -> str:
        return f"{self.object}: {self.field}" if self.field else self.object

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Finding(NamedTuple):
    """One error or warning. `related` has the other places that it involves, and `witness` a pod that shows it."""

    place: Place
    severity: Severity
    code: str
    message: str
    related: tuple[Place, ...] = ()
    witness: Json | None = None

    @classmethod
    def at(cls, manifest: Manifest, path: Path, severity: Severity, code: str, text: str) -> "Finding":
        place = Place.of(manifest, path)
        return cls(place, severity, code, f"{place.label}: {text}")

    def json(self) -> Json:
        fields = {"severity": self.severity, "code": self.code, "message": self.message, **self.place._asdict()}
        return fields | {"related": [place._asdict() for place in self.related], "witness": self.witness}


class Report(NamedTuple):
    findings: list[Finding]
    notes: list[str]
    policies: int
    queues: int
    exceptions: int


class _Given(NamedTuple):
    """The files' valid policies and exceptions, the world that they were laid over, and the namespaces to try."""

    policies: Mapping[PolicyId, Manifest]
    exceptions: Mapping[str, Manifest]
    world: World
    tried: Mapping[str, CheckedNamespace]


def examine(manifests: Sequence[Manifest], world: World, namespace: str) -> Report:
    """Lays the manifests over the world, and finds what is wrong with them. `namespace` is the default.

    What the world had before, such as a cluster's policies, gets no finding unless one of the manifests is involved.
    """
    findings: list[Finding] = []
    valid: dict[tuple[str, str, str], Manifest] = {}
    kueues = []
    for manifest in (each for each in manifests if bears_on_admission(each) or kueue.is_kueues(each)):
        if faults := list(_faults(manifest, world)):
            findings += faults
            continue
        if kueue.is_kueues(manifest):
            kueues.append(manifest)
            continue
        body = placed(manifest, namespace)
        key = manifest.kind, body["metadata"]["namespace"] if manifest.kind == TEAM_POLICY else "", manifest.name
        if is_ours(manifest) and key in valid and valid[key].body.get("spec") != body.get("spec"):
            again = Finding.at(manifest, (), "error", "duplicate", "is defined twice; applying one undoes the other")
            findings.append(again._replace(related=(Place.of(valid[key], ()),)))
        valid[key] = manifest
        world.add(body)
    policies = {PolicyId(*key[1:]): manifest for key, manifest in valid.items() if manifest.kind in POLICY_KINDS}
    queues = {manifest.name: manifest for manifest in valid.values() if manifest.kind == QUEUE}
    exceptions = {manifest.name: manifest for manifest in valid.values() if manifest.kind == EXCEPTION}
    tried = namespaces_to_check(world, set().union(*kueue.namespaces_with_queues(kueues, namespace).values()))
    given = _Given(policies, exceptions, world, tried)
    for flavor, text in kueue.ruled_out_flavors(kueues, world, tried, namespace):
        findings.append(Finding.at(flavor, ("spec",), "warning", "kueue-flavor", text))
    findings += (*_without_nodes(given), *_between_policies(given), *_about_exceptions(exceptions, world))
    findings += (*_between_queues(queues), *_about_guarantees(queues, world))
    kinds = [manifest.kind for manifest in manifests if is_ours(manifest)]
    findings.sort(key=lambda finding: (finding.place[:2], finding.severity, finding.message))
    others = kinds.count(QUEUE), kinds.count(EXCEPTION)
    return Report(findings, list(_notes(world, tried)), len(kinds) - sum(others), *others)


def _faults(manifest: Manifest, world: World) -> Iterator[Finding]:
    """Finds why a cluster would refuse one manifest. A contradiction also names its other side."""
    found = kueue.kueue_problems(manifest) if kueue.is_kueues(manifest) else manifest_problems(manifest, world.platform)
    other_sides = {}
    if found and manifest.kind in (*POLICY_KINDS, EXCEPTION) and not problems(manifest.body):
        rules = manifest.body["spec"].get("rules", {})
        other_sides = {as_problem(c): (*_RULES, *c.other) for c in contradictions(rules)}
        lifted = manifest.body["spec"].get("lifted", ())
        other_sides |= {p: (*_RULES, lifted[p.path[2]]) for p in found if p.path[:2] == ("spec", "lifted")}
    for problem in found:
        other = other_sides.get(problem)
        finding = Finding.at(manifest, problem.path, "error", "structural" if other else "schema", problem.message)
        yield finding._replace(related=(Place.of(manifest, other),)) if other and other != problem.path else finding


def _between_policies(given: _Given) -> Iterator[Finding]:
    """Finds the conflicts that the files take part in, and the advice on their policies."""
    sources, exceptions, world, tried = given
    classes = _classes(world)
    predictor, excepted = Predictor(classes), {world.index.exceptions[name].policy for name in exceptions}
    bindings = {
        name: checked.policies
        for name, checked in tried.items()
        if any(policy.id in sources or policy.id.name in excepted for policy in checked.policies)
    }
    for predicted in by_conflict({name: predictor.predict(policies, name) for name, policies in bindings.items()}):
        conflict = predicted.prediction.conflict
        if sources.keys() & conflict.policies or exceptions.keys() & conflict.exceptions:
            yield _conflict(predicted, given)
    for policy_id, path, code, message in advise(bindings, classes):
        if policy_id in sources:
            yield Finding.at(sources[policy_id], path, "warning", code, message)


def _classes(world: World) -> Classes | None:
    """The PriorityClasses that exist, or None if any may. One that its user merely cannot see is taken to exist."""
    if not (world.priority_classes or world.unseen_class):
        return None
    known = world.cluster().classes.known
    named = class_names(world.index.policies.values())
    unseen = (name for name in named if FRESH not in name and name not in known and world.may_have_class(name))
    return Classes([*known.values(), *(PriorityClass(name, 0) for name in unseen)])


def _without_nodes(given: _Given) -> Iterator[Finding]:
    """Warns of each `nodes` rule that, as it reads in some namespace, matches none of the nodes that are known."""
    sources, exceptions, world, tried = given

    @cache
    def unmatched(requirements: tuple[Requirement, ...]) -> bool:
        nodes, selector = world.nodes().values(), Selector(requirements)
        return bool(nodes) and not any(selector.matches(node["metadata"]["labels"]) for node in nodes)

    found: dict[Manifest, tuple[Requirement, ...]] = {}
    for policy in dict.fromkeys(policy for checked in tried.values() for policy in checked.policies):
        excepted = ((exceptions.get(each.name), each.rules) for each in policy.exceptions)
        for source, rules in ((sources.get(policy.id), policy.rules), *excepted):
            if source and "nodes" in rules and unmatched(rules["nodes"].imposed):
                found.setdefault(source, rules["nodes"].imposed)
    for source, requirements in found.items():
        text = f"no known node has {listing(requirements)}, so its pods stay Pending unless an autoscaler adds one"
        yield Finding.at(source, (*_RULES, "nodes"), "warning", "no-node", text)


def _about_exceptions(sources: Mapping[str, Manifest], world: World) -> Iterator[Finding]:
    for name, manifest in sources.items():
        exception = world.index.exceptions[name]
        for path, code, text in advise_on_exception(exception, world.index, world.namespaces.values()):
            yield Finding.at(manifest, path, "warning", code, text)


def _conflict(predicted: PredictedConflict, given: _Given) -> Finding:
    """Words a conflict, and places it on the last of the rules in the files that take part."""
    (sources, exceptions, world, tried), (conflict, witness, latent) = given, predicted.prediction
    places = []
    for source in filter(None, (*map(sources.get, conflict.policies), *map(exceptions.get, conflict.exceptions))):
        rule = next((name for name in conflict.rules if name in source.body["spec"].get("rules", ())), None)
        places.append(Place.of(source, (*_RULES, rule) if rule else ("spec",)))
    (name, labels), origin, _ = tried[predicted.namespaces[0]]
    message = str(predicted)
    if origin == "imagined":
        own = ",".join(f"{key}={value}" for key, value in labels.items() if key != NAMESPACE_NAME_LABEL)
        where = f"in a namespace labelled {own}" if own else f"in a namespace such as {name}"
        message = f"{'once enforced, ' * latent}{where}, {witness} would meet a {conflict}"
    # The files list the namespaces, and none has this conflict yet.
    hypothetical = world.namespaces and all(tried[name].origin == "imagined" for name in predicted.namespaces)
    related = tuple(places) if len(places) > 1 else ()
    return Finding(
        max(places), "warning" if hypothetical else "error", "conflict", message, related, witness.manifest(name)
    )


def _between_queues(queues: Mapping[str, Manifest]) -> Iterator[Finding]:
    parents = {name: queue.body.get("spec", {}).get("parent") for name, queue in queues.items()}
    path, tree = ("spec", "parent"), QueueTree(parents)
    if parents.get(ROOT_QUEUE):
        yield Finding.at(queues[ROOT_QUEUE], path, "error", "queue-cycle", "root can have no parent")
    for name, parent in tree.orphans.items():
        text = f"the files have no queue {quote(parent)}; this queue's pods wait until it exists"
        yield Finding.at(queues[name], path, "warning", "unknown-parent", text)
    for last, *before in tree.cycles.values():
        names = [*before, last]
        text = f"the parents form a cycle: {' -> '.join([*names, names[0]])}"
        yield Finding.at(queues[names[0]], path, "error", "queue-cycle", text)


def _about_guarantees(queues: Mapping[str, Manifest], world: World) -> Iterator[Finding]:
    if not queues:
        return
    specs, offered = {name: queue.body.get("spec", {}) for name, queue in queues.items()}, Counter[str]()
    for node in world.nodes().values():
        offered.update(amounts(node["status"]["allocatable"]))
    for name, path, code, message, _ in advise_on_queues(
        specs, offered, class_serving_each(world.device_classes.device_classes())
    ):
        yield Finding.at(queues[name], path, "warning", code, message)


def _notes(world: World, tried: Mapping[str, CheckedNamespace]) -> Iterator[str]:
    rules = {name for spec in world.specs.values() for name in spec.get("rules", ())}
    yield from world.caveats
    if world.confined_to:
        yield f"of the cluster's namespaces, only {world.confined_to} was read"
    if _classes(world) is None and not rules.isdisjoint(("priorityClassNames", "priority")):
        yield "the files have no PriorityClass, so every class is taken to exist, with a value that fits"
    resolved = {p.id for s in tried.values() if s.origin == "given" for p in s.policies}
    policies = world.index.policies.values()
    if waiting := sorted(p.id for p in policies if p.id not in resolved and uses_label_variables(p)):
        yield f"rules that use a namespace's labels were not tried, as in {waiting[0]}; add the Namespace objects"
