"""Builds the Dockerfiles of the release and of this tree."""

import shlex
from pathlib import Path

from tests.e2e.cache import cached, debian, run

ROOT = Path(__file__).parents[2]
RELEASE = "86bd489"
# No registry can have this name, so a node runs the images that it was given, or none.
REPOSITORY = "e2e.invalid/schedpolicy"
PAUSE = "e2e.invalid/pause:1"
BASE = "docker.io/library/python:3.11-slim"
BASE_PACKAGES = "python3,python3-pip,python3-venv,python-is-python3,ca-certificates,libstdc++6"
# Mounted for the build, so that it reaches PyPI as this machine does.
PIP_SETTINGS = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pip.conf")


def sources():
    """The tree for each image's tag."""
    return {"released": cached("release", _check_out, RELEASE), "current": ROOT}


def load_with_docker(load):
    """`load`: the command that hands the cluster the image named after it."""
    for tag, tree in sources().items():
        run("docker", "build", f"--tag={REPOSITORY}:{tag}", tree)
        run(*shlex.split(load), f"{REPOSITORY}:{tag}")


def archive(folder):
    """An OCI archive with both images, and one for containerd's pod sandboxes. Needs no container engine."""
    storage = cached("layers", _import_base, BASE_PACKAGES)
    mounts = [f"--volume={file}:{file}:ro" for file in PIP_SETTINGS if Path(file).exists()]
    names = [PAUSE]
    for tag, tree in sources().items():
        names.append(f"{REPOSITORY}:{tag}")
        _buildah(storage, "build", "--isolation=chroot", "--pull-never", "--layers", *mounts, "--tag", names[-1], tree)
    for name in names:
        _buildah(storage, "push", "--quiet", "--disable-compression", name, f"oci:{folder / 'images'}:{name}")
    _buildah(storage, "rmi", f"{REPOSITORY}:current")  # or each change would leave an image behind
    run("tar", "--create", "--remove-files", f"--file={folder / 'images.tar'}", f"--directory={folder / 'images'}", ".")
    return folder / "images.tar"


def _check_out(folder, commit):
    run("git", "-C", ROOT, "archive", f"--output={folder / 'tree.tar'}", commit)
    run("tar", "--extract", "--file=tree.tar", cwd=folder)


def _import_base(storage, packages):
    """Debian's Python stands in for the Dockerfile's base image, so that no registry is needed."""
    root = cached("python", lambda folder, _: debian(folder / "root.tar", packages), packages)
    path = "ENV PATH=/usr/local/bin:/usr/bin:/bin"
    for name, steps in (
        (BASE, f"FROM scratch\nADD root.tar /\n{path}"),
        (PAUSE, f'FROM {BASE}\nENTRYPOINT ["sleep", "infinity"]'),
    ):
        (root / "Containerfile").write_text(steps)
        _buildah(storage, "build", "--isolation=chroot", "--pull-never", "--layers", "--tag", name, root)


def _buildah(storage, *args):
    places = [f"--root={storage / 'root'}", f"--runroot={storage / 'run'}", "--storage-driver=overlay"]
    run("unshare", "--mount", "buildah", *places, *args)
