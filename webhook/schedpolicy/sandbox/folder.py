"""The sandbox's folder. Only files that a sandbox made are ever replaced."""

import fcntl
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from schedpolicy.api.errors import UserError

_MARKER = ".schedpolicy-sandbox"
_TOOLS = ("kubectl", "helm")
_COMMANDS = ("schedpolicy", "kubectl-schedpolicy")
_REPLACED = ("kubeconfig", "state", "logs", *(f"bin/{name}" for name in (*_TOOLS, *_COMMANDS)))


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Holds the folder, with an empty `state` and `logs`. Afterwards the logs are left, and the cluster is not."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / _MARKER).exists() and (taken := [name for name in _REPLACED if (folder / name).exists()]):
            raise UserError(f"{folder / taken[0]} exists, and no sandbox made it; choose another --dir")
        marker = (folder / _MARKER).open("w")
    except OSError as error:
        raise UserError(f"cannot use the folder {folder}: {error.strerror}") from None
    with marker:
        try:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"a sandbox is already running in {folder}; stop it, or choose another --dir") from None
        _remove(folder, *_REPLACED)
        (folder / "state").mkdir(0o700)
        (folder / "logs").mkdir()
        try:
            yield
        finally:
            _remove(folder, "kubeconfig", "state")


def add_commands(folder: Path, programs: Path) -> None:
    (folder / "bin").mkdir(exist_ok=True)
    for name in _TOOLS:
        (folder / "bin" / name).symlink_to(programs / name)
    for name in _COMMANDS:
        (script := folder / "bin" / name).touch(0o755)
        script.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -P -m schedpolicy "$@"\n')


def add_copies(source: Path, target: Path) -> None:
    """Copies a folder's files. A copy that is already there stays as the user edited it."""
    shutil.copytree(
        source, target, dirs_exist_ok=True, copy_function=lambda a, b: Path(b).exists() or shutil.copy(a, b)
    )


def publish(kubeconfig: Path, folder: Path) -> None:
    """Puts the kubeconfig into the folder in one step, since scripts wait for it to appear."""
    Path(shutil.copy(kubeconfig, folder / "state" / "published")).replace(folder / "kubeconfig")


def _remove(folder: Path, *names: str) -> None:
    for entry in (folder / name for name in names):
        if entry.is_dir() and not entry.is_symlink():
            shutil.rmtree(entry, ignore_errors=True)
        else:
            entry.unlink(missing_ok=True)
