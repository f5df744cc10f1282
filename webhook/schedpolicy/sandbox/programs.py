"""Finds the control plane's programs: the user's own, or conda-forge's, installed once into the user's cache."""

import asyncio
import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import platformdirs
import rattler

from schedpolicy.api.errors import UserError

_SERVERS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler")
_TOOLS = ("etcd", "kubectl", "helm")


def kubernetes(version: str, own: Path | None = None) -> Path:
    """Returns a folder with etcd, kube-apiserver, kube-controller-manager, kube-scheduler, kubectl and helm.

    They are this version's from conda-forge, unless `own`, or else $KUBERNETES_BIN, names a folder of the user's. That
    must have Kubernetes' three servers. Whichever of the other programs it lacks come from conda-forge.
    """
    own = own or own_folder()
    if own is None:
        return _released(version)
    own = own.absolute()
    if lacking := [name for name in _SERVERS if not shutil.which(own / name)]:
        raise UserError(f"the folder {own} has no program {', '.join(lacking)}")
    if all(shutil.which(own / name) for name in _TOOLS):
        return own
    released = _released(version)
    sources = [own / name if shutil.which(own / name) else released / name for name in (*_SERVERS, *_TOOLS)]
    (links := _cached("links", sources)).mkdir(exist_ok=True)
    for source in sources:
        with suppress(FileExistsError):
            (links / source.name).symlink_to(source)
    return links


def own_folder() -> Path | None:
    """Returns the folder that $KUBERNETES_BIN names, if it is set."""
    return Path(given) if (given := os.environ.get("KUBERNETES_BIN")) else None


def version_in(programs: Path) -> str:
    """Asks the kube-apiserver in this folder for its version, such as 1.34.3."""
    server = programs / "kube-apiserver"
    try:
        said = subprocess.run([server, "--version"], capture_output=True, text=True).stdout
    except OSError as error:
        raise UserError(f"cannot run {server}: {error.strerror}") from None
    if found := re.search(r"v(1\.\d+\.\d+)", said):
        return found[1]
    raise UserError(f"{server} --version names no version of Kubernetes")


def _released(version: str) -> Path:
    version = version.removeprefix("v")
    if not re.fullmatch(r"1\.[3-9]\d(\.\d+)?", version):
        raise UserError(f"the Kubernetes version {version!r} is not 1.30 or later, written as 1.34 or 1.34.3")
    packages = [f"kubernetes-server {version}.*", f"kubernetes-client {version}.*", "etcd", "kubernetes-helm"]
    return install(f"kubernetes-{version}", packages)


def install(name: str, packages: list[str]) -> Path:
    """Installs these packages unless they are cached, and returns their `bin` folder."""
    prefix = _cached(name, packages)
    with prefix.with_name(f"{prefix.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            print(f"Downloading {', '.join(packages)} to {prefix} (only this once)", file=sys.stderr, flush=True)
            shutil.rmtree(prefix, ignore_errors=True)
            try:
                asyncio.run(_download(packages, prefix))
            except Exception as error:  # rattler's errors share no base class
                raise UserError(f"cannot install {name} from conda-forge: {error}") from None
            (prefix / "complete").touch()
    return prefix / "bin"


def _cached(name: str, content: object) -> Path:
    """Returns the place in the user's cache for a folder with this content."""
    cache = platformdirs.user_cache_path("schedpolicy", ensure_exists=True)
    return cache / f"{name}-{hashlib.sha256(repr(content).encode()).hexdigest()[:8]}"


async def _download(packages: list[str], prefix: Path) -> None:
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=True)
