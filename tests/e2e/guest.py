"""A cluster of one real node: the sandbox's control plane, and a kubelet in a QEMU guest.

Both are in a network namespace that has only loopback and the guest's link, and that ends with this process.
"""

import ctypes
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

from schedpolicy.kube.paths import path
from schedpolicy.sandbox import folder, programs
from schedpolicy.sandbox.control_plane import ControlPlane
from schedpolicy.sandbox.processes import LOOPBACK, Supervisor
from tests.cluster.harness import VERSION
from tests.e2e import images
from tests.e2e.cache import cached, debian, run

# Each program, and the Debian package that has it.
NEEDS = {
    "buildah": "buildah",
    "git": "git",
    "ip": "iproute2",
    "mke2fs": "e2fsprogs",
    "mmdebstrap": "mmdebstrap",
    "qemu-system-x86_64": "qemu-system-x86",
}
PACKAGES = "linux-image-cloud-amd64,containerd,runc,containernetworking-plugins,iptables,iproute2,conntrack,mount,tini"
HOST, GUEST, PODS, SERVICES, API_SERVICE = "10.200.0.1", "10.200.0.2", "10.201.0.0/24", "10.202.0.0/24", "10.202.0.1"
_CLONE_NEWNET = 0x40000000

# The chart's timings, stretched for an emulated CPU. There the probes' TLS handshakes would take much of the node, and
# each probe or Lease that then ran out would add a restart to the load.
_PROBES = {
    "startupProbe": {"periodSeconds": 5, "timeoutSeconds": 30},
    "readinessProbe": {"periodSeconds": 15, "timeoutSeconds": 30},
    "livenessProbe": {"periodSeconds": 60, "timeoutSeconds": 30},
}
VALUES = {
    "webhook": _PROBES | {"timeoutSeconds": 30},
    "controller": _PROBES,
    "scheduler": _PROBES | {"leaseDurationSeconds": 60},
}


def lacking():
    """What this machine needs before it can run the guest, or nothing."""
    if os.geteuid() or os.uname().machine != "x86_64":
        return "the guest needs root on x86-64 Linux"
    packages = [package for program, package in NEEDS.items() if not shutil.which(program)]
    return f"run `apt-get install --no-install-recommends {' '.join(packages)}`" if packages else ""


@contextmanager
def cluster(target):
    """Yields the administrator's kubeconfig once the node is Ready. The logs stay in `target`."""
    with folder.claimed(target):
        state, supervisor, installed = target / "state", Supervisor(target / "logs"), programs.kubernetes(VERSION)
        root, archive = cached("guest", _build_root, PACKAGES), images.archive(state)
        node_programs = programs.install(f"kubernetes-node-{VERSION}", [f"kubernetes-node {VERSION}.*"])
        _isolate()
        try:
            plane = _start_control_plane(installed, state, supervisor)
            supervisor.start("guest", _qemu(root, _node_disk(plane, node_programs), archive))
            print(f"Starting the node; its console is {target / 'logs/guest.log'}", flush=True)
            supervisor.wait("the node", lambda: _is_ready(plane.client.get(path("Node", None, "guest"))), 1200)
            yield plane.kubeconfig
        finally:
            supervisor.stop()


def _build_root(folder, packages):
    root = folder / "root"
    debian(root, packages)
    (root / "etc/resolv.conf").write_text("")
    for name in ("vmlinuz", "initrd.img"):
        shutil.copy(root / name, folder)
    run("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", root, folder / "root.img", "8G")
    shutil.rmtree(root)


def _isolate():
    """Moves this thread, and all that it starts from now on, into a new network namespace."""
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
        raise OSError(f"cannot make a network namespace: {os.strerror(ctypes.get_errno())}")
    commands = f"""
        link set lo up
        tuntap add guest mode tap
        address add {HOST}/24 dev guest
        link set guest up
        route add {PODS} via {GUEST}
        route add {SERVICES} via {GUEST}
    """
    run("ip", "-batch", "-", input=commands, text=True)


def _start_control_plane(installed, state, supervisor):
    flags = [
        "--bind-address=0.0.0.0",
        f"--advertise-address={HOST}",
        "--endpoint-reconciler-type=lease",
        f"--service-cluster-ip-range={SERVICES}",
        "--kubelet-preferred-address-types=InternalIP",
    ]
    plane = ControlPlane(installed, state, supervisor, flags, hosts=[HOST, API_SERVICE])
    # An emulated node may be late with a heartbeat.
    plane.start_controllers(f"--root-ca-file={state / 'ca.crt'}", "--node-monitor-grace-period=10m", names="*")
    plane.start_kube_scheduler()
    return plane


def _node_disk(plane, node_programs):
    """The files of node/, with this run's programs and kubeconfig."""
    files = Path(shutil.copytree(Path(__file__).with_name("node"), plane.state / "node"))
    for program in ("kubelet", "kube-proxy"):
        shutil.copy(node_programs / program, files)
    (files / "kubeconfig").write_text(plane.kubeconfig.read_text().replace(f"//{LOOPBACK}:", f"//{HOST}:"))
    run("mke2fs", "-q", "-t", "ext4", "-d", files, plane.state / "node.img", "512M")
    return plane.state / "node.img"


def _qemu(root, *disks):
    # The kernel hands init the settings that it does not know as its environment.
    kernel = f"root=/dev/vda rw console=ttyS0 quiet mitigations=off net.ifnames=0 panic=-1 GUEST={GUEST} HOST={HOST}"
    init = 'init=/bin/sh -- -c "mount /dev/vdb /mnt && exec tini -- sh /mnt/init.sh"'
    return [
        "qemu-system-x86_64",
        *("-nodefaults", "-no-reboot", "-display", "none", "-serial", "stdio"),
        *("-accel", "tcg,thread=multi", "-cpu", "Westmere", "-smp", "2", "-m", "4G"),
        *("-kernel", root / "vmlinuz", "-initrd", root / "initrd.img", "-append", f"{kernel} PODS={PODS} {init}"),
        "-snapshot",  # what the guest writes is thrown away
        *(word for disk in (root / "root.img", *disks) for word in ("-drive", f"file={disk},format=raw,if=virtio")),
        *("-netdev", "tap,id=link,ifname=guest,script=no,downscript=no", "-device", "virtio-net-pci,netdev=link"),
        *("-device", "virtio-rng-pci"),
    ]


def _is_ready(node):
    ready = any(each["type"] == "Ready" and each["status"] == "True" for each in node["status"].get("conditions", ()))
    return ready and not node["spec"].get("taints")
