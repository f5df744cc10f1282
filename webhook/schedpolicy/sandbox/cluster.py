"""Brings the sandbox's parts up in order, and takes them down again."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from schedpolicy.sandbox import example, folder, programs
from schedpolicy.sandbox.control_plane import ControlPlane
from schedpolicy.sandbox.kubelet import Kubelet
from schedpolicy.sandbox.processes import Supervisor
from schedpolicy.sandbox.release import Release


@contextmanager
def control_plane(
    target: Path,
    version: str,
    flags: Sequence[str] = (),
    *,
    feature_gates: Mapping[str, bool] | None = None,
    own_programs: Path | None = None,
) -> Iterator[ControlPlane]:
    """Runs etcd and the API server, with these further flags. Whatever is started on it ends with it."""
    with folder.claimed(target):
        installed = programs.kubernetes(version, own_programs)
        folder.add_commands(target, installed)
        supervisor = Supervisor(target / "logs")
        try:
            yield ControlPlane(installed, target / "state", supervisor, flags, feature_gates=feature_gates)
        finally:
            supervisor.stop()


@contextmanager
def sandbox(
    target: Path, version: str, nodes: int, *, empty: bool, settings: Sequence[str] = (), **options: Any
) -> Iterator[Release]:
    """Runs the whole sandbox. `settings` are chart values, as for helm's --set, and `options` go to `control_plane`."""
    with control_plane(target, version, **options) as plane:
        release = Release(plane, settings=settings)
        plane.start_controllers()
        if not empty:
            plane.start_kube_scheduler()
        release.wait(*release.start_all().values())
        release.wait_until_enforcing()
        kubelet = Kubelet(plane.client).start()
        try:
            if not empty:
                example.load(plane, target, customized=bool(settings))
            example.add_nodes(plane.client, nodes, gpus=not empty)
            folder.publish(plane.kubeconfig, target)
            yield release
        finally:
            kubelet.stop()
