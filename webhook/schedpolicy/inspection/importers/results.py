"""What an import gives: objects, and an account of everything that is not in them."""

import hashlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from schedpolicy.api.errors import UserError
from schedpolicy.api.names import API_VERSION, CLUSTER_POLICY, QUEUE, ROOT_QUEUE, Json
from schedpolicy.crds.validation import Path, Problem, dotted
from schedpolicy.manifests.schemas import TEXT, field_problems, name_problems, problems_against, some
from schedpolicy.manifests.yaml import Document, parse
from schedpolicy.policy.analysis.validation import resource_problems
from schedpolicy.policy.objects.parse import Platform
from schedpolicy.policy.objects.patterns import Patterns

NAMED = some("name", name=TEXT, namespace=TEXT, annotations=some())

_MAX_NAME = 63  # a queue's name is a label's value


class Source(NamedTuple):
    """Something to import. One that came from a cluster has no document, and so no line."""

    title: str
    document: Document | None

    def where(self, path: Path = ()) -> str:
        parts = [self.document.where(path) if self.document else "", self.title, dotted(path)]
        return ": ".join(filter(None, parts))

    def require(self, schema: Json, value: object, path: Path = ()) -> None:
        """Raises UserError unless the value, which lies at `path`, has the shape."""
        self._refuse(problems_against(schema, value), path)

    def require_values(self, schema: Json, value: object) -> None:
        """Raises UserError unless the value has the shape, and its quantities and labels are valid."""
        self.require(schema, value)
        self._refuse(list(field_problems(schema, value, ())), ())

    def embedded(self, path: Path, text: str) -> list[Document]:
        """Parses the YAML that the field at `path` holds as text. Its lines count from the start of the file."""
        if self.document:
            return parse(text, self.document.source, self.document.line(path) + 1)
        return parse(text, f"{self.title}, {path[-1]}", 1)

    def _refuse(self, found: list[Problem], path: Path) -> None:
        if found:
            raise UserError("\n".join(f"{self.where(path + problem.path)}: {problem.message}" for problem in found))


class Input(NamedTuple):
    body: Json
    source: Source


@dataclass
class Results:
    """Owns the objects that an import has made, all of them valid, and a line on each thing that it left out."""

    enforcement: str
    exempt: Patterns
    objects: dict[tuple[str, str], Json] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    lost: int = 0  # how many of the remarks are on a setting that has no equivalent

    def lose(self, source: Source, path: Path, message: str) -> None:
        """Reports a setting that has no equivalent."""
        self.lost += 1
        self.remarks.append(f"not imported: {source.where(path)}: {message}")

    def note(self, source: Source, path: Path, message: str) -> None:
        """Reports something that is only worth knowing."""
        self.remarks.append(f"note: {source.where(path)}: {message}")

    def add_policy(self, source: Source, name: str, binding: Json, rules: Json) -> None:
        if rules:
            self._add(source, (), CLUSTER_POLICY, name, binding | {"enforcement": self.enforcement, "rules": rules})

    def queue_name(self, source: Source, path: Path, original: str, wanted: str, taken: Collection[str] = ()) -> str:
        """Names a queue `wanted` or, where that is taken or too long, something made from it."""
        name = wanted
        if len(name) > _MAX_NAME or name == ROOT_QUEUE or name in taken or (QUEUE, name) in self.objects:
            name = f"{name[: _MAX_NAME - 9].rstrip('-.')}-{hashlib.sha256(original.encode()).hexdigest()[:8]}"
        if name != original:
            self.note(source, path, f"it is named {name}, to be unique and valid as a label's value")
        return name

    def add_queue(self, source: Source, path: Path, name: str, spec: Json) -> None:
        """Adds a SchedulingQueue, with those fields of the spec that say something."""
        self._add(source, path, QUEUE, name, {key: value for key, value in spec.items() if value})

    def _add(self, source: Source, path: Path, kind: str, name: str, spec: Json) -> None:
        """Adds an object, unless a cluster would refuse it or its name is taken. Then it reports why."""
        body = {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}
        faults: Iterable[object] = name_problems(body) or resource_problems(body, Platform())
        if self.objects.get((kind, name), body) != body:
            faults = ["another source has that name too"]
        for fault in faults:
            self.lose(source, path, f"{kind}/{name} is left out: {fault}")
        if not faults:
            self.objects[kind, name] = body
