"""Installs programs from conda-forge into the user's cache, once."""

import asyncio
import fcntl
import hashlib
import re
import shutil
import sys
from pathlib import Path

import platformdirs
import rattler

from schedpolicy.api.errors import UserError


def kubernetes(version: str) -> Path:
    """The folder with etcd, kube-apiserver, kube-controller-manager, kube-scheduler, kubectl and helm."""
    version = version.removeprefix("v")
    if not re.fullmatch(r"1\.[3-9]\d(\.\d+)?", version):
        raise UserError(f"the Kubernetes version {version!r} is not 1.30 or later, written as 1.34 or 1.34.3")
    packages = [f"kubernetes-server {version}.*", f"kubernetes-client {version}.*", "etcd", "kubernetes-helm"]
    return install(f"kubernetes-{version}", packages)


def install(name: str, packages: list[str]) -> Path:
    """The `bin` folder of an environment with these packages."""
    cache = platformdirs.user_cache_path("schedpolicy", ensure_exists=True)
    prefix = cache / f"{name}-{hashlib.sha256(repr(packages).encode()).hexdigest()[:8]}"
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


async def _download(packages: list[str], prefix: Path) -> None:
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=True)
