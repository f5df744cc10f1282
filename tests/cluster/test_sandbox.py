"""`schedpolicy sandbox`, as a new user meets it."""

import os
import signal
import subprocess
import sys
from itertools import takewhile
from types import SimpleNamespace

import psutil
import pytest
import urllib3

from schedpolicy.api.names import CLUSTER_POLICY
from schedpolicy.kube.client import Client
from schedpolicy.kube.paths import path
from schedpolicy.sandbox import cluster, programs
from schedpolicy.sandbox.processes import environment
from tests.cluster.documented import commands
from tests.cluster.harness import MINOR, VERSION, Cluster, eventually, pod

COMMAND = [sys.executable, "-m", "schedpolicy", "sandbox", f"--kubernetes-version={VERSION}", "--dir"]


@pytest.fixture
def start(tmp_path):
    started = []

    def start(*flags):
        started.append(subprocess.Popen([*COMMAND, tmp_path / "a box", *flags], stdout=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def survivors(processes):
    return [p for p in psutil.wait_procs(processes, 10)[1] if p.status() != psutil.STATUS_ZOMBIE]


def test_every_command_of_the_tour_shows_what_it_promises(start, tmp_path):
    sandbox = start()
    printed = [line.strip() for line in takewhile(lambda line: "Ctrl-C" not in line, sandbox.stdout)]
    export, *commands = (line for line in printed if line.startswith(("export ", "kubectl ")))

    def shell(command):
        env = environment(KUBECACHEDIR=tmp_path)
        return subprocess.run(f"{export}; {command} 2>&1", shell=True, env=env, capture_output=True, text=True).stdout

    promised = [
        'SchedulingPolicy/tenants set priorityClassName \\"high\\"',
        "allowed: low, normal",
        "structural conflict",
        "Warning: ",
        "policy conflict between SchedulingPolicy/tenants and NamespaceSchedulingPolicy/urgent-runs-high",
        "pod/rush",
        "kind: Pod",
        "no-node",
        "gpu-1",
        "payments",
        "scaled",
        "Preempted",
        "research configured",
        "Preempted",
        "2 pods are covered by the guarantee of payments",
    ]
    for command, words in zip(commands, promised, strict=True):
        if " get " in command or " explain " in command:
            eventually(lambda command=command, words=words: words in shell(command))
        assert words in shell(command), command
        if words == "gpu-1":
            rows = [line.split() for line in shell(command).splitlines()[1:] if " web " not in line]
            assert sorted((row[0], *row[2:]) for row in rows) == [
                *[("payments", "1000", "gpu-1")] * 2,
                ("research", "10", "<none>"),
                ("research", "10", "gpu-1"),
            ]
        if words == "scaled":
            eventually(lambda: "3/3" in shell("kubectl -n payments get deployment"))
    eventually(lambda: "1/2" in shell("kubectl -n research get deployment"))
    assert "tenants" in shell("kubectl schedpolicy explain namespace research")
    if MINOR >= 34:
        assert "pod/fine-tune created" in shell(f"kubectl apply -f '{tmp_path}/a box/try/claim.yaml'")
        eventually(lambda: "device: gpu-80" in shell("kubectl -n research get resourceclaims -o yaml"))
        eventually(lambda: "Running" in shell("kubectl -n research get pod fine-tune"))

    [scheduler] = (child for child in psutil.Process(sandbox.pid).children() if "scheduler" in child.cmdline())
    scheduler.kill()
    assert sandbox.stdout.readline() == "scheduler had stopped, and was started again\n"

    second = subprocess.run([*COMMAND, tmp_path / "a box"], capture_output=True, text=True)
    assert (second.returncode, "already running" in second.stderr) == (2, True)
    children = psutil.Process(sandbox.pid).children(recursive=True)
    sandbox.send_signal(signal.SIGINT)
    assert (sandbox.wait(30), survivors(children), (tmp_path / "a box" / "kubeconfig").exists()) == (0, [], False)


def test_a_cautious_start_and_the_way_to_warn_during_an_outage(start, tmp_path):
    settings = ["exemptNamespaces={kube-*}", "webhook.namespaceSelector.matchLabels.stage=pilot"]
    sandbox = start(
        "--empty", *(f"--set={each}" for each in [*settings, "webhook.failurePolicy=Ignore,webhook.timeoutSeconds=30"])
    )
    assert any("Ctrl-C" in line for line in sandbox.stdout)
    box = tmp_path / "a box"
    kube = Cluster(SimpleNamespace(client=Client.connect(str(box / "kubeconfig"))))
    for name, stage in (("pilot", "pilot"), ("kube-pilot", "pilot"), ("later", "later")):
        kube.add_namespace({"stage": stage}, name)

    def admitted():
        names = ("pilot", "kube-pilot", "later")
        return [name for name in names if kube.submit(pod(metadata={"namespace": name}), dry_run=True).ok]

    rules, selector = {"priority": {"min": 1}}, {"matchLabels": {"stage": "pilot"}}
    kube.add_policy(rules, name="tenants", namespaceSelector=selector, sync=False)
    eventually(lambda: admitted() == ["kube-pilot", "later"])

    # Neither the controller nor the webhook counts a namespace that a pattern exempts.
    eventually(lambda: kube.get(CLUSTER_POLICY, "tenants").get("status", {}).get("boundNamespaces") == 1)
    for name, warned in (("pilot", True), ("kube-pilot", False)):
        spec = {"namespaces": [name], "rules": {"priority": {"max": 0}}}
        reply = kube.submit({"kind": CLUSTER_POLICY, "metadata": {"name": "clash"}, "spec": spec}, dry_run=True)
        assert any("tenants" in warning for warning in reply.warnings) == warned

    sandbox.send_signal(signal.SIGSTOP)  # or it would start the webhook again
    [webhook] = (child for child in psutil.Process(sandbox.pid).children() if "serve" in child.cmdline())
    os.killpg(webhook.pid, signal.SIGKILL)
    eventually(lambda: admitted() == ["pilot", "kube-pilot", "later"])
    url, audit = path(CLUSTER_POLICY, None, "tenants"), {"spec": {"enforcement": "audit"}}
    assert "failed calling webhook" in kube.send("PATCH", url, audit).message
    for program, *args in commands("docs/operations.md", '"warn"'):
        env = environment(KUBECONFIG=box / "kubeconfig", KUBECACHEDIR=tmp_path, KUBERC="off")
        subprocess.run([box / "bin" / program, *args], env=env, check=True)
    eventually(lambda: not kube.send("PATCH", f"{url}?dryRun=All", audit).ok)
    sandbox.send_signal(signal.SIGCONT)
    eventually(lambda: "tenants" in str(kube.submit(pod(metadata={"namespace": "pilot"}), dry_run=True).warnings), 60)
    sandbox.send_signal(signal.SIGINT)
    assert sandbox.wait(30) == 0


@pytest.mark.parametrize(
    ("setting", "words"),
    [("logLevel", "is not KEY=VALUE"), ("logLevel=debug,webhook.url=https://127.0.0.1", "sets webhook.url itself")],
)
def test_a_setting_that_cannot_work_is_refused(tmp_path, setting, words):
    result = subprocess.run([*COMMAND, tmp_path, f"--set={setting}"], capture_output=True, text=True)
    assert (result.returncode, words in result.stderr) == (2, True)


def test_a_deleted_pod_on_a_node_with_no_kubelet_goes_once_it_has_finished(kube):
    kube.create({"kind": "Node", "metadata": {"name": "no-kubelet"}})
    for name in ("running", "finished"):
        kube.create(pod(name, nodeName="no-kubelet", terminationGracePeriodSeconds=30))
        kube.client.delete(kube.url("Pod", name))
    kube.client.patch(kube.url("Pod", "finished", "status"), {"status": {"phase": "Succeeded"}})
    eventually(lambda: [each["metadata"]["name"] for each in kube.list("Pod")] == ["running"])


@pytest.mark.long
def test_a_namespace_finishes_deleting_though_its_pods_node_is_gone(kube):
    kube.create(pod(nodeName="gone", terminationGracePeriodSeconds=30))
    kube.client.delete(url := kube.url("Namespace", kube.namespace))
    eventually(lambda: kube.send("GET", url).status == 404, 240)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL][: 2 if sys.platform == "linux" else 1])
