"""The namespaces and pods that the API server sends to the webhook. No policy has any effect on the others."""

from typing import NamedTuple

from schedpolicy.api.selectors import Labels, Selector
from schedpolicy.policy.objects.patterns import Patterns, listing


class Scope(NamedTuple):
    exempt: Patterns
    namespace_selector: Selector = Selector()
    object_selector: Selector = Selector()

    def excludes_namespace(self, name: str, labels: Labels) -> str | None:
        """Returns why the webhook never sees the namespace's pods, if that is so."""
        if self.exempt.covers(name):
            return "the namespace is exempt"
        return _unmet("namespaceSelector", self.namespace_selector, labels)

    def excludes_pod(self, labels: Labels) -> str | None:
        """Returns why the webhook never sees a pod with these labels, in any namespace, if that is so."""
        return _unmet("objectSelector", self.object_selector, labels)


def _unmet(field: str, selector: Selector, labels: Labels) -> str | None:
    unmet = [requirement for requirement in selector.requirements if not requirement.matches(labels)]
    return f"the webhook's {field} asks for {listing(unmet)}" if unmet else None
