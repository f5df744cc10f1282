"""A real etcd, API server and controller manager, on loopback."""

import base64
import secrets
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

from schedpolicy.api.errors import UserError
from schedpolicy.api.names import Json
from schedpolicy.kube.client import Client
from schedpolicy.kube.paths import path
from schedpolicy.sandbox.processes import LOOPBACK, Process, Supervisor, environment, free_port
from schedpolicy.tls import certificates

# The API server dials a webhook's Service at its ClusterIP, and with any other range that would leave the machine.
SERVICE_RANGE = "127.64.0.0/24"
# Not the node lifecycle controller: simulated nodes send no heartbeat.
CONTROLLERS = (
    "clusterrole-aggregation,cronjob,daemonset,deployment,disruption,garbagecollector,job,namespace,"
    "persistentvolume-binder,podgc,pv-protection,pvc-protection,replicaset,resourceclaim-controller,serviceaccount,"
    "serviceaccount-token,statefulset"
)
_USERS = {
    "admin": "system:masters",
    "system:kube-controller-manager": "system:authenticated",
    "system:kube-scheduler": "system:authenticated",
}


class ControlPlane:
    """Starts etcd and the API server, and on request the controller manager and kube-scheduler.

    Every credential is a file in `state`, and neither etcd nor the API server serves a caller that has none.
    """

    def __init__(
        self,
        programs: Path,
        state: Path,
        supervisor: Supervisor,
        flags: Sequence[str] = (),
        hosts: Sequence[str] = (),
        feature_gates: Mapping[str, bool] | None = None,
    ) -> None:
        """`flags` override the API server's, and `hosts` are further addresses in its certificate."""
        self.programs, self.state, self.supervisor = programs, state, supervisor
        self.feature_gates = dict(feature_gates or {})
        self._gate_flags = [f"--feature-gates={name}={str(on).lower()}" for name, on in self.feature_gates.items()]
        self._tokens = {user: secrets.token_urlsafe() for user in _USERS}
        authority, serving = certificates.throwaway([LOOPBACK, "localhost", *hosts])
        self._ca = certificates.pem(authority.certificate)
        (state / "ca.crt").write_bytes(self._ca)
        (state / "server.crt").write_bytes(certificates.pem(serving.certificate))
        (state / "server.key").write_bytes(serving.key_pem)
        (state / "accounts.key").write_bytes(authority.key_pem)
        (state / "tokens.csv").write_text("".join(f"{self._tokens[u]},{u},{u},{g}\n" for u, g in _USERS.items()))
        self.api_server = self._start_api_server(self._start_etcd(), flags)
        self.kubeconfig = self.write_kubeconfig("admin", self._tokens["admin"])
        self.client = Client.connect(str(self.kubeconfig))
        self.wait()

    def wait(self) -> None:
        self.supervisor.wait("the API server", lambda: self.client.healthy("/readyz"))

    def start_controllers(self, *more: str, names: str = CONTROLLERS) -> Process:
        if names == CONTROLLERS and int(self.client.get("/version")["minor"].rstrip("+")) >= 33:
            names += ",device-taint-eviction-controller"  # which runs only where its feature gate is on
        user = "system:kube-controller-manager"
        flags = [
            f"--kubeconfig={self.write_kubeconfig('controller-manager', self._tokens[user])}",
            f"--controllers={names}",
            "--use-service-account-credentials",
            f"--service-account-private-key-file={self.state / 'accounts.key'}",
            f"--flex-volume-plugin-dir={self.state / 'volume-plugins'}",
            "--kube-api-qps=200",
            "--kube-api-burst=400",
            "--leader-elect=false",
            "--secure-port=0",
            *self._gate_flags,
            *more,
        ]
        return self.supervisor.start("kube-controller-manager", [self.programs / "kube-controller-manager", *flags])

    def start_kube_scheduler(self, settings: Json | None = None) -> Process:
        """Starts kube-scheduler. `settings` are more fields of its KubeSchedulerConfiguration."""
        settings = settings or {}
        kubeconfig = self.write_kubeconfig("kube-scheduler", self._tokens["system:kube-scheduler"])
        configuration = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": False},
            **settings,
            "clientConnection": {"kubeconfig": str(kubeconfig), **settings.get("clientConnection", {})},
        }
        (file := self.state / "kube-scheduler.yaml").write_text(yaml.safe_dump(configuration))
        command = [str(self.programs / "kube-scheduler"), f"--config={file}", "--secure-port=0", *self._gate_flags]
        return self.supervisor.start("kube-scheduler", command)

    def token(self, namespace: str, account: str) -> str:
        request = {"spec": {"expirationSeconds": 365 * 24 * 3600}}
        return str(self.client.create(path("ServiceAccount", namespace, account, "token"), request)["status"]["token"])

    def write_kubeconfig(self, name: str, token: str, namespace: str = "default", port: int = 0) -> Path:
        """Writes a kubeconfig for this token. `port` is that of a proxy to the API server, if there is one."""
        cluster = {
            "server": f"https://{LOOPBACK}:{port or self.api_server.port}",
            "certificate-authority-data": base64.b64encode(self._ca).decode(),
        }
        content = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": name, "namespace": namespace}}],
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
        }
        (file := self.state / f"{name}.kubeconfig").touch(0o600)
        file.write_text(yaml.safe_dump(content))
        return file

    def run(self, program: str, *args: str | Path, stdin: str = "") -> subprocess.CompletedProcess[str]:
        """Runs kubectl or helm as the administrator, with nothing from the user's home."""
        homes = dict.fromkeys(("KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"), self.state)
        env = environment(KUBECONFIG=self.kubeconfig, KUBERC="off", **homes)
        return subprocess.run([self.programs / program, *args], input=stdin, env=env, capture_output=True, text=True)

    def call(self, program: str, *args: str | Path, stdin: str = "") -> str:
        """Runs the program like `run`, and returns what it printed. Raises UserError if it failed."""
        result = self.run(program, *args, stdin=stdin)
        if result.returncode:
            raise UserError(f"{program} {' '.join(map(str, args))} failed: {result.stderr.strip()}")
        return result.stdout

    def _start_etcd(self) -> list[str]:
        """Starts etcd, which admits only the holder of its certificate. Returns the API server's flags for it."""
        authority, identity = certificates.throwaway([LOOPBACK])
        (ca := self.state / "etcd-ca.crt").write_bytes(certificates.pem(authority.certificate))
        (certificate := self.state / "etcd.crt").write_bytes(certificates.pem(identity.certificate))
        (key := self.state / "etcd.key").touch(0o600)
        key.write_bytes(identity.key_pem)
        tls = ("client-cert-auth", f"trusted-ca-file={ca}", f"cert-file={certificate}", f"key-file={key}")
        clients, peers = (f"https://{LOOPBACK}:{free_port()}" for _ in range(2))
        flags = [
            *(f"--{side}{flag}" for side in ("", "peer-") for flag in tls),
            f"--data-dir={self.state / 'etcd'}",
            "--unsafe-no-fsync",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peers}",
            f"--initial-advertise-peer-urls={peers}",
            f"--initial-cluster=default={peers}",
            "--heartbeat-interval=20",  # a lone member waits for one election before it serves
            "--election-timeout=200",
        ]
        self.supervisor.start("etcd", [self.programs / "etcd", *flags])
        files = [f"--etcd-cafile={ca}", f"--etcd-certfile={certificate}", f"--etcd-keyfile={key}"]
        return [f"--etcd-servers={clients}", *files]

    def _start_api_server(self, etcd: Sequence[str], more: Sequence[str]) -> Process:
        port = free_port()
        flags = [
            *etcd,
            *self._gate_flags,
            *_api_flags(self.feature_gates),
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={port}",
            "--endpoint-reconciler-type=none",
            f"--service-cluster-ip-range={SERVICE_RANGE}",
            f"--tls-cert-file={self.state / 'server.crt'}",
            f"--tls-private-key-file={self.state / 'server.key'}",
            f"--token-auth-file={self.state / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            f"--service-account-key-file={self.state / 'accounts.key'}",
            f"--service-account-signing-key-file={self.state / 'accounts.key'}",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--allow-privileged",
        ]
        return self.supervisor.start("kube-apiserver", [self.programs / "kube-apiserver", *flags, *more], port)


def _api_flags(feature_gates: Mapping[str, bool]) -> list[str]:
    """Turns on the alpha and beta APIs, since which of them a feature gate needs changes with each release.

    Those of admission stay off without their own gate: the API server would store such a policy, and never apply it.
    """
    if not any(feature_gates.values()):
        return []
    flags = ["--runtime-config=api/all=true"]
    if not feature_gates.get("MutatingAdmissionPolicy"):
        flags += [f"--runtime-config=admissionregistration.k8s.io/{each}=false" for each in ("v1alpha1", "v1beta1")]
    return flags