def test_no_process_outlives_a_sandbox_that_is_stopped_while_it_starts(start, number):
    sandbox = start("--empty")
    children = eventually(lambda: len(found := psutil.Process(sandbox.pid).children()) >= 2 and found)
    sandbox.send_signal(number)
    sandbox.wait(30)
    assert survivors(children) == []


def test_a_folder_with_someone_elses_files_is_left_alone(tmp_path):
    (tmp_path / "kubeconfig").write_text("mine")
    result = subprocess.run([*COMMAND, tmp_path], capture_output=True, text=True)
    assert (result.returncode, "no sandbox made it" in result.stderr) == (2, True)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_the_users_programs_run_with_feature_gates_and_a_closed_etcd(tmp_path):
    (own := tmp_path / "own").mkdir()
    for name in ("kube-apiserver", "kube-controller-manager", "kube-scheduler"):
        (own / name).symlink_to(programs.kubernetes(VERSION) / name)
    gates = {"DRADeviceTaints" if MINOR >= 33 else "ContextualLogging": True}
    with cluster.control_plane(tmp_path / "box", VERSION, feature_gates=gates, own_programs=own) as plane:
        assert (plane.programs / "kube-apiserver").readlink() == own / "kube-apiserver"
        for process in (plane.api_server, plane.start_controllers(), plane.start_kube_scheduler()):
            assert f"--feature-gates={next(iter(gates))}=true" in psutil.Process(process.pid).cmdline()
        served = plane.call("kubectl", "api-resources")
        assert ("devicetaintrules" in served) == (MINOR >= 33)
        assert ("mutatingadmissionpolicies" in served) == (MINOR >= 36)  # before that, nothing would apply them

        etcd = psutil.Process(plane.supervisor.processes[0].pid)
        urls = [flag.partition("=")[2] for flag in etcd.cmdline() if flag.startswith("--listen-")]
        trusting = {"ca_certs": str(plane.state / "etcd-ca.crt"), "retries": False}
        identity = {"cert_file": str(plane.state / "etcd.crt"), "key_file": str(plane.state / "etcd.key")}
        assert len(urls) == 2
        for url in urls:
            with urllib3.PoolManager(**trusting, **identity) as pool:
                assert pool.request("GET", f"{url}/version").status == 200
            with urllib3.PoolManager(**trusting) as pool, pytest.raises(urllib3.exceptions.HTTPError):
                pool.request("GET", f"{url}/version")


@pytest.mark.parametrize(
    ("flag", "words"),
    [("--feature-gates=DRADeviceTaints", "is not NAME=true"), ("--kubernetes-bin=nowhere", "cannot run")],
)
def test_a_control_plane_that_cannot_be_had_is_refused(tmp_path, flag, words):
    result = subprocess.run([*COMMAND, tmp_path, flag], capture_output=True, text=True)
    assert (result.returncode, words in result.stderr) == (2, True)
