"""Finds kustomizations, and has kubectl render them."""

import subprocess
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from schedpolicy.api.errors import UserError
from schedpolicy.manifests.yaml import Document, parse

NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")


def rendered(file: Path) -> list[Document]:
    """Renders a kustomization. Its objects have no lines of their own, so each is placed at its top."""
    try:
        ran = subprocess.run(["kubectl", "kustomize", str(file.parent.absolute())], capture_output=True, check=False)
    except OSError as error:
        cure = "install it, or render the folder yourself and pipe that in"
        raise UserError(f"{file}: a kustomization is rendered with kubectl: {error.strerror}; {cure}") from None
    if ran.returncode:
        raise UserError(f"{file}: kubectl kustomize failed: {ran.stderr.decode(errors='replace').strip()}")
    return [each._replace(start=1, lines={}) for each in parse(ran.stdout.decode(), str(file))]


def less_their_parts(files: list[Path], read: Callable[[Path], Iterable[Document]]) -> list[Path]:
    """The files, less those that a kustomization among them stands for: what lies in its folder, and what it names."""
    values = {file: [each.value for each in read(file)] for file in files if file.name in NAMES}
    homes = {file.parent.resolve() for file in values}
    named = {
        path
        for file, value in values.items()
        for text in _texts(value)
        if (path := (file.parent / text).resolve()) != file.parent.resolve()
    }

    def is_part(file: Path) -> bool:
        if file in values:
            component = any(isinstance(each, dict) and each.get("kind") == "Component" for each in values[file])
            return component or file.parent.resolve() in named
        return file.resolve() in named or not homes.isdisjoint(file.resolve().parents)

    return [file for file in files if not is_part(file)]


def _texts(value: Any, field: str = "") -> Iterator[str]:
    """The paths that a kustomization names."""
    if isinstance(value, dict):
        for name, part in value.items():
            yield from _texts(part, name)
    elif isinstance(value, list):
        for part in value:
            yield from _texts(part, field)
    elif field in ("resources", "bases", "components", "patchesStrategicMerge", "path", "transformers", "generators"):
        yield from [value] if isinstance(value, str) and value.isprintable() and len(value) < 255 else ()
