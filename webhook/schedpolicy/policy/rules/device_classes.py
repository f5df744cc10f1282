"""`deviceClasses`: the DeviceClasses that a namespace may claim. It judges claims, templates and the pods with them."""

from collections.abc import Iterable, Iterator, Sequence

from schedpolicy.api.claims import CLASS_RESOURCE
from schedpolicy.pacing.checkpoints import paced
from schedpolicy.policy.objects.cel import Cel, all_of, atom
from schedpolicy.policy.objects.pod import PolicyPod
from schedpolicy.policy.objects.pod_cel import NO_CLAIMS, items, requests_none
from schedpolicy.policy.objects.resource_selector import ResourceSelector
from schedpolicy.policy.rules.base import Rule
from schedpolicy.policy.rules.draft import Draft, Step
from schedpolicy.policy.rules.gate import Proof, Setting
from schedpolicy.policy.rules.names import Names


def _no_extended_resource(part: str) -> Cel:
    amounts = [items("c", f"resources.{side}", absent="{}") for side in ("requests", "limits")]
    plain = all_of(*(each.every("r", atom('!r.contains("/")')) for each in amounts))
    return items("object.spec", part, nullable=part == "containers").every("c", plain)


_NO_CLASS = all_of(NO_CLAIMS, requests_none(f"{CLASS_RESOURCE}*"))
NO_DEVICES = all_of(_NO_CLASS, *map(_no_extended_resource, ("containers", "initContainers")))


def spelt_as_selected(selector: ResourceSelector) -> Cel:
    """Proves that a pod uses no device under another name than a selector that `names_a_class` would know it by."""
    return NO_DEVICES if selector.mentions(f"{CLASS_RESOURCE}*") else _NO_CLASS


class DeviceClasses(Names):
    name = "deviceClasses"

    def values(self, pod: PolicyPod) -> Iterator[tuple[str, str | None]]:
        yield from pod.device_classes
        # A container may also ask for a class as a resource, and the scheduler then makes a claim for it.
        asked = {name.removeprefix(CLASS_RESOURCE) for name in paced(pod.resources) if name.startswith(CLASS_RESOURCE)}
        for name in asked.difference(name for _, name in pod.device_classes):
            yield "a device class that the pod requests", name

    def proof(self, setting: Setting) -> Proof:
        """Settles only a pod that asks for no device, since CEL can read neither a claim nor a DeviceClass."""
        return Proof(NO_DEVICES)

    @classmethod
    def repairs(cls, draft: Draft, rules: Sequence[Rule]) -> Iterable[Step]:
        return ()  # a pod without its devices, or with others, would not do the same work
