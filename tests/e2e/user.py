"""What an administrator and a tenant do to a cluster."""

import json
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from schedpolicy.crds.definitions import definitions
from schedpolicy.kube.client import ApiError, Client
from schedpolicy.kube.paths import path
from schedpolicy.sandbox import programs
from schedpolicy.sandbox.processes import Supervisor, environment
from schedpolicy.sandbox.release import NAMESPACE
from tests.cluster.harness import VERSION
from tests.e2e import images

MANIFESTS = Path(__file__).with_name("manifests")
TENANT = "e2e"
CRDS = [each["metadata"]["name"] for each in definitions()]
PATIENCE = 900  # seconds; an emulated CPU is many times slower


def pod(name, labels=None, resources=None, **spec):
    """One that runs until it is told to stop."""
    container = {
        "name": "main",
        "image": f"{images.REPOSITORY}:released",
        "command": ["sh", "-c", "trap exit TERM; sleep infinity & wait"],
        "resources": {"limits": resources or {}},
    }
    return {"metadata": {"name": name, "labels": labels or {}}, "spec": {"containers": [container], **spec}}


class User:
    def __init__(self, kubeconfig, home, values):
        self.client, self._values = Client.connect(str(kubeconfig)), values
        self._programs, self._waiter = programs.kubernetes(VERSION), Supervisor(home)
        homes = dict.fromkeys(("KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"), home)
        self._env = environment(KUBECONFIG=kubeconfig, KUBERC="off", **homes)

    def run(self, program, *args, stdin="", check=True):
        """What kubectl or helm printed. Its namespace is the release's."""
        command = [self._programs / program, f"--namespace={NAMESPACE}", *args]
        result = subprocess.run(command, input=stdin, env=self._env, capture_output=True, text=True)
        assert not (check and result.returncode), result.stderr
        return result.stdout

    def wait(self, what, ready):
        self._waiter.wait(what, ready, PATIENCE)

    def apply(self, name):
        self.run("kubectl", "apply", "--namespace=", f"--filename={MANIFESTS / name}")

    def helm(self, verb, tag):
        """Installs or upgrades to the chart and the image of that tag, and waits for its pods."""
        values = self._values | {"image": {"repository": images.REPOSITORY, "tag": tag}}
        flags = ["--create-namespace"] if verb == "install" else []
        flags += ["--values=-", "--wait", f"--timeout={PATIENCE}s"]
        self.run(
            "helm", verb, "schedpolicy", images.sources()[tag] / "charts/schedpolicy", *flags, stdin=json.dumps(values)
        )

    def create(self, manifest, **query):
        return self.client.create(path("Pod", TENANT), manifest, **query)

    def probe(self):
        """The priority class that a new pod would get, or why it would be refused."""
        try:
            return self.create(pod("probe"), dryRun="All", timeout=90)["spec"].get("priorityClassName")
        except ApiError as error:
            return str(error)

    def wait_until_enforcing(self):
        self.wait("the policy", lambda: self.probe() == "e2e-low")

    @contextmanager
    def probing(self):
        """Yields a list that fills with what `probe` says."""
        outcomes, done = [], threading.Event()

        def repeat():
            while not done.wait(1):  # any faster, and the reviews alone would fill an emulated node
                outcomes.append(self.probe())

        with ThreadPoolExecutor() as pool:
            repeating = pool.submit(repeat)
            try:
                yield outcomes
            finally:
                done.set()
        repeating.result()
        print(f"{len(outcomes)} pods tried")

    def running(self, name):
        """The tenant's pod, once a kubelet runs it."""
        url = path("Pod", TENANT, name)
        self.wait(f"the pod {name}", lambda: self.client.get(url)["status"]["phase"] == "Running")
        return self.client.get(url)

    def event(self, reason, name):
        """The Event about the tenant's object, once there is one."""
        selector = f"reason={reason},involvedObject.name={name}"

        def found():
            return list(self.client.items(path("Event", TENANT), fieldSelector=selector))

        self.wait(f"a {reason} Event about {name}", found)
        return found()[0]

    def own_pods(self):
        return list(self.client.items(path("Pod", NAMESPACE)))

    def leftovers(self):
        """What exists of the things that `clean` deletes."""
        urls = [path("Namespace", None, name) for name in (NAMESPACE, TENANT)]
        return [
            url
            for url in (*urls, *(path("CustomResourceDefinition", None, crd) for crd in CRDS))
            if self.client.find(url)
        ]

    def clean(self):
        self.run("helm", "uninstall", "schedpolicy", "--ignore-not-found")
        doomed = [f"namespace/{NAMESPACE}", f"namespace/{TENANT}", *(f"crd/{crd}" for crd in CRDS)]
        self.run("kubectl", "delete", "--ignore-not-found", f"--timeout={PATIENCE}s", *doomed)

    def report(self):
        commands = (
            "get pods --all-namespaces",
            "events --all-namespaces --types=Warning",
            "logs --selector=app.kubernetes.io/name=schedpolicy --prefix --tail=30",
        )
        return "\n".join(self.run("kubectl", *command.split(), check=False) for command in commands)
