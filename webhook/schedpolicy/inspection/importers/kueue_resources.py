"""The names that Kueue's configuration gives to device classes, which its quotas then use."""

from collections.abc import Iterator, Sequence

from schedpolicy.api.claims import CLASS_RESOURCE
from schedpolicy.api.names import Json
from schedpolicy.crds.validation import Path
from schedpolicy.inspection.importers.results import Input, Results, Source
from schedpolicy.manifests.files import without_nulls
from schedpolicy.manifests.schemas import TEXT, listed, some
from schedpolicy.policy.objects.patterns import listing

CONFIG_MAP = "kueue-manager-config"

_KEY = "controller_manager_config.yaml"
_MAPPING = some("name deviceClassNames", name=TEXT, deviceClassNames=listed(TEXT))
_SHAPE = some(resources=some(deviceClassMappings=listed(_MAPPING)))
_NATIVE = ("cpu", "memory", "pods", "ephemeral-storage", "hugepages-")


def is_configuration(body: Json) -> bool:
    """Whether it is Kueue's configuration, bare or in its ConfigMap."""
    if body.get("kind") == "ConfigMap":
        return isinstance(body.get("data"), dict) and _KEY in body["data"] and "kueue" in str(body["data"][_KEY])
    return str(body.get("apiVersion")).startswith("config.kueue.x-k8s.io/")


class ResourceNames:
    """Translates the name of a resource in a quota. It reports each mapping that a queue cannot express."""

    def __init__(self, configurations: Sequence[Input], results: Results) -> None:
        self._results, self.configured = results, bool(configurations)
        self._mapped: dict[str, str | None] = {}  # None where there is no one class
        for body, source in (each for given in configurations for each in _unpacked(given)):
            source.require(_SHAPE, body)
            for field, value in body.get("resources", {}).items():
                if field != "deviceClassMappings" and value:
                    results.lose(source, ("resources", field), "a queue counts what pods request, as they request it")
            for mapping in body.get("resources", {}).get("deviceClassMappings", ()):
                classes = mapping["deviceClassNames"]
                counts_devices = len(classes) == 1 and not mapping.get("sources")
                self._mapped[mapping["name"]] = CLASS_RESOURCE + classes[0] if counts_devices else None
            if rest := sorted(body.keys() - {"apiVersion", "kind", "metadata", "resources"}):
                results.note(source, (), f"only resources is read, and not {listing(rest)}")

    def translate(self, name: str, source: Source, path: Path) -> str | None:
        """Returns the name that a SchedulingQueue uses, or None for a quota that has to be left out."""
        if name in self._mapped and not self._mapped[name]:
            message = (
                f"{name} stands for several device classes, or for their capacity; a queue counts one class's devices"
            )
        elif name not in self._mapped and "/" not in name and not name.startswith(_NATIVE):
            message = f"no pod can request {name}; if it stands for a device class, import Kueue's configuration too"
        else:
            return self._mapped.get(name, name)
        self._results.lose(source, path, message)
        return None


def _unpacked(given: Input) -> Iterator[Input]:
    if given.body.get("kind") != "ConfigMap":
        yield given
        return
    for document in given.source.embedded(("data", _KEY), str(given.body["data"][_KEY])):
        yield Input(without_nulls(document.value), Source("", document))
