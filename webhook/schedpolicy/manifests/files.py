"""Reads Kubernetes manifests from files, folders, kustomizations and standard input."""

import json
import pathlib
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from schedpolicy.api.errors import UserError
from schedpolicy.api.names import GROUP, Json
from schedpolicy.api.syntax import quote
from schedpolicy.crds.validation import Path, Problem
from schedpolicy.manifests import kinds, kustomize
from schedpolicy.manifests.yaml import Document, one_line, parse

MAX_BYTES = 64 * 2**20
STDIN = "-"
CONTEXT_KINDS = kinds.CONTEXT_KINDS

_SUFFIXES = (".yaml", ".yml", ".json")


@dataclass(frozen=True, eq=False)
class Manifest:
    """One Kubernetes object, with the document that tells the line of each of its fields."""

    body: Json  # without null fields, which the API server drops too; its kind is text and its metadata a mapping
    document: Document

    @property
    def kind(self) -> str:
        return str(self.body["kind"])

    @property
    def group(self) -> str:
        return str(self.body.get("apiVersion", "")).rpartition("/")[0]

    @property
    def name(self) -> str:
        return str(self.body["metadata"].get("name") or self.body["metadata"].get("generateName") or "")

    def where(self, path: Path = ()) -> str:
        """The place of a field, as `file:line`."""
        return self.document.where(path)

    def require(self, problems: Iterable[Problem]) -> None:
        """Raises a UserError that lists the problems, if there are any."""
        if lines := [f"{self.where(problem.path)}: {self}: {problem}" for problem in problems]:
            raise UserError("\n".join(lines))

    def __str__(self) -> str:
        return one_line(f"{self.kind}/{self.name}" if self.name else self.kind)


def read_manifests(paths: Iterable[str]) -> list[Manifest]:
    """Every object in these files and folders, in order, with each `List` unpacked. Raises UserError."""
    return [manifest for document in read_documents(paths) for manifest in manifests_in(document)]


def files_in(paths: Iterable[str]) -> list[str]:
    """Lists the files at these paths. One that is named twice, or also lies in a named folder, is listed once."""
    return list(
        {name if name == STDIN else pathlib.Path(name).resolve(): name for p in paths for name in _files(p)}.values()
    )


def read_documents(paths: Iterable[str]) -> Iterator[Document]:
    for name in files_in(paths):
        file = pathlib.Path(name)
        yield from kustomize.rendered(file) if file.name in kustomize.NAMES else _as_written(name)


def _as_written(name: str) -> list[Document]:
    source = "<stdin>" if name == STDIN else name
    return parse(_text(name, source), source)


def is_known(manifest: Manifest) -> bool:
    """Whether it is of one of Kubernetes' own kinds that some command reads."""
    return kinds.BUILT_IN.get(manifest.kind) == manifest.group


def manifests_in(document: Document, implied: Json | None = None) -> Iterator[Manifest]:
    """The objects of a document. A mapping that is no Kubernetes object, such as a chart's values, has none."""
    if not isinstance(document.value, dict):
        cure = "separate objects with ---, or put them under the items of a kind: List"
        raise UserError(f"{document.where()}: a document must be a mapping with apiVersion and kind; {cure}")
    value = (implied or {}) | document.value
    kind = value.get("kind")
    if not isinstance(kind, str):
        if GROUP in str(value.get("apiVersion")) or ("apiVersion" in value and {"metadata", "items"} & value.keys()):
            raise UserError(f"{document.where()}: this object has no kind; add one")
    elif kind.endswith("List") and isinstance(value.get("items"), list):
        # The API server leaves the type out of the items of a PodList and its like.
        shared = {"apiVersion": value.get("apiVersion"), "kind": kind.removesuffix("List")} if kind != "List" else {}
        for index, item in enumerate(value["items"]):
            yield from manifests_in(document.part("items", index), shared) if item is not None else ()
    else:
        body = without_nulls(value)
        if not isinstance(body.setdefault("metadata", {}), dict):
            raise UserError(f"{document.where(('metadata',))}: metadata must be a mapping, such as {{name: example}}")
        yield _spelt_right(Manifest(body, document))


def _spelt_right(manifest: Manifest) -> Manifest:
    """Refuses a misspelt kind, such as `deployment`, which would otherwise be skipped as an unrelated one."""
    group, kind = kinds.meant(manifest.group, manifest.kind)
    if manifest.kind != kind:
        raise UserError(f"{manifest.where(('kind',))}: there is no kind {quote(manifest.kind)}; write {kind}")
    if manifest.group != group:
        cure = f"write apiVersion: {f'{group}/v1'.lstrip('/')}"
        raise UserError(f"{manifest.where(('apiVersion',))}: {manifest} is in another API group; {cure}")
    return manifest


def without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: without_nulls(field) for name, field in value.items() if field is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def _files(path: str) -> list[str]:
    folder = pathlib.Path(path)
    if path == STDIN or not folder.is_dir():
        return [path]
    if own := [str(folder / name) for name in kustomize.NAMES if (folder / name).is_file()]:
        return own[:1]
    found = [f for f in sorted(folder.rglob("*")) if f.suffix.lower() in _SUFFIXES or f.name in kustomize.NAMES]
    shown = [f for f in found if not f.is_dir() and not any(part[0] == "." for part in f.relative_to(folder).parts)]
    if not shown:
        raise UserError(f"{path}: the folder has no .yaml, .yml or .json file")
    if not (wanted := kustomize.less_their_parts(shown, lambda file: _as_written(str(file)))):
        raise UserError(f"{path}: each kustomization here is part of another; name the one to render")
    return list(map(str, wanted))


def _text(name: str, source: str) -> str:
    try:
        if name == STDIN:
            data = sys.stdin.buffer.read(MAX_BYTES + 1)
        else:
            with pathlib.Path(name).open("rb") as file:
                data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"{source}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise UserError(f"{source}: larger than the limit of {MAX_BYTES >> 20} MiB; split it")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{source}:{line}: not valid {error.encoding.upper()}; save the file as UTF-8") from None
