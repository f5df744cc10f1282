"""Reads what the cluster's webhook configurations say about admission, whoever wrote them."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from schedpolicy.api.errors import UserError
from schedpolicy.api.gates import LABEL, NATIVE_IN_USE, is_muted, templates_of, with_muting
from schedpolicy.api.names import GROUP, NAMESPACE_NAME_LABEL, Json
from schedpolicy.api.selectors import Selector
from schedpolicy.api.syntax import quote
from schedpolicy.api.taints import Toleration
from schedpolicy.policy.isolation.cures import Gap
from schedpolicy.policy.objects.patterns import Patterns, listing
from schedpolicy.policy.objects.scope import Scope

PLATFORM_ANNOTATION = f"{GROUP}/platform-tolerations"
# One term of the match condition that the chart writes for exempt patterns.
_NOT_PREFIXED = re.compile(r'!request\.namespace\.startsWith\("([a-z0-9-]*)"\)')
_SCOPE_FIELDS = ("namespaceSelector", "objectSelector", "matchConditions")  # they decide which pods an entry sees


class PodWebhook(NamedTuple):
    """The entry of a configuration by which the API server sends new pods to schedpolicy."""

    configuration: Json  # its metadata
    entry: Json  # as it is without gates
    gates: str  # "off", "idle" while every pod calls all the same, "on", or "native" with native defaults too

    @classmethod
    def find(cls, configurations: Sequence[Json]) -> "PodWebhook | None":
        native = any(NATIVE_IN_USE in each["metadata"].get("annotations", ()) for each in configurations)
        for configuration in (each for each in configurations if LABEL not in each["metadata"].get("labels", ())):
            for entry in configuration.get("webhooks", ()):
                if entry["name"].endswith(f".{GROUP}") and _covers_pods(entry, "CREATE"):
                    in_use = "native" if native else "on"
                    gates = in_use if is_muted(entry) else "idle" if templates_of(configuration) else "off"
                    return cls(configuration["metadata"], with_muting(entry, muted=False), gates)
        return None

    def scope(self) -> Scope:
        """Reads which namespaces and pods the entry is called for."""
        exempt, others = [f"{prefix}*" for c in self._conditions for prefix in _exempt_prefixes(c) or ()], []
        for requirement in Selector.parse(self.entry.get("namespaceSelector", {})).requirements:
            if requirement[:2] == (NAMESPACE_NAME_LABEL, "NotIn"):
                exempt += requirement.values
            else:
                others.append(requirement)
        return Scope(Patterns(exempt), Selector(tuple(others)), Selector.parse(self.entry.get("objectSelector", {})))

    def is_like(self, other: "PodWebhook", *further_fields: str) -> bool:
        """Whether the two entries see the same pods, and agree on these further fields."""
        return all(self.entry.get(name) == other.entry.get(name) for name in (*_SCOPE_FIELDS, *further_fields))

    def tolerations(self) -> frozenset[Toleration]:
        """Reads the platform's tolerations from the chart's annotation. Raises UserError."""
        try:
            listed = json.loads(self.configuration.get("annotations", {}).get(PLATFORM_ANNOTATION, "[]"))
            return frozenset(map(Toleration.parse, listed))
        except (ValueError, TypeError, AttributeError):
            where = f"ValidatingWebhookConfiguration/{self.configuration['name']}"
            raise UserError(
                f"{where}: the annotation {PLATFORM_ANNOTATION} is not a JSON list of tolerations"
            ) from None

    def caveats(self) -> Iterator[str]:
        """What keeps pods from the webhook, besides their namespace."""
        name = self.entry["name"]
        if requirements := self.scope().object_selector.requirements:
            yield f"the webhook {name} sees only pods with {listing(requirements)}"
        yield from self.unknown_conditions()

    def unknown_conditions(self) -> Iterator[str]:
        """Describes each match condition that is not the chart's own."""
        name = self.entry["name"]
        for condition in self._conditions:
            if _exempt_prefixes(condition) is None:
                yield (
                    f"the webhook {name} has the match condition {quote(condition['name'])}, which this command "
                    f"cannot evaluate; it sees only pods for which this holds: {condition['expression'][:300]}"
                )

    @property
    def _conditions(self) -> list[Json]:
        return self.entry.get("matchConditions") or []


class Webhooks(NamedTuple):
    """The ways in which the webhooks let in pods that no policy has judged. With only files, there are none."""

    missing: Gap | None = None  # no pod is judged
    fails_open: Gap | None = None  # at times no pod is
    doubts: tuple[str, ...] = ()  # why it cannot be told which pods are judged
    sets_defaults: bool = True  # every new pod that is judged has got its defaults

    @classmethod
    def read(cls, validating: Sequence[Json] | None, mutating: Sequence[Json] | None) -> "Webhooks":
        """Takes a cluster's configurations of each kind, or None for a kind that may not be listed."""
        if validating is None:
            return cls(doubts=("you may not list the webhook configurations",))
        if not (judge := PodWebhook.find(validating)):
            return cls(Gap("the cluster has no webhook of schedpolicy's for pods", "run helm upgrade to put it back"))
        muted = judge.gates in ("on", "native")
        if muted and not any(LABEL in each["metadata"].get("labels", ()) for each in validating):
            return cls(Gap("the webhook is muted, and no gate takes its place", "start the controller"))
        ours = [entry for each in validating for entry in each.get("webhooks", ()) if entry["name"].endswith(GROUP)]
        updates = [entry for entry in ours if _covers_pods(entry, "UPDATE")]
        lenient = [entry["name"] for entry in (judge.entry, *updates) if entry.get("failurePolicy") == "Ignore"]
        fails_open = None
        if lenient:
            what = f"the webhook {lenient[0]} admits every pod while it is down or slow"
            fails_open = Gap(what, "set the chart's webhook.failurePolicy to Fail")
        doubts = [*judge.unknown_conditions(), *["no webhook judges the updates of pods"] * (not updates)]
        defaults = PodWebhook.find(mutating or ())
        alike = defaults is not None and defaults.is_like(judge, "failurePolicy")
        return cls(None, fails_open, tuple(doubts), alike)


def _covers_pods(entry: Json, operation: str) -> bool:
    """Whether a webhook entry is called for this operation on pods."""
    rules = entry.get("rules", ())
    return any("pods" in rule["resources"] and not {operation, "*"}.isdisjoint(rule["operations"]) for rule in rules)


def _exempt_prefixes(condition: Json) -> list[str] | None:
    """The prefixes of the namespaces that a condition exempts, or None unless all of it has the chart's form."""
    terms = [_NOT_PREFIXED.fullmatch(term.strip()) for term in condition["expression"].split("&&")]
    return [term[1] for term in terms if term] if all(terms) else None
