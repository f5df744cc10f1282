"""`tolerations`: judged by the taints that they tolerate, so that no spelling gets round a rule."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from schedpolicy.api.names import Json
from schedpolicy.api.syntax import quote
from schedpolicy.api.taints import COMPARISONS, Toleration, taints_text
from schedpolicy.crds.pod_schema import EFFECTS
from schedpolicy.crds.validation import Problem
from schedpolicy.pacing.checkpoints import paced
from schedpolicy.policy.objects.cel import TRUE, Cel, all_of, any_of, atom, covered, negated, one_of, text_field
from schedpolicy.policy.objects.parse import Platform
from schedpolicy.policy.objects.patterns import EXAMPLE, FRESH, covers, listing, overlap
from schedpolicy.policy.objects.pod import NODE_OUTAGES, PolicyPod
from schedpolicy.policy.objects.pod_cel import DAEMON, NAMES_NO_NODE, NO_DAEMON, TOLERATIONS
from schedpolicy.policy.objects.priority_classes import Classes
from schedpolicy.policy.rules.admission import Breach, Imposed, PodChange
from schedpolicy.policy.rules.base import Rule, extend
from schedpolicy.policy.rules.draft import NODE_NAME, RUNTIME_CLASS, Draft, Step
from schedpolicy.policy.rules.entry_list import EntryList
from schedpolicy.policy.rules.gate import Proof, Setting
from schedpolicy.workloads.built_in import daemon_tolerations

TOLERATION_RULES = ("tolerations", "tolerationSeconds")

# A taint's value has no sign, so a comparison that accepts neither of these accepts nothing.
_EXTREMES = ("0", str(2**63 - 1))
_PIN_BY_AFFINITY = "remove spec.nodeName, or choose the node with node affinity"


class Taints(NamedTuple):
    """A set of taints. The key is a pattern; a value of None, or an empty effect, means any."""

    key: str
    value: str | None = None
    effect: str = ""
    comparison: Toleration | None = None  # a pod's `Gt` or `Lt`, which narrows "any value" to some numbers

    @classmethod
    def tolerated_by(cls, toleration: Toleration) -> "Taints":
        comparison = toleration if toleration.operator in COMPARISONS else None
        return cls(toleration.key or "*", toleration.only_value, toleration.effect, comparison)

    def has_value(self, value: str | None) -> bool:
        """Whether one of the taints has this value or, for None, any."""
        if self.comparison:
            return any(map(self.comparison.accepts, _EXTREMES if value is None else (value,)))
        return value is None or self.value in (None, value)

    def toleration(self) -> Toleration:
        return Toleration(self.key, "Exists" if self.value is None else "Equal", self.value or "", self.effect)

    def parts(self) -> Iterable["Taints"]:
        return (self,) if self.effect else [Taints(self.key, self.value, effect) for effect in EFFECTS]

    def contains(self, other: "Taints") -> bool:
        return self.value in (None, other.value) and self.effect in ("", other.effect) and covers(self.key, other.key)

    def overlaps(self, other: "Taints") -> bool:
        """Whether some taint is in both sets. Only `other` may have a comparison."""
        return (
            overlap(self.key, other.key)
            and other.has_value(self.value)
            and (not self.effect or other.effect in ("", self.effect))
        )

    def __str__(self) -> str:
        return taints_text(self.key, self.value, self.effect)


@dataclass(frozen=True)
class AddTolerations(PodChange):
    key: str
    tolerations: tuple[Toleration, ...]

    @property
    def slot(self) -> tuple[str, str]:
        return "tolerations", self.key

    def apply(self, pod: PolicyPod, classes: Classes) -> PolicyPod:
        return pod._replace(tolerations=pod.tolerations + self.tolerations)

    def write(self, manifest: Json) -> None:
        extend(manifest["spec"], "tolerations", (toleration.json() for toleration in self.tolerations))

    def __str__(self) -> str:
        return "toleration " + listing(
            f"{t}{'' if t.seconds is None else f' for {t.seconds}s'}" for t in self.tolerations
        )


# A pod's toleration is `t`.
_KEY, _VALUE, _EFFECT = (text_field("t", name) for name in ("key", "value", "effect"))
_OPERATOR = text_field("t", "operator", "Equal")
_EXISTS = one_of(_OPERATOR, ["Exists"])
_PLAIN = one_of(_OPERATOR, ["Equal", "Exists"])  # one that compares numbers is left to the webhook


def _overlaps_in_cel(entries: Iterable[Taints]) -> Cel:
    return any_of(
        *(
            all_of(
                any_of(covered(_KEY, keys), one_of(_KEY, [""])),
                TRUE if value is None else any_of(_EXISTS, one_of(_VALUE, [value])),
                one_of(_EFFECT, ["", effect]) if effect else TRUE,
            )
            for (value, effect), keys in _keys_by_the_rest(entries).items()
        )
    )


def _within_in_cel(entries: Iterable[Taints]) -> Cel:
    return any_of(
        *(
            all_of(
                covered(_KEY, keys),
                TRUE if value is None else all_of(negated(_EXISTS), one_of(_VALUE, [value])),
                one_of(_EFFECT, [effect]) if effect else TRUE,
            )
            for (value, effect), keys in _keys_by_the_rest(entries).items()
        )
    )


def _keys_by_the_rest(entries: Iterable[Taints]) -> dict[tuple[str | None, str], list[str]]:
    keys = defaultdict(list)
    for entry in entries:
        keys[entry.value, entry.effect].append(entry.key)
    return keys


def _equals_in_cel(toleration: Toleration) -> Cel:
    texts = zip((_KEY, _OPERATOR, _VALUE, _EFFECT), toleration[:4], strict=True)
    seconds = "optional.none()" if toleration.seconds is None else f"optional.of({toleration.seconds})"
    return all_of(*(one_of(field, [text]) for field, text in texts), atom(f"t.?tolerationSeconds == {seconds}"))


def _from_platform(platform: Platform) -> Cel:
    outage = all_of(one_of(_KEY, NODE_OUTAGES), one_of(_EFFECT, ["NoExecute"]), atom("has(t.tolerationSeconds)"))
    return any_of(outage, *map(_equals_in_cel, sorted(platform.extra, key=repr)))


def from_daemon_set() -> Cel:
    """Returns CEL for a toleration that the DaemonSet controller adds, and of which the pod has no second copy."""

    def among(tolerations: Iterable[Toleration]) -> Cel:
        return _within_in_cel(Taints(each.key, None, each.effect) for each in tolerations)

    always, on_host = daemon_tolerations(host_network=False), daemon_tolerations(host_network=True)
    host_only = all_of(atom("object.spec.?hostNetwork.orValue(false)"), among(on_host[len(always) :]))
    alone = atom("object.spec.tolerations.exists_one(u, u == t)", 10 * TOLERATIONS.limit)
    return all_of(DAEMON, _EXISTS, atom("!has(t.tolerationSeconds)"), any_of(among(always), host_only), alone)


class Tolerations(EntryList[Taints]):
    """Judges the set of taints that each toleration covers, and those that a pod skips by naming its node."""

    name = "tolerations"
    field = "spec.tolerations"
    group = TOLERATION_RULES
    default_checked_by = ("tolerationSeconds",)
    default: tuple[AddTolerations, ...]

    def __init__(self, raw: Json) -> None:
        super().__init__(raw)
        self.reads_node = self.allowed is not None or bool(self.denied)
        self._listed_defaults = tuple(map(Toleration.parse, raw.get("default", ())))
        keys = defaultdict(set)
        for toleration in self._listed_defaults:
            keys[toleration.key].add(toleration)
        self.default = tuple(AddTolerations(key, tuple(sorted(group, key=repr))) for key, group in keys.items())

    def entry(self, raw: Json) -> Taints:
        # Users cannot write the value "*". Policy validation puts it in the place of a variable, to mean any value.
        return Taints(raw["key"], None if raw.get("value") == "*" else raw.get("value"), raw.get("effect", ""))

    def regions(self, pod: PolicyPod, imposed: Imposed) -> Iterable[tuple[object, Taints, bool]]:
        return [(t, Taints.tolerated_by(t), True) for t in paced(pod.tolerations)]

    def breaches(self, pod: PolicyPod, imposed: Imposed) -> Iterator[Breach]:
        """Judges the pod's tolerations, and the taints that it skips by naming its node as if it tolerated those."""
        yield from super().breaches(pod, imposed)
        if pod.node_missing and self.reads_node:
            finding = f"spec.nodeName is {quote(pod.node_name)}, and no such node exists, so its taints are unknown"
            yield Breach("denied" if self.denied else "allowed", finding, _PIN_BY_AFFINITY)
        for taint in pod.skipped_taints:
            if key := self.objection(region := Taints(*taint)):
                finding = f"spec.nodeName is {quote(pod.node_name)}, which skips that node's taint {region}"
                yield Breach(key, finding, f"{self.permitted(key, region)}; {_PIN_BY_AFFINITY}")

    def value_of(self, region: Taints) -> str | None:
        return region.value

    def points(self, key: str, entries: Sequence[Taints]) -> Iterator[Taints]:
        for value in {FRESH, *(entry.value for entry in entries if entry.value is not None)}:
            yield from Taints(key, value).parts()

    def defaults(self, pod: PolicyPod, imposed: Imposed) -> Iterable[PodChange]:
        if not self.default:
            return ()
        keys = {toleration.key for toleration in paced(pod.tolerations)}
        return () if "" in keys else [change for change in self.default if change.key not in keys]

    def proof(self, setting: Setting) -> Proof:
        platform = _from_platform(setting.platform)
        own = all_of(negated(platform), any_of(NO_DAEMON, negated(covered(_KEY, ["node.kubernetes.io/*"]))))
        allowed = TRUE if self._permitted is None else _within_in_cel(self._permitted)
        permitted = all_of(allowed, negated(_overlaps_in_cel(self.denied)))
        judged = TRUE if permitted == TRUE else any_of(platform, all_of(_PLAIN, permitted), from_daemon_set())
        required = (TOLERATIONS.some("t", all_of(_overlaps_in_cel([e]), _PLAIN, own)) for e in self.required)
        stated = (TOLERATIONS.some("t", all_of(one_of(_KEY, ["", change.key]), own)) for change in self.default)
        unpinned = NAMES_NO_NODE if self.reads_node else TRUE  # CEL cannot read a node's taints
        return Proof(all_of(TOLERATIONS.every("t", judged), unpinned, *required), all_of(*stated))

    @classmethod
    def with_points(cls, pod: PolicyPod, points: Sequence[Taints]) -> PolicyPod:
        brief = (point.toleration()._replace(seconds=0 if point.effect == "NoExecute" else None) for point in points)
        return pod._replace(tolerations=(*pod.tolerations, *brief))

    @classmethod
    def repairs(cls, draft: Draft, rules: Sequence[Rule]) -> Iterator[Step]:
        own, removals = cls.among(rules), draft.remove_each("spec", "tolerations")
        allowed = [entry for rule in own for entry in rule.allowed or ()]
        for _, path, raw in removals:
            written = Toleration.parse(raw)
            taints = Taints.tolerated_by(written)
            if not written.key:
                continue
            for entry in allowed:
                value = entry.value if taints.value is None else taints.value
                narrowed = Taints(written.key, value, written.effect or entry.effect)
                if narrowed[:3] != taints[:3] and covers(entry.key, written.key) and taints.has_value(value):
                    kept = written._replace(effect=narrowed.effect) if value is None else narrowed.toleration()
                    yield Step("set", path, kept._replace(seconds=written.seconds).json())
        yield from removals
        wanted = [t._replace(value=t.value and t.value.replace(FRESH, EXAMPLE)).toleration() for t in cls.wanted(own)]
        # A pod that states a toleration for a key gets no default for it, and so meets no tie between defaults.
        wanted += (toleration for rule in own for default in rule.default for toleration in default.tolerations)
        keys = {toleration.key for toleration in wanted if toleration.key}
        wanted += (entry.toleration() for entry in allowed if entry.key in keys)
        for toleration in dict.fromkeys(wanted):
            same_key = (path for _, path, raw in removals if raw.get("key") == toleration.key)
            yield from (Step("set", path, toleration.json()) for path in same_key)
            yield Step("add", ("spec", "tolerations"), toleration.json())
        yield from draft.remove(*NODE_NAME)
        yield from draft.remove(*RUNTIME_CLASS)  # it may be what adds a toleration

    @classmethod
    def undo_defaults(cls, pod: PolicyPod, recorded: Collection[str]) -> PolicyPod:
        by_key = cls({"default": [toleration.json() for toleration in pod.tolerations]}).default
        own = (toleration for change in by_key if str(change) not in recorded for toleration in change.tolerations)
        return pod._replace(tolerations=tuple(own))

    def platform_problems(self, platform: Platform) -> Iterator[Problem]:
        for index, toleration in enumerate(self._listed_defaults):
            if platform.adds(toleration):
                reason = f"{toleration} is one of the platform's tolerations, which policies neither judge nor set"
                yield Problem(("default", index), reason)
